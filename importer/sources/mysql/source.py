"""`snapshot = "mysql"`."""

import threading
from dataclasses import replace
from pathlib import Path

from adindex.core.config.settings import Config
from adindex.core.config.tables import Block
from adindex.core.errors import InputError
from adindex.importer.database import Connection
from adindex.importer.mapping.names import is_pattern, source_names
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.reader import Converter
from adindex.importer.sources.mysql.columns import expand_pattern
from adindex.importer.sources.mysql.connection import connect, mysql_settings
from adindex.importer.sources.mysql.dump import Dump, TableName, dump_tables
from adindex.importer.sources.snapshot import Part, Snapshot, join_parts
from adindex.importer.sources.source import Source
from adindex.importer.tuning.tuner import Tuner


class MysqlSource(Source):
    def __init__(self, config: Config, convert: Converter, tuner: Tuner) -> None:
        super().__init__(config, convert, tuner)
        self._dump: Dump | None = None
        self._expanded: dict[str, list[TableName]] = {}
        self._lock = threading.Lock()

    def open(self, name: str, usage: Usage, scratch: Path, connection: Connection) -> Snapshot:
        dump = self._dump_once(name, scratch)
        parts = []
        for table in self._table_names(usage.table, usage.block):
            file = dump.files[table]
            parts.append(Part(file, f"{name}:{'.'.join(filter(None, table))}", file.stat().st_size))
        joined = join_parts(parts, usage, connection)
        # Only a connector's changes need it. While it is unknown, any of them may be from such a transaction.
        open_since = (dump.open_since or 0) if self._config.reads_connector else None
        return replace(joined, as_of=dump.as_of, position=dump.position, open_since=open_since)

    def _dump_once(self, name: str, folder: Path) -> Dump:
        """All tables come from one transaction, so that they share one binlog position."""
        with self._lock:
            if self._dump is None:
                tables: dict[TableName, Block] = {}
                for table, blocks in self._config.tables.items():
                    for block in (block for block in blocks if block.snapshot == name):
                        for source in self._table_names(table, block):
                            if source not in tables or block.readers or block.batch_rows:
                                tables[source] = block
                self._dump = dump_tables(
                    mysql_settings(self._config), list(tables), folder, tables, self._tuner
                )
            return self._dump

    def _table_names(self, table: str, block: Block) -> list[TableName]:
        for source in source_names(table, block):
            if source not in self._expanded:
                self._expanded[source] = self._expand(source)
        return list(
            dict.fromkeys(name for each in source_names(table, block) for name in self._expanded[each])
        )

    def _expand(self, source: str) -> list[TableName]:
        database, _, name = source.rpartition(".")
        settings = mysql_settings(self._config)
        if not is_pattern(source) or not (database or settings.database):
            return [(database or None, name)]
        with connect(settings) as connection:
            if found := expand_pattern(connection, database or settings.database or "", name):
                return list(found)
        raise InputError(f"MySQL has no table that fits `{source}` and that this account may read.")
