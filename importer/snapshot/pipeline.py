"""Imports every table's snapshots: opens them, maps them, deduplicates their ids and counts the rejects."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import duckdb
import msgspec
import pyarrow as pa

from adindex.core.config.settings import Config
from adindex.core.config.tables import Mapping
from adindex.core.errors import InputError
from adindex.core.model.events import Position
from adindex.core.progress import Progress, no_progress
from adindex.core.store.row_files import with_cached_rows
from adindex.core.text.solr import with_synonyms_read
from adindex.importer.database import Connection, connect_within, error_message
from adindex.importer.snapshot.block_reader import BlockReader
from adindex.importer.snapshot.deduplication import Deduplicated, deduplicate
from adindex.importer.snapshot.dimensions import with_dimensions_read
from adindex.importer.snapshot.reject_limit import check_rejects, combine_rejects, count_rejects
from adindex.importer.snapshot.staging import stage
from adindex.importer.snapshot.unread_status import refuse_unread_status
from adindex.importer.sources import Snapshots
from adindex.importer.sources.files.reader import Converter, convert_files
from adindex.importer.tuning.tuner import Tuner

Item = TypeVar("Item")
Result = TypeVar("Result")
Files = TypeVar("Files", Path, list[Path])

_MAX_TABLES_AT_ONCE = 4


class SnapshotReport(msgspec.Struct, frozen=True):
    """What one block's snapshot gave."""

    files: list[str]
    as_of: int | None
    position: Position | None
    open_since: int | None
    read: int
    rejected: int
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Imported(Generic[Files]):
    mapping: Mapping
    rows: dict[str, Files]
    """Parquet of `row_schema` for each configured table, rejected rows included: one file, or its parts."""
    rejects: Path
    """Parquet: table, id, reason, origin."""
    snapshots: dict[str, list[SnapshotReport]]


class OpenTable(NamedTuple):
    readers: list[BlockReader]
    seconds: float
    """Spent on opening them."""


class TableOutcome(NamedTuple):
    rejects: Path | None
    reports: list[SnapshotReport]
    cached: pa.Table | None


@dataclass(frozen=True)
class Import:
    """An import under way: its snapshots are open, and their mappings have been checked."""

    config: Config
    scratch: Path
    database: Connection
    tables: dict[str, OpenTable]

    def check_statuses(self) -> None:
        """Raises InputError if rows that are plainly paused would be served."""
        for opened in self.tables.values():
            for reader in opened.readers:
                refuse_unread_status(reader, self.database)

    def check_table(
        self, table: str, deduplicated: Deduplicated, read: list[int], seconds: float
    ) -> TableOutcome:
        """`read` counts each block's source rows. Raises InputError for more than `max_rejected`."""
        with self.database.cursor() as connection:
            rejected = count_rejects(deduplicated.rejects, connection)
            check_rejects(self.config, table, deduplicated, rejected, connection)
        readers, seconds_to_open = self.tables[table]
        reports = []
        for number, reader in enumerate(readers):
            snapshot, share = reader.snapshot, read[number] / sum(read) if any(read) else 1 / len(readers)
            reports.append(
                SnapshotReport(
                    files=snapshot.files if snapshot else [],
                    as_of=snapshot.as_of if snapshot else None,
                    position=snapshot.position if snapshot else None,
                    open_since=snapshot.open_since if snapshot else None,
                    read=read[number],
                    rejected=rejected.get(number, 0),
                    bytes=_size(reader),
                    seconds=(seconds_to_open + seconds) * share,
                )
            )
        return TableOutcome(deduplicated.rejects, reports, deduplicated.cached)

    def finish(
        self, rows: dict[str, Files], outcomes: dict[str, TableOutcome], folder: Path
    ) -> Imported[Files]:
        config, rejects = self.config, folder / "rejects.parquet"
        combine_rejects([outcomes[table].rejects for table in config.tables], rejects)
        blocks = {table: [reader.mapped for reader in self.tables[table].readers] for table in config.tables}
        reports = {table: outcomes[table].reports for table in config.tables}
        return Imported(Mapping(blocks, config.text, config.timezone, config.shards), rows, rejects, reports)


def import_snapshots(
    config: Config,
    folder: Path,
    progress: Progress = no_progress,
    tuner: Tuner | None = None,
    *,
    is_published: bool = False,
) -> Imported[Path]:
    """Writes into `folder`. Raises InputError for a wrong mapping, or for more than `max_rejected`.

    If the mapping `is_published`, no edit can mend it, and so it is not refused for a status that it ignores.
    """
    with open_import(config, folder, progress, tuner=tuner) as opened:
        if not is_published:
            opened.check_statuses()
        tables = opened.tables
        largest_first = sorted(tables, key=lambda table: -sum(map(_size, tables[table].readers)))
        outcomes = _in_parallel("import snapshots", partial(_import_table, opened), largest_first, progress)
        rows = {}
        for table in tables:
            path = (opened.scratch / f"{table}.parquet").rename(folder / f"{table}.parquet")
            rows[table] = with_cached_rows(path, outcomes[table].cached)
        return opened.finish(rows, outcomes, folder)


@contextmanager
def open_import(
    config: Config,
    folder: Path,
    progress: Progress,
    convert: Converter = convert_files,
    tuner: Tuner | None = None,
) -> Iterator[Import]:
    """Every mapping is checked before any is run, so that a wrong column fails at once."""
    config = msgspec.structs.replace(config, text=with_synonyms_read(config.text, config.folder))
    config = with_dimensions_read(config)
    with (
        open_database(config, folder) as (scratch, database),
        Snapshots(config, scratch, convert, tuner) as snapshots,
    ):

        def open_table(table: str) -> OpenTable:
            started = time.monotonic()
            blocks = range(len(config.tables[table]))
            readers = [
                BlockReader.open(config, table, block, snapshots, database.cursor()) for block in blocks
            ]
            return OpenTable(readers, time.monotonic() - started)

        tables = _in_parallel("open snapshots", open_table, config.tables, progress)
        yield Import(config, scratch, database, tables)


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
                f"The import failed: {error_message(error)}. Check that the snapshots are whole, and that "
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


def _import_table(opened: Import, table: str) -> TableOutcome:
    started = time.monotonic()
    readers = opened.tables[table].readers
    staged = [stage(reader, opened.scratch, len(readers) == 1) for reader in readers]
    with opened.database.cursor() as connection:
        deduplicated = deduplicate(table, staged, opened.scratch / f"{table}.parquet", connection)
    return opened.check_table(
        table, deduplicated, [block.read for block in staged], time.monotonic() - started
    )
