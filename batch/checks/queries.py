"""SQL over files of mapped rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from adindex.core.deployment import Deployment
from adindex.core.errors import UnavailableError
from adindex.core.model.rows import row_schema
from adindex.core.store.row_files import Rows
from adindex.importer.database import connect_within, error_message, literal

_SQL_TYPES = {"bool": "BOOLEAN", "int64": "BIGINT", "double": "DOUBLE", "string": "VARCHAR"}


@contextmanager
def connect(deployment: Deployment) -> Iterator[duckdb.DuckDBPyConnection]:
    with (
        deployment.store.folder.scratch() as spill,
        connect_within(deployment.config.memory_limit, spill) as connection,
    ):
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise UnavailableError(
                f"{error_message(error)}. Check the store's disk and `memory_limit`."
            ) from None


def live_rows(rows: Rows, table: str) -> str:
    """A subquery for a table without its tombstones. One that is not configured is empty."""
    if table in rows:
        # DuckDB reads a path as a glob, in which brackets make a character stand for itself.
        paths = (re.sub(r"[\[*?]", r"[\g<0>]", str(path)) for path in rows[table])
        files = ", ".join(map(literal, paths))
        return f"(FROM read_parquet([{files}], hive_partitioning = false) WHERE NOT deleted)"
    columns = (f'NULL::{_SQL_TYPES[str(field.type)]} AS "{field.name}"' for field in row_schema(table))
    return f"(SELECT {', '.join(columns)} LIMIT 0)"
