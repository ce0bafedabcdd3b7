"""Maps the events of one block to changes: upserts, deletes and rejects."""

from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.events import Event
from adindex.core.rows import change_schema
from adindex.importer.dialects import read_dialect
from adindex.importer.mapping.columns import NO_TEXT
from adindex.importer.mapping.event_values import ABSENT, ValueReader
from adindex.importer.mapping.names import matching
from adindex.importer.mapping.rows import Mapped, RowMapper

Row = dict[str, Any]

_decode_row = msgspec.json.Decoder(Row | None, float_hook=Decimal).decode
_decode_rows = msgspec.json.Decoder(list[Row | None], float_hook=Decimal).decode
_UNDECODABLE = (ValueError, ArithmeticError, RecursionError)
_ONLY_CHANGED_IN_BEFORE = ("canal", "maxwell")


class ChangeMapper:
    def __init__(self, rows: RowMapper, block_number: int) -> None:
        self._rows = rows
        self._plan = rows.plan
        self._block_number = block_number
        self._id_names = [self._plan.sources[key].name for key in self._plan.columns["id"].reads]
        self._readers = lru_cache(64)(self._make_readers)

    def _make_readers(self, dialect: str) -> dict[str, ValueReader]:
        plan = self._plan
        return {
            key: ValueReader(plan.sources[key], read_dialect(dialect), plan.mapped)
            for key in plan.event_sources
        }

    def map(self, events: Sequence[Event], numbers: list[int], dialect: str) -> pa.Table:
        """Maps the events at these places, which share a dialect."""
        rows, numbers, is_delete = self._images(events, numbers, read_dialect(dialect).tool)
        if not rows:
            return change_schema(self._plan.model.name).empty_table()
        names = frozenset().union(*rows)
        sources, incomplete = {}, np.zeros(len(rows), bool)
        for key, reader in self._readers(dialect).items():
            values = _values(rows, _keys(self._plan.sources[key].name, names))
            sources[key] = reader.read(values)
            if sources[key].faults is not None:
                incomplete |= [value is ABSENT for value in values]
        mapped = self._rows.map(sources, len(rows))
        changes = _with_deletes(mapped, pa.array(is_delete), pa.array(incomplete))
        return self._with_origins(changes, events, numbers)

    def _images(
        self, events: Sequence[Event], numbers: list[int], tool: str
    ) -> tuple[list[Row], list[int], list[bool]]:
        """The rows to map, each with its event's number and whether it is to be deleted."""
        afters, broken = _decode([events[number].after for number in numbers])
        befores, _ = _decode([events[number].before for number in numbers])
        names = frozenset().union(*filter(None, afters), *filter(None, befores))
        id_keys = [_keys(name, names) for name in self._id_names]
        flat_id_keys = [key for keys in id_keys for key in keys]

        def has_id(row: Row) -> bool:
            return all(any(key in row for key in keys) for keys in id_keys)

        rows, kept, is_delete = [], [], []
        for place, (number, before, after) in enumerate(zip(numbers, befores, afters, strict=True)):
            if after is None and tool == "debezium-key" and not has_id(before or {}):
                continue  # The id is not the primary key. The delete before this tombstone had it.
            if before and after is not None:
                moved = False
                for key in flat_id_keys:
                    if key in before:
                        # A minimal image has the key in `before` only, which tells what row to reject.
                        moved |= after.setdefault(key, before[key]) != before[key]
                old = {**after, **before} if moved and tool in _ONLY_CHANGED_IN_BEFORE else before
                if moved and has_id(old) and any(old.get(key) is not None for key in flat_id_keys):
                    rows.append(old)
                    kept.append(number)
                    is_delete.append(True)
            if place in broken:
                after = {key: before[key] for key in flat_id_keys if key in before} if before else {}
            rows.append((before or {}) if after is None else after)
            kept.append(number)
            is_delete.append(after is None)
        return rows, kept, is_delete

    def _with_origins(self, changes: pa.Table, events: Sequence[Event], numbers: list[int]) -> pa.Table:
        own = [events[number] for number in numbers]
        positions = [event.position for event in own]
        arrays = [
            *changes.columns[:-1],
            pa.array([event.time for event in own], pa.int64()),
            pa.array(np.full(len(own), self._block_number, np.int32)),
            pa.array(numbers, pa.int32()),
            pa.array([position and position.server_id for position in positions], pa.int64()),
            pa.array([position and position.offset for position in positions], pa.int64()),
        ]
        return pa.Table.from_arrays(arrays, schema=change_schema(self._plan.model.name))


def repairs(table: str, blocks: int, events: Sequence[Event], numbers: list[int]) -> pa.Table:
    """The changes of events whose rows are mapped already."""
    rows = []
    for number in numbers:
        event = events[number]
        after = msgspec.json.decode(event.after)
        row = after or {**msgspec.json.decode(event.before), "active": False}
        # A later mapping may have fewer blocks than the one that the repair was made under.
        block = min(row.get("block") or 0, blocks - 1)
        rows.append({**row, "deleted": not after, "changed_at": event.time, "block": block, "event": number})
    return pa.Table.from_pylist(rows, change_schema(table))


@lru_cache(4096)
def _keys(name: str, names: frozenset[str]) -> list[str]:
    """The spellings of a column among these events. Two events may spell it differently."""
    found = matching(name, names)
    return found + matching(name, names - {name}) if found == [name] else found


def _values(rows: list[Row], keys: list[str]) -> list[Any]:
    if len(keys) == 1:
        key = keys[0]
        return [row.get(key, ABSENT) for row in rows]
    if not keys:
        return [ABSENT] * len(rows)
    return [next((row[key] for key in keys if key in row), ABSENT) for row in rows]


def _decode(images: list[msgspec.Raw]) -> tuple[list[Row | None], set[int]]:
    """The rows, and the places of those that cannot be decoded."""
    try:
        return _decode_rows(b"[%b]" % b",".join(images)), set()
    except _UNDECODABLE:
        rows: list[Row | None] = []
        broken = set()
        for image in images:
            try:
                rows.append(_decode_row(image))
            except _UNDECODABLE:
                broken.add(len(rows))
                rows.append(None)
        return rows, broken


def _with_deletes(mapped: Mapped, is_delete: pa.Array, incomplete: pa.Array) -> pa.Table:
    """Turns deletes, and whole rows that fail `where`, into tombstones."""
    gone = pc.or_(is_delete, pc.and_not(mapped.left_out, incomplete))
    rows = mapped.rows
    if not gone.true_count:
        return rows
    tombstone = {
        "id": rows["id"],
        "active": False,
        "rejected": NO_TEXT if mapped.id_faults is None else mapped.id_faults,
        "deleted": rows["id"].is_valid(),
    }
    arrays = [
        pc.if_else(gone, tombstone.get(field.name, pa.scalar(None, field.type)), rows[field.name])
        for field in rows.schema
    ]
    return pa.Table.from_arrays(arrays, schema=rows.schema)
