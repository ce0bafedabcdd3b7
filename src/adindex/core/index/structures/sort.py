"""Sorting and searching of integer arrays."""

import numpy as np

from adindex.core.index.jit import inner
from adindex.core.index.layout import Ints
from adindex.core.index.packing import LOW_HALF


def regroup(order: Ints, numbers: Ints) -> Ints:
    """Sorts an order again, stably, by numbers below 2**31.

    NumPy sorts plain integers with SIMD, many times faster than it does a stable or an indirect sort.
    """
    packed = numbers[order].astype(np.int64, copy=False) << 32
    packed |= np.arange(len(order))
    packed.sort()
    packed &= LOW_HALF
    regrouped: Ints = order[packed]
    return regrouped


def places_in(starts: Ints, counts: Ints) -> Ints:
    """Every place in each of some ranges, one range after another."""
    ends = np.cumsum(counts, dtype=np.int64)
    places: Ints = np.repeat(starts - (ends - counts), counts) + np.arange(ends[-1] if len(ends) else 0)
    return places


@inner
def first_at_least(values: Ints, start: int, end: int, wanted: int) -> int:
    """No branch depends on a value, since the processor would guess wrong at half of those."""
    size = end - start
    while size > 0:
        half = (size + 1) >> 1
        start += half * (values[start + half - 1] < wanted)
        size >>= 1
    return start


@inner
def first_gap(count: int) -> int:
    """Of a Shell sort. Each further gap is a third of the one before."""
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    return gap


@inner
def sort_pairs(values: Ints, partners: Ints, count: int) -> None:
    """Shell-sorts the first `count` pairs. To sort one array, pass it twice."""
    gap = first_gap(count)
    while gap:
        for last in range(gap, count):
            value, partner, place = values[last], partners[last], last
            while place >= gap and (values[place - gap], partners[place - gap]) > (value, partner):
                values[place], partners[place] = values[place - gap], partners[place - gap]
                place -= gap
            values[place], partners[place] = value, partner
        gap //= 3


@inner
def sort_distinct(values: Ints, count: int) -> int:
    """Sorts the first `count` values, drops repeats, and says how many are left."""
    sort_pairs(values, values, count)
    kept = min(count, 1)
    for place in range(1, count):
        if values[place] != values[kept - 1]:
            values[kept] = values[place]
            kept += 1
    return kept
