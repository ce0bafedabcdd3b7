"""Some columns of a version's rows without its tombstones, and the rows that those name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adindex.core.model.rows import row_schema
from adindex.core.model.tables import TABLES
from adindex.core.store.row_files import read_pieces

if TYPE_CHECKING:
    from adindex.core.index.arrays import Symbols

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


class Ids:
    """Some rows' ids, of which none is empty or comes twice."""

    def __init__(self, ids: pa.ChunkedArray) -> None:
        self._ids = ids
        self._symbols: Symbols | None = None

    def __len__(self) -> int:
        return len(self._ids)

    def places_of(self, references: pa.ChunkedArray) -> Values:
        """The place of the row that each one names, or -1."""
        if not len(self) or references.null_count == len(references):
            return np.full(len(references), -1)
        if len(references) + len(self) < _WORTH_COMPILED_CODE:
            return np.array(pc.index_in(references, self._ids).fill_null(-1), np.int64)
        # Slow to load, and a delta needs none of it.
        from adindex.core.index.structures.symbols import as_symbols, find_among

        self._symbols = self._symbols or as_symbols(self._ids)
        places = find_among(self._symbols, references)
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
        missing = (_name_missing_rows(parts, table, number, *each) for each in parents.items())
        is_usable = _flags(
            rows["rejected"].is_null() for rows in living_pieces(parts, table, ["rejected"], number)
        )
        count += int(np.count_nonzero(reduce(np.logical_or, missing) & is_usable))
    return count


def _name_missing_rows(parts: Parts, table: str, number: int, column: str, parent: str) -> Values:
    """A flag for each row of a part. Only one part of the parent is in memory at a time."""

    def references() -> Iterator[pa.ChunkedArray]:
        return (rows[column] for rows in living_pieces(parts, table, [column], number))

    is_missing = _flags(each.is_valid() for each in references())
    # An ad group is in the part that has the rows which name it.
    for searched in [number] if column == TABLES[table].shard_by else range(len(parts.get(parent, []))):
        if is_missing.any() and (ids := Ids(living_rows(parts, parent, ["id"], searched)["id"])):
            is_missing &= _flags(ids.places_of(each) < 0 for each in references())
    return is_missing


def _flags(pieces: Iterable[pa.ChunkedArray | Values]) -> Values:
    return np.concatenate([np.zeros(0, np.bool_), *(np.asarray(each, np.bool_) for each in pieces)])
