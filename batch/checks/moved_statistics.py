"""A version's statistics from those of the one before, at a cost that follows the changes."""

from collections.abc import Callable, Iterable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from adindex.batch.checks.bids import BID_COLUMNS, count_bids, count_moves, move_bids, summarize_bids
from adindex.batch.checks.obstacles import AdCounter
from adindex.batch.state.workspace import Workspace
from adindex.core.model.tables import PARENTS, TABLES
from adindex.core.store.manifest import Manifest
from adindex.core.store.reports import Bids, Measures
from adindex.core.store.table_rows import TableRows, find_over
from adindex.core.times import DAY, to_datetime

Tables = Callable[[str], TableRows]
ByTable = dict[str, pa.Table]

# What decides whether an ad is servable, besides holds. Each comes before the tables that it names.
_LINEAGE = ("ads", "items", "ad_groups", "campaigns", "advertisers")


def move_measures(work: Workspace, previous: Manifest, before: Tables, won: ByTable) -> Measures:
    """What `Statistics.measures` would give for the previous version's rows with the winners upserted."""
    old, now = previous.measures, work.deployment.now()

    @cache
    def after(table: str) -> TableRows:
        return before(table).with_rows(won[table]) if table in won else before(table)

    replaced = {table: before(table).find(_distinct([rows["id"]])) for table, rows in won.items()}
    rows, rejected = dict(old.rows), dict(old.rejected)
    for table in won:
        for sign, changed in ((-1, replaced[table]), (1, won[table])):
            reasons = changed["rejected"].filter(pc.invert(changed["deleted"]))
            rows[table] += sign * reasons.null_count
            rejected[table] += sign * (len(reasons) - reasons.null_count)

    def moved(bids: Bids, *tables: str) -> Bids:
        moves = [count_moves(table, replaced[table], won[table]) for table in tables if table in won]
        found = move_bids(bids, moves) if moves else bids
        return found or summarize_bids(count_bids(after(table)) for table in tables)

    holds = [_expiring(after("holds"), old.measured_at, now)]
    holds += [replaced["holds"], won["holds"]] if "holds" in won else []
    servable = old.servable_ads
    if ads := _ads_under(after, won, pa.concat_tables(holds)):
        old_rows, new_rows = _ads_with_owners(before, won, ads)
        servable -= _count_servable(previous, old_rows, before("holds"), old.measured_at)
        servable += _count_servable(previous, new_rows, after("holds"), now)
    return Measures(
        rows=rows,
        rejected=rejected,
        servable_ads=servable,
        bids=moved(old.bids, *BID_COLUMNS),
        keyword_bids=moved(old.keyword_bids, "keywords"),
        default_bids=moved(old.default_bids, "ad_groups"),
        measured_at=now,
    )


def _expiring(holds: TableRows, *moments: int) -> pa.Table:
    """Those that may end between two moments. A time with no zone is within a day of the same in UTC."""
    expiry = pc.field("expires_at")

    def within(margin: int) -> pc.Expression:
        start, end = (to_datetime(each) for each in (min(moments) - margin, max(moments) + margin))
        return (expiry >= f"{start:%Y-%m-%dT%H:%M:%S.%f}") & (expiry <= f"{end:%Y-%m-%dT%H:%M:%S.%f}Z")

    chosen = within(0) | (within(DAY) & ~pc.ends_with(expiry, "Z"))
    return pa.concat_tables(piece.filter(chosen) if len(piece) else piece for piece in holds.pieces())


def _ads_under(tables: Tables, won: ByTable, holds: pa.Table) -> list[str]:
    """Every ad with a changed row or one of the holds on its way up.

    An ad whose way has changed has a changed row on both ways, so the new ways alone lead to them all.
    """
    ids: dict[str, list[str]] = {}
    for table in reversed(_LINEAGE):
        found = [holds[column] for column, parent in PARENTS.items() if parent == table]
        found += [won[table]["id"]] if table in won else []
        for column, parent in TABLES[table].parents.items():
            if ids[parent]:
                found.append(tables(table).find(ids[parent], column)["id"])
        ids[table] = _distinct(found)
    return ids["ads"]


def _ads_with_owners(before: Tables, won: ByTable, ads: list[str]) -> tuple[ByTable, ByTable]:
    """Without the winners and with them. The files are searched once for both."""
    old, new = ByTable(), ByTable()
    for table in _LINEAGE:
        column, children = TABLES[table].referenced_as, [*old.values(), *new.values()]
        named = _distinct(rows[column] for rows in children if column in rows.column_names) if old else ads
        old[table] = new[table] = before(table).find(named)
        if table in won:
            new[table] = pa.concat_tables(find_over(old[table], won[table], named, "id"))
    return old, new


def _count_servable(manifest: Manifest, found: ByTable, holds: TableRows, now: int) -> int:
    found = found | {"holds": pa.concat_tables(holds.pieces())}
    parts = {table: [rows] for table, rows in found.items() if table in manifest.base_rows}
    return AdCounter(parts, manifest.mapping.timezone, now).count().servable


def _distinct(columns: Iterable[pa.ChunkedArray]) -> list[str]:
    """Without the empty id, whose rows are never replaced."""
    chunks = [chunk for column in columns for chunk in column.chunks]
    return [each for each in pc.unique(pa.chunked_array(chunks, pa.string())).to_pylist() if each]
