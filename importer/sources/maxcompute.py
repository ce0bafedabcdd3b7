"""`snapshot = "odps://PROJECT/TABLE"`: a MaxCompute table, read through its tunnel."""

import os
import re
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from adindex.core.errors import AdindexError, InputError, UnavailableError
from adindex.importer.database import Connection
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.partitions import as_of_time, newest_partitions
from adindex.importer.sources.parallel import Batches, write_in_parallel
from adindex.importer.sources.snapshot import Part, Snapshot, join_parts
from adindex.importer.sources.source import Source
from adindex.importer.tuning.history import ReadSettings

_DEFAULT = ReadSettings(readers=4, batch_rows=250_000)
_VARIABLES = ("ODPS_ENDPOINT", "ALIBABA_CLOUD_ACCESS_KEY_ID", "ALIBABA_CLOUD_ACCESS_KEY_SECRET")
_MAX_DECIMAL_DIGITS = 38

Download = tuple[dict[str, Any], Any]
"""A partition's values, and the session that reads it."""


class MaxComputeSource(Source):
    def open(self, name: str, usage: Usage, scratch: Path, connection: Connection) -> Snapshot:
        found = re.fullmatch(r"odps://(\w+)(?:/(\w+))?/(\w+)/?", name)
        if not found:
            raise InputError("write `snapshot` as odps://PROJECT/TABLE or odps://PROJECT/SCHEMA/TABLE.")
        started = time.monotonic()
        settings = self._tuner.choose(usage.block, self._tuner.known_shape(name), _DEFAULT)
        try:
            downloads, start = _downloads(found[1], found[2], found[3], usage.block.partition_key)
            parts = []
            for number, (values, session) in enumerate(downloads):
                file = _copy(session, settings, scratch / f"{number}.parquet")
                origin = "/".join([name.rstrip("/"), *(f"{key}={value}" for key, value in values.items())])
                parts.append(Part(file, origin, file.stat().st_size, values))
        except ImportError:
            raise InputError(
                "MaxCompute needs pyodps. Install it: pip install 'adindex[maxcompute]'."
            ) from None
        except AdindexError:
            raise
        except Exception as error:  # pyodps also lets through the errors of its parsers and of `requests`.
            raise _explain(name, error) from None
        snapshot = join_parts(parts, usage, connection)
        self._record(name, "maxcompute", settings, snapshot, started)
        return replace(snapshot, as_of=as_of_time(start, self._config.timezone))


def _connect(project: str) -> Any:
    from odps import ODPS, options
    from odps.accounts import StsAccount

    if unset := [name for name in _VARIABLES if not os.environ.get(name)]:
        raise InputError(f"MaxCompute needs {' and '.join(unset)}. Export each first.")
    endpoint, key, secret = (os.environ[name] for name in _VARIABLES)
    # Otherwise times come in this machine's zone, and do not say so.
    options.local_timezone = False
    place = {"project": project, "endpoint": endpoint, "overwrite_global": False}
    if token := os.environ.get("ALIBABA_CLOUD_SECURITY_TOKEN"):
        return ODPS(account=StsAccount(key, secret, token), **place)
    return ODPS(key, secret, **place)


def _downloads(
    project: str, schema: str | None, name: str, partition_key: str | None
) -> tuple[list[Download], datetime | None]:
    """The newest date that has rows, since a job adds its partition before it fills it."""
    from odps.tunnel import TableTunnel

    service = _connect(project)
    table, tunnel = service.get_table(name, schema=schema), TableTunnel(service)
    if not table.table_schema.partitions:
        return [({}, tunnel.create_download_session(table))], None
    left = [dict(partition.partition_spec.kv) for partition in table.partitions]
    while left:
        chosen, start = newest_partitions(left, partition_key)
        downloads = [
            (values, tunnel.create_download_session(table, partition_spec=_spec(values)))
            for values in chosen or left
        ]
        if not chosen or any(session.count for _, session in downloads):
            return downloads, start
        left = [values for values in left if values not in chosen]
    raise InputError(f"no partition of {project}.{name} has rows yet. Build once one has.")


def _spec(values: dict[str, Any]) -> Any:
    from odps.types import PartitionSpec

    return PartitionSpec(values)


def _copy(session: Any, settings: ReadSettings, target: Path) -> Path:
    from odps.tunnel.io.types import odps_type_to_arrow_type

    columns = session.schema.simple_columns
    schema = pa.schema(
        [(each.name, _kept_type(odps_type_to_arrow_type(each.type), each.type)) for each in columns]
    )
    starts = iter(range(0, session.count, settings.batch_rows))

    def batches() -> Batches:
        for start in starts:
            with session.open_arrow_reader(start, min(settings.batch_rows, session.count - start)) as reader:
                yield from (batch.cast(schema) for batch in reader)

    rows = write_in_parallel([batches() for _ in range(settings.readers)], schema, target)
    if rows != session.count:
        raise UnavailableError(f"MaxCompute counts {session.count} rows, but gave {rows}. Try again.")
    return target


def _kept_type(kind: pa.DataType, own: Any) -> pa.DataType:
    if pa.types.is_timestamp(kind) and own.name != "timestamp_ntz":
        return pa.timestamp(kind.unit, "UTC")
    # DuckDB would read a longer decimal as a double. A value that does not fit fails the cast.
    return pa.decimal128(_MAX_DECIMAL_DIGITS, kind.scale) if pa.types.is_decimal256(kind) else kind


def _explain(name: str, error: Exception) -> AdindexError:
    said = f"{name} cannot be read: {str(error).partition(chr(10))[0].rstrip('. ') or type(error).__name__}."
    if 400 <= (getattr(error, "status_code", None) or 0) < 500:
        return InputError(f"{said} Check the table's name, and that the key may describe and download it.")
    return UnavailableError(f"{said} Check ODPS_ENDPOINT, and try again.")
