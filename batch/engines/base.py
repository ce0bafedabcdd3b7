"""Where the heavy steps of a version run: in this process, or on Spark."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa

from adindex.batch.engines.shard_files import Index, Winners, index_shard, split_file
from adindex.batch.state.workspace import Workspace
from adindex.core.config.tables import Mapping, TextRules
from adindex.core.deployment import Deployment
from adindex.core.errors import InputError
from adindex.core.progress import Progress
from adindex.core.store.row_files import Rows, upsert_parts
from adindex.importer.snapshot.pipeline import Imported, import_snapshots
from adindex.importer.tuning.tuner import recording_tuner

if TYPE_CHECKING:
    from adindex.batch.engines.spark.stages import StageRunner


class Engine(Protocol):
    """Every engine gives the same rows, though not in the same order, and leaves files on this machine."""

    def import_snapshots(self) -> Imported[list[Path]]: ...

    def upsert(self, table: str, parts: list[Path], winners: pa.Table, shards: int) -> list[Path]:
        """Thread-safe. Gives a table's parts with the winners in them."""

    def index(self, mapping: Mapping, rows: Rows, previous: list[Index], won: Winners) -> list[Index]:
        """Each shard's index: the previous one with what has won since, or with none a new one."""


@dataclass(frozen=True)
class LocalEngine:
    work: Workspace

    def import_snapshots(self) -> Imported[list[Path]]:
        config, folder = self.work.config, self.work.new_folder()
        with recording_tuner(self.work.store.folder) as tuner:
            whole = import_snapshots(config, folder, self.work.progress, tuner)
        rows = {table: split_file(table, path, config.shards, folder) for table, path in whole.rows.items()}
        return Imported(whole.mapping, rows, whole.rejects, whole.snapshots)

    def upsert(self, table: str, parts: list[Path], winners: pa.Table, shards: int) -> list[Path]:
        return upsert_parts(table, parts, winners, shards, self.work.new_folder())

    def index(self, mapping: Mapping, rows: Rows, previous: list[Index], won: Winners) -> list[Index]:
        new_folder, progress = self.work.new_folder, self.work.progress
        # One shard at a time, so that memory follows the shard and not the whole.
        return [
            index_shard(
                mapping, shard, rows, previous[shard] if previous else {}, won, new_folder(), progress
            )
            for shard in range(mapping.shards)
        ]


def open_engine(work: Workspace) -> Engine:
    """The configured engine, which lasts as long as the workspace."""
    if work.config.engine == "local":
        # This only saves time, so any failure is left for the indexing itself to meet.
        work.resources.enter_context(ThreadPoolExecutor(1)).submit(_load_indexer)
        return LocalEngine(work)
    cluster = open_cluster(work.deployment, work.resources, work.progress)
    from adindex.batch.engines.spark.engine import SparkEngine

    return SparkEngine(work, cluster)


def open_cluster(deployment: Deployment, resources: ExitStack, progress: Progress) -> "StageRunner":
    """Finds or starts Spark, which lasts until `resources` is closed."""
    if find_spec("pyspark") is None:
        raise InputError("The Spark engine needs pyspark. Install it: pip install 'adindex[spark]'")
    from adindex.batch.engines.spark.file_transfer import open_file_transfer
    from adindex.batch.engines.spark.session import open_spark
    from adindex.batch.engines.spark.stages import StageRunner

    transfer = open_file_transfer(deployment, resources)
    return StageRunner(resources.enter_context(open_spark(deployment.config.spark)), transfer, progress)


def _load_indexer() -> None:
    """Loads its machine code, or at a first start compiles it, while other threads read and write rows."""
    from adindex.core.index.index import Index

    Index.empty(Mapping({}, TextRules(), None))
