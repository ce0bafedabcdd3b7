"""Makes the files of one shard's index."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.config.tables import Mapping
from adindex.core.index.files import Wear, map_files, write_files
from adindex.core.index.index import Index
from adindex.core.index.shard_filter import scores_of_known_ads, share_of_changes
from adindex.core.index.slot_order import in_slot_order
from adindex.core.model.tables import TABLES
from adindex.core.progress import Progress, no_progress
from adindex.core.store.manifest import parts_read_by
from adindex.core.store.row_files import Rows, read_pieces
from adindex.core.store.table_rows import TableRows
from adindex.core.threads import one_ahead


def build_index(
    mapping: Mapping, shard: int, rows: Rows, folder: Path, progress: Progress = no_progress
) -> dict[str, Path]:
    index, built_rows = Index.empty(mapping), 0
    tables = [table for table in TABLES if table in rows]
    pieces = (piece for table in tables for piece in _read_table(table, parts_read_by(rows[table], shard)))
    for table, usable, count in one_ahead(pieces):
        progress("index", tables.index(table), len(tables) + 1)
        if table == "scores" and mapping.shards > 1:
            usable = scores_of_known_ads(index, usable)
            count = len(usable)
        index.write(table, in_slot_order(index.arrays, table, usable))
        built_rows += count
    paths = write_files(index.arrays, Wear(built_rows), folder, {}, index.seal)
    progress("index", len(tables) + 1, len(tables) + 1)
    return paths


def merge_index(
    mapping: Mapping,
    shard: int,
    previous: dict[str, Path],
    winners: dict[str, pa.Table],
    rows: Rows,
    folder: Path,
    progress: Progress = no_progress,
) -> dict[str, Path]:
    """Keeps the previous files that have not changed. `rows` has the winners in it already."""
    arrays, wear = map_files(previous)
    index = Index(mapping, arrays)
    scores = TableRows.of_files("scores", rows.get("scores", []))
    share = share_of_changes(index, shard, winners, scores.find)
    if not (count := sum(map(len, share.values()))):
        return previous
    wear.merged_rows += count
    if wear.merged_rows > wear.built_rows:
        return build_index(mapping, shard, rows, folder, progress)
    progress("index", 0, 1)
    for table, changed in share.items():
        index.write(table, changed)
    paths = previous | write_files(arrays, wear, folder, previous, index.seal)
    progress("index", 1, 1)
    return paths


def _read_table(table: str, paths: list[Path]) -> Iterator[tuple[str, pa.Table, int]]:
    """Pieces of the rows that the index needs, each with the number of rows that were read for it."""
    # Tombstones, rejected rows and paused keywords are as good as absent, except the guards that stop
    # their owners. Those may share an id, so they have to be written together.
    stopping = []
    for path in paths:
        for rows in read_pieces(path, use_threads=False):
            count, unusable = len(rows), pc.or_(pc.is_valid(rows["rejected"]), rows["deleted"])
            if table == "keywords":
                unusable = pc.or_(unusable, pc.invert(rows["active"]))
            if pc.any(unusable).as_py():
                stopping.append(rows.filter(pc.and_(unusable, rows["active"])))
                rows = rows.filter(pc.invert(unusable))
            yield table, rows, count
    if stopping:
        yield table, pa.concat_tables(stopping), 0
