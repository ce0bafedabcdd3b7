"""A few source rows beside what the mapping makes of them."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.config.loading import nearest
from adindex.core.config.settings import Config
from adindex.core.errors import InputError
from adindex.core.model.bundles import Row, contents, is_bundle
from adindex.importer.snapshot.block_reader import Batch, BlockReader
from adindex.importer.snapshot.dimensions import with_dimensions_read
from adindex.importer.snapshot.pipeline import open_database
from adindex.importer.sources import Snapshots
from adindex.importer.sources.snapshot import ORIGIN


class PreviewRow(msgspec.Struct):
    number: int
    """Counted from 1, among the rows of the block's snapshot."""
    origin: str
    source: dict[str, str | None]
    """The columns that the mapping reads."""
    mapped: dict[str, Any] | None
    """None if the row fails `where`."""
    rejected: str | None


class BlockPreview(msgspec.Struct):
    key: str
    snapshot: str | None
    mapping: dict[str, str]
    """The expression of each column that is mapped."""
    unread: list[str]
    """The snapshot's columns that the mapping does not read."""
    is_history: bool
    read: int = 0
    left_out: int = 0
    rejected: int = 0
    rows: list[PreviewRow] = []
    """The first rows, and then the first of the later rejects."""


def preview_table(config: Config, table: str, limit: int) -> list[BlockPreview]:
    """Maps every row but compares no ids, so each row of a history stands alone. Leaves no file behind."""
    if table not in config.tables:
        raise InputError(f"the table `{table}` is not configured. {nearest(table, config.tables)}")
    config = with_dimensions_read(msgspec.structs.replace(config, tables={table: config.tables[table]}))
    with (
        tempfile.TemporaryDirectory(prefix="adindex-") as folder,
        open_database(config, Path(folder)) as (scratch, database),
        Snapshots(config, scratch) as snapshots,
    ):
        database.sql("SET threads = 1")  # Rows then come in the order of their file.
        blocks = range(len(config.tables[table]))
        return [
            preview_block(BlockReader.open(config, table, number, snapshots, database), limit)
            for number in blocks
        ]


def preview_block(reader: BlockReader, limit: int) -> BlockPreview:
    plan = reader.plan
    read = {source.name for source in plan.sources.values()}
    preview = BlockPreview(
        reader.key,
        plan.block.snapshot,
        {name: formula.text for name, formula in (plan.columns | plan.payload).items()},
        unread=[name for name in reader.mapped.schema or () if name not in read],
        is_history=plan.latest_by is not None,
    )
    shown = [*plan.columns, *(["payload"] if plan.payload else [])]
    for batch in reader.batches():
        faulty = batch.mapped.rows["rejected"].is_valid()
        if plan.split:
            made = (_model_rows(reader.table, row) for row in batch.mapped.rows.to_pylist())
            faulty = pa.array([any(row.get("rejected") for row in rows) for rows in made], pa.bool_())
        rejected = pc.indices_nonzero(pc.and_not(faulty, batch.mapped.left_out))
        first = range(min(len(batch.source), limit - preview.read))
        rejects = rejected[: max(0, limit - preview.rejected)].to_pylist()
        for place in sorted({*first, *rejects}):
            preview.rows += _rows(reader.table, batch, place, preview.read, shown)
        preview.read += len(batch.source)
        preview.left_out += batch.mapped.left_out.true_count
        preview.rejected += len(rejected)
    return preview


def _model_rows(table: str, row: Row) -> list[Row]:
    return contents(table, row) if is_bundle(row) else [row]


def _rows(table: str, batch: Batch, place: int, rows_before: int, shown: list[str]) -> list[PreviewRow]:
    """Of one source row: with `split`, one for each element."""
    source = {name: batch.source[name][place].cast(pa.string()).as_py() for name in batch.source.column_names}
    (row,) = batch.mapped.rows.slice(place, 1).to_pylist()
    number, origin = rows_before + place + 1, source.pop(ORIGIN)
    if batch.mapped.left_out[place].as_py():
        return [PreviewRow(number, origin, source, None, None)]
    return [
        PreviewRow(number, origin, source, {name: each.get(name) for name in shown}, each.get("rejected"))
        for each in _model_rows(table, row)
    ]
