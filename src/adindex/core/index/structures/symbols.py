"""Strings to numbers, through hash tables that live in the index's own files."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.errors import InputError
from adindex.core.index.arrays import Arrays, Symbols
from adindex.core.index.jit import compiled, inner, prefetch
from adindex.core.index.layout import RECORDS_OF, Bytes, Flags, Ints, Records
from adindex.core.index.packing import LOW_HALF
from adindex.core.index.structures.int_table import (
    DENSE,
    SPARSE,
    bucket_of,
    next_bucket,
    table_size_for,
)

Strings: TypeAlias = pa.Array | pa.ChunkedArray | Sequence[str]
_Chunk: TypeAlias = tuple[Bytes, Records]
"""Some strings' text, and the offsets between them."""

_WORTH_A_CALL = 1_000
_LOOK_AHEAD = 6
# By lookups, that is. At most, a filter names some of these ids.
_SELDOM_SEARCHED = ("ad_group_ids", "ad_ids", "keyword_ids", "guard_ids", "program_texts")


def intern(arrays: Arrays, name: str, strings: Strings, only: Flags | None = None) -> Ints:
    """Each string's symbol, made if it is new. A null is 0, and so is a string that `only` leaves out."""
    if not isinstance(strings, Sequence) and strings.null_count == len(strings):
        return np.zeros(len(strings), np.int64)
    fit_symbols(arrays, name, _count_of(strings, only))
    found = _add(arrays, name, strings, only, arrays[f"{name}.table"])
    if name in RECORDS_OF:
        arrays.extend_to(RECORDS_OF[name], count_symbols(arrays, name))
    return found


def intern_references(arrays: Arrays, name: str, strings: pa.ChunkedArray, only: Flags) -> Ints:
    """The same for strings that are mostly known, for which the hash table need not make room."""
    if len(strings) < count_symbols(arrays, name) // 8 or strings.null_count == len(strings):
        return intern(arrays, name, strings, only)
    found = find_all(arrays, name, strings, only)
    if (unknown := (found == 0) & only).any():
        found[unknown] = intern(arrays, name, strings.filter(unknown))
    return found


def store_texts(
    arrays: Arrays, strings: pa.ChunkedArray, present: Records, only: Flags | None = None
) -> Ints:
    """Like `intern`, but of the texts that are stored it finds only those whose symbols are `present`.

    No lookup searches for a text, so this spares the index their hash table.
    """
    if strings.null_count == len(strings):
        return np.zeros(len(strings), np.int64)
    present = present[present != 0].astype(np.int64)
    table = np.zeros(2 * (_count_of(strings, only) + len(present)) + 1, np.int32)
    _rehash(arrays.texts._replace(table=table), present, True)
    return _add(arrays, "texts", strings, only, table)


def _count_of(strings: Strings, only: Flags | None) -> int:
    return len(strings) if only is None else int(np.count_nonzero(only))


def _add(arrays: Arrays, name: str, strings: Strings, only: Flags | None, table: Records) -> Ints:
    size, chunks = chunks_of(strings)
    if arrays.used[f"{name}.text"] + size > LOW_HALF:
        raise InputError(f"The index's {name} would pass 4 GB. Shorten the payloads, or raise `shards`.")
    arrays.reserve(f"{name}.text", size)
    arrays.reserve(f"{name}.ends", _count_of(strings, only))
    symbols = Symbols(arrays[f"{name}.text"], arrays[f"{name}.ends"], table)
    found = np.ones(len(strings), np.int64) if only is None else only.astype(np.int64)
    used = _look_up_chunks(symbols, count_symbols(arrays, name), chunks, found)
    arrays.used[f"{name}.ends"], arrays.used[f"{name}.text"] = used, int(symbols.ends[used - 1])
    return found


def find_all(arrays: Arrays, name: str, strings: Strings, only: Flags | None = None) -> Ints:
    """Each string's symbol, or 0."""
    return find_among(getattr(arrays, name), strings, only)


