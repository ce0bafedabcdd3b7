"""Splits texts at ASCII spaces, and numbers the distinct pieces. Arrow would take twice as long."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from adindex.core.index.arrays import Symbols
from adindex.core.index.jit import compiled
from adindex.core.index.layout import Bytes, Flags, Ints
from adindex.core.index.structures.int_table import bucket_of
from adindex.core.index.structures.symbols import add_symbol, chunks_of, hash_with, probe, with_table

_SPACE, _TAB, _RETURN = b" \t\r"


def split_texts(
    texts: pa.ChunkedArray, only: Flags | None = None
) -> tuple[list[str], NDArray[np.int32], Ints]:
    """The distinct pieces, the places among them of all the texts' pieces, and where each text's begin.

    A text that `only` leaves out has no pieces.
    """
    size, chunks = chunks_of(texts)
    most = (size + len(texts)) // 2
    known = Symbols(np.empty(size, np.uint8), np.empty(most + 1, np.uint32), np.zeros(0, np.int32))
    chosen, starts = np.empty(most, np.int32), np.zeros(len(texts) + 1, np.int64)
    starts[1:] = True if only is None else only
    known.ends[0], count, row = 0, 1, 0
    for text, offsets in chunks:
        while len(offsets) > 1:
            if len(known.table) < 4 * count + offsets[1] - offsets[0]:
                known = with_table(known, count, 16 * count + offsets[1] - offsets[0] + 1_024)
            done, count = _split(known, count, text, offsets, chosen, starts[row:])
            offsets, row = offsets[done:], row + done
    buffers = [None, pa.py_buffer(known.ends[:count].astype(np.int64)), pa.py_buffer(known.text)]
    return (
        pa.Array.from_buffers(pa.large_string(), count - 1, buffers).to_pylist(),
        chosen[: starts[-1]],
        starts,
    )


@compiled
def _split(
    known: Symbols, count: int, text: Bytes, offsets: Ints, chosen: NDArray[np.int32], starts: Ints
) -> tuple[int, int]:
    """Stops when the hash table needs more room. Gives the number of texts that it did, and the new count.

    It skips the texts whose ends in `starts` are 0.
    """
    row, size = 0, starts[0]
    while row + 1 < len(offsets) and len(known.table) >= 4 * count + offsets[row + 1] - offsets[row]:
        at, end = offsets[row], offsets[row + (starts[row + 1] != 0)]
        while at < end:
            start, hashed = at, 0
            while at < end and text[at] != _SPACE and not _TAB <= text[at] <= _RETURN:
                hashed, at = hash_with(hashed, text[at]), at + 1
            if at > start:
                bucket = probe(known, text, start, at, bucket_of(hashed, len(known.table)))
                if not known.table[bucket]:
                    count = add_symbol(known, count, bucket, text, start, at)
                chosen[size], size = known.table[bucket] - 1, size + 1
            at += 1
        row += 1
        starts[row] = size
    return row, count
