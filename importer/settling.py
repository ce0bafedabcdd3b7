"""Settles on one row for each id of a table, in DuckDB, which spills to disk past its memory limit."""

from pathlib import Path
from typing import NamedTuple

from adindex.core.model import TABLES
from adindex.core.rows import row_schema
from adindex.importer.database import Connection
from adindex.importer.reading import ROWS_AT_ONCE
from adindex.importer.sources.parts import path_literal
from adindex.importer.sql import identifier, literal
from adindex.importer.staging import Staged, row_writer

_REPEATED = "id: several rows have it, with different values; for a history, set latest_by"
_TIED = "id: its newest rows by latest_by tie, with different values"
_SHARED = "id: several sources have it, with different values; give each its own ids, as in \"'city:' || id\""


class Settled(NamedTuple):
    rejects: Path | None
    """Parquet: table, id, reason, origin, block."""
    kept: dict[int, int]
    """By block, the rows that were accepted."""


def settle(table: str, staged: list[Staged], target: Path, connection: Connection) -> Settled:
    """Writes the table's rows to `target`."""
    if len(staged) == 1 and _is_settled(staged[0], connection):
        return _take_as_it_is(table, staged[0], target, connection)
    # The database is shared, but a temporary table belongs to this connection.
    _find_verdicts(table, staged, connection)
    columns = ", ".join(
        "coalesce(id, '') AS id" if name == "id" else identifier(name) for name in row_schema(table).names
    )
    usable = "true" if TABLES[table].owners else "id IS NOT NULL"
    query = connection.sql(f"SELECT {columns} FROM verdicts WHERE {usable}")
    with row_writer(target, table) as writer, query.to_arrow_reader(ROWS_AT_ONCE) as batches:
        for batch in batches:
            writer.write_batch(batch)
    kept = connection.sql("SELECT block, count(*) FROM verdicts WHERE rejected IS NULL GROUP BY block")
    return Settled(_write_rejects(table, "verdicts", target, connection), dict(kept.fetchall()))


def _is_settled(staged: Staged, connection: Connection) -> bool:
    if staged.order_type:
        return False
    # Distinct hashes prove distinct ids, in far less memory.
    query = f"SELECT count(*) = count(DISTINCT hash(id)) AND count(*) = count(id) FROM {scan(staged.rows)}"
    return bool(connection.sql(query).fetchall()[0][0])


def _take_as_it_is(table: str, staged: Staged, target: Path, connection: Connection) -> Settled:
    rejects = _write_rejects(table, f"({_noted(0, staged)})", target, connection) if staged.rejected else None
    ((size,),) = connection.sql(f"SELECT count(*) FROM {scan(staged.rows)}").fetchall()
    staged.rows.rename(target)
    return Settled(rejects, {0: size - staged.rejected})


def scan(path: Path) -> str:
    return f"read_parquet({path_literal(path)}, hive_partitioning = false)"


def _noted(number: int, staged: Staged) -> str:
    return f"SELECT *, {number} AS block FROM {scan(staged.rows)} POSITIONAL JOIN {scan(staged.notes)}"


def _candidates(number: int, staged: Staged) -> str:
    """A block's rows that still count: of a history, each id's newest, unless those all fail `where`."""
    if not staged.order_type:
        return f"SELECT * EXCLUDE (turn, unordered), {literal(_REPEATED)} AS clash FROM ({_noted(number, staged)})"
    turn = "turn" if staged.order_type.startswith("DECIMAL") else "CAST(turn AS JSON)"
    return f"""
        SELECT * EXCLUDE (turn, unordered, newest, any_passes), {literal(_TIED)} AS clash
        FROM (SELECT * REPLACE (CAST({turn} AS {staged.order_type}) AS turn) FROM ({_noted(number, staged)}))
        LEFT JOIN (
            SELECT id, max(CAST({turn} AS {staged.order_type})) AS newest,
                arg_max(NOT left_out, (turn IS NOT NULL, CAST({turn} AS {staged.order_type}), NOT left_out))
                    AS any_passes
            FROM ({_noted(number, staged)}) GROUP BY id
        ) USING (id)
        WHERE CASE WHEN id IS NULL THEN NOT left_out
            ELSE unordered OR (turn IS NOT DISTINCT FROM newest AND any_passes) END
    """


def _find_verdicts(table: str, staged: list[Staged], connection: Connection) -> None:
    """Makes the view `verdicts`: a row for each id, and for a rejected guard one for each owner it may have."""
    owners = TABLES[table].owners
    names = [name for name in row_schema(table).names if name not in ("id", "active", "rejected")]
    values = ", ".join(map(identifier, names))
    kept_if_rejected = {*owners, "deleted", "kind", "negative"}
    agreed = ", ".join(
        f"CASE WHEN NOT differs OR {name in kept_if_rejected} THEN {identifier(name)} END AS {identifier(name)}"
        for name in names
    )
    candidates = " UNION ALL ".join(f"({_candidates(*each)})" for each in enumerate(staged))
    connection.sql(f"CREATE TEMPORARY TABLE candidates AS {candidates}")
    connection.sql(f"""
        CREATE TEMPORARY TABLE repeated AS
        SELECT id, count(DISTINCT (active, rejected, left_out, {values})) > 1 AS differs,
            coalesce(min(rejected) FILTER (NOT left_out),
                CASE WHEN min(block) < max(block) THEN {literal(_SHARED)} ELSE min(clash) END) AS reason
        FROM candidates
        WHERE id IN (SELECT id FROM candidates GROUP BY id HAVING count(*) > 1)
        GROUP BY id
    """)
    connection.sql(f"""
        CREATE TEMPORARY VIEW verdicts AS
        SELECT * EXCLUDE (left_out, clash) FROM candidates ANTI JOIN repeated USING (id)
        UNION ALL BY NAME
        SELECT DISTINCT ON ({", ".join(["id", *owners])})
            id, origin, block, {agreed},
            active AND (NOT differs OR {bool(owners)}) AS active,
            CASE WHEN differs THEN reason ELSE rejected END AS rejected
        FROM (SELECT * FROM candidates JOIN repeated USING (id) WHERE NOT left_out) AS found
        ORDER BY found.active DESC, block, origin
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
