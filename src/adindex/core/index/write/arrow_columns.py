"""Arrow columns of mapped rows, as the numbers that records hold."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adindex.core.index.layout import Ints
from adindex.core.index.packing import MOMENT_SHIFT
from adindex.core.model.rows import FEW_ROWS


def reordered(rows: pa.Table, order: Ints) -> pa.Table:
    """Most columns are null throughout, and Arrow would go through those too."""
    columns = [each.take(order) if each.null_count < len(each) else each for each in rows.columns]
    return pa.table(columns, rows.schema)


def chosen_rows(rows: pa.Table, mask: pa.ChunkedArray) -> pa.Table:
    """A filter that skips the null columns too."""
    count = pc.sum(mask).as_py()
    columns = [each.filter(mask) if each.null_count < len(each) else each[:count] for each in rows.columns]
    return pa.table(columns, rows.schema)


def flags_of(rows: pa.Table, column: str = "active") -> NDArray[np.bool_]:
    flags = rows[column]
    if len(flags) < FEW_ROWS:
        return np.array(flags.to_pylist(), np.bool_)
    return np.asarray(flags.fill_null(False) if flags.null_count else flags, np.bool_)


def integers_of(column: pa.ChunkedArray, null: int) -> Ints:
    if len(column) < FEW_ROWS:
        return np.array([null if each is None else each for each in column.to_pylist()], np.int64)
    return np.asarray(column.fill_null(null) if column.null_count else column, np.int64)


def numbers_among(column: pa.ChunkedArray, choices: Sequence[str]) -> Ints:
    """Each value's place among the choices, from 1. A null is 0."""
    if len(column) < FEW_ROWS:
        return np.array(
            [choices.index(each) + 1 if each in choices else 0 for each in column.to_pylist()], np.int64
        )
    return integers_of(pc.index_in(column, pa.array(choices)), -1) + 1


def moments_of(times: pa.ChunkedArray, null: int) -> Ints:
    if times.null_count == len(times):
        return np.full(len(times), null)
    micros = pc.ascii_rtrim(times, "Z").cast(pa.timestamp("us")).cast(pa.int64())
    on_wall_clock = pc.invert(pc.ends_with(times, "Z")).cast(pa.int64())
    return integers_of(pc.add(pc.multiply(pc.add(micros, MOMENT_SHIFT), 2), on_wall_clock), null)
