"""Opens each block's snapshot, whatever its kind."""

import pkgutil
import re
import shutil
import tempfile
from pathlib import Path
from typing import Self

from adindex.core.config.http import WEB_URL
from adindex.core.config.settings import Config
from adindex.core.config.tables import Block
from adindex.core.errors import InputError, UnavailableError
from adindex.importer.database import Connection
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.reader import Converter, convert_files
from adindex.importer.sources.lakes import ICEBERG_CATALOG
from adindex.importer.sources.snapshot import Snapshot
from adindex.importer.sources.source import Source
from adindex.importer.sources.stored import PathSource
from adindex.importer.tuning.tuner import Tuner

SOURCES = {
    "mysql": "mysql.source:MysqlSource",
    "postgres": "postgres.source:PostgresSource",
    WEB_URL: "http.source:HttpSource",
    "(?s)odps://.*": "maxcompute:MaxComputeSource",
    f"{ICEBERG_CATALOG}.*": "stored:IcebergCatalogSource",
    "(?s).*": "stored:PathSource",
}
"""The first whose pattern fits the whole of a block's `snapshot` reads it. Only those in use are imported."""


class Snapshots:
    """The snapshots of one import. What `open` returns can be read until this context ends."""

    def __init__(
        self,
        config: Config,
        work_folder: Path,
        convert: Converter = convert_files,
        tuner: Tuner | None = None,
    ) -> None:
        self._work_folder = work_folder
        self._arguments = config, convert, tuner or Tuner()
        self._sources: dict[str, Source] = {}

    def __enter__(self) -> Self:
        self._work_folder.mkdir(parents=True, exist_ok=True)
        self._scratch = Path(tempfile.mkdtemp(prefix="snapshots-", dir=self._work_folder)).absolute()
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def open(self, table: str, block: Block, connection: Connection) -> Snapshot:
        """Thread-safe, given a connection for each thread."""
        assert block.snapshot is not None
        source = self._source_of(block.snapshot)
        try:
            scratch = Path(tempfile.mkdtemp(dir=self._scratch))
            return source.open(block.snapshot, Usage(table, block), scratch, connection)
        except InputError as error:
            raise InputError(f"The snapshot of {table}: {error}") from None
        except UnavailableError as error:
            raise UnavailableError(f"The snapshot of {table}: {error}") from None
        except OSError as error:
            remote = "://" in block.snapshot and isinstance(source, PathSource)
            remedy = (
                " Check AWS_REGION, AWS_ENDPOINT_URL, AWS_S3_ADDRESSING_STYLE and the keys." if remote else ""
            )
            raise UnavailableError(f"The snapshot of {table} cannot be read: {error}.{remedy}") from None

    def _source_of(self, snapshot: str) -> Source:
        name = next(name for pattern, name in SOURCES.items() if re.fullmatch(pattern, snapshot))
        kind = pkgutil.resolve_name(f"{__package__}.{name}")
        return self._sources.setdefault(name, kind(*self._arguments))
