"""Finds the events that a feed has sent again, or too late.

The view has the stamps of the rows that changed lately, and the increments tell the rest. An increment
expires only when its changes would lose to every kept snapshot, so no repeat outlasts the memory of it.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile

import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.errors import DamagedError
from adindex.core.store.manifest import Increment, Manifest, StoredFile
from adindex.core.store.store import Store
from adindex.importer.mapping.dialects import MAPPED
from adindex.importer.mapping.event_mapper import Mapper
from adindex.speed.ingest.batch_builder import BatchBuilder
from adindex.speed.ingest.stamps import NO_STAMP, Change, Stamp, decode_stamp, describe_changes, encode_stamp
from adindex.speed.view import increments
from adindex.speed.view.batch import map_events
from adindex.speed.view.interface import View

_CHANGE_FIELDS = Change.__struct_fields__
_CHANGE_TYPES = (pa.string(), pa.int32(), pa.string(), *[pa.int64()] * 4)


@dataclass(frozen=True)
class Restamped:
    stamps: dict[str, str]
    """Of the rows that a batch touches, as it leaves them."""
    read_at: int
    """The log position at which their earlier stamps were read."""
    repeats: int = 0
    """How many events have any."""


class Deduplicator:
    """Safe to share between threads."""

    def __init__(self, store: Store, view: View) -> None:
        self._store = store
        self._view = view
        self._read: dict[tuple[str, StoredFile], pa.Table] = {}
        """The changes in each increment that has been needed, by the mapping's fingerprint."""
        self._lock = threading.Lock()

    def mark_repeats(self, builder: BatchBuilder) -> Restamped:
        """Sets the `repeats` of each event that a feed brought."""
        events = builder.events
        changes = describe_changes(events, builder.changes)
        recent = self._view.stamps([change.key for change in changes])
        stamps = recent.by_key  # Kept as text, since so many objects would not fit the processor's cache.
        for key, earlier in self._stamps_in_increments(builder, changes, recent.after).items():
            stamp = decode_stamp(stamps.get(key, NO_STAMP))
            stamp.extend_back(earlier)
            stamps[key] = encode_stamp(stamp).decode()
        for event in (marked := [event for event in events if event.repeats]):
            if event.dialect != MAPPED:
                event.repeats = ()
        for change in changes:
            stamp = decode_stamp(stamps.get(change.key, NO_STAMP))
            if not stamp.take(change):
                marked.append(event := events[change.event])
                event.repeats += (change.key,)
            stamps[change.key] = encode_stamp(stamp).decode()
        return Restamped(stamps, recent.until, len({id(event) for event in marked if event.repeats}))

    def _stamps_in_increments(
        self, builder: BatchBuilder, changes: list[Change], until: int
    ) -> dict[str, Stamp]:
        """As of a log position. Usually there is nothing to read, as the changes are later than all those."""
        manifest = builder.rules.manifest
        if manifest.cut.mark.position < until:  # Merges have passed this batch.
            manifest = self._store.current() or manifest
        if not (changes and manifest.history.increments):
            return {}
        if not (needed := _needed_increments(manifest, builder, changes, until)):
            return {}
        latest = max(increment.reach.time for increment in needed)
        keys = pa.array([change.key for change in changes if change.time <= latest], pa.string())
        wanted = pc.field("key").isin(keys) & (pc.field("log_position") <= until)
        found = [rows.filter(wanted) for rows in self._changes_in(manifest, needed, builder.rules.mapper)]
        stamps: dict[str, Stamp] = defaultdict(Stamp)
        if found:
            rows = pa.concat_tables(found).sort_by([(name, "ascending") for name in increments.ORDER])
            for change in map(Change, *(rows[name].to_pylist() for name in _CHANGE_FIELDS)):
                stamps[change.key].record(change)
        return stamps

    def _changes_in(self, manifest: Manifest, needed: list[Increment], mapper: Mapper) -> list[pa.Table]:
        with self._lock:
            kept = {(mapper.fingerprint, increment.file) for increment in manifest.history.increments}
            self._read = {name: rows for name, rows in self._read.items() if name in kept}
            names = [(mapper.fingerprint, increment.file) for increment in needed]
            for name, increment in zip(names, needed, strict=True):
                if name not in self._read:
                    self._read[name] = self._read_changes(manifest, increment, mapper)
            return [self._read[name] for name in names]

    def _read_changes(self, manifest: Manifest, increment: Increment, mapper: Mapper) -> pa.Table:
        try:
            with self._store.pin(manifest):
                logged = increments.read_increment(self._store, increment)
        except DamagedError:  # `verify` and the next build report it, and it must not stop the stream.
            logged = increments.SCHEMA.empty_table()
        events = increments.events_in(logged, increment.reach.time)
        changes = describe_changes(events, map_events(events, mapper))
        columns = ([getattr(change, name) for change in changes] for name in _CHANGE_FIELDS)
        rows = pa.table(list(map(pa.array, columns, _CHANGE_TYPES)), _CHANGE_FIELDS)
        for name in increments.ORDER:
            rows = rows.append_column(name, logged[name].take(rows["event"]))
        return rows


def _needed_increments(
    manifest: Manifest, builder: BatchBuilder, changes: Sequence[Change], until: int
) -> list[Increment]:
    """Those that begin by a log position, from each source's first that is as late as one of the changes."""
    earliest = min(change.time for change in changes)
    needed: list[Increment] = []
    for (database, table), kept in increments.by_source(manifest.history.increments).items():
        begun = [increment for increment in kept if increment.first_position <= until]
        late = list(dropwhile(lambda increment: increment.reach.time < earliest, begun))
        if late and (builder.rules.mapper.reads(database, table) or table in builder.changes):
            needed += late
    return needed
