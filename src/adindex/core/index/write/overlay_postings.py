"""The overlay's postings: for each key, a balanced heap that a lookup walks from the best downwards.

A key holds a group at most once, so a bid that is raised all day long adds one posting.
"""

import numpy as np
from numpy.typing import NDArray

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner
from adindex.core.index.layout import Ints
from adindex.core.index.packing import CAMPAIGN_TAG, LOW_HALF
from adindex.core.index.score import raise_bounds, widen_bounds
from adindex.core.index.structures.int_table import intern_codes
from adindex.core.index.structures.sorted_lists import entries_of
from adindex.core.index.structures.symbols import count_symbols
from adindex.core.index.write.anchors import anchors_of
from adindex.core.index.write.item_bounds import raise_levels
from adindex.core.index.write.postings import (
    Postings,
    keywords_of,
    post_displays,
    post_items,
    post_keywords,
    stored_list,
)
from adindex.core.index.write.prechecks import write_prechecks
from adindex.core.index.write.records import Touched
from adindex.core.model.rows import FEW_ROWS


def post_touched(arrays: Arrays, touched: Touched) -> None:
    keywords, groups = touched.raised_keywords, touched.retargeted_groups
    automatic = touched.automatic_groups
    outgrown = np.zeros(0, np.int64)
    arrays.extend_to("prechecks", arrays.used["ad_groups"])
    if len(slots := _distinct(touched.written_groups)):
        write_prechecks(arrays, slots)
    if len(raised := _distinct(touched.raised_groups)):
        outgrown = raise_bounds(arrays, raised)
        keywords, groups = [*keywords, keywords_of(arrays, outgrown)], [*groups, outgrown]
        automatic = [*automatic, outgrown[arrays.ad_groups["auto_match"][outgrown]]]
    if count_symbols(arrays, "item_ids") > 1:
        rebid = [arrays.keywords["group"][slots] for slots in touched.raised_keywords]
        ads = entries_of(arrays, arrays.ad_groups["ads"][_distinct([*rebid, *automatic, outgrown])])
        if len(slots := _distinct([*touched.raised_ads, ads])):
            raise_levels(arrays, slots)
    if count_symbols(arrays, "item_terms") > 1:
        ads = entries_of(arrays, arrays.ad_groups["ads"][_distinct(automatic)])
        _add(arrays, post_items(arrays, _distinct([*touched.raised_items, arrays.ads["item"][ads]])))
    if len(slots := _distinct(keywords)):
        _add(arrays, post_keywords(arrays, slots))
    if len(slots := _distinct(groups)):
        _add(arrays, post_displays(arrays, slots))
    if len(slots := _distinct(touched.retargeted_campaigns)):
        _add(arrays, _post_campaigns(arrays, slots))
    if len(slots := _distinct(touched.adjusted_campaigns)):
        widen_bounds(arrays, slots)
    arrays.extend_to("overlay_roots", arrays.used["key_codes"])


def _distinct(parts: list[Ints]) -> Ints:
    if sum(map(len, parts)) < FEW_ROWS:
        return np.array(sorted({slot for part in parts for slot in part.tolist()} - {0}), np.int64)
    slots = np.unique(np.concatenate(parts)).astype(np.int64)
    found: Ints = slots[slots != 0]
    return found


def _post_campaigns(arrays: Arrays, campaigns: Ints) -> Postings:
    anchors, rows = anchors_of(arrays, np.zeros_like(campaigns), campaigns)
    keys, own_keys = (intern_codes(arrays, "key", codes) for codes in (anchors, CAMPAIGN_TAG | campaigns))
    arrays.extend_to("overlay_roots", arrays.used["key_codes"])
    bounds = np.empty(len(campaigns))
    _find_best_bounds(arrays, own_keys, bounds)
    return Postings(keys, bounds[rows], np.zeros_like(keys), -campaigns[rows])


def _add(arrays: Arrays, postings: Postings) -> None:
    numbers = intern_codes(arrays, "overlay", postings.keys << 32 | postings.groups & LOW_HALF)
    arrays.extend_to("overlay_postings", arrays.used["overlay_codes"])
    arrays.extend_to("overlay_nodes", arrays.used["overlay_codes"])
    arrays.extend_to("overlay_roots", arrays.used["key_codes"])
    _add_all(
        arrays, numbers, postings.keys, postings.bounds, postings.ranks.astype(np.int64), postings.groups
    )


@compiled
def _find_best_bounds(arrays: Arrays, keys: Ints, bounds: NDArray[np.float64]) -> None:
    for row in range(len(keys)):
        start, end = stored_list(arrays, keys[row])
        root = arrays.overlay_postings[arrays.overlay_nodes[arrays.overlay_roots[keys[row]]]["posting"]]
        bounds[row] = max(root["bound"], arrays.postings[start]["bound"] if start < end else 0.0)


@inner
def _attach(arrays: Arrays, key: int, node: int) -> None:
    """Adds a leaf. Swapping the children on the way down keeps the tree balanced."""
    parent = arrays.overlay_roots[key]
    if not parent:
        arrays.overlay_roots[key] = node
    while parent:
        above = arrays.overlay_nodes[parent]
        above["left"], above["right"] = above["right"], above["left"]
        if not above["left"]:
            above["left"] = node
            arrays.overlay_nodes[node]["parent"] = parent
            break
        parent = above["left"]


@inner
def _sift_up(arrays: Arrays, number: int) -> None:
    posting = arrays.overlay_postings[number]
    node = posting["node"]
    while arrays.overlay_nodes[node]["parent"]:
        parent = arrays.overlay_nodes[node]["parent"]
        above = arrays.overlay_postings[arrays.overlay_nodes[parent]["posting"]]
        if above["bound"] > posting["bound"] or (
            above["bound"] == posting["bound"] and above["rank"] <= posting["rank"]
        ):
            break
        arrays.overlay_nodes[node]["posting"], above["node"] = arrays.overlay_nodes[parent]["posting"], node
        node = parent
    arrays.overlay_nodes[node]["posting"], posting["node"] = number, node


@compiled
def _add_all(
    arrays: Arrays, numbers: Ints, keys: Ints, bounds: NDArray[np.float64], ranks: Ints, groups: Ints
) -> None:
    for row in range(len(numbers)):
        posting = arrays.overlay_postings[numbers[row]]
        if not posting["node"]:
            posting["node"], posting["group"], posting["rank"] = numbers[row], groups[row], ranks[row]
            _attach(arrays, keys[row], numbers[row])
        posting["bound"], posting["rank"] = (
            max(posting["bound"], bounds[row]),
            min(posting["rank"], ranks[row]),
        )
        _sift_up(arrays, numbers[row])
