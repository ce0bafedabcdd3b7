"""Strings to numbers, through hash tables that live in the index's own files."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from adindex.core.index.arrays import Arrays, Symbols
from adindex.core.index.codes import bucket_of, next_bucket, table_size_for
from adindex.core.index.compiling import compiled, inner
from adindex.core.index.layout import RECORDS_OF, Bytes, Ints

Strings = pa.Array | pa.ChunkedArray | Sequence[str]


def intern(arrays: Arrays, name: str, strings: Strings) -> Ints:
    """Each string's symbol, made if it is new. A null is 0."""
    text, offsets = _flatten(strings)
    count = len(offsets) - 1
    arrays.reserve(f"{name}.text", int(offsets[-1] - offsets[0]))
    arrays.reserve(f"{name}.ends", count)
    fit_symbols(arrays, name, count)
    found = np.empty(count, np.int64)
    used = _look_up(getattr(arrays, name), count_symbols(arrays, name), text, offsets, found, True)
    arrays.used[f"{name}.ends"] = used
    arrays.used[f"{name}.text"] = int(arrays[f"{name}.ends"][used - 1])
    if name in RECORDS_OF:
        arrays.extend_to(RECORDS_OF[name], used)
    return found


def find_all(arrays: Arrays, name: str, strings: Strings) -> Ints:
    """Each string's symbol, or 0."""
    text, offsets = _flatten(strings)
    found = np.empty(len(offsets) - 1, np.int64)
    _look_up(getattr(arrays, name), 0, text, offsets, found, False)
    return found


def count_symbols(arrays: Arrays, name: str) -> int:
    return arrays.used[f"{name}.ends"]


def all_symbols(arrays: Arrays, name: str) -> pa.Array:
    offsets = np.concatenate([np.zeros(1, np.int64), arrays.filled(f"{name}.ends")])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(arrays[f"{name}.text"])]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def fit_symbols(arrays: Arrays, name: str, more: int | None) -> None:
    """Resizes the hash table if it must: for `more` symbols or, with None, for being stored."""
    count = count_symbols(arrays, name)
    if size := table_size_for(len(arrays[f"{name}.table"]), count, more):
        arrays.replace(f"{name}.table", np.zeros(size, np.int32))
        _rehash(getattr(arrays, name), count)


def _flatten(strings: Strings) -> tuple[Bytes, Ints]:
    if not isinstance(strings, pa.Array | pa.ChunkedArray):
        strings = pa.array(strings, pa.large_string())
    strings = strings.cast(pa.large_string())
    if strings.null_count:
        strings = strings.fill_null("")
    if isinstance(strings, pa.ChunkedArray):
        strings = strings.combine_chunks()
    _, offset_buffer, text_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
    text = np.frombuffer(text_buffer or b"", np.uint8)
    # Numba would compile again for each mix of writable and read-only.
    offsets.flags.writeable = text.flags.writeable = False
    return text, offsets


@inner
def _hash(text: Bytes, start: int, end: int) -> int:
    value = 0
    for place in range(start, end):
        value = (value + text[place] + 1) * 0x100000001B3
    return value


@inner
def _probe(symbols: Symbols, text: Bytes, start: int, end: int) -> int:
    """The bucket that holds a string, or the empty one that would."""
    bucket = bucket_of(_hash(text, start, end), len(symbols.table))
    while symbols.table[bucket]:
        symbol = symbols.table[bucket]
        shift = symbols.ends[symbol - 1] - start
        if symbols.ends[symbol] == end + shift:
            place = start
            while place < end and symbols.text[place + shift] == text[place]:
                place += 1
            if place == end:
                break
        bucket = next_bucket(bucket, len(symbols.table))
    return bucket


@inner
def find_symbol(symbols: Symbols, text: Bytes, start: int, end: int) -> int:
    return int(symbols.table[_probe(symbols, text, start, end)])


@inner
def sorts_before(symbols: Symbols, first: int, second: int) -> bool:
    """Compares two symbols as bytes."""
    one, other = symbols.ends[first - 1], symbols.ends[second - 1]
    while one < symbols.ends[first] and other < symbols.ends[second]:
        if symbols.text[one] != symbols.text[other]:
            return bool(symbols.text[one] < symbols.text[other])
        one += 1
        other += 1
    return bool(other < symbols.ends[second])


@compiled
def _look_up(symbols: Symbols, count: int, text: Bytes, offsets: Ints, found: Ints, adding: bool) -> int:
    for row in range(len(found)):
        start, end = offsets[row], offsets[row + 1]
        if start == end:
            found[row] = 0
            continue
        bucket = _probe(symbols, text, start, end)
        if adding and not symbols.table[bucket]:
            shift = symbols.ends[count - 1] - start
            for place in range(start, end):
                symbols.text[place + shift] = text[place]
            symbols.ends[count] = end + shift
            symbols.table[bucket] = count
            count += 1
        found[row] = symbols.table[bucket]
    return count


@compiled
def _rehash(symbols: Symbols, count: int) -> None:
    size = len(symbols.table)
    for symbol in range(1, count):
        bucket = bucket_of(_hash(symbols.text, symbols.ends[symbol - 1], symbols.ends[symbol]), size)
        while symbols.table[bucket]:
            bucket = next_bucket(bucket, size)
        symbols.table[bucket] = symbol
