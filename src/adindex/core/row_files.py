"""Parquet files of mapped rows. They are read a part at a time, so memory does not follow their size."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from adindex.core.rows import not_replaced

_ROWS_AT_ONCE = 1 << 20


def read_parts(path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE):
            yield pa.Table.from_batches([batch])


def read_rows(path: Path, values: Sequence[str], column: str = "id") -> pa.Table:
    """The rows that have one of these values in a column."""
    wanted = pa.array(values, pa.string())
    with pq.ParquetFile(path) as file:
        found = [file.schema_arrow.empty_table()]
        for group in range(file.num_row_groups):
            matches = pc.is_in(file.read_row_group(group, [column])[column], wanted)
            if pc.any(matches).as_py():
                found.append(file.read_row_group(group).filter(matches))
    return pa.concat_tables(found)


def write_rows(path: Path, rows: pa.Table) -> None:
    with _writer(path, rows.schema) as writer:
        writer.write_table(rows)


def replace_rows(path: Path, winners: pa.Table, out_path: Path) -> None:
    with _writer(out_path, winners.schema) as writer:
        for part in read_parts(path):
            writer.write_table(not_replaced(part, winners), row_group_size=1 << 17)
        writer.write_table(winners)


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False, write_statistics=False)
