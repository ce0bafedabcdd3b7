"""Keeps a table's rows in the parts that the shards read."""

from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from adindex.core.row_files import holds_any, read_pieces, replace_rows, row_writer
from adindex.core.shards import count_parts, split_rows


def split_file(table: str, path: Path, shards: int, folder: Path) -> list[Path]:
    """Consumes a file of all the table's rows."""
    if count_parts(table, shards) == 1:
        return [path]
    parts = [_name(folder, table, number) for number in range(count_parts(table, shards))]
    with ExitStack() as opened:
        writers = [opened.enter_context(row_writer(part, table)) for part in parts]
        for rows in read_pieces(path):
            for writer, share in zip(writers, split_rows(table, rows, shards), strict=True):
                writer.write_table(share)
    path.unlink()
    return parts


def lay_over_parts(table: str, parts: list[Path], winners: pa.Table, shards: int, folder: Path) -> list[Path]:
    """A row leaves whichever part had it. Parts that neither lose nor gain one stay as they are."""
    laid = list(parts)
    for number, arriving in enumerate(split_rows(table, winners, shards)):
        if len(arriving) or holds_any(parts[number], winners):
            laid[number] = _name(folder, table, number)
            replace_rows(table, parts[number], winners, arriving, laid[number])
    return laid


def _name(folder: Path, table: str, number: int) -> Path:
    return folder / f"{table}-{number}.parquet"
