"""An ad's score, and the bound on it that postings carry.

A lookup stops once enough ads score above every bound that is left. So whatever can raise `score` must
raise `upper_bound` too, or the lookup stops too soon and misses ads.

A group is posted with the largest factor that its own and its campaign's adjustments can give. When a
campaign's adjustments rise past that, posting all its groups again would fan out. Instead the campaign is
marked as *outgrown* until the next merge, and the bounds of its groups count `widening` times as much.
"""

import math

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner
from adindex.core.index.layout import Ints, Record
from adindex.core.index.packing import NO_BID
from adindex.core.index.structures.keyword_fields import keyword_bid
from adindex.core.index.structures.sorted_lists import bounds_of
from adindex.core.model.adjustments import MAX_FACTOR

# Rounding can raise an adjusted bid by up to a third, as from 1.5 micros to 2.
_ROOM_FOR_ROUNDING = 1.5


@inner
def score(bid: int, quality: float, relevance: float) -> float:
    return bid * quality * relevance


@inner
def adjusted_bid(bid: int, campaign_factor: float, group_factor: float) -> int:
    return round(bid * min(campaign_factor * group_factor, MAX_FACTOR))


@inner
def upper_bound(group: Record, own_bid: int) -> float:
    """At least the score of each of a group's ads, under a keyword with that bid or with NO_BID."""
    bid = group["posted_bid"] if own_bid == NO_BID else own_bid
    return score(math.ceil(bid * group["posted_factor"]), group["posted_quality"], 1.0)


@inner
def ad_bound(group: Record, ad: Record, bid: int) -> float:
    """At least the score of one of a group's ads, with that bid before adjustments."""
    return score(math.ceil(bid * group["posted_factor"]), quality_of(ad), 1.0)


@inner
def bid_of(arrays: Arrays, group: Record, keyword: int) -> int:
    own = keyword_bid(arrays, keyword) if keyword else NO_BID
    return int(group["default_bid"] if own == NO_BID else own)


@inner
def quality_of(ad: Record) -> float:
    return float(ad["quality"]) if ad["scored"] else 1.0


def raise_bounds(arrays: Arrays, groups: Ints) -> Ints:
    """Finds the groups that have outgrown what their postings assume, and notes their new bounds."""
    raised = np.empty(len(groups), np.int64)
    return raised[: _raise_groups(arrays, groups, raised)]


def raise_item_bounds(arrays: Arrays, items: Ints) -> Ints:
    """The same for items and their automatically matched ads. The groups' bounds must be up to date."""
    raised = np.empty(len(items), np.int64)
    return raised[: _raise_items(arrays, items, raised)]


@compiled
def _raise_groups(arrays: Arrays, groups: Ints, raised: Ints) -> int:
    count = 0
    for slot in groups:
        group = arrays.ad_groups[slot]
        quality, rank = 0.0, 0x7FFFFFFF
        start, end = bounds_of(group["ads"])
        for place in range(start, end):
            ad = arrays.ads[arrays.entries[place]]
            quality, rank = max(quality, quality_of(ad)), min(rank, ad["rank"])
        inherited = max(arrays.campaigns[group["campaign"]]["posted_factor"], 1.0)
        factor = min(inherited * max(group["largest_factor"], 1.0), MAX_FACTOR)
        bids_more = group["default_bid"] > group["posted_bid"] or factor > group["posted_factor"]
        outgrown = bids_more or rank < group["posted_rank"]
        if quality > group["posted_quality"] or (quality > 0 and outgrown):
            group["posted_quality"], group["posted_bid"] = quality, group["default_bid"]
            group["posted_factor"], group["posted_rank"] = factor, rank
            raised[count] = slot
            count += 1
    return count


@compiled
def _raise_items(arrays: Arrays, items: Ints, raised: Ints) -> int:
    count = 0
    for slot in items:
        item = arrays.items[slot]
        bound, rank = 0.0, 0x7FFFFFFF
        start, end = bounds_of(item["ads"])
        for place in range(start, end if item["terms"] else start):
            ad = arrays.ads[arrays.entries[place]]
            group = arrays.ad_groups[ad["group"]]
            if group["auto_match"] and quality_of(ad) > 0:
                bound, rank = max(bound, ad_bound(group, ad, group["posted_bid"])), min(rank, ad["rank"])
        if bound > item["posted_bound"] or (bound > 0 and rank < item["posted_rank"]):
            item["posted_bound"], item["posted_rank"] = bound, rank
            raised[count] = slot
            count += 1
    return count


def widen_bounds(arrays: Arrays, campaigns: Ints) -> None:
    """Makes up for those of the campaigns whose adjustments have outgrown their groups' postings."""
    records = arrays.campaigns
    growth = records["largest_factor"][campaigns] / np.maximum(records["posted_factor"][campaigns], 1)
    records["outgrown"][campaigns] = growth > 1
    if growth.max() > 1:
        arrays.widening[0] = max(arrays.widening[0], growth.max() * _ROOM_FOR_ROUNDING)


def reset_bounds(arrays: Arrays) -> None:
    """Forgets what the postings assumed, before they are all made anew."""
    arrays.ad_groups["posted_quality"] = arrays.items["posted_bound"] = 0
    arrays.campaigns["posted_factor"] = arrays.campaigns["largest_factor"]
    arrays.campaigns["outgrown"] = False
    arrays.widening[0] = 1
