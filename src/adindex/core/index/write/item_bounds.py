"""What an item's ads may score under each key, found from the item's id with one read of memory.

The table is lines of 64 bytes, and an id's hash picks a line. Each byte is a *level*, which is a bound
rounded up. An item raises two bytes of its line for each key of its groups, and the lower of the two counts.
Items and keys share bytes, which can only raise a bound. Like a posting, a level is a hint that never falls
until the index is sealed again.
"""

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner, prefetch
from adindex.core.index.layout import Ints, Record
from adindex.core.index.packing import LOW_HALF, NO_BID
from adindex.core.index.score import ad_bound
from adindex.core.index.structures.int_table import bucket_of
from adindex.core.index.structures.keyword_fields import keyword_bid
from adindex.core.index.structures.sort import regroup
from adindex.core.index.structures.sorted_lists import bounds_of
from adindex.core.index.structures.symbols import hash_of, place_of

LEVELS = 256
_LINE = 64
_ADS_IN_A_LINE = 2
_FEWEST_LINES = 16
_AUTOMATIC = 0  # The key of automatic matches, which no keyword has.
_MOST_KEYS = 32
# A level is a double's exponent and its next three bits. Level 1 reaches to about 4, and 254 to 1.5e10.
_LOST_BITS = 49
_LOWEST = 0x4010000000000000 >> _LOST_BITS


def reset_item_bounds(arrays: Arrays) -> None:
    ads = np.flatnonzero(arrays.filled("ads")["item"])
    lines = _FEWEST_LINES + len(ads) // _ADS_IN_A_LINE
    arrays.replace("item_bound_table", np.zeros(lines * _LINE, np.uint8))
    raise_levels(arrays, ads)


def raise_levels(arrays: Arrays, ads: Ints) -> None:
    """Makes the levels cover these ads. Their groups' bounds must be up to date."""
    ads = ads[arrays.ads["item"][ads] != 0]
    _raise_all(arrays, regroup(ads, arrays.ads["group"]), *np.empty((2, 2 * _LINE), np.int64))


@inner
def level_of(bound: float) -> int:
    return min(max((int(np.float64(bound).view(np.int64)) >> _LOST_BITS) - _LOWEST + 1, 1), LEVELS - 1)


@inner
def bound_of_level(level: int) -> float:
    """It is above every bound with that level."""
    return float(np.int64((level + _LOWEST) << _LOST_BITS).view(np.float64)) if level < LEVELS - 1 else np.inf


@inner
def _choices(number: int) -> int:
    """The low six bits choose one byte of a line, and the next six another."""
    return (number + 1) * 0x5851F42D4C957F2D >> 52 & 4095


@inner
def _line_of(arrays: Arrays, id_hash: int) -> int:
    return bucket_of(id_hash, len(arrays.item_bound_table) // _LINE) * _LINE


@inner
def _note_bid(bids: Ints, key: int, bid: int) -> None:
    first, second = _choices(key) & 63, _LINE + (_choices(key) >> 6)
    bids[first], bids[second] = max(bids[first], bid), max(bids[second], bid)


@inner
def _list_bids(arrays: Arrays, group: Record, bids: Ints, chosen: Ints) -> int:
    """The highest bid for each first choice and each second, so that an ad costs 128 steps at the most."""
    for choice in range(len(bids)):
        bids[choice] = 0
    _note_bid(bids, _AUTOMATIC, group["posted_bid"] * group["auto_match"])
    start, end = bounds_of(group["keywords"])
    for place in range(start, end):
        bid = keyword_bid(arrays, arrays.entries[place] & LOW_HALF)
        _note_bid(bids, arrays.entries[place] >> 32, group["posted_bid"] if bid == NO_BID else bid)
    count = 0
    for choice in range(len(bids)):
        chosen[count] = choice
        count += bids[choice] > 0
    return count


@compiled
def _raise_all(arrays: Arrays, ads: Ints, bids: Ints, chosen: Ints) -> None:
    table, listed, count = arrays.item_bound_table, -1, 0
    for slot in ads:
        ad = arrays.ads[slot]
        group = arrays.ad_groups[ad["group"]]
        if ad["group"] != listed:
            listed, count = ad["group"], _list_bids(arrays, group, bids, chosen)
        start, end = place_of(arrays.item_ids, ad["item"])
        id_hash = hash_of(arrays.item_ids.text, start, end)
        line, own = _line_of(arrays, id_hash), _choices(id_hash)
        for choice in chosen[:count]:
            place = line + ((choice ^ (own if choice < _LINE else own >> 6)) & 63)
            table[place] = max(table[place], level_of(ad_bound(group, ad, bids[choice])))


@inner
def prepare_level(arrays: Arrays, id_hash: int) -> None:
    prefetch(arrays.item_bound_table, _line_of(arrays, id_hash))


@inner
def highest_level(arrays: Arrays, id_hash: int, keys: int) -> int:
    """For automatic matches and the first `keys` of `matched`. At 0, no ad of the item can match."""
    table, line, own = arrays.item_bound_table, _line_of(arrays, id_hash), _choices(id_hash)
    highest = 0
    if keys > _MOST_KEYS:
        for place in range(line, line + _LINE):
            highest = max(highest, table[place])
        return highest
    for place in range(keys + 1):
        choices = own ^ _choices(arrays.matched[place] if place < keys else _AUTOMATIC)
        highest = max(highest, min(table[line + (choices & 63)], table[line + (choices >> 6)]))
    return highest
