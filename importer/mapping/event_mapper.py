"""Maps change events, with the mapping that read the snapshots."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa

from adindex.core.config.tables import Mapping
from adindex.core.model.events import MODEL_ROWS, Event, places_by_source
from adindex.core.model.tables import TABLES
from adindex.importer.mapping.dialects import MAPPED
from adindex.importer.mapping.event_rows import EventRowMapper, repairs
from adindex.importer.mapping.expressions.parser import Sql
from adindex.importer.mapping.failures import RejectingMapper
from adindex.importer.mapping.names import reads
from adindex.importer.mapping.plan import Plan, block_key
from adindex.importer.mapping.splitting import row_mapper
from adindex.importer.mapping.unchanged_values import KeepingMapper

BlockPlace = tuple[str, int]

# Decoded rows take ten times their bytes, and decoding them holds up the process's other threads.
_EVENTS_AT_ONCE = 4_096


class Mapper:
    """Safe to share between threads. Making one compiles every expression, so keep it."""

    def __init__(self, mapping: Mapping) -> None:
        self.mapping = mapping
        self.fingerprint = mapping.fingerprint()
        sql = Sql()
        self._blocks: dict[BlockPlace, KeepingMapper] = {}
        for table, blocks in mapping.tables.items():
            for number, mapped in enumerate(blocks):
                plan = Plan(table, mapped, sql, block_key(table, number, len(blocks)))
                mapper = EventRowMapper(row_mapper(plan, sql, ordered=False), number)
                self._blocks[table, number] = KeepingMapper(RejectingMapper(mapper, plan), plan)
        self._readers_of = lru_cache(4096)(self._find_readers)

    def reads(self, database: str | None, table: str) -> bool:
        return bool(self._readers_of(database, table))

    def map(self, events: Sequence[Event]) -> dict[str, pa.Table]:
        """Each table's changes, of `change_schema`, in the order of their events.

        A bad value rejects its row and never raises. The row's id is null if even that is unreadable.
        """
        parts: dict[str, list[pa.Table]] = defaultdict(list)
        by_block: dict[tuple[BlockPlace, str], list[int]] = defaultdict(list)
        for (database, source_table, dialect), numbers in places_by_source(events).items():
            if dialect != MAPPED:
                for place in self._readers_of(database, source_table):
                    by_block[place, dialect] += numbers
            elif source_table in self.mapping.tables or (database == MODEL_ROWS and _is_guard(source_table)):
                blocks = len(self.mapping.tables.get(source_table, ()))
                parts[source_table].append(repairs(source_table, blocks, events, numbers))
        for (place, dialect), numbers in by_block.items():
            numbers.sort()
            for start in range(0, len(numbers), _EVENTS_AT_ONCE):
                if changes := self._blocks[place].map(
                    events, numbers[start : start + _EVENTS_AT_ONCE], dialect
                ):
                    parts[place[0]].append(changes)
        return {table: _in_order(tables) for table, tables in parts.items()}

    def _find_readers(self, database: str | None, source_table: str) -> list[BlockPlace]:
        return [
            (table, number)
            for table, number in self._blocks
            if reads(table, self.mapping.tables[table][number].block, database, source_table)
        ]


def _is_guard(table: str) -> bool:
    """Only a guard table means the same whether it is configured or not."""
    return table in TABLES and bool(TABLES[table].owners)


def _in_order(parts: list[pa.Table]) -> pa.Table:
    """Within an event the deletes go first, so that one block cannot delete what another has just written."""
    if len(parts) == 1:
        return parts[0]
    order = [("event", "ascending"), ("deleted", "descending"), ("block", "ascending")]
    return pa.concat_tables(parts).sort_by(order).combine_chunks()
