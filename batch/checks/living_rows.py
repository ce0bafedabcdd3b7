"""Some columns of a version's rows without its tombstones, and the rows that those name."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adindex.core.model.rows import row_schema
from adindex.core.model.tables import TABLES
from adindex.core.store.row_files import read_pieces

Parts: TypeAlias = Mapping[str, Sequence[Path | pa.Table]]
"""Like `Rows`, but a part may be in memory."""
Values = NDArray[Any]

_WORTH_COMPILED_CODE = 100_000


def living_pieces(
    parts: Parts, table: str, columns: Sequence[str], number: int | None = None
) -> Iterator[pa.Table]:
    """Of the part with that number, or of all. A table that is not configured has none."""
    listed, columns = parts.get(table, []), [*dict.fromkeys([*columns, "deleted"])]
    for part in listed if number is None else listed[number : number + 1]:
        pieces = read_pieces(part, columns, False) if isinstance(part, Path) else [part.select(columns)]
        for piece in pieces:
            yield piece.filter(pc.invert(piece["deleted"])) if pc.any(piece["deleted"]).as_py() else piece


def living_rows(parts: Parts, table: str, columns: Sequence[str], number: int | None = None) -> pa.Table:
    none = row_schema(table).empty_table().select([*dict.fromkeys([*columns, "deleted"])])
    return pa.concat_tables([*living_pieces(parts, table, columns, number)] or [none])


def places_among(references: pa.ChunkedArray, ids: pa.ChunkedArray) -> Values:
    """The place of the row that each one names, or -1. No id is empty, or comes twice."""
    if not len(ids) or references.null_count == len(references):
        return np.full(len(references), -1)
    if len(references) + len(ids) < _WORTH_COMPILED_CODE:
        return np.array(pc.index_in(references, ids).fill_null(-1), np.int64)
    from adindex.core.index.structures.symbols import find_among  # Slow to load, and a delta needs none.

    places = find_among(references, ids)
    places -= 1
    return places


def count_orphans(parts: Parts, table: str) -> int:
    """How many of a table's usable rows name a row that is not there."""
    parents = {
        column: parent
        for column, parent in TABLES[table].parents.items()
        if parent in parts or not TABLES[parent].implied
    }
    count = 0
    for number in range(len(parts[table]) if parents else 0):
        for rows in living_pieces(parts, table, [*parents, "rejected"], number):
            is_orphan = np.zeros(len(rows), np.bool_)
            for column, parent in parents.items():
                # An ad group is in the part that has the rows which name it.
                searched = [number] if column == TABLES[table].shard_by else range(len(parts.get(parent, [])))
                is_missing = np.asarray(rows[column].is_valid())
                for each in searched if is_missing.any() else ():
                    ids = living_rows(parts, parent, ["id"], each)["id"]
                    is_missing &= places_among(rows[column], ids) < 0
                is_orphan |= is_missing
            count += int(np.count_nonzero(is_orphan & np.asarray(rows["rejected"].is_null())))
    return count
