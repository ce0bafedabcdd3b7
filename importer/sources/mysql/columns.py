"""A table's columns, and its rows as Arrow data that agree with what its binlog says of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from adindex.core.config.loading import nearest
from adindex.core.errors import InputError
from adindex.importer.mapping.names import fits, is_pattern
from adindex.importer.sources.mysql.connection import Connection, query, quote

MAX_DECIMAL_DIGITS = 38

# Adding no time turns a zero date into null. MySQL would turn February 31 into March 3.
_REAL_DATE = "IF(YEAR({0}) > 0 AND DAY({0} + INTERVAL 0 DAY) = DAY({0}), {0}, NULL)"
_BINARY = (
    "binary varbinary tinyblob blob mediumblob longblob vector geometry point linestring polygon "
    "multipoint multilinestring multipolygon geometrycollection geomcollection"
)
_TYPES = {
    # One width for all, so that `price * 1000000` cannot overflow and a widened column still fits.
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint", "year"), (pa.int64(), "{0}")),
    **dict.fromkeys(_BINARY.split(), (pa.binary(), "{0}")),
    # The server rounds a FLOAT to six digits when it prints one.
    "float": (pa.float32(), "{0} + 0e0"),
    "double": (pa.float64(), "{0}"),
    "date": (pa.date32(), _REAL_DATE),
    "datetime": (pa.timestamp("us"), _REAL_DATE),
    "timestamp": (pa.timestamp("us", "UTC"), f"CONCAT({_REAL_DATE}, 'Z')"),
    # The binlog's decoder cannot tell a JSON null from NULL, so a snapshot does not either.
    "json": (pa.json_(), "NULLIF(CAST({0} AS CHAR), 'null')"),
}


@dataclass(frozen=True)
class Column:
    name: str
    mysql_type: str
    arrow_type: pa.DataType
    sql: str
    """Gives the value in a spelling that Arrow can cast."""


def list_columns(connection: Connection, database: str, table: str) -> list[Column]:
    """Empty if there is no such table."""
    found = query(
        connection,
        "SELECT column_name, CAST(data_type AS CHAR), column_type LIKE '%%unsigned%%', numeric_precision, "
        "numeric_scale FROM information_schema.columns WHERE table_schema = %s AND table_name = %s "
        "ORDER BY ordinal_position",
        database,
        table,
    )
    columns = []
    for name, kind, unsigned, precision, scale in found:
        arrow_type, sql = _reading(kind, unsigned == "1", int(precision or 0), int(scale or 0))
        columns.append(Column(name, kind, arrow_type, sql.format(quote(name))))
    return columns


def generated_columns(connection: Connection, database: str, table: str) -> list[str] | None:
    """None if there is no such table."""
    sql = (
        "SELECT column_name, generation_expression <> '' FROM information_schema.columns "
        "WHERE table_schema = %s AND table_name = %s"
    )
    found = query(connection, sql, database, table)
    return [name for name, is_generated in found if is_generated == "1"] if found else None


def list_tables(connection: Connection, database: str) -> dict[str, str]:
    """The tables that the account can see, and their types, such as BASE TABLE and VIEW."""
    sql = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = %s ORDER BY 1"
    return dict(query(connection, sql, database))


def expand_pattern(connection: Connection, database: str, table: str) -> list[tuple[str, str]]:
    """The databases and tables that a pattern fits. Plain names are given back as they are."""
    if not is_pattern(database + table):
        return [(database, table)]
    return [
        (found, name)
        for (found,) in query(connection, "SHOW DATABASES")
        if fits(database, found)
        for name in list_tables(connection, found)
        if fits(table, name)
    ]


def find_table(connection: Connection, database: str, table: str) -> str:
    """The table's name as the server spells it."""
    names = list_tables(connection, database)
    for name in (table, *names):
        if name in names and name.lower() == table.lower():
            return name
    remedy = f"Set the table's `source`. {nearest(table, names)}" if names else "Check the database's name."
    raise InputError(f"MySQL has no table `{database}.{table}` that this account may read. {remedy}")


def arrow_schema(columns: list[Column]) -> pa.Schema:
    return pa.schema([(column.name, column.arrow_type) for column in columns])


def read_rows(
    connection: Connection, database: str, table: str, columns: list[Column], clauses: str = ""
) -> Iterator[pa.RecordBatch]:
    """Streams a table, holding only a few megabytes at a time. `clauses` follow FROM."""
    from adindex.importer.sources.mysql.packets import read_result  # loads LLVM

    sql = f"SELECT {', '.join(column.sql for column in columns)} FROM {quote(database, table)} {clauses}"
    schema = arrow_schema(columns)
    for arrays in read_result(connection, sql):
        yield pa.record_batch(list(map(_typed, arrays, schema.types)), schema=schema)


def _reading(kind: str, unsigned: bool, precision: int, scale: int) -> tuple[pa.DataType, str]:
    if kind == "bit":
        return pa.bool_() if precision == 1 else pa.uint64(), "{0} + 0"
    if kind == "bigint" and unsigned:
        return pa.uint64(), "{0}"
    if kind == "decimal" and precision <= MAX_DECIMAL_DIGITS:
        return pa.decimal128(precision, scale), "{0}"
    # Text keeps all of the rest: ENUM, SET, UUID, a TIME beyond one day, a DECIMAL too long for DuckDB.
    return _TYPES.get(kind, (pa.string(), "{0}"))


def _typed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    return (values if kind == pa.binary() else values.cast(pa.string())).cast(kind)
