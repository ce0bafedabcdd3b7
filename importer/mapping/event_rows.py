"""Maps the events of one block to changes: upserts, deletes and rejects."""

from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from adindex.core.model.events import NO_ROW, Event, events_at
from adindex.core.model.rows import change_schema, row_schema
from adindex.importer.mapping.dialects import MAPPED, Tool, read_dialect
from adindex.importer.mapping.event_values import ABSENT, ValueReader
from adindex.importer.mapping.like_rows import UNDECODABLE, decoder_of, getter_of
from adindex.importer.mapping.names import matching
from adindex.importer.mapping.row_mapper import Mapped, RowMapper
from adindex.importer.mapping.values.column import NO_TEXT, constant, fault_where, first_fault

Row = dict[str, Any]
Role = Literal["upsert", "delete", "old", "broken"]
"""An `old` row is deleted if it shows its id, and is no error if it does not."""

_decode_row = msgspec.json.Decoder(Row | None, float_hook=Decimal).decode
_decode_rows = msgspec.json.Decoder(list[Row | None], float_hook=Decimal).decode
_DELETES = pa.array(["delete", "old"])
_ONLY_CHANGED_IN_BEFORE = ("canal", "maxwell")


class _Images(NamedTuple):
    """The rows to map."""

    columns: dict[str, list[Any]]
    """With ABSENT for a row that lacks the column."""
    numbers: list[int]
    """Those of their events."""
    roles: list[Role]

    def values(self, name: str) -> list[Any]:
        found = [self.columns[key] for key in _keys(name, frozenset(self.columns))]
        if len(found) < 2:
            return found[0] if found else [ABSENT] * len(self.roles)
        return [
            next((each for each in row if each is not ABSENT), ABSENT) for row in zip(*found, strict=True)
        ]


