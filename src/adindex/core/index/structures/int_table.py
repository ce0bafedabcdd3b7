"""Hash tables that number distinct 64-bit codes from 1: the keys, and the overlay's postings.

A bucket holds a number, and above it a few bits of its code's hash. So most probes that fail read no code.
"""

import numpy as np
from numpy.typing import NDArray

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner, prefetch
from adindex.core.index.layout import Ints

Table = NDArray[np.uint32]

_MIXER = 0x2545F4914F6CDD1D
_LOOK_AHEAD = 16
_NUMBER_BITS = 29
_NUMBER = (1 << _NUMBER_BITS) - 1

SPARSE, DENSE = 0.57, 0.74


def table_size_for(size: int, count: int, more: int | None, fullness: float = SPARSE) -> int | None:
    """A new size for a hash table, or None to leave it.

    A table is stored about as full as `fullness`, so that a worker's overlay can add to it in place.
    """
    if more is None:
        fits = abs(count + 32 - fullness * size) <= 0.06 * size
    else:
        fits = count + more < (1 + fullness) / 2 * size
    return None if fits else int((count + (more or 0) + 32) / fullness)


def fit_codes(arrays: Arrays, name: str, more: int | None) -> None:
    """Makes room for `more` codes or, with None, sizes the table for being stored."""
    count = arrays.used[f"{name}_codes"]
    arrays.reserve(f"{name}_codes", more or 0)
    if size := table_size_for(len(arrays[f"{name}_table"]), count, more):
        arrays.replace(f"{name}_table", np.zeros(size, np.uint32))
        _rehash(arrays[f"{name}_table"], arrays[f"{name}_codes"], count)


def intern_codes(arrays: Arrays, name: str, codes: Ints) -> Ints:
    """Each code's number, made if it is new."""
    fit_codes(arrays, name, len(codes))
    count, numbers = np.array([arrays.used[f"{name}_codes"]]), np.empty(len(codes), np.int64)
    _add_all(arrays[f"{name}_table"], arrays[f"{name}_codes"], count, codes, numbers)
    arrays.used[f"{name}_codes"] = int(count[0])
    return numbers


@inner
def bucket_of(value: int, size: int) -> int:
    mixed = (value ^ (value >> 29)) * _MIXER
    return ((mixed >> 33) & 0x7FFFFFFF) * size >> 31


@inner
def _tag_of(code: int) -> int:
    return (code ^ (code >> 29)) * _MIXER & 7 << _NUMBER_BITS


@inner
def next_bucket(bucket: int, size: int) -> int:
    return bucket + 1 if bucket + 1 < size else 0


@inner
def _probe(table: Table, codes: Ints, code: int) -> int:
    bucket, tag = bucket_of(code, len(table)), _tag_of(code)
    while table[bucket] and (table[bucket] & ~_NUMBER != tag or codes[table[bucket] & _NUMBER] != code):
        bucket = next_bucket(bucket, len(table))
    return bucket


@inner
def find_key(arrays: Arrays, code: int) -> int:
    return int(arrays.key_table[_probe(arrays.key_table, arrays.key_codes, code)] & _NUMBER)


@inner
def prefetch_key(arrays: Arrays, code: int) -> None:
    prefetch(arrays.key_table, bucket_of(code, len(arrays.key_table)))


@inner
def likely_key(arrays: Arrays, code: int) -> int:
    """It is 0 only if there is none. Waits only for the table, and asks for what `find_key` reads next."""
    table, tag = arrays.key_table, _tag_of(code)
    bucket = bucket_of(code, len(table))
    while table[bucket] and table[bucket] & ~_NUMBER != tag:
        bucket = next_bucket(bucket, len(table))
    prefetch(arrays.key_codes, table[bucket] & _NUMBER)
    prefetch(arrays.key_steps, table[bucket] & _NUMBER)
    return int(table[bucket] & _NUMBER)


@inner
def add_code(table: Table, codes: Ints, count: Ints, code: int) -> int:
    """`count` holds the one number that says how many codes there are."""
    bucket = _probe(table, codes, code)
    if not table[bucket]:
        codes[count[0]] = code
        table[bucket] = _tag_of(code) | count[0]
        count[0] += 1
    return int(table[bucket] & _NUMBER)


@compiled
def _add_all(table: Table, codes: Ints, count: Ints, wanted: Ints, numbers: Ints) -> None:
    for row in range(len(wanted)):
        numbers[row] = add_code(table, codes, count, wanted[row])


@compiled
def _rehash(table: Table, codes: Ints, count: int) -> None:
    for number in range(1, count):
        prefetch(table, bucket_of(codes[min(number + _LOOK_AHEAD, count - 1)], len(table)))
        table[_probe(table, codes, codes[number])] = _tag_of(codes[number]) | number