def find_among(symbols: Symbols, strings: Strings, only: Flags | None = None) -> Ints:
    found = np.ones(len(strings), np.int64) if only is None else only.astype(np.int64)
    _look_up_chunks(symbols, 0, chunks_of(strings)[1], found)
    return found


def as_symbols(distinct: pa.ChunkedArray) -> Symbols:
    """For searches outside any index. Arrow would take half as long again, and hash them for each search."""
    text, ends = _flatten_array(distinct.cast(pa.large_string()).combine_chunks())
    symbols = Symbols(text.copy(), ends.astype(np.uint32), np.zeros(0, np.int32))
    return with_table(symbols, len(ends), 4 * len(ends))


def _look_up_chunks(symbols: Symbols, count: int, chunks: Iterator[_Chunk], found: Ints) -> int:
    """Skips the strings whose `found` is 0. Adds the new ones, unless `count` is 0. Gives the new count."""
    tags = np.zeros(len(symbols.table) if len(found) > len(symbols.table) // 16 else 0, np.uint8)
    for text, offsets in chunks:
        own, found = found[: len(offsets) - 1], found[len(offsets) - 1 :]
        count = _look_up(symbols, count, text, offsets, own, tags)
    return count


def count_symbols(arrays: Arrays, name: str) -> int:
    return arrays.used[f"{name}.ends"]


def all_symbols(arrays: Arrays, name: str) -> pa.Array:
    offsets = np.concatenate([np.zeros(1, np.int64), arrays.filled(f"{name}.ends")])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(arrays[f"{name}.text"])]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def sorted_symbols(arrays: Arrays, name: str) -> Ints:
    """In the order of their bytes."""
    strings = all_symbols(arrays, name)
    heads = pc.binary_slice(pc.ascii_rpad(strings, 8, "\0").view(pa.large_binary()), 0, 8)
    # NumPy sorts the first 8 bytes as numbers, and Arrow is far quicker with what is nearly in order.
    numbers = np.frombuffer(heads.buffers()[2], ">u8", len(heads)).astype(np.uint64)
    order: Ints = np.argsort(numbers)
    return order if np.diff(numbers[order]).all() else order[pc.sort_indices(strings.take(order))]


def fit_symbols(arrays: Arrays, name: str, more: int | None) -> None:
    """Resizes the hash table if it must: for `more` symbols or, with None, for being stored."""
    count, fullness = count_symbols(arrays, name), DENSE if name in _SELDOM_SEARCHED else SPARSE
    if size := table_size_for(len(arrays[f"{name}.table"]), count, more, fullness):
        arrays.replace(f"{name}.table", with_table(getattr(arrays, name), count, size).table)


def with_table(symbols: Symbols, count: int, size: int) -> Symbols:
    """The same symbols, with a new hash table of that size."""
    resized = symbols._replace(table=np.zeros(size, np.int32))
    _rehash(resized, np.arange(1, count), False)
    return resized


def chunks_of(strings: Strings) -> tuple[int, Iterator[_Chunk]]:
    """Also gives the bytes of all their text."""
    chunks = _flatten(strings)
    return sum(int(offsets[-1] - offsets[0]) for _, offsets in chunks), starmap(_as_compiled, chunks)


def _as_compiled(text: Bytes, offsets: Records) -> _Chunk:
    """Numba would compile again for each mix of types, and of writable and read-only."""
    offsets = offsets.astype(np.int64, copy=False)
    text.flags.writeable = offsets.flags.writeable = False
    return text, offsets


