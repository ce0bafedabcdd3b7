"""Posting lists: for each key, the ad groups that may match, the highest bound first.

A posting is only a hint. Its bound is at least the score of any ad that the group can show under that
key, and its rank is at most that ad's. A lookup takes the truth from the records, so a pause or a lower
bid changes no posting, and one that is out of date costs one visit and never a wrong answer.

Under the key of an item's term stand items in place of groups, for automatic matching.
"""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner
from adindex.core.index.layout import POSTING, Ints
from adindex.core.index.packing import CAMPAIGN_TAG, ITEM_TERM_TAG, LOW_HALF, NO_BID
from adindex.core.index.score import raise_bounds, raise_item_bounds, reset_bounds, upper_bound
from adindex.core.index.structures.int_table import intern_codes
from adindex.core.index.structures.keyword_fields import MATCH_TYPE_BITS, keyword_bid
from adindex.core.index.structures.sort import places_in, sort_pairs
from adindex.core.index.structures.sorted_lists import entries_of
from adindex.core.index.structures.symbols import all_symbols, sorts_before
from adindex.core.index.write.anchors import anchors_of
from adindex.core.index.write.item_bounds import reset_item_bounds
from adindex.core.index.write.prechecks import write_prechecks


class Postings(NamedTuple):
    keys: Ints
    bounds: NDArray[np.float64]
    ranks: Ints
    groups: Ints
    """Or minus a campaign's slot, which stands for all of that campaign's groups. Or an item."""


def post_everything(arrays: Arrays) -> None:
    """Makes the stored posting lists anew, with bounds as tight as they can be."""
    reset_bounds(arrays)
    groups = raise_bounds(arrays, np.arange(1, arrays.used["ad_groups"]))
    write_prechecks(arrays, np.arange(1, arrays.used["ad_groups"]))
    reset_item_bounds(arrays)
    parts = (
        post_keywords(arrays, np.arange(1, arrays.used["keywords"])),
        post_displays(arrays, groups),
        post_items(arrays, np.arange(1, arrays.used["items"])),
    )
    keys, bounds, ranks, groups = (np.concatenate(column) for column in zip(*parts, strict=True))
    del parts
    starts = np.zeros(arrays.used["key_codes"] + 1, np.int32)
    np.cumsum(np.bincount(keys, minlength=len(starts) - 1), out=starts[1:])
    arrays.replace("posting_starts", starts)
    # Positive doubles sort as their bits do.
    worse, places = _sort_lists(starts.copy(), keys, -bounds.view(np.int64), ranks << 32 | groups)
    stored = np.empty(len(keys), POSTING)
    stored["bound"] = (-worse).view(np.float64)
    stored["rank"], stored["group"] = places >> 32, places & LOW_HALF
    arrays.replace("postings", stored)


def rank_all_ads(arrays: Arrays) -> None:
    """Ranks follow the order of ids, so that ties are broken without reading those."""
    if len(arrays.ads_by_id) != arrays.used["ads"] - 1:
        order = pc.sort_indices(all_symbols(arrays, "ad_ids")).to_numpy()[1:].astype(np.int32)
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
    return _postings(arrays, *_read_keywords(arrays, slots))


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
def _read_keywords(arrays: Arrays, slots: Ints) -> tuple[Ints, Ints, Ints]:
    keys, bids, groups = np.empty_like(slots), np.empty_like(slots), np.empty_like(slots)
    for row in range(len(slots)):
        keyword = arrays.keywords[slots[row]]
        keys[row], groups[row] = keyword["match"] >> MATCH_TYPE_BITS, keyword["group"]
        bids[row] = keyword_bid(arrays, slots[row])
    return keys, bids, groups


@compiled
def _bound_all(arrays: Arrays, keys: Ints, bids: Ints, groups: Ints, bounds: NDArray[np.float64]) -> int:
    """Moves the postings that can win anything to the front, with their ranks in place of their bids."""
    count = 0
    for row in range(len(keys)):
        group = arrays.ad_groups[groups[row]]
        bound = upper_bound(group, bids[row])
        if bound > 0:
            keys[count], groups[count] = keys[row], groups[row]
            bounds[count], bids[count] = bound, group["posted_rank"]
            count += 1
    return count


@compiled
def _sort_lists(ends: NDArray[np.int32], keys: Ints, firsts: Ints, seconds: Ints) -> tuple[Ints, Ints]:
    """Sorts pairs by key and then by themselves. `ends` begins as where each key's list starts."""
    values, partners = np.empty_like(firsts), np.empty_like(seconds)
    for row in range(len(keys)):
        values[ends[keys[row]]], partners[ends[keys[row]]] = firsts[row], seconds[row]
        ends[keys[row]] += 1
    start = 0
    for end in ends:
        sort_pairs(values[start:], partners[start:], end - start)
        start = end
    return values, partners


@inner
def stored_list(arrays: Arrays, key: int) -> tuple[int, int]:
    starts = arrays.posting_starts
    return (int(starts[key]), int(starts[key + 1])) if key + 1 < len(starts) else (0, 0)
