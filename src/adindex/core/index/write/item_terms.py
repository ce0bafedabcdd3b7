"""The terms that `Coverage.item_terms` gives, for many texts at once. Python reads only distinct pieces."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adindex.core.index.layout import Ints
from adindex.core.index.structures.sort import places_in
from adindex.core.index.write.pieces import split_texts
from adindex.core.model.rows import FEW_ROWS
from adindex.core.text.coverage import Coverage
from adindex.core.text.reader import LONGEST_JOINED, TextReader, Word

Terms = tuple[Ints, pa.Array]
"""Some terms, after the row of the text that holds each."""


def item_terms(reader: TextReader, texts: pa.Array) -> Terms:
    """A text may have a term several times."""
    if len(texts) < FEW_ROWS or reader.rules.synonyms:
        return _read_each(reader, texts, np.arange(len(texts)))
    words = _Words(reader, texts)
    is_usual = np.zeros(len(texts), np.bool_)
    is_usual[words.rows[~words.optional[words.numbers]]] = True
    is_usual[words.rows[:-1][words.joined_lengths(2) == 2]] = False  # These may be initials.
    words.keep(is_usual[words.rows])
    rows, terms = zip(_read_each(reader, texts, np.flatnonzero(~is_usual)), *words.terms(), strict=True)
    return np.concatenate(rows), pa.concat_arrays(terms)


def _read_each(reader: TextReader, texts: pa.Array, rows: Ints) -> Terms:
    # Sorted, so that the same rows give the same symbols in every process.
    lists = list(map(sorted, map(Coverage(reader).item_terms, texts.take(rows).to_pylist())))
    return np.repeat(rows, list(map(len, lists))), _texts(chain.from_iterable(lists))


def _texts(texts: Iterable[str]) -> pa.Array:
    return pa.array(list(texts), pa.large_string())


def _flags(flags: Iterable[bool]) -> NDArray[np.bool_]:
    return np.fromiter(flags, np.bool_)


def _joined(parts: Iterable[pa.Array], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar(separator, pa.large_string()))


class _Words:
    """All the texts' words in order, each as its text's row and its number among the pieces' words."""

    def __init__(self, reader: TextReader, texts: pa.Array) -> None:
        pieces, chosen, offsets = split_texts(pa.chunked_array([texts]))
        of_pieces = list(map(reader.words_as_written, pieces))
        sizes = np.fromiter(map(len, of_pieces), np.int64)
        self.numbers = places_in((np.cumsum(sizes) - sizes)[chosen], sizes[chosen])
        self.rows = np.repeat(np.repeat(np.arange(len(texts)), np.diff(offsets)), sizes[chosen])
        self._reader = reader
        self._words: list[Word] = list(chain.from_iterable(of_pieces))
        self.optional = _flags(word.optional for word in self._words)
        lengths = (len(word.spelling) if word.joinable else LONGEST_JOINED for word in self._words)
        self._lengths = np.fromiter(lengths, np.int64)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        self.rows, self.numbers = self.rows[kept], self.numbers[kept]

    def joined_lengths(self, count: int) -> Ints:
        """Of so many words from each one on. It is past LONGEST_JOINED if those cannot be joined."""
        starts, lengths = max(len(self.rows) - count + 1, 0), self._lengths[self.numbers]
        across_texts = self.rows[:starts] != self.rows[count - 1 :]
        total: Ints = sum((lengths[at : at + starts] for at in range(count)), LONGEST_JOINED * across_texts)
        return total

    def terms(self) -> Iterator[Terms]:
        stems = _texts(word.stem for word in self._words)
        counted = _flags(not word.ignored for word in self._words)[self.numbers]
        yield self.rows[counted], stems.take(self.numbers[counted])
        yield from self._joins()
        is_character = _flags(word.character for word in self._words)
        for kept in (slice(None), ~self.optional[self.numbers]) if is_character.any() else ():
            rows, numbers = self.rows[kept], self.numbers[kept]
            pairs = (rows[:-1] == rows[1:]) & is_character[numbers[:-1]] & is_character[numbers[1:]]
            yield rows[1:][pairs], _joined(map(stems.take, (numbers[:-1][pairs], numbers[1:][pairs])), " ")

    def _joins(self) -> Iterator[Terms]:
        reader, spelled = self._reader, [word.spelling for word in self._words]
        # A join ends as its last word does. Every word ends in "", so all are stemmed if any may change.
        endings = ("",) if reader.changed_endings is None else tuple(e[-2:] for e in reader.changed_endings)
        may_change = _flags(len(each) < 2 or each.endswith(endings) for each in spelled)
        may_be_middle, spellings = _flags(each in reader.ignored for each in spelled), _texts(spelled)
        for count in (2, 3):
            starts = np.flatnonzero(self.joined_lengths(count) <= LONGEST_JOINED)
            if count == 3:
                starts = starts[may_be_middle[self.numbers[starts + 1]]]
            changing = may_change[self.numbers[starts + count - 1]]
            for own, needs_stem in ((starts[changing], True), (starts[~changing], False)):
                joins = _joined((spellings.take(self.numbers[own + at]) for at in range(count)), "")
                yield self.rows[own], _texts(map(reader.stem, joins.to_pylist())) if needs_stem else joins