class EventRowMapper:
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
        tool = read_dialect(dialect).tool
        images = self._like_images(events, numbers, tool) or self._images(events, numbers, tool)
        roles, size = images.roles, len(images.roles)
        role_column = pa.array(roles, pa.string()) if roles.count("upsert") < size else None
        sources, unusable = {}, []
        if role_column and "broken" in roles:
            unusable.append(fault_where(pc.equal(role_column, "broken"), "the row is not valid JSON"))
        for key, reader in self._readers(dialect).items():
            values = images.values(self._plan.sources[key].name)
            sources[key] = column = reader.read(values)
            if column.faults is not None:
                unusable.append(fault_where(pa.array([each is ABSENT for each in values]), column.faults))
        mapped = self._rows.map(sources, size, first_fault(unusable))
        gone = pc.or_(mapped.left_out, pc.is_in(role_column, _DELETES)) if role_column else mapped.left_out
        blocks = constant(self._block_number, pa.int32(), size)
        changes = _with_origins(
            self._plan.model.name, _with_tombstones(mapped, gone), blocks, events, images.numbers
        )
        if self._plan.added:
            lacking = pc.if_else(gone, NO_TEXT, self._lacking(images))
            changes = changes.set_column(changes.schema.get_field_index("lacking"), "lacking", lacking)
        if not (role_column and "old" in roles):
            return changes
        return changes.filter(pc.or_(pc.not_equal(role_column, "old"), changes["id"].is_valid()))

    def _lacking(self, images: _Images) -> pa.Array:
        found: list[list[str]] = [[] for _ in images.roles]
        for key, columns in self._plan.added.items():
            for keys, own in zip(found, zip(*map(images.values, columns), strict=True), strict=True):
                if any(value is ABSENT for value in own):
                    keys.append(key)
        return pa.array([msgspec.json.encode(keys).decode() if keys else None for keys in found], pa.string())

    def _like_images(self, events: Sequence[Event], numbers: list[int], tool: Tool) -> _Images | None:
        """What `_images` gives, in half the time, if no row has a new column or has changed its id."""
        own = events_at(events, numbers)
        first = own[0].before if own[0].after == NO_ROW else own[0].after
        names = tuple(_decode([first])[0][0] or ())
        spellings = [_keys(name, frozenset(names)) for name in self._id_names]
        id_keys = tuple(key for keys in spellings for key in keys)
        if tool == "debezium-key" or not id_keys or any(len(keys) > 1 for keys in spellings):
            return None
        id_of = getter_of(*map(names.index, id_keys))
        values: list[Any] = []
        roles: list[Role] = ["upsert"] * len(own)
        try:
            decode, decode_id = decoder_of(names, names), decoder_of(names, id_keys)
            for event in own:
                if (row := decode(event.after)) is None:
                    row, roles[len(values) // len(names)] = decode(event.before), "delete"
                    if row is None:
                        return None
                elif (old := decode_id(event.before)) and id_of(old) not in (id_of(row), ABSENT):
                    return None
                values += astuple(row)
        except UNDECODABLE:
            return None
        return _Images({name: values[at :: len(names)] for at, name in enumerate(names)}, numbers, roles)

    def _images(self, events: Sequence[Event], numbers: list[int], tool: Tool) -> _Images:
        afters, broken = _decode([events[number].after for number in numbers])
        befores, _ = _decode([events[number].before for number in numbers])
        names = frozenset().union(*filter(None, befores))
        id_keys = [key for name in self._id_names for key in _keys(name, names)]
        images: list[tuple[Row, int, Role]] = []
        for place, (number, before, after) in enumerate(zip(numbers, befores, afters, strict=True)):
            if place in broken:
                images.append(
                    ({key: before[key] for key in id_keys if before and key in before}, number, "broken")
                )
            elif after is None:
                images.append((before or {}, number, "old" if tool == "debezium-key" else "delete"))
            else:
                if before and _id_moved(before, after, id_keys):
                    images.append(
                        ({**after, **before} if tool in _ONLY_CHANGED_IN_BEFORE else before, number, "old")
                    )
                images.append((after, number, "upsert"))
        rows, numbers, roles = map(list, zip(*images, strict=True))
        names = frozenset().union(*rows)
        keys = {key for source in self._plan.sources.values() for key in _keys(source.name, names)}
        return _Images({key: [row.get(key, ABSENT) for row in rows] for key in keys}, numbers, roles)


def repairs(table: str, blocks: int, events: Sequence[Event], numbers: list[int]) -> pa.Table:
    """The changes of events whose rows are mapped already."""
    rows = []
    for number in numbers:
        after = msgspec.json.decode(events[number].after)
        row = after or {**msgspec.json.decode(events[number].before), "active": False}
        rows.append({**row, "deleted": not after})
    # A later mapping may have fewer blocks than the one that the repair was made under.
    places = pa.array([min(row.get("block") or 0, blocks - 1) for row in rows], pa.int32())
    return _with_origins(table, pa.Table.from_pylist(rows, row_schema(table)), places, events, numbers)


def _with_origins(
    table: str, rows: pa.Table, blocks: pa.Array, events: Sequence[Event], numbers: list[int]
) -> pa.Table:
    """The events share a dialect."""
    own = [events[number] for number in numbers]
    positions = [event.position for event in own]
    arrays = [
        *rows.columns[:-1],  # without `changed_at`
        pa.array([event.time for event in own], pa.int64()),
        blocks,
        pa.array(numbers, pa.int32()),
        pa.array([position and position.server_id for position in positions], pa.int64()),
        pa.array([position and position.offset for position in positions], pa.int64()),
        constant(own[0].dialect not in ("plain", MAPPED), pa.bool_(), len(own)),
        constant(None, pa.string(), len(own)),
    ]
    return pa.Table.from_arrays(arrays, schema=change_schema(table))


@lru_cache(4096)
def _keys(name: str, names: frozenset[str]) -> list[str]:
    """The spellings of a column among these events. Two events may spell it differently."""
    found = matching(name, names)
    return found + matching(name, names - {name}) if found == [name] else found


def _decode(images: list[msgspec.Raw]) -> tuple[list[Row | None], set[int]]:
    """The rows, and the places of those that cannot be decoded."""
    try:
        return _decode_rows(b"[%b]" % b",".join(images)), set()
    except UNDECODABLE:
        rows: list[Row | None] = []
        broken = set()
        for image in images:
            try:
                rows.append(_decode_row(image))
            except UNDECODABLE:
                broken.add(len(rows))
                rows.append(None)
        return rows, broken


def _id_moved(before: Row, after: Row, id_keys: list[str]) -> bool:
    """Also copies into `after` the key that a minimal image has in `before` only, to know what to reject."""
    moved = False
    for key in id_keys:
        if key in before:
            moved |= after.setdefault(key, before[key]) != before[key]
    return moved


def _with_tombstones(mapped: Mapped, gone: pa.Array) -> pa.Table:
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
