"""The rows that `split` makes of one source row, held in one row so that they change together.

Up to the cutoff rule, a *bundle* is that source row: histories, repeats and cutoffs treat it like any other.
Then its rows are written out. The bundle stays beside them as a tombstone, which no lookup sees and every
shard reads, so the source row's next change knows which rows to remove.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.model.rows import FEW_ROWS, row_schema
from adindex.core.model.tables import TABLES

Row = dict[str, Any]

BUNDLE_PREFIX = "\x1esplit "
"""Starts a bundle's id, and no other."""


@cache
def contents_column(table: str) -> str | None:
    """Where a bundle has its rows, as JSON: in the table's first column of text, which it does not need."""
    schema = row_schema(table)
    return next(
        (each.name for each in TABLES[table].columns[1:] if schema.field(each.name).type == "string"), None
    )


def are_bundles(rows: pa.Table) -> pa.ChunkedArray:
    return pc.starts_with(rows["id"], BUNDLE_PREFIX).fill_null(False)


def has_bundles(rows: pa.Table) -> bool:
    if len(rows) < FEW_ROWS:
        return any(row_id and row_id.startswith(BUNDLE_PREFIX) for row_id in rows["id"].to_pylist())
    return bool(pc.any(pc.starts_with(rows["id"], BUNDLE_PREFIX)).as_py())


def is_bundle(row: Row) -> bool:
    return (row["id"] or "").startswith(BUNDLE_PREFIX)


def without_bundles(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(are_bundles(rows))) if has_bundles(rows) else rows


def with_contents(table: str, bundle: Row, rows: list[Row]) -> Row:
    values = [{name: value for name, value in row.items() if value is not None} for row in rows]
    return bundle | {contents_column(table) or "": msgspec.json.encode(values).decode() if rows else None}


def contents(table: str, bundle: Row) -> list[Row]:
    rows: list[Row] = msgspec.json.decode(bundle[contents_column(table) or ""] or "[]")
    return rows


def as_stored(bundle: Row) -> Row:
    return bundle | {"active": False, "deleted": True}


def with_bundles_present(table: str, stored: pa.Table) -> pa.Table:
    """Stored rows, with each bundle as it was before its rows were written out."""
    if not has_bundles(stored):
        return stored
    present = pc.and_(are_bundles(stored), stored[contents_column(table)].is_valid())
    flags = {"active": pc.or_(stored["active"], present), "deleted": pc.and_not(stored["deleted"], present)}
    return pa.table({name: flags.get(name, stored[name]) for name in stored.column_names}, stored.schema)


def write_out(table: str, changes: pa.Table, earlier: Callable[[list[str]], pa.Table]) -> pa.Table:
    """Follows each bundle with its rows, and with tombstones for those that it had before and has lost."""
    ids = pc.unique(changes["id"].filter(are_bundles(changes))).to_pylist()
    listed: dict[str, list[str]] = {bundle_id: [] for bundle_id in ids}
    for bundle in earlier(ids).to_pylist():
        listed[bundle["id"]] += [row["id"] for row in contents(table, bundle)]
    written = []
    for change in changes.to_pylist():
        if not is_bundle(change):
            written.append(change)
            continue
        rows = contents(table, change)
        kept = {row["id"] for row in rows}
        lost = [row_id for row_id in listed[change["id"]] if row_id not in kept]
        if ownerless := next((row for row in rows if _is_ownerless_guard(table, row)), None):
            # Under the earlier rows' ids, it goes on to stop their owners.
            rows, lost = rows + [ownerless | {"id": row_id} for row_id in lost], []
        listed[change["id"]] = [row["id"] for row in rows]
        origin = {"changed_at": change["changed_at"]}
        written.append(as_stored(with_contents(table, change, rows)) | {"rejected": None, "lacking": None})
        written += [as_stored({"id": row_id}) | origin for row_id in lost]
        written += [row | origin | {"lacking": change["lacking"]} for row in rows]
    return pa.Table.from_pylist(written, changes.schema)


def _is_ownerless_guard(table: str, row: Row) -> bool:
    owners = TABLES[table].owners
    return bool(owners) and not row.keys() & owners
