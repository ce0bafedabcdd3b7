"""Keeps one row for each id of a table, in DuckDB, which spills to disk past its memory limit."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from adindex.core.model.rows import row_schema
from adindex.core.model.tables import TABLES
from adindex.core.store.row_files import row_writer
from adindex.importer.database import Connection, identifier, literal
from adindex.importer.snapshot.block_reader import ROWS_AT_ONCE
from adindex.importer.snapshot.staging import Kept, Staged, stage_kept
from adindex.importer.snapshot.unbundling import unbundle
from adindex.importer.sources.snapshot import path_literal

_BUNDLES_AT_ONCE = 8_192
_REPEATED = "id: several rows have it, with different values; for a history, set latest_by"
_TIED = "id: its newest rows by latest_by tie, with different values"
_SHARED = "id: several sources have it, with different values; give each its own ids, as in \"'city:' || id\""


class Deduplicated(NamedTuple):
    rejects: Path | None
    """Parquet: table, id, reason, origin, block."""
    kept: dict[int, int]
    """By block, the rows that were accepted."""
    cached: pa.Table | None = None


def deduplicate(table: str, staged: list[Staged], target: Path, connection: Connection) -> Deduplicated:
    """Writes the table's rows to `target`. Needs a connection of its own, for its temporary tables."""
    staged = [
        _with_rows_written_out(table, number, each, connection) if each.has_bundles else each
        for number, each in enumerate(staged)
    ]
    if len(staged) == 1 and _has_unique_ids(staged[0], connection):
        return _take_as_it_is(table, staged[0], target, connection)
    _find_candidates(staged, connection)
    _choose_rows(table, connection)
    columns = ", ".join(
        "coalesce(id, '') AS id" if name == "id" else identifier(name) for name in row_schema(table).names
    )
    usable = "true" if TABLES[table].owners else "id IS NOT NULL"
    query = connection.sql(f"SELECT {columns} FROM deduplicated WHERE {usable}")
    with row_writer(target, table) as writer, query.to_arrow_reader(ROWS_AT_ONCE) as batches:
        for batch in batches:
            writer.write_batch(batch.cast(row_schema(table)))
    kept = connection.sql(
        "SELECT block, count(*) FROM deduplicated WHERE rejected IS NULL AND NOT deleted GROUP BY block"
    )
    return Deduplicated(_write_rejects(table, "deduplicated", target, connection), dict(kept.fetchall()))


def _with_rows_written_out(table: str, number: int, staged: Staged, connection: Connection) -> Staged:
    (folder := staged.rows.parent / f"{table}-{number}-written-out").mkdir()
    return stage_kept(table, number, None, written_out(table, staged, connection), folder)


def written_out(table: str, staged: Staged, connection: Connection) -> Iterator[Kept]:
    """Chooses each source row's bundle first, so that a history's older elements do not come back."""
    with connection.cursor() as own:
        _find_candidates([staged], own)
        _choose_rows(table, own)
        with own.sql("FROM deduplicated").to_arrow_reader(_BUNDLES_AT_ONCE) as batches:
            yield from (unbundle(table, batch) for batch in batches)


def _has_unique_ids(staged: Staged, connection: Connection) -> bool:
    if staged.order_type:
        return False
    if staged.ids_rise:
        return True
    # Distinct hashes prove distinct ids, in far less memory.
    query = f"SELECT count(*) = count(DISTINCT hash(id)) AND count(*) = count(id) FROM {scan(staged.rows)}"
    return bool(connection.sql(query).fetchall()[0][0])


def _take_as_it_is(table: str, staged: Staged, target: Path, connection: Connection) -> Deduplicated:
    rejects = (
        _write_rejects(table, f"({_with_notes(0, staged)})", target, connection) if staged.rejected else None
    )
    staged.rows.rename(target)
    return Deduplicated(rejects, {0: max(staged.living - staged.rejected, 0)}, staged.cached)


def scan(path: Path) -> str:
    return f"read_parquet({path_literal(path)}, hive_partitioning = false)"