def _flatten(strings: Strings) -> list[_Chunk]:
    if isinstance(strings, Sequence):
        return [_flatten_by_joining(strings) or _flatten_array(pa.array(strings, pa.large_string()))]
    if isinstance(strings, pa.Array):
        return [_flatten_array(strings)]
    if strings.num_chunks > max(len(strings) // _WORTH_A_CALL, 1):
        return [_flatten_array(strings.cast(pa.large_string()).combine_chunks())]
    return [_flatten_array(chunk) for chunk in strings.chunks]


def _flatten_by_joining(strings: Sequence[str]) -> _Chunk | None:
    """Faster than Arrow, which matters within a lookup. Gives None if a string holds a NUL."""
    joined = "\0".join(["", *strings, ""]).encode()
    separators = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
    if len(separators) != len(strings) + 1:
        return None
    return np.frombuffer(joined.replace(b"\0", b""), np.uint8), separators - np.arange(len(separators))


def _flatten_array(array: pa.Array) -> _Chunk:
    if not isinstance(array, pa.StringArray):
        array = array.cast(pa.large_string())
    if array.null_count:
        array = array.fill_null("")
    _, offset_buffer, text_buffer = array.buffers()
    kind = np.int32 if isinstance(array, pa.StringArray) else np.int64
    offsets = np.frombuffer(offset_buffer, kind, array.offset + len(array) + 1)[array.offset :]
    return np.frombuffer(text_buffer or b"", np.uint8), offsets


@inner
def place_of(symbols: Symbols, symbol: int) -> tuple[int, int]:
    """Where a symbol other than 0 starts and ends in the text."""
    return symbols.ends[symbol - 1] & LOW_HALF, symbols.ends[symbol] & LOW_HALF


@inner
def prefetch_text(symbols: Symbols, symbol: int) -> None:
    prefetch(symbols.text, max(symbols.ends[symbol] - 1, 0))


@inner
def hash_with(value: int, byte: int) -> int:
    return (value + byte + 1) * 0x100000001B3


@inner
def hash_of(text: Bytes, start: int, end: int) -> int:
    value = 0
    for place in range(start, end):
        value = hash_with(value, text[place])
    return value


@inner
def _is_spelled(symbols: Symbols, symbol: int, text: Bytes, start: int, end: int) -> bool:
    own_start, own_end = place_of(symbols, symbol)
    if own_end - own_start != end - start:
        return False
    while start < end and symbols.text[own_start] == text[start]:
        own_start, start = own_start + 1, start + 1
    return start == end


@inner
def probe(symbols: Symbols, text: Bytes, start: int, end: int, bucket: int) -> int:
    """From a string's first bucket to the one that holds it, or the empty one that would."""
    while symbols.table[bucket] and not _is_spelled(symbols, symbols.table[bucket], text, start, end):
        bucket = next_bucket(bucket, len(symbols.table))
    return bucket


@inner
def find_symbol(symbols: Symbols, text: Bytes, start: int, end: int) -> int:
    bucket = bucket_of(hash_of(text, start, end), len(symbols.table))
    return int(symbols.table[probe(symbols, text, start, end, bucket)])


@inner
def find_until(symbols: Symbols, text: Bytes, start: int, closing: int) -> tuple[int, int]:
    """The same for the string that a closing byte ends. It also gives where that byte is."""
    value, end = 0, start
    while text[end] != closing:
        value, end = hash_with(value, text[end]), end + 1
    return int(symbols.table[probe(symbols, text, start, end, bucket_of(value, len(symbols.table)))]), end


@inner
def find_many(symbols: Symbols, text: Bytes, strings: Records, probes: Records) -> None:
    """Sets each probe's `symbol`. Its `string` is a place among records with a start, an end and a hash.

    A probe waits for memory three times. So each of those loads is made for all the probes at once, and
    those that met another string go round again. The column `pending` lists them.
    """
    size, pending = len(symbols.table), len(probes)
    for row in range(pending):
        new = probes[row]
        new["bucket"], new["pending"] = bucket_of(strings[new["string"]]["hash"], size), row
        prefetch(symbols.table, new["bucket"])
    while pending:
        listed = probes[:pending]
        for each in listed:
            probed = probes[each["pending"]]
            probed["symbol"] = symbols.table[probed["bucket"]]
            prefetch(symbols.ends, probed["symbol"])
        for each in listed:
            prefetch_text(symbols, probes[each["pending"]]["symbol"])
        pending = 0
        for each in listed:
            own = probes[each["pending"]]
            start, end = strings[own["string"]]["start"], strings[own["string"]]["end"]
            if own["symbol"] and not _is_spelled(symbols, own["symbol"], text, start, end):
                own["bucket"], probes[pending]["pending"] = next_bucket(own["bucket"], size), each["pending"]
                pending += 1


@inner
def sorts_before(symbols: Symbols, first: int, others: Symbols, second: int) -> bool:
    """Compares two symbols as bytes."""
    (one, end), (other, other_end) = place_of(symbols, first), place_of(others, second)
    while one < end and other < other_end:
        if symbols.text[one] != others.text[other]:
            return bool(symbols.text[one] < others.text[other])
        one += 1
        other += 1
    return other < other_end


@inner
def add_symbol(symbols: Symbols, count: int, bucket: int, text: Bytes, start: int, end: int) -> int:
    """Puts a string in its empty bucket, and gives the new count."""
    shift = symbols.ends[count - 1] - start
    for place in range(start, end):
        symbols.text[place + shift] = text[place]
    symbols.ends[count], symbols.table[bucket] = end + shift, count
    return count + 1


@compiled
def _look_up(symbols: Symbols, count: int, text: Bytes, offsets: Ints, found: Ints, tags: Bytes) -> int:
    """A bucket's tag is 0, or a byte of its string's hash, which spares a look at most strings that differ.

    `tags` is empty if the strings are too few to repay its making.
    """
    size, last = len(symbols.table), len(found) - 1
    for row in range(len(found)):
        if found[row]:
            hashed = hash_of(text, offsets[row], offsets[row + 1])
            found[row] = bucket_of(hashed, size) << 8 | (hashed ^ hashed >> 40) & 254 | 1
    for row in range(len(found)):
        # A probe waits for memory three times, so each of those loads is begun some rows ahead.
        coming = found[min(row + 3 * _LOOK_AHEAD, last)] >> 8
        prefetch(symbols.table, coming)
        prefetch(tags, coming)
        prefetch(symbols.ends, symbols.table[found[min(row + 2 * _LOOK_AHEAD, last)] >> 8])
        prefetch_text(symbols, symbols.table[found[min(row + _LOOK_AHEAD, last)] >> 8])
        start, end, bucket, tag = offsets[row], offsets[row + 1], found[row] >> 8, found[row] & 255
        if start == end or not tag:
            found[row] = 0
            continue
        while symbols.table[bucket]:
            held = tags[bucket] if len(tags) else 0
            if (held == 0) | (held == tag) and _is_spelled(symbols, symbols.table[bucket], text, start, end):
                break
            bucket = next_bucket(bucket, size)
        if count and not symbols.table[bucket]:
            count = add_symbol(symbols, count, bucket, text, start, end)
        found[row] = symbols.table[bucket]
        if len(tags) and found[row]:
            tags[bucket] = tag
    return count


@compiled
def _rehash(symbols: Symbols, listed: Ints, may_repeat: bool) -> None:
    """Uses up `listed`, whose high halves take the buckets."""
    size, last = len(symbols.table), len(listed) - 1
    for row in range(len(listed)):
        start, end = place_of(symbols, listed[row])
        listed[row] |= bucket_of(hash_of(symbols.text, start, end), size) << 32
    for row in range(len(listed)):
        prefetch(symbols.table, listed[min(row + 3 * _LOOK_AHEAD, last)] >> 32)
        symbol, bucket = listed[row] & LOW_HALF, listed[row] >> 32
        if may_repeat:
            start, end = place_of(symbols, symbol)
            bucket = probe(symbols, symbols.text, start, end, bucket)
        while symbols.table[bucket] and not may_repeat:
            bucket = next_bucket(bucket, size)
        symbols.table[bucket] = symbol
