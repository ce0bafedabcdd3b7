"""A batch: the events that become visible together, with the rows that one mapping made of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter

import cramjam
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from adindex.core.errors import DamagedError
from adindex.core.migrations import FORMAT, decode_stored
from adindex.core.model.events import Event, Gap, row_key
from adindex.core.model.rows import change_schema
from adindex.core.model.tables import TABLES
from adindex.core.store.manifest import Cursors
from adindex.importer.mapping.event_mapper import Mapper

_ARRAY_OF_32_BIT_LENGTH = b"\xdd"
_encode_into = msgspec.msgpack.Encoder().encode_into
_decode_parts = msgspec.msgpack.Decoder(list[tuple[Event, bytes, bytes]]).decode

Changes = dict[str, pa.Table]
"""By table, in `change_schema`."""


class Batch(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    cursors: Cursors = {}
    """Those that it moved."""
    gaps: list[Gap] = []
    size: int = 0
    """In events."""
    packed_events: bytes = b""
    fingerprint: str = ""
    rows: dict[str, bytes] = {}
    """By table: an Arrow record batch of `change_schema`, as the mapping with that fingerprint made it."""
    schemas: dict[str, str] = {}
    """By table: the names and types of those rows' columns, which a record batch does not hold."""

    def events(self) -> list[Event]:
        return unpack_events(self.packed_events)


def encode_batch(
    events: Sequence[Event], changes: Changes, fingerprint: str, gaps: list[Gap], cursors: Cursors
) -> bytes:
    rows = {table: _in_one_piece(rows).serialize().to_pybytes() for table, rows in changes.items()}
    batch = Batch(
        cursors=cursors,
        gaps=gaps,
        size=len(events),
        packed_events=pack_events(events),
        fingerprint=fingerprint,
        rows=rows,
        schemas={table: _describe_schema(table) for table in rows},
    )
    return msgspec.msgpack.encode(batch)


def decode_batch(encoded: bytes) -> Batch:
    try:
        return decode_stored("batch", "A batch in the view", msgspec.msgpack, encoded, Batch)
    except msgspec.DecodeError as error:
        raise DamagedError(f"A batch in the view is damaged ({error}). Empty the view.") from None


def pack_events(events: Sequence[Event]) -> bytes:
    """The rows go as plain bytes, so that no JSON, however deeply nested, can make a batch unreadable."""
    packed = bytearray(_ARRAY_OF_32_BIT_LENGTH + len(events).to_bytes(4))
    # One at a time, since so many objects at once would set off garbage collections that stall lookups.
    for each in events:
        bare = each.database, each.table, None, None, each.time, each.position, each.dialect, each.repeats
        _encode_into((bare, memoryview(each.before), memoryview(each.after)), packed, -1)
    return bytes(cramjam.lz4.compress_block(packed)) if events else b""


def unpack_events(packed: bytes) -> list[Event]:
    events = []
    for event, before, after in _decode_parts(bytes(cramjam.lz4.decompress_block(packed))) if packed else []:
        event.before, event.after = Raw(before), Raw(after)
        events.append(event)
    return events


def changes_of(batches: Iterable[Batch], mapper: Mapper) -> Changes:
    """The batches' changes in log order. Those of another mapping or model are mapped again."""
    parts: dict[str, list[tuple[pa.RecordBatch, int]]] = defaultdict(list)
    earlier_events = 0
    for usable, run in groupby(batches, lambda batch: _has_usable_rows(batch, mapper)):
        if usable:
            for batch in run:
                for table, rows in batch.rows.items():
                    stored = pa.ipc.read_record_batch(pa.py_buffer(rows), change_schema(table))
                    parts[table].append((stored, earlier_events))
                earlier_events += batch.size
        else:
            events = [event for batch in run for event in batch.events()]
            for table, mapped in map_events(events, mapper).items():
                parts[table] += [(part, earlier_events) for part in mapped.to_batches()]
            earlier_events += len(events)
    return {table: _join(found) for table, found in parts.items()}


def map_events(events: Sequence[Event], mapper: Mapper) -> Changes:
    return applicable(mapper.map(events), events) if events else {}


def applicable(changes: Changes, events: Sequence[Event]) -> Changes:
    """Leaves out sure repeats, and rows with no readable id unless they stop an owner.

    The events are needed only if any has repeats.
    """
    has_repeats = any(map(attrgetter("repeats"), events))
    kept = {}
    for table, rows in changes.items():
        if has_repeats:
            pairs = zip(rows["id"].to_pylist(), rows["event"].to_pylist(), strict=True)
            rows = rows.filter([row_key(table, id_) not in events[event].repeats for id_, event in pairs])
        if rows["id"].null_count and TABLES[table].owners:
            rows = rows.set_column(0, "id", pc.fill_null(rows["id"], ""))
        elif rows["id"].null_count:
            rows = rows.filter(pc.is_valid(rows["id"]))
        if len(rows):
            kept[table] = rows
    return kept


def touched_rows(changes: Changes) -> list[tuple[str, int]]:
    """The `row_key` and the event's index of each change, in each table's order."""
    return [
        (row_key(table, row_id), index)
        for table, rows in changes.items()
        for row_id, index in zip(rows["id"].to_pylist(), rows["event"].to_pylist(), strict=True)
        if row_id is not None
    ]


def _in_one_piece(rows: pa.Table) -> pa.RecordBatch:
    pieces = rows.to_batches()
    return pieces[0] if len(pieces) == 1 else rows.combine_chunks().to_batches()[0]


def _has_usable_rows(batch: Batch, mapper: Mapper) -> bool:
    return batch.fingerprint == mapper.fingerprint and all(
        batch.schemas.get(table) == _describe_schema(table) for table in batch.rows
    )


@cache
def _describe_schema(table: str) -> str:
    return ",".join(f"{field.name} {field.type}" for field in change_schema(table))


def _join(parts: list[tuple[pa.RecordBatch, int]]) -> pa.Table:
    """One table whose `event` counts through all the batches."""
    rows = pa.Table.from_batches([part for part, _ in parts])
    if not parts[-1][1]:
        return rows
    shifts = np.repeat([shift for _, shift in parts], [len(part) for part, _ in parts])
    events = pa.array(rows["event"].to_numpy() + shifts, pa.int32())
    return rows.set_column(rows.schema.get_field_index("event"), "event", events).combine_chunks()
