"""Writes a block's mapped rows to disk as they come, before their ids are compared."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from adindex.core.row_files import row_writer
from adindex.importer.reading import Batch, BlockReader
from adindex.importer.sources.parts import ORIGIN

_NOTES = pa.schema(
    [("origin", pa.string()), ("left_out", pa.bool_()), ("turn", pa.string()), ("unordered", pa.bool_())]
)


@dataclass
class Staged:
    rows: Path
    """Of `row_schema`. If no id repeats or is missing, this file is the result as it stands."""
    notes: Path
    """Row for row: its origin, whether it fails `where`, and its turn by `latest_by`."""
    order_type: str | None
    """What the turns cast to, or None without `latest_by`."""
    read: int = 0
    rejected: int = 0


def stage(reader: BlockReader, folder: Path) -> Staged:
    name = f"{reader.table}-{reader.number}"
    staged = Staged(folder / f"{name}.rows", folder / f"{name}.notes", reader.mapper.order_type)
    with ExitStack() as stack:
        rows = stack.enter_context(row_writer(staged.rows, reader.table))
        notes = stack.enter_context(pq.ParquetWriter(staged.notes, _NOTES, write_statistics=False))
        background = stack.enter_context(ThreadPoolExecutor(1))
        writing: list[Future[None]] = []
        for batch in reader.batches():
            kept, noted = _to_keep(batch)
            staged.read += len(batch.source)
            staged.rejected += len(kept) - kept["rejected"].null_count
            # One batch is written while the next is mapped, and no more than that wait in memory.
            for write in writing:
                write.result()
            writing = [background.submit(rows.write_table, kept), background.submit(notes.write_table, noted)]
        for write in writing:
            write.result()
    return staged


def _to_keep(batch: Batch) -> tuple[pa.Table, pa.Table]:
    """In a history, a row that fails `where` is kept for now: it may be its id's newest."""
    rows, left_out, _, order = batch.mapped
    turns = order.values if order else pa.nulls(len(rows), pa.string())
    unordered = order.faults.is_valid() if order and order.faults is not None else pa.repeat(False, len(rows))
    notes = pa.Table.from_arrays([batch.source[ORIGIN], left_out, turns, unordered], schema=_NOTES)
    if order or not left_out.true_count:
        return rows, notes
    kept = pc.invert(left_out)
    return rows.filter(kept), notes.filter(kept)
