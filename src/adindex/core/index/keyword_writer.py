"""Writes a build's keywords, piece by piece, with the help of a second thread."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from adindex.core.index.index import Index
from adindex.core.index.layout import Ints
from adindex.core.index.write.keywords import (
    StoredKeywords,
    groups_of,
    match_types_of,
    matches_of,
    put_keywords,
    store_keywords,
)

Read = tuple[pa.Table, int]
"""A piece of the rows that the index needs, and the number of rows that were read for it."""


class KeywordWriter:
    def __init__(self, index: Index, beside: ThreadPoolExecutor) -> None:
        self._arrays, self._reader, self._beside = index.arrays, index.reader, beside
        self._storing: Future[StoredKeywords | None] | None = None
        self._unfinished: tuple[StoredKeywords, Ints, Future[Ints]] | None = None

    def store_first(self, pieces: Iterator[Read]) -> Iterator[Read]:
        """Gives the same pieces. The first one's ids and texts are stored while other tables are written."""
        first = self._beside.submit(next, pieces, None)

        def store() -> StoredKeywords | None:
            return store_keywords(self._arrays, piece[0]) if (piece := first.result()) else None

        def again() -> Iterator[Read]:
            yield from filter(None, [first.result()])
            yield from pieces

        self._storing = self._beside.submit(store)
        return again()

    def wait_for_texts(self) -> None:
        """Payloads go into the same array."""
        if self._storing:
            self._storing.result()

    def match(self, rows: pa.Table) -> Future[Ints]:
        """Puts them in the trie."""
        return self._beside.submit(lambda: matches_of(self._arrays, self._reader, rows, match_types_of(rows)))

    def write(self, rows: pa.Table, matches: Future[Ints]) -> None:
        """Their records wait for `finish`, or for the next piece, so that the trie has time."""
        self.finish()
        stored = (self._storing and self._storing.result()) or store_keywords(self._arrays, rows)
        self._storing, self._unfinished = None, (stored, groups_of(self._arrays, rows), matches)

    def finish(self) -> None:
        if self._unfinished:
            (stored, groups, matches), self._unfinished = self._unfinished, None
            put_keywords(self._arrays, stored, groups, matches.result())
