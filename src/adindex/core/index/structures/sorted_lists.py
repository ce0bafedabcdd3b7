"""The sorted lists that records own: a group's keywords, an ad's guards and so on.

A list grows in place while it has room, and else moves to the end of `entries`.
"""

from typing import NamedTuple

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner
from adindex.core.index.layout import Ints, Record, Records
from adindex.core.index.packing import COUNT, LOW_HALF, ROOM, START
from adindex.core.index.structures.sort import places_in, regroup


class Members(NamedTuple):
    """Entries, and the slots of the records whose lists hold them. Owner 0 has no list."""

    owners: Ints
    entries: Ints

    def where(self, chosen: Records) -> "Members":
        return self if chosen.all() else Members(self.owners[chosen], self.entries[chosen])


def move_members(arrays: Arrays, spans: Records, old: Members, new: Members) -> None:
    """Brings the lists up to date with some rows, given where each belonged and where it belongs."""
    moved = (old.owners != new.owners) | (old.entries != new.entries)
    if moved.any():
        edit_lists(arrays, spans, old.where(moved), new.where(moved))


def edit_lists(arrays: Arrays, spans: Records, removed: Members, added: Members) -> None:
    words = _as_words(spans)
    if removed.owners.any():
        _remove(arrays, *words, *_in_order(removed))
    if added.owners.any():
        owners, entries = _in_order(added)
        arrays.reserve("entries", _add(arrays, *words, owners, entries, 0, False))
        arrays.used["entries"] = _add(arrays, *words, owners, entries, arrays.used["entries"], True)


def entries_of(arrays: Arrays, spans: Records) -> Ints:
    found: Ints = arrays.entries[places_in(spans[:, START], spans[:, COUNT])]
    return found


@inner
def bounds_of(span: Record) -> tuple[int, int]:
    return int(span[START]), span[START] + span[COUNT]


def _as_words(spans: Records) -> tuple[Records, int]:
    """A column of spans as flat memory and a step, so that all tables share one compiled form."""
    step = spans.strides[0] // spans.itemsize
    return np.lib.stride_tricks.as_strided(spans, ((len(spans) - 1) * step + 3,), (spans.itemsize,)), step


def _in_order(members: Members) -> Members:
    owners, entries = (each.astype(np.int64, copy=False) for each in members.where(members.owners != 0))
    bits = int(np.bitwise_or.reduce(entries))
    low, high = (bits & LOW_HALF).bit_length(), (bits >> 32).bit_length()
    if bits < 0 or low + high + int(owners.max()).bit_length() > 63:
        order = regroup(np.argsort(entries), owners)
        return Members(owners[order], entries[order])
    # Without the unused bits of its halves, an entry fits beside its owner, and one plain sort will do.
    packed = entries >> 32
    packed |= owners << high
    packed <<= low
    packed |= entries & LOW_HALF
    packed.sort()
    entries = (packed >> low & (1 << high) - 1) << 32
    entries |= packed & (1 << low) - 1
    packed >>= low + high
    return Members(packed, entries)


@inner
def _end_of_owner(owners: Ints, first: int) -> int:
    end = first + 1
    while end < len(owners) and owners[end] == owners[first]:
        end += 1
    return end


@compiled
def _remove(arrays: Arrays, spans: Records, step: int, owners: Ints, entries: Ints) -> None:
    first = 0
    while first < len(owners):
        span, end = owners[first] * step, _end_of_owner(owners, first)
        start = kept = spans[span + START]
        for place in range(start, start + spans[span + COUNT]):
            if first < end and arrays.entries[place] == entries[first]:
                first += 1
            else:
                arrays.entries[kept] = arrays.entries[place]
                kept += 1
        spans[span + COUNT] = kept - start
        first = end


@compiled
def _add(
    arrays: Arrays, spans: Records, step: int, owners: Ints, entries: Ints, used: int, writing: bool
) -> int:
    """Returns the new end of `entries`. Unless `writing`, it only measures."""
    first = 0
    while first < len(owners):
        span, end = owners[first] * step, _end_of_owner(owners, first)
        source, count = int(spans[span + START]), spans[span + COUNT]
        target, room, total = source, int(spans[span + ROOM]), count + end - first
        if total > room:
            target, room = used, total + count // 2
            used += room
        if writing:
            # From the back, so that a merge in place overwrites nothing that it still needs.
            old, new = source + count - 1, end - 1
            for place in range(target + total - 1, target - 1, -1):
                if new < first and place == old:
                    break
                if new < first or (old >= source and arrays.entries[old] > entries[new]):
                    arrays.entries[place] = arrays.entries[old]
                    old -= 1
                else:
                    arrays.entries[place] = entries[new]
                    new -= 1
            spans[span + START], spans[span + COUNT], spans[span + ROOM] = target, total, room
        first = end
    return used
