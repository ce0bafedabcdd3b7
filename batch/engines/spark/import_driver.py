"""An import on the driver: it decides what each task gets, and checks what comes back."""

import math
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from adindex.batch.engines.spark.import_tasks import (
    ImportPlan,
    Reading,
    WrittenPart,
    convert,
    deduplicate_bucket,
    map_pieces,
    without_secrets,
    write_out_bundles,
    write_part,
)
from adindex.batch.engines.spark.stages import StageRunner
from adindex.batch.state.workspace import Workspace
from adindex.core.config.settings import Config
from adindex.core.model.shards import count_parts
from adindex.importer.database import Connection
from adindex.importer.snapshot.deduplication import Deduplicated
from adindex.importer.snapshot.pipeline import Import, Imported, open_import
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.formats import Converted, SourceFile
from adindex.importer.sources.files.reader import convert_files
from adindex.importer.sources.splits import cut_into_splits
from adindex.importer.tuning.tuner import recording_tuner


def import_snapshots(cluster: StageRunner, work: Workspace) -> Imported[list[Path]]:
    config, folder = work.config, work.new_folder()
    with (
        recording_tuner(work.store.folder) as tuner,
        open_import(config, folder, work.progress, partial(_convert, cluster, config), tuner) as opened,
    ):
        opened.check_statuses()
        started = time.monotonic()
        readings = list(_readings(opened))
        plan = _plan(opened, readings)
        has_early = any(map(plan.written_out_early, config.tables))
        writing_out = [(write_out_bundles, len(plan.buckets))] if has_early else []
        written: list[WrittenPart] = cluster.run(
            "import snapshots",
            folder,
            plan,
            _share_out(readings, config.spark.rows_per_task),
            map_pieces,
            *writing_out,
            (deduplicate_bucket, len(plan.buckets)),
            (write_part, len(plan.parts)),
        )
        seconds_per_row = (time.monotonic() - started) / (sum(len(each.piece.rows) for each in readings) or 1)
        rows, outcomes = {}, {}
        for table, blocks in config.tables.items():
            parts = [written[task] for task in plan.part_tasks(table)]
            _, rejects, counts = parts[0]
            read = [counts.read[block] for block in range(len(blocks))]
            rows[table] = [part.rows for part in parts]
            outcomes[table] = opened.check_table(
                table, Deduplicated(rejects, counts.kept), read, seconds_per_row * sum(read)
            )
        return opened.finish(rows, outcomes, folder)


def _convert(
    cluster: StageRunner,
    config: Config,
    files: list[SourceFile],
    usage: Usage,
    folder: Path,
    connection: Connection,
) -> list[Converted]:
    if files[0].is_local_parquet:  # As a rule, only its footer is read.
        return convert_files(files, usage, folder, connection)
    return cluster.run(f"read {usage.table}", folder, (without_secrets(config), usage), files, convert)


def _readings(opened: Import) -> Iterator[Reading]:
    for table, (readers, _) in opened.tables.items():
        for reader in readers:
            if reader.snapshot:
                wanted = {source.name for source in reader.plan.sources.values()}
                pieces = cut_into_splits(reader.snapshot, wanted, opened.config.spark.rows_per_task)
                yield from (Reading(table, reader.number, piece) for piece in pieces)


def _plan(opened: Import, readings: list[Reading]) -> ImportPlan:
    config = opened.config
    plan = ImportPlan(without_secrets(config), {}, [], [])
    for table, (readers, _) in opened.tables.items():
        rows = sum(len(reading.piece.rows) for reading in readings if reading.table == table)
        plan.order_types[table] = [reader.mapper.order_type for reader in readers]
        plan.buckets.extend([table] * max(math.ceil(rows / config.spark.rows_per_task), 1))
        plan.parts.extend([table] * count_parts(table, config.shards))
    return plan


def _share_out(readings: list[Reading], rows_per_task: int) -> list[list[Reading]]:
    """Small pieces share a task."""
    tasks: list[list[Reading]] = []
    room = 0
    for reading in readings:
        if len(reading.piece.rows) > room:
            tasks.append([])
            room = rows_per_task
        tasks[-1].append(reading)
        room -= len(reading.piece.rows)
    return tasks
