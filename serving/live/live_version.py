"""One version in memory, kept up to date with the view's log."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa

from adindex.core.deployment import Deployment
from adindex.core.errors import UnavailableError
from adindex.core.model.rows import not_replaced, row_schema
from adindex.core.model.shards import as_seen_by
from adindex.core.store.cutoff import winners
from adindex.core.store.manifest import Cursors, Manifest
from adindex.core.store.store import Store
from adindex.core.store.table_rows import rows_of, table_of
from adindex.core.times import MILLISECOND, read_duration
from adindex.importer.mapping.event_mapper import Mapper
from adindex.serving.explain import examine
from adindex.serving.explain.ad_states import AdStates
from adindex.serving.live.journal import Journal
from adindex.serving.live.shared_pin import SharedPin
from adindex.serving.live.unread_rows import UnreadRows
from adindex.serving.protocol.ad_states import AdPage, AdReport, AdSelection
from adindex.serving.protocol.answer_size import within_bound
from adindex.serving.protocol.messages import Answer, EncodedAnswer, Explanation, Lookup, Question
from adindex.serving.protocol.verdict import Findings, absent, conclude
from adindex.serving.search.changed_rows import ChangedRows
from adindex.serving.search.shard_set import ShardSet
from adindex.serving.users.enricher import Enricher
from adindex.speed.view.batch import Batch, changes_of, decode_batch
from adindex.speed.view.freshness import CLOCK_SKEW, Lag, is_refilled, oldest_snapshot, steady_clock
from adindex.speed.view.interface import Entry, MarkLostError, View

log = logging.getLogger(__name__)

if TYPE_CHECKING:  # Only a configuration with [click_model] loads it.
    from adindex.serving.rerank.click_ranking import ClickRanking

_NOT_INTACT = "A change could not be applied, and the index is loading again."
_ENTRIES_AT_ONCE = 2_000
# Lookups wait while changes are applied to the index, so a backlog goes in a little at a time.
_EVENTS_AT_ONCE = 2_000
MOST_EVENTS_WHILE_SERVING = 25_000


class LargeBatchError(Exception):
    """Lookups would wait too long for the next batch. A second copy of the version should take it."""


class LiveVersion:
    """Lookups may come from any thread. Only one may call `advance`."""

    def __init__(
        self,
        deployment: Deployment,
        manifest: Manifest,
        mapper: Mapper,
        shard: int | None,
        users: Enricher,
        clicks: "ClickRanking | None",
        journal: Journal,
    ) -> None:
        """Serves one shard, or all. Its files must have been verified."""
        store, self.now = deployment.store, deployment.now
        self.manifest = manifest
        self.journal = journal
        self.mark = manifest.cut.mark
        self.cursors = manifest.cut.cursors
        self._lag = Lag(
            deployment.config, self.now, _first_watermark(manifest, self.now()), oldest_snapshot(manifest)
        )
        self.caught_up = False
        self.awaits_refill = False
        self.was_ever_complete = bool(manifest.cut.watermark)
        self.intact = True
        """False once an edit has failed halfway, after which the index must not answer."""
        self.refuses_large_batches = False
        self.changes = 0
        stored = rows_of(store, manifest, shard)
        self._read_whole = tables_read_whole(manifest, shard)
        self.rows, self._rows_of_all_shards = ChangedRows(stored), self._open_whole(store, manifest)
        self.share = (0, 1) if shard is None else (shard, manifest.mapping.shards)
        """Which shard of how many it answers for."""
        self._deployment = deployment
        self._shard = shard
        self._mapper = mapper
        self._users = users
        self._clicks = clicks
        self._local_holds = row_schema("holds").empty_table()
        self._lock = threading.Lock()
        self._advancing = threading.Lock()
        self._pin = SharedPin(store, manifest)
        with ExitStack() as on_failure:
            on_failure.callback(self._pin.release)
            max_lookup_time = read_duration(deployment.config.server.max_lookup_time)
            self._shards = ShardSet(store, manifest, shard, max_lookup_time)
            if delta := {table: rows.delta for table, rows in stored.items() if len(rows.delta)}:
                self._shards.overlay(self._shards.prepare(delta, partial(self.rows.present, "scores")))
            on_failure.pop_all()

    def all_arrays(self) -> list[object]:
        return self._shards.all_arrays()

    def release(self) -> None:
        self.journal.close()
        self._pin.release()

    @property
    def watermark(self) -> int:
        return self._lag.watermark

    @property
    def lag_ms(self) -> int:
        return self._lag.measure() // MILLISECOND

    def has_seen(self, cursors: Cursors) -> bool:
        return all(self.cursors.get(feed, -1) >= place for feed, place in cursors.items())

    def lookup(self, lookup: Lookup) -> Answer:
        """A call of Python costs a lookup about 1%, so an ordinary one makes as few as it can."""
        if self._clicks and (lookup.rerank or lookup.track):
            asked = self._users.enrich(lookup)
            with self._lock:
                return self._answer(asked, self._shards.time_of(lookup), lookup.user_id)
        if lookup.user_id is not None or lookup.ip or lookup.user_agent:
            lookup = self._users.for_search(lookup)
        with self._lock:
            if not self.intact:
                raise UnavailableError(_NOT_INTACT)
            ads = self._shards.ads_of_hits(self._shards.find_hits(lookup))
            return Answer(ads, self.manifest.version, self._lag.measure() // MILLISECOND)

    def lookup_encoded(self, lookup: Lookup) -> EncodedAnswer:
        if self._clicks and (lookup.rerank or lookup.track):
            answer = self.lookup(lookup)
            encoded = within_bound(msgspec.json.encode(answer.ads))
            return EncodedAnswer(msgspec.Raw(encoded), answer.version, answer.lag_ms)
        lookup = self._users.for_search(lookup)
        with self._lock:
            if not self.intact:
                raise UnavailableError(_NOT_INTACT)
            ads = self._shards.json_of_hits(self._shards.find_hits(lookup))
            return EncodedAnswer(msgspec.Raw(ads), self.manifest.version, self.lag_ms)

    def explain(self, question: Question) -> Explanation:
        findings, answer = self.examine(question)
        shard, shards = self.share
        if findings.is_absent and shards > 1:
            message = f"ad {question.ad_id} is not in shard {shard} of {shards}. Ask the router"
            findings = absent(message, findings.user)
        return conclude(question, findings, answer)

    def examine(self, question: Question) -> tuple[Findings, Answer]:
        """Both are of one instant. Raises ReleasedError."""
        at = self._shards.time_of(question)
        question, user = self._users.trace(question)
        with ExitStack() as held:
            with self._lock:
                held.enter_context(self._pin.reading())
                answer, rows = self._answer(question, at), self.rows
                prediction = self._clicks.explain(self._shards, question, at) if self._clicks else None
            findings = examine(question, at, rows, self.manifest.mapping)
        prediction = prediction if findings.contender else None
        return msgspec.structs.replace(findings, user=user, prediction=prediction), answer

    def select_ads(self, selection: AdSelection) -> AdReport | AdPage:
        """Raises ReleasedError."""
        at = self._shards.time_of(Lookup(at=selection.at))
        lag_ms = self.lag_ms  # Read before the rows, which are then at least that fresh.
        with ExitStack() as held:
            with self._lock:
                held.enter_context(self._pin.reading())
                states = AdStates(self.rows, self.manifest.mapping, at, self.manifest.version, lag_ms)
            return states.report(selection.id) if selection.column == "ad_id" else states.page(selection)

    def advance(self, view: View, wait: float) -> None:
        """Applies what the log has next. Raises MarkLostError if it no longer goes on from here."""
        steady_at, read_at = steady_clock(), self.now()
        entries, state = view.read(self.mark, _ENTRIES_AT_ONCE, wait)
        self._take(entries)
        if self.mark == state.head:
            self.cursors = state.cursors
            self.was_ever_complete |= self._lag.update(state, read_at, steady_at)
            self.journal.record_watermark(self.watermark)
            # A view that is still being refilled may lack a pause that was served before it was lost.
            self.caught_up |= is_refilled(state, self._deployment.config, read_at)
            self.awaits_refill = not self.caught_up

    def replay(self, entries: Sequence[Entry], watermark: int) -> None:
        """Applies a log from the cut that was known to hold every change up to `watermark`."""
        for first in range(0, len(entries), _ENTRIES_AT_ONCE):
            self._take(entries[first : first + _ENTRIES_AT_ONCE])
        if 0 < watermark <= self.now() + CLOCK_SKEW:
            self._lag = Lag(self._deployment.config, self.now, watermark, oldest_snapshot(self.manifest))
        self.journal.record_watermark(self.watermark)

    def set_local_holds(self, holds: pa.Table) -> None:
        """Serves these beside the view's, in place of the last such. Thread-safe."""
        if holds is self._local_holds:
            return
        with self._advancing:
            lifted = [
                {"id": name, "active": False, "deleted": True}
                for name in not_replaced(self._local_holds, holds)["id"].to_pylist()
            ]
            if lifted or len(holds):
                changed = {"holds": pa.concat_tables([holds, pa.Table.from_pylist(lifted, holds.schema)])}
                self._overlay(changed, self.rows.with_rows(changed), self._rows_of_all_shards)
            self._local_holds = holds

    def shares_base_with(self, later: Manifest) -> bool:
        own = self.manifest
        return later.version > own.version and (later.base_version, later.index) == (
            own.base_version,
            own.index,
        )

    def move_to(self, later: Manifest, view: View) -> None:
        """Becomes a later version of the same base, if it has passed that one's cut. Thread-safe.

        The overlay then has the whole delta already, so only the rows are opened again. Raises MarkLostError
        unless the log leads from the cut to here.
        """
        if self.mark.position < later.cut.mark.position:
            view.backlog(later.cut.mark)  # Raises if the view has gone back, as it may in a failover.
            return
        store = self._deployment.store
        pin = SharedPin(store, later)
        with ExitStack() as held:
            held.callback(pin.release)
            rows, whole = ChangedRows(UnreadRows(store, later, self._shard)), self._open_whole(store, later)
            journal = self.journal.successor(later)
            with self._advancing, ExitStack() as on_failure:
                on_failure.callback(journal.discard)
                mark = later.cut.mark
                while (behind := self.mark.position - mark.position) > 0:
                    if not (entries := view.read(mark, min(behind, _ENTRIES_AT_ONCE))[0]):
                        break
                    batches = [decode_batch(each.batch) for each in entries]
                    journal.append(entries, batches)
                    _, rows, whole = self._judge(batches, rows, whole)
                    mark = entries[-1].mark
                if mark != self.mark:
                    raise MarkLostError(f"The view's log does not lead here from version {later.version}.")
                journal.record_watermark(self.watermark)
                journal.begin_serving()
                on_failure.pop_all()
                journal, self.journal = self.journal, journal
                if len(self._local_holds):
                    rows = rows.with_rows({"holds": self._local_holds})
                with self._lock:
                    self.manifest, self.rows, self._rows_of_all_shards = later, rows, whole
                    pin, self._pin = self._pin, pin
            held.pop_all()
        self.journal.settle()
        journal.discard()
        pin.release()
        log.info("Serving version %d", later.version)

    def _take(self, entries: Sequence[Entry]) -> None:
        done = 0
        for batches in _in_steps([decode_batch(entry.batch) for entry in entries]):
            if self.refuses_large_batches and batches[0].size > MOST_EVENTS_WHILE_SERVING:
                raise LargeBatchError
            step = entries[done : done + len(batches)]
            done += len(batches)
            with self._advancing:
                self.journal.append(step, batches)
                self._apply(batches)
                self.mark = step[-1].mark

    def _open_whole(self, store: Store, manifest: Manifest) -> ChangedRows:
        return ChangedRows({table: table_of(store, manifest, table) for table in self._read_whole})

    def _answer(self, lookup: Lookup, at: int, user_id: str | int | None = None) -> Answer:
        if not self.intact:
            raise UnavailableError(_NOT_INTACT)
        shards, clicks = self._shards, self._clicks
        ads = clicks.search(shards, lookup, at, user_id) if clicks else shards.search(lookup, at)
        return Answer(ads, self.manifest.version, self.lag_ms)

    def _judge(
        self, batches: Sequence[Batch], rows: ChangedRows, whole: ChangedRows
    ) -> tuple[dict[str, pa.Table], ChangedRows, ChangedRows]:
        """The changes that win, and then with them this shard's rows and those of the tables read whole."""
        changed = {}
        for table, changes in changes_of(batches, self._mapper).items():
            earlier = whole if table in self._read_whole else rows
            won = winners(
                table, changes, self.manifest.cutoffs.get(table, []), partial(earlier.present, table)
            )
            if len(won):
                changed[table] = won
        if of_all_shards := {table: won for table, won in changed.items() if table in self._read_whole}:
            whole = whole.with_rows(of_all_shards)
        if self._shard is not None:
            count = self.manifest.mapping.shards
            changed = {table: as_seen_by(table, won, self._shard, count) for table, won in changed.items()}
        return changed, rows.with_rows(changed), whole

    def _overlay(self, changed: dict[str, pa.Table], rows: ChangedRows, whole: ChangedRows) -> None:
        shares = self._shards.prepare(changed, partial(rows.present, "scores"))
        with self._lock:
            try:
                self._shards.overlay(shares)
            except BaseException:
                self.intact = False
                raise
            self.rows, self._rows_of_all_shards = rows, whole

    def _apply(self, batches: Sequence[Batch]) -> None:
        self._overlay(*self._judge(batches, self.rows, self._rows_of_all_shards))
        self.cursors = self.cursors | {
            feed: place for batch in batches for feed, place in batch.cursors.items()
        }
        self.changes += sum(batch.size for batch in batches)


def tables_read_whole(manifest: Manifest, shard: int | None) -> list[str]:
    """A row that moves here may keep a payload's value from when another shard had it."""
    return [
        table
        for table, blocks in manifest.mapping.tables.items()
        if shard is not None and len(manifest.base_rows[table]) > 1 and any(mapped.added for mapped in blocks)
    ]


def _first_watermark(manifest: Manifest, now: int) -> int:
    """Until every feed has caught up once, a version is only as fresh as its snapshots."""
    if 0 < manifest.cut.watermark <= now + CLOCK_SKEW:
        return manifest.cut.watermark
    times = (cutoff.as_of for cutoffs in manifest.cutoffs.values() for cutoff in cutoffs)
    taken = min(filter(None, times), default=manifest.created_at)
    # One from the future shows that a clock is wrong, and by at least how much.
    return now - abs(now - taken)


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
