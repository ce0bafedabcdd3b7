"""`snapshot = "postgres"`."""

import threading
from dataclasses import replace
from pathlib import Path

from adindex.core.config.settings import Config
from adindex.core.config.tables import Block
from adindex.core.errors import InputError
from adindex.importer.database import Connection as Engine
from adindex.importer.mapping.names import source_names
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.reader import Converter
from adindex.importer.sources.postgres.catalog import (
    Table,
    find_tables,
    identity_columns,
    list_tables,
    tables_named,
)
from adindex.importer.sources.postgres.columns import list_columns
from adindex.importer.sources.postgres.connection import Connection, connect, postgres_settings
from adindex.importer.sources.postgres.dump import Dump, dump_tables
from adindex.importer.sources.snapshot import Part, Snapshot, join_parts
from adindex.importer.sources.source import Source
from adindex.importer.tuning.tuner import Tuner


class PostgresSource(Source):
    def __init__(self, config: Config, convert: Converter, tuner: Tuner) -> None:
        super().__init__(config, convert, tuner)
        self._dump: Dump | None = None
        self._tables: dict[str, list[Table]] = {}
        """By the name or pattern that a block gives."""
        self._lock = threading.Lock()

    def open(self, name: str, usage: Usage, scratch: Path, connection: Engine) -> Snapshot:
        dump = self._dump_once(name, scratch)
        files = {
            f"{name}:{table.schema}.{table.name}": dump.files[table]
            for source in source_names(usage.table, usage.block)
            for table in self._tables[source]
        }
        parts = [Part(file, origin, file.stat().st_size) for origin, file in files.items()]
        return replace(join_parts(parts, usage, connection), as_of=dump.as_of, position=dump.position)

    def _dump_once(self, name: str, folder: Path) -> Dump:
        """All tables come from one transaction, so that they share one position."""
        with self._lock:
            if self._dump is None:
                blocks = self._find_tables(name)
                self._dump = dump_tables(postgres_settings(self._config), blocks, folder, self._tuner)
            return self._dump

    def _find_tables(self, name: str) -> dict[Table, Block]:
        settings = postgres_settings(self._config)
        usages = [Usage(table, block) for table, blocks in self._config.tables.items() for block in blocks]
        found: dict[Table, Block] = {}
        with connect(settings) as connection:
            tables = list_tables(connection)
            for usage in (usage for usage in usages if usage.block.snapshot == name):
                for source in source_names(usage.table, usage.block):
                    self._tables[source] = find_tables(source, settings.database, tables)
                    for table in self._tables[source]:
                        if "ads" in self._config.tables:  # A dimension is read alone, and takes no changes.
                            if self._config.reads_connector:
                                _check_is_followed(connection, table, usage)
                            _check_deletes_give_ids(connection, table, usage)
                        if table not in found or usage.block.readers or usage.block.batch_rows:
                            found[table] = usage.block
        return found


def find_columns(config: Config, sources: set[str]) -> dict[str, set[str]]:
    """Each source's columns in lower case, or none if PostgreSQL has no such table."""
    settings = postgres_settings(config)
    with connect(settings) as connection:
        tables = list_tables(connection)
        return {
            source: {
                column.name.lower()
                for table in tables_named(source, settings.database, tables)
                for column in list_columns(connection, table.id)
            }
            for source in sources
        }


def _check_is_followed(connection: Connection, table: Table, usage: Usage) -> None:
    if not table.is_stored:
        raise InputError(
            f"{table.schema}.{table.name} is a view or a foreign table, of which no connector reports "
            "changes, so stopped ads would be served on. Map the tables that it reads instead."
        )
    for column in list_columns(connection, table.id):
        if usage.reads(column.name) and not column.agrees_with_debezium:
            raise InputError(
                f"it reads `{column.name}`, whose type Debezium spells otherwise than a snapshot does, so "
                "any change of a row would alter the value. Map a text or jsonb copy of that column instead."
            )


def _check_deletes_give_ids(connection: Connection, table: Table, usage: Usage) -> None:
    """Debezium fills the other columns of a deleted row with zeros, which would name another row.

    A table that has no identity is no risk, since PostgreSQL refuses to publish its deletes.
    """
    logged = identity_columns(connection, table)
    for column in list_columns(connection, table.id) if logged else ():
        if usage.gives_id(column.name) and column.name not in logged:
            raise InputError(
                f"its id reads `{column.name}`, which PostgreSQL leaves out of deletes, so deleted rows "
                f"would stay. Run ALTER TABLE {table.sql} REPLICA IDENTITY FULL, or make the id of the "
                "primary key."
            )
