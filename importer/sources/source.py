"""What each kind of snapshot implements."""

import time
from abc import ABC, abstractmethod
from pathlib import Path

import pyarrow.parquet as pq

from adindex.core.config.settings import Config
from adindex.importer.database import Connection
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.reader import Converter
from adindex.importer.sources.snapshot import Snapshot
from adindex.importer.tuning.history import ReadSettings, Shape
from adindex.importer.tuning.tuner import Tuner


class Source(ABC):
    """An import makes one of each kind, and its threads share it."""

    def __init__(self, config: Config, convert: Converter, tuner: Tuner) -> None:
        self._config = config
        self._convert = convert
        self._tuner = tuner
        """Ask it to `choose` the `readers` and `batch_rows` of each read, and to `record` the speed."""

    @abstractmethod
    def open(self, name: str, usage: Usage, scratch: Path, connection: Connection) -> Snapshot:
        """Brings the rows to local Parquet files, and joins those with `join_parts`.

        `name` is the block's `snapshot`. `scratch` is an empty folder that lasts as long as the import.
        """

    def _record(
        self, name: str, kind: str, settings: ReadSettings, snapshot: Snapshot, started: float
    ) -> None:
        """For a source whose shape shows only in its copy. `started` is by `time.monotonic`."""
        rows = sum(pq.read_metadata(part.parquet).num_rows for part in snapshot.parts)
        shape = Shape(kind, snapshot.size // max(rows, 1), len(snapshot.columns))
        self._tuner.record(name, shape, settings, rows, time.monotonic() - started)
