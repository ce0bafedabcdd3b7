"""Spells integers in compiled code, which takes a third of Arrow's time. Most ids are stored as integers."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from adindex.core.index.jit import compiled
from adindex.core.index.layout import Bytes

_ZERO = ord("0")


def spell_integers(integers: pa.Array) -> pa.Array:
    if integers.null_count or (values := integers.to_numpy()).min() < 0:
        return integers.cast(pa.string())
    text = np.empty(len(values) * len(str(values.max())), np.uint8)
    offsets = np.empty(len(values) + 1, np.int32)
    _spell_all(values.view(np.uint64), text, offsets)
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(text[: offsets[-1]]))


def warm_up() -> None:
    spell_integers(pa.array([1]))


@compiled
def _spell_all(values: NDArray[np.uint64], text: Bytes, offsets: NDArray[np.int32]) -> None:
    end, ten = 0, np.uint64(10)
    offsets[0] = 0
    for row in range(len(values)):
        start, end, value, power = end, end + 1, values[row], ten
        while value >= power:
            end, power = end + 1, power * ten
        for place in range(end - 1, start - 1, -1):
            text[np.uint64(place)], value = np.uint64(_ZERO) + value % ten, value // ten
        offsets[row + 1] = end
