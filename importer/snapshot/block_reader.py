"""Reads one block's snapshot through its mapping, a batch at a time."""

from collections import Counter
from collections.abc import Container, Iterator
from functools import cached_property
from typing import NamedTuple, Self

import pyarrow as pa

from adindex.core.config.settings import Config
from adindex.core.config.tables import MappedBlock
from adindex.importer.database import Connection, identifier
from adindex.importer.mapping.expressions.parser import Sql
from adindex.importer.mapping.names import matching
from adindex.importer.mapping.plan import NoSuchColumnError, Plan, SourceColumn, block_key
from adindex.importer.mapping.row_mapper import Mapped
from adindex.importer.mapping.splitting import row_mapper
from adindex.importer.mapping.values.casts import cast_column
from adindex.importer.mapping.values.column import (
    MANY_ROWS,
    SHOWN_CHARACTERS,
    Column,
    first_fault,
    spread_faults,
)
from adindex.importer.mapping.values.source_types import as_text, type_named
from adindex.importer.sources import Snapshot, Snapshots
from adindex.importer.sources.plain_parts import are_plain, read_plain
from adindex.importer.sources.snapshot import ORIGIN

ROWS_AT_ONCE = 1 << 17
ORIGINS = pa.dictionary(pa.int32(), pa.string())

Sources = tuple[pa.RecordBatch, dict[str, Column]]
"""Some rows' text with its origin, and each of the plan's source columns."""


class Batch(NamedTuple):
    source: pa.RecordBatch
    """The source columns that the mapping reads, most of them as text, and each row's origin."""
    mapped: Mapped


class BlockReader:
    def __init__(
        self, config: Config, table: str, number: int, snapshot: Snapshot | None, connection: Connection
    ) -> None:
        """Checks the mapping against the snapshot. Reads no row yet."""
        block = config.tables[table][number]
        self.table, self.number = table, number
        self.key = block_key(table, number, len(config.tables[table]))
        # With no columns to check against, changes are read as for a block that has no snapshot.
        self.snapshot = snapshot = snapshot if snapshot and snapshot.columns else None
        self._connection = connection
        sniffed = None
        if snapshot and snapshot.untyped:
            payload = [block.columns.get(name, name).strip(' "') for name in block.payload]
            sniffed = {
                found: snapshot.sniffed[found]
                for name in payload
                for found in matching(name, snapshot.sniffed)
            }
        untrimmed = bool(snapshot and snapshot.untyped and not snapshot.trimmed)
        self.mapped = MappedBlock(
            block.without_secrets(), snapshot.columns if snapshot else None, sniffed, untrimmed
        )
        sql = Sql()
        try:
            self.plan = Plan(table, self.mapped, sql, self.key)
        except NoSuchColumnError as error:
            raise NoSuchColumnError(f"{error} {snapshot.hint if snapshot else ''}".strip()) from None
        self.mapper = row_mapper(self.plan, sql, ordered=True)

    @classmethod
    def open(
        cls, config: Config, table: str, number: int, snapshots: Snapshots, connection: Connection
    ) -> Self:
        block = config.tables[table][number]
        snapshot = None if block.snapshot is None else snapshots.open(table, block, connection)
        return cls(config, table, number, snapshot, connection)

    def batches(self, size: int = ROWS_AT_ONCE) -> Iterator[Batch]:
        if self.snapshot is None:
            return
        typed = _needing_no_text(self.plan, self.snapshot.columns)
        if self.reads_with_arrow:
            stored = read_plain(self.snapshot, _present(self.snapshot, self.plan), size)
        else:
            stored = _select(self.snapshot, self.plan, self._connection, size)
        for batch in stored:
            source, sources = _as_sources(batch, self.plan, typed)
            yield Batch(source, self.mapper.map(sources, len(source)))

    @cached_property
    def reads_with_arrow(self) -> bool:
        return self.snapshot is not None and are_plain(self.snapshot, _present(self.snapshot, self.plan))


