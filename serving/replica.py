"""One version in memory, kept up to date with the view's log."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NoReturn

import pyarrow as pa

from adindex.core.config.settings import Config
from adindex.core.cutoff import winners
from adindex.core.errors import UnavailableError
from adindex.core.index.files import map_files
from adindex.core.index.index import Index
from adindex.core.manifest import Cursors, Manifest
from adindex.core.store import Store
from adindex.core.times import MILLISECOND, now
from adindex.importer.mapper import Mapper
from adindex.serving.explain import explain
from adindex.serving.messages import Answer, Explanation, Lookup, Question
from adindex.serving.overlay import OverlayRows
from adindex.serving.searcher import Searcher
from adindex.speed.batches import Batch, changes_of, decode_batch
from adindex.speed.freshness import complete_at
from adindex.speed.view import View

_ENTRIES_AT_ONCE = 2_000
# Lookups wait while changes are laid over the index, so a backlog goes in a little at a time.
_EVENTS_AT_ONCE = 2_000


class Replica:
    """Lookups may come from any thread. Only one may call `advance`."""

    def __init__(self, config: Config, store: Store, manifest: Manifest) -> None:
        """The manifest's files must have been verified."""
        self.manifest = manifest
        self.mark = manifest.cut.mark
        self.cursors = manifest.cut.cursors
        self.complete_at = manifest.cut.complete_at or manifest.created_at
        self.caught_up = False
        self.changes = 0
        self.rows = OverlayRows({table: store.path(file) for table, file in manifest.rows.items()})
        self._config = config
        self._mapper = Mapper(manifest.mapping)
        self._lock = threading.Lock()
        with ExitStack() as held:
            held.enter_context(store.hold(manifest.version))
            arrays, _ = map_files({name: store.path(file) for name, file in manifest.index.items()})
            self._searcher: Searcher | None = Searcher(Index(manifest.mapping, arrays))
            self.release = held.pop_all().close

    @property
    def lag_ms(self) -> int:
        return max(now() - self.complete_at, 0) // MILLISECOND

    @property
    def intact(self) -> bool:
        return self._searcher is not None

    def has_seen(self, cursors: Cursors) -> bool:
        return all(self.cursors.get(feed, -1) >= place for feed, place in cursors.items())

    def lookup(self, lookup: Lookup) -> Answer:
        with self._lock:
            searcher = self._searcher or _refuse()
            return Answer(
                searcher.search(lookup, searcher.time_of(lookup)), self.manifest.version, self.lag_ms
            )

    def explain(self, question: Question) -> Explanation:
        with self._lock:
            searcher = self._searcher or _refuse()
            at, rows = searcher.time_of(question), self.rows
            answer = Answer(searcher.search(question, at), self.manifest.version, self.lag_ms)
        return explain(question, at, answer, rows, self.manifest.mapping)

    def advance(self, view: View, wait: float) -> None:
        """Applies what the log has next. Raises MarkLostError if it no longer goes on from here."""
        read_at = now()
        entries, state = view.read(self.mark, _ENTRIES_AT_ONCE, wait)
        done = 0
        for batches in _in_steps([decode_batch(entry.batch) for entry in entries]):
            self._apply(batches)
            done += len(batches)
            self.mark = entries[done - 1].mark
        if self.mark == state.head:
            self.cursors = state.cursors
            known = complete_at(state, self._config, read_at) or 0
            self.complete_at = max(self.complete_at, known) if self.caught_up else known or self.complete_at
            # A view that is still being refilled may lack a pause that was served before it was lost.
            self.caught_up |= known >= state.reset_at

    def _apply(self, batches: Sequence[Batch]) -> None:
        changed = {}
        for table, changes in changes_of(batches, self._mapper).items():
            if len(
                won := winners(table, changes, self.manifest.cutoffs[table], partial(self._earlier, table))
            ):
                changed[table] = won
        rows = self.rows.with_rows(changed)
        with self._lock:
            # An edit that fails halfway leaves an index that must not answer.
            searcher, self._searcher = self._searcher or _refuse(), None
            searcher.overlay(changed)
            self._searcher, self.rows = searcher, rows
        self.cursors = self.cursors | {
            feed: place for batch in batches for feed, place in batch.cursors.items()
        }
        self.changes += sum(batch.size for batch in batches)

    def _earlier(self, table: str, ids: list[str]) -> pa.Table:
        return pa.concat_tables(self.rows.find(table, ids))


def _refuse() -> NoReturn:
    raise UnavailableError("A change could not be applied, and the index is being loaded again. Try again.")


def _in_steps(batches: list[Batch]) -> Iterator[list[Batch]]:
    """Never parts a batch, whose changes become visible together."""
    step: list[Batch] = []
    events = 0
    for batch in batches:
        if step and events + batch.size > _EVENTS_AT_ONCE:
            yield step
            step, events = [], 0
        step.append(batch)
        events += batch.size
    if step:
        yield step
