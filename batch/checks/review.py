"""Looks a full build over before it is published: its checks, and what its maker should know."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa

from adindex.batch.checks.comparison import compare_rows, rejected_changes
from adindex.batch.checks.limits import run_checks
from adindex.batch.checks.statistics import Statistics
from adindex.batch.engines.base import Engine
from adindex.batch.pending_version import PendingVersion, served_rows
from adindex.batch.state.workspace import Latest, Workspace
from adindex.core.config.tables import Mapping
from adindex.core.errors import DamagedError
from adindex.core.model.tables import TABLES
from adindex.core.store.reports import BuildReport, Measures, TableReport
from adindex.core.store.row_files import Rows
from adindex.importer.snapshot.pipeline import Imported

_STAGE = "check"


@dataclass(frozen=True)
class Review:
    measures: Measures
    report: BuildReport
    found_damage: bool
    """In the current version."""
    rejected_changes: dict[str, pa.Table]
    """For each table that has some."""


def review_build(
    work: Workspace, latest: Latest, pending: PendingVersion, imported: Imported[list[Path]], counted: Rows
) -> Review:
    """`counted` is `pending.rows` with a cache of its own, since the indexing may drop theirs first."""
    work.progress(_STAGE, 0, 2)
    statistics = Statistics(counted, pending.mapping.timezone, work.deployment.now())
    servable, showable, obstacles = statistics.count_ads()
    measures = statistics.measures(servable)
    tables = {table: _report_table(table, imported, statistics) for table in imported.rows}
    warnings = list(_warnings(statistics, measures, tables))
    work.progress(_STAGE, 1, 2)
    served, served_files, found_damage = _measure_served(work, latest, pending.engine)
    if found_damage:
        warnings.append(f"Version {latest.version} is damaged, and this build takes nothing from its files.")
    comparison = compare_rows(work.deployment, served_files, pending.rows) if served_files else None
    checks = run_checks(served, measures, work.config.checks, comparison) if served else []
    rejected = {
        table: rows
        for table in tables
        if measures.rejected[table]
        and len(rows := rejected_changes(work.deployment, table, served_files, pending.rows))
    }
    for table, rows in rejected.items():
        tables[table] = msgspec.structs.replace(tables[table], rejected=tables[table].rejected + len(rows))
    report = BuildReport(
        tables=tables,
        schema_changes=list(_schema_changes(latest.manifest.mapping, pending.mapping))
        if latest.manifest
        else [],
        showable_ads=showable,
        obstacles=obstacles,
        checks=checks,
        forced=not all(check.passed for check in checks),
        warnings=warnings,
        conflicts=pending.plain_files.conflicts if pending.plain_files else [],
    )
    work.progress(_STAGE, 2, 2)
    return Review(measures, report, found_damage, rejected)


def _measure_served(work: Workspace, latest: Latest, engine: Engine) -> tuple[Measures | None, Rows, bool]:
    manifest = latest.manifest
    if manifest is None:
        return None, {}, latest.version > 0
    try:
        rows = served_rows(work, latest, engine)
    except DamagedError:
        return manifest.measures, {}, True
    increments = {increment.file for increment in manifest.history.increments}
    others = {*manifest.files().values()} - {*manifest.row_files()} - increments
    found_damage = manifest.version != latest.version or any(map(work.store.damage, others))
    # Holds expire, so with them the recorded count may be out of date even if nothing has changed.
    if not latest.backlog.batches and not any(TABLES[table].expires for table in rows):
        return manifest.measures, rows, found_damage
    return Statistics(rows, manifest.mapping.timezone, work.deployment.now()).measures(), rows, found_damage


def _report_table(table: str, imported: Imported[list[Path]], statistics: Statistics) -> TableReport:
    snapshots = imported.snapshots[table]
    return TableReport(
        read=sum(snapshot.read for snapshot in snapshots),
        rejected=sum(snapshot.rejected for snapshot in snapshots),
        orphaned=statistics.orphans(table),
        bytes=sum(snapshot.bytes for snapshot in snapshots),
        seconds=round(sum(snapshot.seconds for snapshot in snapshots), 3),
    )


def _warnings(statistics: Statistics, measures: Measures, tables: dict[str, TableReport]) -> Iterator[str]:
    """Faults of whole tables, which would stop ads even if their nearest obstacle were removed."""
    for table, report in tables.items():
        rows, is_guard = measures.rows[table], bool(TABLES[table].owners)
        if not rows and not is_guard:
            yield f"The table {table} has no usable rows."
        if rows and not is_guard and not statistics.has_active(table):
            yield f"No row of {table} is active."
        if rows and report.orphaned * 2 >= rows:
            yield f"{report.orphaned:,} of {rows:,} rows of {table} name a parent that is missing."
    if not statistics.has_bids():
        yield "There are no bids: neither `bid_micros` nor `default_bid_micros` is ever above zero."


def _schema_changes(old: Mapping, new: Mapping) -> Iterator[str]:
    yield from (f"{table}: table dropped" for table in old.tables if table not in new.tables)
    for table, blocks in new.tables.items():
        if table not in old.tables:
            yield f"{table}: table added"
            continue
        for number, mapped in enumerate(blocks):
            name = table if len(blocks) == 1 else f"{table} (source {number + 1})"
            # Sources may have been added or reordered, so its place in the list is the last resort.
            earlier = [each for each in old.tables[table] if each.block.source == mapped.block.source]
            if len(earlier) != 1:
                earlier = old.tables[table][number : number + 1]
            if earlier and earlier[0].schema and mapped.schema:
                yield from (
                    f"{name}: {change}" for change in _column_changes(earlier[0].schema, mapped.schema)
                )


def _column_changes(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    before, after = ({name.lower(): kind for name, kind in schema.items()} for schema in (old, new))
    for name, kind in after.items():
        if name not in before:
            yield f"column {name} added ({kind})"
        elif before[name] != kind:
            yield f"column {name} retyped from {before[name]} to {kind}"
    yield from (f"column {name} dropped" for name in before if name not in after)
