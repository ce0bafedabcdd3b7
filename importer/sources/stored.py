"""Snapshots that a warehouse has stored: files, and Delta Lake or Iceberg tables."""

import time
from dataclasses import replace
from pathlib import Path

import msgspec

from adindex.core.errors import InputError
from adindex.importer.database import Connection
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.locations import locate
from adindex.importer.sources.files.partitions import as_of_time, choose_files
from adindex.importer.sources.files.reader import list_files, read_files
from adindex.importer.sources.lakes import read_catalog_table, read_lake
from adindex.importer.sources.snapshot import Snapshot, join_parts
from adindex.importer.sources.source import Source
from adindex.importer.tuning.history import ReadSettings

_FILES_AT_ONCE = 2


class IcebergCatalogSource(Source):
    def open(self, name: str, usage: Usage, scratch: Path, connection: Connection) -> Snapshot:
        started = time.monotonic()
        part, start = read_catalog_table(name, usage.block.partition_key, scratch / "table.parquet")
        snapshot = join_parts([part], usage, connection)
        self._record(name, "lake", ReadSettings(), snapshot, started)
        return replace(snapshot, as_of=as_of_time(start, self._config.timezone))


class PathSource(Source):
    """A file, a glob or a folder, on disk or in S3."""

    def open(self, name: str, usage: Usage, scratch: Path, connection: Connection) -> Snapshot:
        started, kind, settings = time.monotonic(), "lake", ReadSettings()
        location, partition_key = locate(name, self._config.folder), usage.block.partition_key
        if lake := read_lake(location, partition_key, scratch / "table.parquet"):
            part, start = lake
            snapshot = join_parts([part], usage, connection)
        else:
            paths, start = choose_files(location, partition_key)
            if not paths:
                raise InputError(f"{name} holds no data file. Fix `snapshot`, or export the table first.")
            files = list_files(location, paths, usage)
            kind = files[0].format if location.is_local else f"{files[0].format} in s3"
            default = ReadSettings(readers=_FILES_AT_ONCE if len(files) > 1 else 0)
            settings = self._tuner.choose(usage.block, self._tuner.known_shape(name), default)
            usage = replace(
                usage, block=msgspec.structs.replace(usage.block, readers=settings.readers or None)
            )
            snapshot = read_files(files, usage, scratch, connection, self._convert)
        self._record(name, kind, settings, snapshot, started)
        return replace(snapshot, as_of=as_of_time(start, self._config.timezone))
