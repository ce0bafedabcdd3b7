"""Imports every table's snapshots: opens them, maps them, settles their ids and counts the rejects."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import duckdb
import msgspec
import pyarrow as pa

from adindex.core.config.settings import Config
from adindex.core.config.tables import Mapping
from adindex.core.errors import InputError
from adindex.core.events import Position
from adindex.core.progress import Progress, unwatched
from adindex.importer.database import Connection, complaint, connect_within
from adindex.importer.reading import BlockReader
from adindex.importer.rejects import check_rejects, count_rejects, gather_rejects
from adindex.importer.settling import settle
from adindex.importer.sources import Snapshots
from adindex.importer.staging import stage

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_TABLES_AT_ONCE = 4


class SnapshotReport(msgspec.Struct, frozen=True):
    """What one block's snapshot gave."""

    files: list[str]
    as_of: int | None
    position: Position | None
    read: int
    rejected: int
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Imported:
    mapping: Mapping
    rows: dict[str, Path]
    """Parquet of `row_schema` for each configured table, rejected rows included."""
    rejects: Path
    """Parquet: table, id, reason, origin."""
    snapshots: dict[str, list[SnapshotReport]]


@dataclass(frozen=True)
class _ImportedTable:
    rows: Path
    rejects: Path | None
    reports: list[SnapshotReport]


def import_snapshots(
    config: Config, folder: Path, as_of: int | None = None, progress: Progress = unwatched
) -> Imported:
    """Writes into `folder`. Raises InputError for a wrong mapping, or for more than `max_rejected`."""
    with open_database(config, folder) as (scratch, database), Snapshots(config, scratch) as snapshots:

        def open_table(table: str) -> tuple[list[BlockReader], float]:
            started = time.monotonic()
            blocks = range(len(config.tables[table]))
            readers = [BlockReader(config, table, number, snapshots, database.cursor()) for number in blocks]
            return readers, time.monotonic() - started

        def import_table(table: str) -> _ImportedTable:
            with database.cursor() as connection:
                return _import_table(config, *opened[table], as_of, scratch, connection)

        # Every mapping is checked before any is run, so that a wrong column fails at once.
        opened = _in_parallel("open snapshots", open_table, config.tables, progress)
        largest_first = sorted(opened, key=lambda table: -sum(map(_size, opened[table][0])))
        tables = _in_parallel("import snapshots", import_table, largest_first, progress)

        rejects = folder / "rejects.parquet"
        gather_rejects([tables[name].rejects for name in config.tables], rejects)
        blocks = {name: [reader.mapped for reader in opened[name][0]] for name in config.tables}
        return Imported(
            Mapping(blocks, config.text, config.timezone, config.shards),
            {name: tables[name].rows.rename(folder / f"{name}.parquet") for name in config.tables},
            rejects,
            {name: tables[name].reports for name in config.tables},
        )


@contextmanager
def open_database(config: Config, folder: Path) -> Iterator[tuple[Path, Connection]]:
    """A scratch folder, and a database that spills into it. Failures to read become messages."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="import-", dir=folder.absolute()) as name:
        try:
            with connect_within(config.memory_limit, Path(name) / "spill") as database:
                yield Path(name), database
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if "Out of Memory" in str(error):
                raise InputError(
                    f"The import does not fit in memory_limit = {config.memory_limit!r}, even with spilling. "
                    "Raise it."
                ) from None
            if isinstance(error, OSError):
                raise
            raise InputError(
                f"The import failed: {complaint(error)}. Check that the snapshots are whole, and that "
                "the store's disk has room."
            ) from None


def _size(reader: BlockReader) -> int:
    return reader.snapshot.size if reader.snapshot else 0


def _in_parallel(
    stage_name: str, work: Callable[[Item], Result], items: Iterable[Item], progress: Progress
) -> dict[Item, Result]:
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_TABLES_AT_ONCE))
    try:
        futures = {item: pool.submit(work, item) for item in items}
        progress(stage_name, 0, len(futures))
        for done, future in enumerate(as_completed(futures.values()), 1):
            if future.exception():
                break
            progress(stage_name, done, len(futures))
    finally:
        pool.shutdown(cancel_futures=True)
    # Work starts in order, so the error raised here is the first in order, whichever thread was quicker.
    return {item: future.result() for item, future in futures.items()}


def _import_table(
    config: Config,
    readers: list[BlockReader],
    seconds_to_open: float,
    as_of: int | None,
    scratch: Path,
    connection: Connection,
) -> _ImportedTable:
    table, started = readers[0].table, time.monotonic()
    staged = [stage(reader, scratch) for reader in readers]
    rows = scratch / f"{table}.parquet"
    settled = settle(table, staged, rows, connection)
    rejected = count_rejects(settled.rejects, connection)
    check_rejects(config, table, settled, rejected, connection)

    seconds = seconds_to_open + time.monotonic() - started
    read = sum(each.read for each in staged)
    reports = []
    for number, (reader, block) in enumerate(zip(readers, staged, strict=True)):
        snapshot = reader.snapshot
        reports.append(
            SnapshotReport(
                files=snapshot.files if snapshot else [],
                as_of=(snapshot.as_of if as_of is None else as_of) if snapshot else None,
                position=snapshot.position if snapshot else None,
                read=block.read,
                rejected=rejected.get(number, 0),
                bytes=_size(reader),
                seconds=seconds * (block.read / read if read else 1 / len(readers)),
            )
        )
    return _ImportedTable(rows, settled.rejects, reports)
