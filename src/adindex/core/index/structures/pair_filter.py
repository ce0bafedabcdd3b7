"""A Bloom filter of the pairs of words that stand together in some keyword.

Most words can be parted into two that the index knows, such as `ch` and `air`. The filter shows that nearly
all such partings match no keyword, which spares a lookup several times its own cost.
"""

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner, prefetch

_KEYS_FOR_A_PLACE = 6


def fit_pairs(arrays: Arrays, keys: int) -> None:
    """Grows the filter with the trie. Repeating its content keeps every pair that it has."""
    if (size := _size_for(keys)) > len(arrays.word_pair_table):
        arrays.replace("word_pair_table", np.resize(arrays.word_pair_table, size))


def shrink_pairs(arrays: Arrays) -> None:
    """Gives back the room for keys that were never made. Laying its parts over each other loses no pair."""
    if (size := _size_for(arrays.used["key_codes"])) < len(arrays.word_pair_table):
        arrays.replace("word_pair_table", np.bitwise_or.reduce(arrays.word_pair_table.reshape(-1, size)))


def _size_for(keys: int) -> int:
    return 1 << (keys // _KEYS_FOR_A_PLACE).bit_length()


@inner
def _place_and_bits(arrays: Arrays, first: int, second: int) -> tuple[int, int]:
    mixed = (min(first, second) * 0x2545F4914F6CDD1D + max(first, second)) * 0x5851F42D4C957F2D
    mixed = (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D
    return (mixed >> 20) & (len(arrays.word_pair_table) - 1), 1 << (mixed >> 52 & 63) | 1 << (
        mixed >> 58 & 63
    )


@inner
def add_pair(arrays: Arrays, first: int, second: int, only_prefetch: bool) -> None:
    place, bits = _place_and_bits(arrays, first, second)
    if only_prefetch:
        prefetch(arrays.word_pair_table, place)
    else:
        arrays.word_pair_table[place] |= bits


@inner
def may_have_pair(arrays: Arrays, first: int, second: int) -> bool:
    place, bits = _place_and_bits(arrays, first, second)
    return len(arrays.word_pair_table) > 0 and bool(arrays.word_pair_table[place] & bits == bits)
