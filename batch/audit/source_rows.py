"""Reads the sources afresh through the served mapping: a database if it has them, else snapshots."""

from dataclasses import dataclass

import msgspec

from adindex.batch.audit.split_tables import bundled
from adindex.batch.state.cutoffs import choose_cutoff
from adindex.batch.state.workspace import Workspace
from adindex.core.config.settings import Config
from adindex.core.config.tables import Block, FileSettings, MappedBlock
from adindex.core.errors import InputError
from adindex.core.model.tables import TABLES
from adindex.core.store.manifest import Cutoff, Manifest
from adindex.core.store.row_files import Rows
from adindex.importer.mapping.names import source_names
from adindex.importer.snapshot.pipeline import import_snapshots
from adindex.importer.sources.mysql import mysql_settings
from adindex.importer.sources.mysql.columns import expand_pattern, list_columns
from adindex.importer.sources.mysql.connection import Connection, connect
from adindex.importer.sources.postgres.source import find_columns
from adindex.importer.tuning.history import load_tuning
from adindex.importer.tuning.tuner import Tuner


@dataclass(frozen=True)
class SourceRows:
    rows: Rows
    cutoffs: dict[str, list[Cutoff]]
    """For each block, as a build would have them."""
    blocks: dict[str, list[Block]]
    not_compared: dict[str, str]

    def compared_with(self, table: str) -> str:
        blocks = self.blocks[table]
        return str(blocks[0].snapshot) if all(block.from_database for block in blocks) else "snapshot"

    def outdated_from(self, table: str) -> int | None:
        """A row that changed at or after this time is newer than its snapshot. None for a database."""
        paired = zip(self.blocks[table], self.cutoffs[table], strict=True)
        return min((cutoff.time or 0 for block, cutoff in paired if not block.from_database), default=None)


def read_source_rows(work: Workspace, manifest: Manifest, as_of: int | None) -> SourceRows:
    mapping = manifest.mapping
    blocks = _blocks_to_read(work.config, mapping.tables)
    config = msgspec.structs.replace(
        work.config, tables=blocks, text=mapping.text, timezone=mapping.timezone, max_rejected=1
    )
    tuner = Tuner(load_tuning(work.store.folder))
    imported = import_snapshots(config, work.new_folder(), work.progress, tuner, is_published=True)
    cutoffs: dict[str, list[Cutoff]] = {table: [] for table in blocks}
    not_compared = {}
    for table in blocks:
        for block, read, served in zip(
            blocks[table], imported.snapshots[table], manifest.cutoffs[table], strict=True
        ):
            taken = read.as_of if as_of is None or block.from_database else as_of
            cutoffs[table].append(
                choose_cutoff(
                    work.deployment, table, block, Cutoff(taken, None, read.position), manifest.history
                )
            )
            if taken is not None and served.as_of is not None and taken < served.as_of:
                not_compared[table] = "its snapshot is older than the one being served"
        if not any(block.snapshot for block in blocks[table]):
            not_compared[table] = "it has no snapshot, and no table in a database"
    rows = {table: [path] for table, path in imported.rows.items() if table not in not_compared}
    return SourceRows(bundled(work, mapping, rows), cutoffs, blocks, not_compared)


def _blocks_to_read(config: Config, tables: dict[str, list[MappedBlock]]) -> dict[str, list[Block]]:
    in_databases: dict[tuple[str, int], tuple[str, set[str]]] = {}
    for database, find in (("postgres", _postgres_columns), ("mysql", _mysql_columns)):
        if getattr(config, database):
            in_databases |= {place: (database, columns) for place, columns in find(config, tables).items()}
    return {
        table: [
            _with_secrets(
                _block_to_read(table, mapped, in_databases.get((table, number))), table, number, config
            )
            for number, mapped in enumerate(blocks)
        ]
        for table, blocks in tables.items()
    }


def _with_secrets(block: Block, table: str, number: int, config: Config) -> Block:
    """A version keeps neither a URL's query nor its `http` settings, so the configuration must give them."""
    if not block.from_web:
        return block
    for configured in config.tables.get(table, [])[number : number + 1]:
        if configured.without_secrets().snapshot == block.snapshot:
            return msgspec.structs.replace(block, snapshot=configured.snapshot, http=configured.http)
    raise InputError(
        f"The configuration no longer reads {table} from {block.snapshot}. Build, and then audit."
    )


def _postgres_columns(
    config: Config, tables: dict[str, list[MappedBlock]]
) -> dict[tuple[str, int], set[str]]:
    sources = {
        (table, number): source_names(table, mapped.block)
        for table, blocks in tables.items()
        for number, mapped in enumerate(blocks)
    }
    columns = find_columns(config, {name for names in sources.values() for name in names})
    found = {place: [columns[name] for name in names] for place, names in sources.items()}
    return {place: set.union(*each) for place, each in found.items() if all(each)}


def _mysql_columns(config: Config, tables: dict[str, list[MappedBlock]]) -> dict[tuple[str, int], set[str]]:
    """The columns of each block whose sources are all in MySQL."""
    settings = mysql_settings(config)
    found = {}
    with connect(settings) as connection:
        for table, blocks in tables.items():
            for number, mapped in enumerate(blocks):
                sources = [
                    _column_names(connection, settings.database, name)
                    for name in source_names(table, mapped.block)
                ]
                if all(sources):
                    found[table, number] = set.union(*sources)
    return found


def _column_names(connection: Connection, default_database: str | None, source: str) -> set[str]:
    database, _, table = source.rpartition(".")
    tables = expand_pattern(connection, database or default_database or "", table)
    return {column.name.lower() for each in tables for column in list_columns(connection, *each)}


def _block_to_read(table: str, mapped: MappedBlock, live: tuple[str, set[str]] | None) -> Block:
    """`live` is the database that has the block's sources, and their columns there."""
    block = mapped.block
    if live is None or block.from_database:
        return msgspec.structs.replace(block, max_rejected=None)
    database, live_columns = live
    # The database's rows must be read as its events are: in the snapshot's types, and with only its columns.
    schema = {name.lower(): kind for name, kind in (mapped.schema or {}).items()}
    types = schema | {name.lower(): kind for name, kind in block.types.items()}
    columns = {name.lower(): expression for name, expression in block.columns.items()}
    for column in TABLES[table].columns if mapped.schema else ():
        if column.name in live_columns - schema.keys() - set(map(str.lower, block.optional)):
            columns.setdefault(column.name, "true" if column.name == "active" else "NULL")
    file_settings = msgspec.structs.asdict(FileSettings(snapshot=database))
    types = {name: kind for name, kind in types.items() if name in live_columns}
    return msgspec.structs.replace(
        block, **file_settings, types=types, columns=columns, latest_by=None, max_rejected=None
    )
