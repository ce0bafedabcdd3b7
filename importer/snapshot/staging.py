"""Writes a block's mapped rows to disk as they come, before their ids are compared."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.model.bundles import has_bundles
from adindex.core.store.row_files import row_writer
from adindex.importer.mapping.values.column import constant
from adindex.importer.snapshot.block_reader import ORIGINS, Batch, BlockReader
from adindex.importer.sources.snapshot import ORIGIN, write_parquet

NOTES = pa.schema(
    [("origin", ORIGINS), ("left_out", pa.bool_()), ("sort_key", pa.string()), ("unordered", pa.bool_())]
)
_MOST_CACHED_BYTES = 128 << 20


@dataclass
class Staged:
    rows: Path
    """Of `row_schema`. If no id repeats or is missing, this file is the result as it stands."""
    notes: Path
    """An Arrow stream. Row for row: its origin, whether it fails `where`, and its sort key by `latest_by`."""
    order_type: str | None
    """What the sort keys cast to, or None without `latest_by`."""
    read: int = 0
    rejected: int = 0
    living: int = 0
    """The staged rows that are not tombstones."""
    has_bundles: bool = False
    ids_rise: bool = True
    """Each id is above the one before, as in most exports, so none repeats or is missing."""
    cached: pa.Table | None = None
    """What `rows` holds, if that is little enough to keep in memory."""

    @cached_property
    def notes_as_parquet(self) -> Path:
        """Made only if it is needed, which for most tables it is not."""
        with pa.OSFile(str(self.notes)) as file, pa.ipc.open_stream(file) as batches:
            path = write_parquet(batches, self.notes.with_suffix(".noted"))
        self.notes.unlink()
        return path


class Kept(NamedTuple):
    """What is staged of some source rows."""

    rows: pa.Table
    notes: pa.Table
    read: int


def stage(reader: BlockReader, folder: Path, is_only_block: bool) -> Staged:
    cached: list[pa.Table] = []

    def batches() -> Iterator[Kept]:
        # Rows that deduplication will write again are not worth keeping.
        room = _MOST_CACHED_BYTES if is_only_block and not reader.mapper.order_type else 0
        for batch in read_kept(reader):
            room -= batch.rows.nbytes
            if room > 0:
                cached.append(batch.rows if reader.reads_with_arrow else _copied(batch.rows))
            else:
                cached.clear()
            yield batch

    staged = stage_kept(reader.table, reader.number, reader.mapper.order_type, batches(), folder)
    staged.cached = pa.concat_tables(cached) if cached else None
    return staged


def _copied(rows: pa.Table) -> pa.Table:
    """A column that is mapped unchanged would keep the whole of DuckDB's batch in memory."""
    columns = [
        pa.concat_arrays(each.chunks) if each.null_count < len(each) else constant(None, each.type, len(each))
        for each in rows.columns
    ]
    return pa.table(columns, rows.schema)


def read_kept(reader: BlockReader) -> Iterator[Kept]:
    return (Kept(*_to_keep(batch), len(batch.source)) for batch in reader.batches())


def stage_kept(
    table: str, block: int, order_type: str | None, batches: Iterable[Kept], folder: Path
) -> Staged:
    staged = Staged(folder / f"{table}-{block}.rows", folder / f"{table}-{block}.notes", order_type)
    with ExitStack() as stack:
        rows = stack.enter_context(row_writer(staged.rows, table))
        notes = stack.enter_context(pa.ipc.new_stream(str(staged.notes), NOTES))
        background = stack.enter_context(ThreadPoolExecutor(1))
        writing: list[Future[None]] = []
        last_id = pa.array([], pa.string())
        for kept, noted, read in batches:
            if staged.ids_rise:
                ids = pa.concat_arrays([last_id, *kept["id"].chunks])
                staged.ids_rise, last_id = _are_rising(ids), ids[-1:]
            staged.read += read
            staged.living += sum(chunk.false_count for chunk in kept["deleted"].chunks)
            staged.has_bundles |= has_bundles(kept)
            staged.rejected += len(kept) - kept["rejected"].null_count
            # One batch is written while the next is mapped, and no more than that wait in memory.
            for write in writing:
                write.result()
            writing = [background.submit(rows.write_table, kept), background.submit(notes.write_table, noted)]
        for write in writing:
            write.result()
    return staged


def _are_rising(ids: pa.Array) -> bool:
    """By length and then by bytes, which is the order of whole numbers."""
    lengths = pc.binary_length(ids)
    as_long_and_higher = pc.and_(pc.equal(lengths[1:], lengths[:-1]), pc.greater(ids[1:], ids[:-1]))
    rises = pc.or_(pc.greater(lengths[1:], lengths[:-1]), as_long_and_higher)
    return not ids.null_count and not rises.false_count


def _to_keep(batch: Batch) -> tuple[pa.Table, pa.Table]:
    """In a history, a row that fails `where` is kept for now: it may be its id's newest."""
    rows, left_out, _, order = batch.mapped
    sort_keys = order.values if order else pa.nulls(len(rows), pa.string())
    unordered = order.faults.is_valid() if order and order.faults is not None else pa.repeat(False, len(rows))
    notes = pa.Table.from_arrays([batch.source[ORIGIN], left_out, sort_keys, unordered], schema=NOTES)
    if order or not left_out.true_count:
        return rows, notes
    kept = pc.invert(left_out)
    return rows.filter(kept), notes.filter(kept)
