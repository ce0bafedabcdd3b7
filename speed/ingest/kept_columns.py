"""Says which columns of a source are needed, and drops the others before an event is kept anywhere."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from adindex.core.config.tables import Block, Mapping
from adindex.core.model.events import NO_ROW, Event
from adindex.importer.mapping.dialects import MAPPED
from adindex.importer.mapping.expressions.parser import Sql
from adindex.importer.mapping.like_rows import UNDECODABLE, decoder_of
from adindex.importer.mapping.names import matching, reads
from adindex.importer.mapping.plan import Plan
from adindex.importer.sources.column_usage import Usage
from adindex.speed.formats.statements import Altered

Row = dict[str, msgspec.Raw]

_MOST_REMEMBERED = 4_096
_NOT_A_ROW = msgspec.Raw(b"[]")
_decode_row = msgspec.json.Decoder(Row).decode
_encode = msgspec.json.Encoder().encode


class _Sorted(NamedTuple):
    """The columns of one row."""

    needed: frozenset[str]
    unknown: frozenset[str]
    """Neither needed nor in a snapshot."""
    lacking: int
    """How many mapped columns it lacks."""
    lacking_of_id: int


class KeptColumns:
    """Safe to share between threads."""

    def __init__(
        self, mapping: Mapping, blocks: Iterable[tuple[str, Block]], earlier: "KeptColumns | None" = None
    ) -> None:
        """`blocks`, each with its table, are all those that a later build or rollback may map with."""
        self._mapping = mapping
        self._plans = lru_cache(_MOST_REMEMBERED)(self._make_plans)
        self._blocks = list(blocks)
        self._sorted = lru_cache(_MOST_REMEMBERED)(self._sort)
        self._seen_unneeded: dict[str, set[str]] = earlier._seen_unneeded if earlier else defaultdict(set)

    def among(
        self, database: str | None, table: str, names: tuple[str, ...], *, is_delete: bool = False
    ) -> frozenset[str]:
        """Which of a row's columns are kept.

        A row that has one new column for each mapped column that it lacks keeps those too, as they are
        likely to be renamed ones. With any other number, some may be secrets that were always there.
        """
        found = self._sorted(database, table, names)
        if found.lacking_of_id if is_delete else found.lacking:
            new = found.unknown - self._seen_unneeded[table]
            is_renamed = len(new) == found.lacking or (is_delete and len(new) == found.lacking_of_id)
            return found.needed | new if is_renamed else found.needed
        if found.unknown and len(seen := self._seen_unneeded[table]) < _MOST_REMEMBERED:
            seen |= found.unknown
        return found.needed

    def are_all_needed(self, events: Sequence[Event]) -> bool:
        """Tells quickly, of one table's events, that each has a row and `drop_others` would drop nothing."""
        first = events[0]
        names = column_names(first.before if first.after == NO_ROW else first.after)
        if len(self._sorted(first.database, first.table, names).needed) < len(names):
            return False
        try:
            decode = decoder_of(names)
            return not any(decode(event.before) is decode(event.after) for event in events)  # both None
        except UNDECODABLE:
            return False

    def drop_others(self, event: Event) -> None:
        if event.dialect == MAPPED:
            return
        before, after = _read(event.before), _read(event.after)
        is_delete = event.after == NO_ROW
        kept = self.among(event.database, event.table, tuple(after or before), is_delete=is_delete)
        if before and after and kept.issuperset(after) and kept.issuperset(before):
            return
        event.after = _narrowed(event.after, after, kept)
        if after and not before.keys() <= after.keys():
            kept |= self._sorted(event.database, event.table, tuple(before)).needed
        event.before = _narrowed(event.before, before, kept)

    def unknown_and_mapped(
        self, database: str | None, table: str, names: tuple[str, ...]
    ) -> tuple[frozenset[str], list[str]]:
        """Those of a row's columns that nothing knows of, and all that the mapping reads from its table."""
        plans = self._plans(database, table)
        mapped = [plan.sources[key].name for plan in plans for key in plan.event_sources]
        return self._sorted(database, table, names).unknown, mapped

    def maps_any(self, database: str | None, table: str, columns: Iterable[Altered]) -> bool:
        """A rename does not count if the mapping is ready for it, with both names optional."""
        mapped = [plan.sources[key] for plan in self._plans(database, table) for key in plan.event_sources]
        names = [column.name for column in mapped]
        optional = [column.name for column in mapped if column.absent != "fault"]
        return any(
            matching(name, names)
            for altered in columns
            if len(altered) == 1 or not all(matching(name, optional) for name in altered)
            for name in altered
        )

    def excerpt(self, event: Event) -> bytes:
        """The event's row, with a value only for the needed columns."""
        row = _read(event.before if event.after == NO_ROW else event.after)
        needed = self._sorted(event.database, event.table, tuple(row)).needed
        return _encode({name: value if name in needed else "…" for name, value in row.items()})

    def _make_plans(self, database: str | None, source: str) -> list[Plan]:
        sql = Sql()
        return [
            Plan(table, mapped, sql, table)
            for table, blocks in self._mapping.tables.items()
            for mapped in blocks
            if reads(table, mapped.block, database, source)
        ]

    def _sort(self, database: str | None, source: str, names: tuple[str, ...]) -> _Sorted:
        plans = self._plans(database, source)
        mapped = [plan.sources[key] for plan in plans for key in plan.event_sources]
        blocks = [(table, block) for table, block in self._blocks if reads(table, block, database, source)]
        named = [column.name for column in mapped]
        for _, block in blocks:
            named += [*block.columns.values(), *block.keep_columns]
        usages = [Usage(table, block) for table, block in blocks]
        needed = {
            name for name in names if matching(name, named) or any(usage.reads(name) for usage in usages)
        }
        in_snapshots = [name for plan in plans for name in plan.mapped.schema or ()]
        lacking = {each.name for each in mapped if each.absent == "fault" and not matching(each.name, needed)}
        ids = {plan.sources[key].name for plan in plans for key in plan.columns["id"].reads}
        unknown = frozenset(name for name in names if name not in needed and not matching(name, in_snapshots))
        return _Sorted(frozenset(needed), unknown, len(lacking), len(lacking & ids))


def column_names(image: msgspec.Raw) -> tuple[str, ...]:
    return tuple(_read(image))


def _read(image: msgspec.Raw) -> Row:
    """Empty if there is no row, or if even its names cannot be read."""
    try:
        return {} if image == NO_ROW else _decode_row(image)
    except (ValueError, RecursionError):
        return {}


def _narrowed(image: msgspec.Raw, row: Row, kept: frozenset[str]) -> msgspec.Raw:
    if not row:
        # What cannot be read might hold anything. Its stand-in is rejected just as it would have been.
        return image if image == NO_ROW or not bytes(image).strip(b"{} \t\r\n") else _NOT_A_ROW
    if row.keys() <= kept:
        return image
    return msgspec.Raw(_encode({name: value for name, value in row.items() if name in kept}))
