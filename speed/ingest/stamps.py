"""A row's stamp: what is remembered of its changes, to tell a repeated or late one from a new one.

A change is dropped only on evidence, since a new change that is dropped is lost for good. An earlier time
is no evidence by itself: a statement that waited for a lock bears the time when it began.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Literal
from zlib import crc32

import msgspec
import pyarrow as pa

from adindex.core.model.events import MODEL_ROWS, NO_ROW, Event, row_key
from adindex.importer.mapping.dialects import MAPPED, read_dialect
from adindex.speed.view.batch import Changes

Kind = Literal["create", "edit", "delete", "move", "tombstone", "repair"]
"""A `move` takes a row away from its id. A `tombstone` is the empty message that follows a delete."""

_DIGESTS_KEPT = 8
_FILE_BITS = 32
# These send a change of key as one message, to the new key's partition.
_CROSS_PARTITIONS = ("canal", "maxwell")


class Change(msgspec.Struct, gc=False):
    """One event, as it bears on one row."""

    key: str
    event: int
    kind: Kind
    time: int
    server_id: int | None
    offset: int
    digest: int


class Stamp(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    server_id: int | None = None
    offset: int = 0
    """Of the last change that had a position."""
    logged_at: int = 0
    """The latest time of any change that had a position."""
    latest: int = 0
    last_digest: int = 0
    digests: list[int] = []
    """Of the last few changes, as long as their times have not run backwards."""
    created_at: int = 0
    moved_at: int = 0
    dropped_delete: bool = False
    """The last event was a repeated delete, so the tombstone that follows is a repeat too."""

    def take(self, change: Change) -> bool:
        """Whether the change is new."""
        if change.kind == "tombstone":
            is_new = not self.dropped_delete
        else:
            is_new = change.kind == "repair" or not self._has_passed(change)
            self.dropped_delete = change.kind == "delete" and not is_new
        if is_new:
            self.record(change)
        return is_new

    def record(self, change: Change) -> None:
        self.last_digest = change.digest
        if change.kind == "tombstone":  # It bears the time of its arrival, which orders nothing.
            return
        if change.server_id is not None:
            self.server_id, self.offset = change.server_id, change.offset
            if change.time > self.logged_at:
                self.logged_at = change.time
        if change.time >= self.latest:
            self.latest, self.digests = change.time, [*self.digests[1 - _DIGESTS_KEPT :], change.digest]
        else:  # A feed's last change can thus always apply again, to correct any repeat that slipped by.
            self.digests = []
        if change.kind == "create":
            self.created_at = max(self.created_at, change.time)
        elif change.kind == "move":
            self.moved_at = max(self.moved_at, change.time)

    def extend_back(self, earlier: "Stamp") -> None:
        """Adds what is known of the changes from before this stamp was begun."""
        if self.server_id is None:
            self.server_id, self.offset = earlier.server_id, earlier.offset
        self.last_digest = self.last_digest or earlier.last_digest
        if self.digests or not self.latest:
            unknown = [digest for digest in earlier.digests if digest not in self.digests]
            self.digests = [*unknown, *self.digests][-_DIGESTS_KEPT:]
        for name in ("logged_at", "latest", "created_at", "moved_at"):
            setattr(self, name, max(getattr(self, name), getattr(earlier, name)))

    def _has_passed(self, change: Change) -> bool:
        if change.server_id is not None and change.server_id == self.server_id:
            if change.offset > self.offset:
                return False
            if change.offset < self.offset:
                # With a later time the binlog has started over. So it has if files go by within a second.
                is_near = (self.offset >> _FILE_BITS) - (change.offset >> _FILE_BITS) <= 1
                return change.time < self.logged_at or (change.time == self.logged_at and is_near)
        if change.digest == self.last_digest or (change.time < self.latest and change.digest in self.digests):
            return True
        return change.time < self.moved_at or (change.kind == "move" and change.time < self.created_at)


NO_STAMP = "[]"
encode_stamp = msgspec.json.Encoder().encode
decode_stamp = msgspec.json.Decoder(Stamp).decode


def describe_changes(events: Sequence[Event], changes: Changes) -> list[Change]:
    """In each table's order. Rows that adindex writes itself come from no feed, and need no stamp."""
    described = []
    dialect, is_ordinary = None, False
    for table, rows in changes.items():
        prefix = row_key(table, "")
        for row_id, index, deleted, size in _rows_of_events(rows):
            event = events[index]
            if row_id is None or event.database == MODEL_ROWS:
                continue
            if event.dialect != dialect:
                dialect, is_ordinary = event.dialect, _only_edits_and_deletes(event.dialect)
            kind: Kind = "delete" if deleted else "edit"
            if not is_ordinary:
                kind = _special_kind(event, deleted, changes_id=size == 2) or kind
            time, place = event.time, event.position
            digest = crc32(event.after, crc32(event.before, time & 0xFFFFFFFF))
            if place is None or kind == "repair":
                described.append(Change(prefix + row_id, index, kind, time, None, 0, digest))
            else:
                described.append(
                    Change(prefix + row_id, index, kind, time, place.server_id, place.offset, digest)
                )
    return described


def _rows_of_events(rows: pa.Table) -> Iterable[tuple[str | None, int, bool, int]]:
    """Each row's id, its event, whether that deletes it, and how many rows its block made of that event."""
    ids, indices, deletes = (rows[name].to_pylist() for name in ("id", "event", "deleted"))
    if len(set(indices)) == len(indices):
        return zip(ids, indices, deletes, repeat(1))
    listed = list(zip(ids, indices, rows["block"].to_pylist(), deletes, strict=True))
    sizes = Counter((index, block) for _, index, block, _ in listed)
    # Several blocks may make one row of an event, and the last of them counts.
    last = {(row_id, index): (deleted, sizes[index, block]) for row_id, index, block, deleted in listed}
    return ((*row, *outcome) for row, outcome in last.items())


def _only_edits_and_deletes(dialect: str) -> bool:
    return dialect != MAPPED and read_dialect(dialect).tool not in ("debezium-key", *_CROSS_PARTITIONS)


def _special_kind(event: Event, deleted: bool, changes_id: bool) -> Kind | None:
    if event.dialect == MAPPED:
        return "repair"
    if read_dialect(event.dialect).tool == "debezium-key":
        return "tombstone"
    if event.after == NO_ROW:
        return None
    if changes_id:
        return "move" if deleted else "create"
    return "create" if event.before == NO_ROW else None