def _needing_no_text(plan: Plan, stored: dict[str, str]) -> set[str]:
    """The columns that are stored as the flags or micros that they are mapped to, and have no other use.

    Doubles are left to DuckDB, since Arrow spells some otherwise, and a snapshot's digest covers its rejects.
    """
    formulas = [*plan.columns.values(), *plan.payload.values(), plan.where, plan.latest_by]
    uses = Counter(plan.sources[key].name for each in formulas if each for key in each.reads)
    return {
        source.name
        for column in plan.model.columns
        if (formula := plan.columns.get(column.name)) and not formula.compiled and not plan.split
        if uses[(source := plan.sources[formula.reads[0]]).name] == 1 and not source.type.declared
        if (column.kind, stored.get(source.name)) in (("flag", "BOOLEAN"), ("money", "BIGINT"))
    }


def read_sources(snapshot: Snapshot, plan: Plan, connection: Connection, size: int) -> Iterator[Sources]:
    return (_as_sources(batch, plan, ()) for batch in _select(snapshot, plan, connection, size))


def _present(snapshot: Snapshot, plan: Plan) -> dict[str, SourceColumn]:
    return {source.name: source for source in plan.sources.values() if source.name in snapshot.columns}


def _select(snapshot: Snapshot, plan: Plan, connection: Connection, size: int) -> Iterator[pa.RecordBatch]:
    selected = [
        f"{_text_sql(source, snapshot.columns[name])} AS {identifier(name)}"
        for name, source in _present(snapshot, plan).items()
    ]
    query = connection.sql(f"SELECT {', '.join([*selected, ORIGIN])} FROM {snapshot.sql}")
    with query.to_arrow_reader(size) as reader:
        yield from reader


def _as_sources(batch: pa.RecordBatch, plan: Plan, typed: Container[str]) -> Sources:
    """The columns in `typed` are left as they are stored."""
    names = batch.schema.names[:-1]
    texts = {name: Column(batch[name]) if name in typed else _decode(batch[name]) for name in names}
    sources = {key: _column(source, texts, len(batch)) for key, source in plan.sources.items()}
    shown = {name: column.values for name, column in texts.items()}
    return pa.record_batch(shown | {ORIGIN: batch[ORIGIN].dictionary_encode().cast(ORIGINS)}), sources


def _text_sql(source: SourceColumn, stored: str) -> str:
    name, stored_type = identifier(source.name), type_named(stored)
    is_text_as_bytes = stored_type.family == "binary" and source.type.family != "binary"
    # Arrow spells these as DuckDB does, in half the time.
    is_cast_by_arrow = stored_type.sql in ("BIGINT", "BOOLEAN")
    return name if is_text_as_bytes or is_cast_by_arrow else as_text(name, stored_type)


def _decode(values: pa.Array) -> Column:
    if values.type == pa.int64() and len(values) >= MANY_ROWS:
        from adindex.importer.mapping.values.digits import spell_integers

        return Column(spell_integers(values))
    try:
        return Column(values.cast(pa.string()))
    except pa.ArrowInvalid:  # Older warehouses write text as bytes.
        texts: list[str | None] = []
        faults = {}
        for value in values.to_pylist():
            try:
                texts.append(None if value is None else value.decode())
            except UnicodeDecodeError:
                faults[len(texts)] = f"{value[:SHOWN_CHARACTERS]!r} is not UTF-8 text"
                texts.append(None)
        return Column(pa.array(texts, pa.string()), spread_faults(faults, len(texts)))


def _column(source: SourceColumn, texts: dict[str, Column], size: int) -> Column:
    if source.name not in texts:
        return Column(pa.nulls(size, pa.string()))
    values, faults = texts[source.name]
    if source.type.declared:
        values, cast_faults = cast_column(values, source.type)
        faults = first_fault([faults, cast_faults])
    return Column(values, faults).labelled(f"{source.name} ")
