"""Every source is first brought to local Parquet files. This joins those into one snapshot."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from adindex.core.errors import InputError
from adindex.core.model.events import Position
from adindex.importer.database import Connection, identifier, literal
from adindex.importer.mapping.values.source_types import NO_TYPE
from adindex.importer.sources.column_usage import Usage

ORIGIN = "__origin"


@dataclass(frozen=True)
class Part:
    parquet: Path
    origin: str
    size: int
    """Of the original."""
    partition: dict[str, str | None] = field(default_factory=dict)
    """Columns that the names of its folders hold."""


@dataclass(frozen=True)
class Snapshot:
    sql: str
    """Can follow FROM, and gives the source's columns and `__origin`, the row's file."""
    columns: dict[str, str]
    """With their DuckDB types."""
    files: list[str]
    size: int
    untyped: bool = False
    """Every column is VARCHAR, with numbers and dates in plain spelling."""
    trimmed: bool = False
    """Its cells have lost the spaces around them, and are null if empty."""
    sniffed: dict[str, str] = field(default_factory=dict)
    """For untyped payload columns, the narrowest type that all the values fit without loss."""
    hint: str = ""
    """What to tell a user who misses a column."""
    as_of: int | None = None
    position: Position | None = None
    open_since: int | None = None
    parts: list[Part] = field(default_factory=list)
    respelled: dict[str, str] = field(default_factory=dict)
    """The expressions in `sql` that bring columns to plain spelling."""

    def with_spelling(self, plain: dict[str, str]) -> "Snapshot":
        if not plain:
            return self
        replacements = ", ".join(f"{expression} AS {identifier(name)}" for name, expression in plain.items())
        return replace(self, sql=f"(SELECT * REPLACE ({replacements}) FROM {self.sql})", respelled=plain)


NO_ROWS = Snapshot(f"(SELECT '' AS {ORIGIN} WHERE false)", {}, [], 0)
"""Of a source that is rightly empty, and has no way to tell its columns."""


def write_parquet(batches: pa.RecordBatchReader, target: Path) -> Path:
    with pq.ParquetWriter(target, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return target


def path_literal(path: Path) -> str:
    """DuckDB takes every path for a glob."""
    return literal(glob.escape(str(path)))


def join_parts(parts: list[Part], usage: Usage, connection: Connection) -> Snapshot:
    schemas = [describe(_scan([part]), connection) for part in parts]
    _check_columns_agree(parts, schemas, usage)
    stored = {name.lower() for schema in schemas for name in schema}
    keys = sorted({key for part in parts for key in part.partition} - stored)
    labelled = [replace(part, partition={key: part.partition.get(key) for key in keys}) for part in parts]
    # As an ENUM, a file's name is not copied for each of its rows.
    origins = f"ENUM({', '.join(map(literal, dict.fromkeys(part.origin for part in parts)))})"
    if len(parts) == 1 and not keys:
        origin = f"{literal(parts[0].origin)}::{origins} AS {ORIGIN}"
        sql, columns = f"(SELECT * EXCLUDE (__file), {origin} FROM {_scan(parts)})", schemas[0]
    else:
        rows = ", ".join(map(_label, labelled))
        values = f"(VALUES {rows}) AS labels({', '.join(map(identifier, ['__file', ORIGIN, *keys]))})"
        labels = f"(SELECT * REPLACE ({ORIGIN}::{origins} AS {ORIGIN}) FROM {values})"
        sql = f"(SELECT * EXCLUDE (__file) FROM {_scan(parts)} JOIN {labels} USING (__file))"
        columns = describe(sql, connection)
    size = sum(part.size for part in parts)
    return Snapshot(sql, columns, [part.origin for part in parts], size, parts=labelled)


def _scan(parts: list[Part]) -> str:
    paths = ", ".join(path_literal(part.parquet) for part in parts)
    files = f"read_parquet([{paths}], union_by_name = true, hive_partitioning = false, filename = '__file')"
    return f"(SELECT COLUMNS(lambda name: lower(name) != '{ORIGIN}') FROM {files})"


def text_or_null(value: str | None) -> str:
    return "NULL::VARCHAR" if value is None else literal(value)


def _label(part: Part) -> str:
    values = [str(part.parquet), part.origin, *part.partition.values()]
    return f"({', '.join(map(text_or_null, values))})"


def describe(sql: str, connection: Connection) -> dict[str, str]:
    rows = connection.execute(f"DESCRIBE SELECT * FROM {sql}").fetchall()
    return {name: kind for name, kind, *_ in rows if name not in ("__file", ORIGIN)}


def _check_columns_agree(parts: list[Part], schemas: list[dict[str, str]], usage: Usage) -> None:
    """Reading by name would fill a missing column with nulls, and round ids that meet doubles."""
    held = [
        dict.fromkeys(part.partition, "VARCHAR") | {name.lower(): kind for name, kind in schema.items()}
        for part, schema in zip(parts, schemas, strict=True)
    ]
    for column in filter(usage.reads, sorted({name for columns in held for name in columns})):
        kinds = {part.origin: columns.get(column) for part, columns in zip(parts, held, strict=True)}
        present = {origin: kind for origin, kind in kinds.items() if kind}
        if len(present) < len(kinds) and usage.needs(column):
            raise InputError(
                f"{min(present)} has the column `{column}`, and {min(kinds.keys() - present)} does not. "
                f'Export them alike, or set optional = ["{column}"] if null is right for those rows.'
            )
        families = {
            _related(kind): f"{kind} in {origin}" for origin, kind in present.items() if kind != NO_TYPE
        }
        if len(families) > 1:
            raise InputError(
                f"the column `{column}` is {' but '.join(families.values())}. "
                "Export the files alike, or give each kind a block of its own."
            )


def _related(kind: str) -> str:
    """Types of one family widen into each other without loss."""
    return "exact" if re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\(.*\)", kind) else kind


def map_leaves(field: pa.Field, retype: Callable[[pa.Field], pa.DataType]) -> pa.Field:
    """Gives a new type to each part of a nested field, in the order of Parquet's columns."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct([map_leaves(part, retype) for part in kind])
    elif pa.types.is_map(kind):
        kind = pa.map_(map_leaves(kind.key_field, retype), map_leaves(kind.item_field, retype))
    elif kind.num_fields:
        kind = pa.list_(map_leaves(kind.field(0), retype))
    else:
        kind = retype(field)
    return field.with_type(kind)
