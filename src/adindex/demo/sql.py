"""The sample shop as SQL for MySQL or MariaDB. `python -m adindex.demo.sql` prints it."""

from collections.abc import Iterator

from pymysql.converters import escape_item

from adindex.demo.schema import SOURCES
from adindex.demo.shop import Row, Shop, make_shop

DATABASE = "shop"


def shop_statements(shop: Shop, database: str = DATABASE) -> Iterator[str]:
    """Statements that create the database and fill it."""
    yield f"CREATE DATABASE `{database}` CHARACTER SET utf8mb4"
    yield f"USE `{database}`"
    for table, columns in SOURCES.items():
        definitions = "".join(f"`{name}` {kind}, " for name, kind in columns.items())
        yield f"CREATE TABLE `{table}` ({definitions}PRIMARY KEY (`id`))"
        yield f"INSERT INTO `{table}` VALUES\n" + ",\n".join(map(_values, shop[table].values()))


def update_statement(table: str, row_id: int, values: Row) -> str:
    assignments = ", ".join(f"{name} = {_literal(value)}" for name, value in values.items())
    return f"UPDATE {table} SET {assignments} WHERE id = {row_id}"


def _values(row: Row) -> str:
    return f"({', '.join(map(_literal, row.values()))})"


def _literal(value: object) -> str:
    return str(escape_item(value, "utf8mb4"))


if __name__ == "__main__":
    for statement in shop_statements(make_shop()):
        print(f"{statement};")
