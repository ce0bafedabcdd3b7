"""Posting lists: for each key, the ad groups worth a look, the most promising first.

A posting is only a hint. Its bound is at least the score of any ad that the group can show under that
key, and its rank is at most that ad's. A lookup takes the truth from the records, so a pause or a lower
bid changes no posting, and one that is out of date costs a glance and never a wrong answer.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adindex.core.index.anchors import anchors_of
from adindex.core.index.arrays import Arrays
from adindex.core.index.codes import intern_codes
from adindex.core.index.compiling import compiled, inner
from adindex.core.index.layout import CAMPAIGN_TAG, LOW_HALF, NO_BID, POSTING, Ints, Record
from adindex.core.index.lists import bounds_of, entries_of
from adindex.core.index.sorting import regroup


class Postings(NamedTuple):
    keys: Ints
    bounds: NDArray[np.float64]
    ranks: Ints
    groups: Ints
    """Or minus a campaign's slot, which stands for all of that campaign's groups."""


def post_everything(arrays: Arrays) -> None:
    """Makes the stored posting lists anew, with bounds as tight as they can be."""
    arrays.ad_groups["posted_quality"] = 0
    groups = lift_groups(arrays, np.arange(1, arrays.used["ad_groups"]))
    groups = groups[np.argsort(arrays.ad_groups["posted_rank"][groups])]
    parts = [post_keywords(arrays, keywords_of(arrays, groups)), post_displays(arrays, groups)]
    # Search and display never share a list, so each list is in order of rank already.
    keys, bounds, ranks, groups = (np.concatenate(column) for column in zip(*parts, strict=True))
    del parts
    bits = bounds.view(np.int64)
    order = np.arange(len(keys))
    for digit in (~bits & 1, ~bits >> 1 & 0x7FFFFFFF, ~bits >> 32 & 0x7FFFFFFF, keys):
        order = regroup(order, digit)
    stored = np.empty(len(keys), POSTING)
    stored["bound"], stored["rank"], stored["group"] = bounds[order], ranks[order], groups[order]
    arrays.replace("postings", stored)
    starts = np.zeros(arrays.used["key_codes"] + 1, np.int32)
    np.cumsum(np.bincount(keys, minlength=len(starts) - 1), out=starts[1:])
    arrays.replace("posting_starts", starts)


def keywords_of(arrays: Arrays, groups: Ints) -> Ints:
    return entries_of(arrays, arrays.ad_groups["keywords"][groups]) & LOW_HALF


def post_keywords(arrays: Arrays, slots: Ints) -> Postings:
    keywords = arrays.keywords[slots]
    groups = keywords["group"].astype(np.int64)
    bids = np.where(keywords["bid"] == NO_BID, arrays.ad_groups["posted_bid"][groups], keywords["bid"])
    return _postings(arrays, keywords["key"].astype(np.int64), bids, groups)


def post_displays(arrays: Arrays, groups: Ints) -> Postings:
    """Posts groups under their anchors, and in their campaign's own list.

    That list lets one posting stand for the whole campaign when it is retargeted or turns to display.
    """
    campaigns = arrays.ad_groups["campaign"][groups].astype(np.int64)
    anchors, rows = anchors_of(arrays, groups, campaigns)
    keys = intern_codes(arrays, "key", np.concatenate([anchors, CAMPAIGN_TAG | campaigns]))
    groups = np.concatenate([groups[rows], groups])
    return _postings(arrays, keys, arrays.ad_groups["posted_bid"][groups], groups)


def _postings(arrays: Arrays, keys: Ints, bids: Ints, groups: Ints) -> Postings:
    bounds = bids * arrays.ad_groups["posted_quality"][groups]
    useful = bounds > 0
    groups = groups[useful]
    return Postings(keys[useful], bounds[useful], arrays.ad_groups["posted_rank"][groups], groups)


@inner
def quality_of(ad: Record) -> float:
    return float(ad["quality"]) if ad["scored"] else 1.0


@inner
def stored_list(arrays: Arrays, key: int) -> tuple[int, int]:
    starts = arrays.posting_starts
    return (int(starts[key]), int(starts[key + 1])) if key + 1 < len(starts) else (0, 0)


@compiled
def lift_groups(arrays: Arrays, groups: Ints) -> Ints:
    """Finds the groups that have outgrown what their postings assume, and notes their new bounds."""
    lifted, count = np.empty(len(groups), np.int64), 0
    for slot in groups:
        group = arrays.ad_groups[slot]
        quality, rank = 0.0, 0x7FFFFFFF
        start, end = bounds_of(group["ads"])
        for place in range(start, end):
            ad = arrays.ads[arrays.entries[place]]
            quality, rank = max(quality, quality_of(ad)), min(rank, ad["rank"])
        outgrown = group["default_bid"] > group["posted_bid"] or rank < group["posted_rank"]
        if quality > group["posted_quality"] or (quality > 0 and outgrown):
            group["posted_quality"], group["posted_bid"], group["posted_rank"] = (
                quality,
                group["default_bid"],
                rank,
            )
            lifted[count] = slot
            count += 1
    return lifted[:count]
