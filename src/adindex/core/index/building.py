"""Makes the index's files for a version."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.config.tables import Mapping
from adindex.core.index.files import Wear, map_files, write_files
from adindex.core.index.index import Index
from adindex.core.model import TABLES
from adindex.core.progress import Progress, unwatched
from adindex.core.row_files import read_parts


def build_index(
    mapping: Mapping, rows: dict[str, Path], folder: Path, progress: Progress = unwatched
) -> dict[str, Path]:
    index, built_rows = Index.empty(mapping), 0
    tables = [table for table in TABLES if table in rows]
    for done, table in enumerate(tables):
        progress("index", done, len(tables) + 1)
        set_aside = []
        for part in read_parts(rows[table]):
            # Other rejected rows and tombstones are as good as absent. Rejected guards may share an id,
            # so they have to be written together.
            rejected = pc.is_valid(part["rejected"])
            set_aside.append(part.filter(pc.and_(rejected, part["active"])))
            index.write(table, part.filter(pc.invert(pc.or_(rejected, part["deleted"]))))
            built_rows += len(part)
        if set_aside:
            index.write(table, pa.concat_tables(set_aside))
    index.seal()
    paths = write_files(index.arrays, Wear(built_rows), folder, {})
    progress("index", len(tables) + 1, len(tables) + 1)
    return paths


def merge_index(
    mapping: Mapping,
    previous: dict[str, Path],
    winners: dict[str, pa.Table],
    rows: dict[str, Path],
    folder: Path,
    progress: Progress = unwatched,
) -> dict[str, Path]:
    """Returns only the files that differ from the previous ones. `rows` has the winners in it already."""
    arrays, wear = map_files(previous)
    wear.merged_rows += sum(map(len, winners.values()))
    if wear.merged_rows > wear.built_rows:
        return build_index(mapping, rows, folder, progress)
    progress("index", 0, 1)
    index = Index(mapping, arrays)
    for table, changed in winners.items():
        index.write(table, changed)
    index.seal()
    paths = write_files(arrays, wear, folder, previous)
    progress("index", 1, 1)
    return paths
