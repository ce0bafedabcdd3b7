"""Posting lists: for each key, the ad groups that may match, the highest bound first.

A posting is only a hint. Its bound is at least the score of any ad that the group can show under that
key, and its rank is at most that ad's. A lookup takes the truth from the records, so a pause or a lower
bid changes no posting, and one that is out of date costs one visit and never a wrong answer.

Under the key of an item's term stand items in place of groups, for automatic matching.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner, prefetch
from adindex.core.index.layout import POSTING, Ints, Record, Records
from adindex.core.index.packing import CAMPAIGN_TAG, ITEM_TERM_TAG, LOW_HALF, NO_BID
from adindex.core.index.score import raise_bounds, raise_item_bounds, reset_bounds, upper_bound
from adindex.core.index.structures.int_table import intern_codes
from adindex.core.index.structures.keyword_fields import MATCH_TYPE_BITS, keyword_bid
from adindex.core.index.structures.sort import first_gap, places_in
from adindex.core.index.structures.sorted_lists import entries_of
from adindex.core.index.structures.symbols import sorted_symbols, sorts_before
from adindex.core.index.write.anchors import anchors_of
from adindex.core.index.write.item_bounds import reset_item_bounds
from adindex.core.index.write.prechecks import write_prechecks

_LOOK_AHEAD = 16


class Postings(NamedTuple):
    keys: Ints
    bounds: NDArray[np.float64]
    ranks: Ints
    groups: Ints
    """Or minus a campaign's slot, which stands for all of that campaign's groups. Or an item."""


def all_postings(arrays: Arrays) -> tuple[Postings, ...]:
    """Posts everything anew, with bounds as tight as they can be."""
    reset_bounds(arrays)
    groups = raise_bounds(arrays, np.arange(1, arrays.used["ad_groups"]))
    write_prechecks(arrays, np.arange(1, arrays.used["ad_groups"]))
    reset_item_bounds(arrays)
    return (
        post_keywords(arrays, np.arange(1, arrays.used["keywords"])),
        post_displays(arrays, groups),
        post_items(arrays, np.arange(1, arrays.used["items"])),
    )


def store_postings(arrays: Arrays, parts: tuple[Postings, ...]) -> None:
    starts = np.zeros(arrays.used["key_codes"] + 1, np.int32)
    for part in parts:
        np.add.at(starts, part.keys, np.int32(1))
    np.cumsum(starts, out=starts)
    arrays.replace("posting_starts", starts)
    arrays.replace("postings", np.empty(starts[-1], POSTING))
    for part in parts:
        _place_all(arrays, *part)
    _sort_lists(arrays, np.empty(1, POSTING))


def rank_all_ads(arrays: Arrays) -> None:
    """Ranks follow the order of ids, so that ties are broken without reading those."""
    if len(arrays.ads_by_id) != arrays.used["ads"] - 1:
        order = sorted_symbols(arrays, "ad_ids")[1:].astype(np.int32)
        arrays.replace("ads_by_id", order)
        arrays.ads["rank"][order] = np.arange(len(order))


@compiled
def rank_new_ads(arrays: Arrays, first: int, end: int) -> None:
    """Gives each the rank of the stored ad that it would stand before."""
    for ad in range(first, end):
        low, high = 0, len(arrays.ads_by_id)
        while low < high:
            middle = (low + high) >> 1
            if sorts_before(arrays.ad_ids, arrays.ads_by_id[middle], arrays.ad_ids, ad):
                low = middle + 1
            else:
                high = middle
        arrays.ads[ad]["rank"] = low


def keywords_of(arrays: Arrays, groups: Ints) -> Ints:
    return entries_of(arrays, arrays.ad_groups["keywords"][groups]) & LOW_HALF


def post_keywords(arrays: Arrays, slots: Ints) -> Postings:
    keys, bids, groups = np.empty((3, len(slots)), np.int64)
    _read_keywords(arrays, slots, keys, bids, groups)
    return _postings(arrays, keys, bids, groups)


def post_displays(arrays: Arrays, groups: Ints) -> Postings:
    """Posts groups under their anchors, and in their campaign's own list.

    That list lets one posting stand for the whole campaign when it is retargeted or turns to display.
    """
    campaigns = arrays.ad_groups["campaign"][groups].astype(np.int64)
    anchors, rows = anchors_of(arrays, groups, campaigns)
    keys = intern_codes(arrays, "key", np.concatenate([anchors, CAMPAIGN_TAG | campaigns]))
    groups = np.concatenate([groups[rows], groups])
    return _postings(arrays, keys, np.full_like(keys, NO_BID), groups)


def post_items(arrays: Arrays, slots: Ints) -> Postings:
    """Posts, under each of their terms, those of the items that have outgrown their postings."""
    slots = raise_item_bounds(arrays, slots)
    # Best first, which leaves the sort of each list nothing to move.
    slots = slots[np.lexsort((arrays.items["posted_rank"][slots], -arrays.items["posted_bound"][slots]))]
    items = arrays.items[slots]
    counts = arrays.programs[items["terms"]]
    terms = arrays.programs[places_in(items["terms"] + 1, counts)]
    columns = items["posted_bound"], items["posted_rank"].astype(np.int64), slots
    keys = intern_codes(arrays, "key", ITEM_TERM_TAG | terms)
    return Postings(keys, *(np.repeat(column, counts) for column in columns))


def _postings(arrays: Arrays, keys: Ints, bids: Ints, groups: Ints) -> Postings:
    """Uses up the arrays that it is given."""
    bounds = np.empty(len(keys), np.float64)
    count = _bound_all(arrays, keys, bids, groups, bounds)
    return Postings(keys[:count], bounds[:count], bids[:count], groups[:count])


@compiled
def _read_keywords(arrays: Arrays, slots: Ints, keys: Ints, bids: Ints, groups: Ints) -> None:
    for row in range(len(slots)):
        keyword = arrays.keywords[slots[row]]
        keys[row], groups[row] = keyword["match"] >> MATCH_TYPE_BITS, keyword["group"]
        bids[row] = keyword_bid(arrays, slots[row])


@compiled
def _bound_all(arrays: Arrays, keys: Ints, bids: Ints, groups: Ints, bounds: NDArray[np.float64]) -> int:
    """Moves the postings that can win anything to the front, with their ranks in place of their bids."""
    count = 0
    for row in range(len(keys)):
        prefetch(arrays.ad_groups, groups[min(row + _LOOK_AHEAD, len(keys) - 1)])
        group = arrays.ad_groups[groups[row]]
        bound = upper_bound(group, bids[row])
        if bound > 0:
            keys[count], groups[count] = keys[row], groups[row]
            bounds[count], bids[count] = bound, group["posted_rank"]
            count += 1
    return count


@compiled
def _place_all(arrays: Arrays, keys: Ints, bounds: NDArray[np.float64], ranks: Ints, groups: Ints) -> None:
    """Fills each list from its end, which is where its place in `posting_starts` begins."""
    for row in range(len(keys) - 1, -1, -1):
        prefetch(arrays.posting_starts, keys[max(row - 2 * _LOOK_AHEAD, 0)])
        prefetch(arrays.postings, arrays.posting_starts[keys[max(row - _LOOK_AHEAD, 0)]] - 1)
        arrays.posting_starts[keys[row]] -= 1
        posting = arrays.postings[arrays.posting_starts[keys[row]]]
        posting["bound"], posting["rank"], posting["group"] = bounds[row], ranks[row], groups[row]


@inner
def _goes_before(one: Record, other: Record) -> bool:
    if one["bound"] != other["bound"]:
        return bool(one["bound"] > other["bound"])
    return bool((one["rank"] << 32 | one["group"]) < (other["rank"] << 32 | other["group"]))


@compiled
def _sort_lists(arrays: Arrays, spare: Records) -> None:
    """Shell-sorts each list. `spare` has room for one posting."""
    for key in range(len(arrays.posting_starts) - 1):
        postings = arrays.postings[arrays.posting_starts[key] : arrays.posting_starts[key + 1]]
        gap = first_gap(len(postings))
        while gap:
            for last in range(gap, len(postings)):
                spare[0], place = postings[last], last
                while place >= gap and _goes_before(spare[0], postings[place - gap]):
                    postings[place] = postings[place - gap]
                    place -= gap
                postings[place] = spare[0]
            gap //= 3


@inner
def stored_list(arrays: Arrays, key: int) -> tuple[int, int]:
    starts = arrays.posting_starts
    return (int(starts[key]), int(starts[key + 1])) if key + 1 < len(starts) else (0, 0)
