"""Parquet files of mapped rows. They are read a piece at a time, so memory does not follow their size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PosixPath

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from adindex.core.model.rows import not_replaced, row_schema
from adindex.core.model.shards import split_rows
from adindex.core.model.tables import TABLES
from adindex.core.store.bloom_filters import BloomFilters
from adindex.core.threads import one_ahead

Rows = dict[str, list[Path]]
"""For each configured table, a file of `row_schema` for each of its parts."""

_ROWS_AT_ONCE = 1 << 20
_ROWS_IN_A_GROUP = 1 << 14
_GROUPS_AT_ONCE = _ROWS_AT_ONCE // _ROWS_IN_A_GROUP
_KINDS_THAT_REPEAT = ("money", "match_type", "campaign_kind", "zone", "targeting", "schedule")


class _CachedPath(PosixPath):
    rows: pa.Table | None = None


def with_cached_rows(path: Path, rows: pa.Table | None) -> Path:
    """The same path, through which the file's rows are read from memory until they are forgotten."""
    cached = _CachedPath(path)
    cached.rows = rows
    return cached


def with_own_cache(rows: Rows) -> Rows:
    """The same paths, which keep their cached rows when the given ones forget them."""
    return {
        table: [
            with_cached_rows(path, path.rows) if isinstance(path, _CachedPath) else path for path in paths
        ]
        for table, paths in rows.items()
    }


def forget_cached_rows(paths: Iterable[Path]) -> None:
    for path in paths:
        if isinstance(path, _CachedPath):
            path.rows = None


def read_pieces(
    path: Path, columns: list[str] | None = None, use_threads: bool = True, size: int = _ROWS_AT_ONCE
) -> Iterator[pa.Table]:
    if isinstance(path, _CachedPath) and (rows := path.rows) is not None:
        rows = rows.select(columns or rows.column_names)
        yield from (rows.slice(start, size) for start in range(0, len(rows), size))
        return
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(size, columns=columns, use_threads=use_threads):
            yield pa.Table.from_batches([batch])


class RowFile:
    """Finds rows by an id of theirs, reading only the row groups that may have it. Thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._filters: dict[str, BloomFilters] = {}

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        return pq.read_metadata(self.path)

    def find(self, values: Sequence[str], column: str) -> pa.Table:
        if column not in self._filters:
            self._filters[column] = BloomFilters(self.path, self._metadata, column)
        candidates, wanted = self._filters[column].groups_with(values), pa.array(values, pa.string())
        with pq.ParquetFile(self.path, metadata=self._metadata) as file:
            found = [file.schema_arrow.empty_table()]
            # Many groups at once, since each search first makes a hash table of the values.
            for start in range(0, len(candidates), _GROUPS_AT_ONCE):
                groups = candidates[start : start + _GROUPS_AT_ONCE].tolist()
                matches = pc.is_in(file.read_row_groups(groups, [column], use_threads=False)[column], wanted)
                for group in groups:
                    size = self._metadata.row_group(group).num_rows
                    own, matches = matches[:size], matches[size:]
                    if pc.any(own).as_py():
                        found.append(file.read_row_group(group, use_threads=False).filter(own))
        return pa.concat_tables(found)


def find_rows(parts: Sequence[Path | RowFile], values: Sequence[str], column: str = "id") -> pa.Table:
    """The rows that have one of these values in a column. Tombstones come too, unless the row lives on."""
    files = (RowFile(part) if isinstance(part, Path) else part for part in parts)
    rows = pa.concat_tables(file.find(values, column) for file in files)
    living = rows.filter(pc.invert(rows["deleted"]))
    return pa.concat_tables([living, not_replaced(rows.filter(rows["deleted"]), living)])


def name_part(folder: Path, table: str, number: int) -> Path:
    return folder / f"{table}-{number}.parquet"


def upsert_parts(table: str, parts: list[Path], winners: pa.Table, shards: int, folder: Path) -> list[Path]:
    return [
        upsert_part(table, parts[number], winners, arriving, name_part(folder, table, number))
        for number, arriving in enumerate(split_rows(table, winners, shards))
    ]


def upsert_part(table: str, part: Path, leaving: pa.Table, arriving: pa.Table, target: Path) -> Path:
    """A row leaves whichever part had it. A part that neither loses nor gains one stays as it is."""
    if not len(arriving) and not _holds_any(part, leaving):
        return part
    replace_rows(table, part, leaving, arriving, target)
    return target


def _holds_any(path: Path, rows: pa.Table) -> bool:
    return any(len(not_replaced(ids, rows)) < len(ids) for ids in read_pieces(path, ["id"]))


def replace_rows(table: str, path: Path, leaving: pa.Table, arriving: pa.Table, out_path: Path) -> None:
    # Small pieces let one be written while the next is read, but each hashes the leaving ids again.
    size = min(max(8 * _ROWS_IN_A_GROUP, 4 * len(leaving)), _ROWS_AT_ONCE)
    staying = (not_replaced(piece, leaving) for piece in read_pieces(path, use_threads=False, size=size))
    with row_writer(out_path, table) as writer:
        for piece in one_ahead(staying):
            writer.write_table(piece)
        writer.write_table(arriving)


def rewrite_rows(table: str, path: Path, change: Callable[[pa.Table], pa.Table], out_path: Path) -> None:
    with row_writer(out_path, table) as writer:
        for piece in read_pieces(path):
            writer.write_table(change(piece))


class _RowWriter(pq.ParquetWriter):  # type: ignore[misc]
    def write_table(self, table: pa.Table, row_group_size: int | None = None) -> None:
        super().write_table(table, row_group_size or _ROWS_IN_A_GROUP)


def row_writer(path: Path, table: str) -> pq.ParquetWriter:
    columns = TABLES[table].columns
    ids = [column.name for column in columns if column.kind == "id"]
    return _RowWriter(
        path,
        row_schema(table),
        compression="zstd",
        use_dictionary=[column.name for column in columns if column.kind in _KINDS_THAT_REPEAT],
        # A row's own id stays plain, which is the quickest to write, and which zstd shortens well.
        column_encoding={name: "DELTA_LENGTH_BYTE_ARRAY" for name in ids if name != "id"}
        | {field.name: "PLAIN" for field in row_schema(table) if field.type == pa.bool_()},
        write_statistics=False,
        write_batch_size=_ROWS_IN_A_GROUP,  # An eighth quicker than Arrow's 1,024.
        bloom_filter_options={name: {"ndv": _ROWS_IN_A_GROUP, "fpp": 0.001} for name in ids},
    )