def _with_notes(number: int, staged: Staged) -> str:
    rows, notes = scan(staged.rows), scan(staged.notes_as_parquet)
    return f"SELECT *, {number} AS block FROM {rows} POSITIONAL JOIN {notes}"


def _candidates(number: int, staged: Staged) -> str:
    """A block's rows that may count. Of a history: each id's newest, and any that cannot be put in order."""
    rows = f"({_with_notes(number, staged)})"
    if not staged.order_type:
        return f"SELECT * EXCLUDE (sort_key, unordered), false AS is_history FROM {rows}"
    spelled = "sort_key" if staged.order_type.startswith("DECIMAL") else "CAST(sort_key AS JSON)"
    sort_key = f"CAST({spelled} AS {staged.order_type})"
    return f"""
        SELECT * EXCLUDE (sort_key, unordered, newest), true AS is_history
        FROM {rows} LEFT JOIN (SELECT id, max({sort_key}) AS newest FROM {rows} GROUP BY id) USING (id)
        WHERE id IS NULL OR unordered OR {sort_key} IS NOT DISTINCT FROM newest
    """


def _find_candidates(staged: list[Staged], connection: Connection) -> None:
    """Makes the table `candidates`. A row that fails `where` stays only if it ties with one that passes."""
    candidates = " UNION ALL ".join(f"({_candidates(*each)})" for each in enumerate(staged))
    connection.sql(f"CREATE TEMPORARY TABLE candidates AS {candidates}")
    connection.sql("""
        DELETE FROM candidates AS own WHERE left_out AND NOT EXISTS (
            FROM candidates AS other
            WHERE other.id = own.id AND other.block = own.block AND NOT other.left_out
        )
    """)


def _choose_rows(table: str, connection: Connection) -> None:
    """Makes the view `deduplicated`: a row for each id, and for a rejected guard one for each owner."""
    owners = TABLES[table].owners
    names = [name for name in row_schema(table).names if name not in ("id", "active", "rejected")]
    never_blanked = {*owners, "deleted", "kind", "negative"}
    values = ", ".join(
        name if name in never_blanked else f'CASE WHEN NOT differs THEN "{name}" END AS "{name}"'
        for name in names
    )
    compared = ", ".join(map(identifier, ["left_out", *row_schema(table).names]))
    connection.sql(f"""
        CREATE TEMPORARY TABLE repeated AS
        SELECT id, count(DISTINCT ({compared})) > 1 AS differs, min(block) < max(block) AS shared
        FROM candidates
        WHERE id IN (SELECT id FROM candidates GROUP BY id HAVING count(*) > 1)
        GROUP BY id
    """)
    connection.sql(f"""
        CREATE TEMPORARY VIEW deduplicated AS
        SELECT * FROM candidates ANTI JOIN repeated USING (id)
        UNION ALL BY NAME
        SELECT id, origin, block, {values},
            active AND (NOT differs OR {bool(owners)}) AS active,
            CASE WHEN rejected IS NOT NULL OR NOT differs THEN rejected
                WHEN shared THEN {literal(_SHARED)}
                WHEN is_history THEN {literal(_TIED)}
                ELSE {literal(_REPEATED)} END AS rejected
        FROM candidates AS own JOIN repeated USING (id)
        WHERE NOT left_out
        QUALIFY 1 = row_number() OVER (
            PARTITION BY {", ".join(["id", *owners])}
            ORDER BY own.active AND {bool(owners)} DESC, own.rejected NULLS LAST, block, origin
        )
    """)


def _write_rejects(table: str, rows: str, target: Path, connection: Connection) -> Path:
    path = target.with_suffix(".rejects")
    connection.sql(f"""
        COPY (
            SELECT {literal(table)} AS "table", id, rejected AS reason, origin, block
            FROM {rows} WHERE rejected IS NOT NULL
        ) TO {literal(str(path))} (FORMAT parquet)
    """)
    return path
