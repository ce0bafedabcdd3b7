"""A lookup from start to end: walk the matched posting lists, best first, until enough ads are certain.

Each shard that the process holds has a queue, and the walk always goes on in the one that is ahead. So the
shards together judge about as many groups as one index would, and the caps need no second round.
"""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled_brief, inner
from adindex.core.index.jit.array_types import shard_of
from adindex.core.index.jit.precompile import PyObject
from adindex.core.index.layout import Bytes
from adindex.core.index.packing import DISPLAY, SECOND_PRICE
from adindex.core.index.structures.sort import sort_distinct
from adindex.core.index.structures.symbols import sorts_before
from adindex.core.index.write.prechecks import set_user_masks
from adindex.serving.search.kernel.bids import note_matched
from adindex.serving.search.kernel.candidates import queue_candidates, take_candidates
from adindex.serving.search.kernel.coverage import read_covering_terms
from adindex.serving.search.kernel.eligibility import place_user_facts
from adindex.serving.search.kernel.filter_index import COUNT_HOLDERS, VISIT, reach_filtered
from adindex.serving.search.kernel.hits import set_second_prices, take_ad
from adindex.serving.search.kernel.lookup_fields import read_fields
from adindex.serving.search.kernel.matching import match_anchors, read_exclusions, read_query, read_user
from adindex.serving.search.kernel.posting_lists import (
    open_group_lists,
    open_item_lists,
    take_overlay,
    take_stored,
    take_widened,
)
from adindex.serving.search.kernel.python_api import arrays_at, content_of
from adindex.serving.search.kernel.queue import AD, CANDIDATE, CANDIDATES, STORED, WIDENED, kind_of, pop
from adindex.serving.search.kernel.scoring import visit_ad
from adindex.serving.search.kernel.time_limit import OUT_OF_TIME, start_timer

_NO_SHARD = -1


@inner
def _start(arrays: Arrays, first: Arrays, text: Bytes, covering_terms: Bytes) -> None:
    request = arrays.request[0]
    serial, mark = request["serial"] + 1, request["mark"]
    arrays.request[0] = first.request[0]
    request["serial"], request["mark"], request["effort"] = serial, mark, COUNT_HOLDERS
    request["matched"] = request["queue"] = request["offers"] = request["steps"] = request["budget"] = 0
    for item in arrays.excluded_items:
        arrays.item_exclusions[item] = serial if item else 0
    read_user(arrays, text, read_exclusions(arrays, text, read_query(arrays, text)))
    set_user_masks(arrays)
    place_user_facts(arrays)
    read_covering_terms(arrays, covering_terms)
    if request["kind"] == DISPLAY:
        match_anchors(arrays)
    request["matched"] = sort_distinct(arrays.matched, request["matched"])
    note_matched(arrays)
    if request["has_candidates"]:
        queue_candidates(arrays, first)
    else:
        open_group_lists(arrays, len(first.shards))
        open_item_lists(arrays)


@inner
def _advance(arrays: Arrays, first: Arrays) -> None:
    """One step of a shard whose first element is not an ad."""
    # Once the walk has cost as much as a visit to every ad that may pass the filter, it makes that visit
    # instead. So a lookup costs at most about twice the cheaper of the two.
    request = arrays.request[0]
    if request["steps"] >= request["budget"] and request["effort"] <= VISIT:
        request["budget"] = reach_filtered(arrays, request["effort"])
        request["effort"] += 1
        return
    what, place, detail, words = pop(arrays)
    if request["effort"] > VISIT:
        return
    if what == STORED:
        request["steps"] += take_stored(arrays, place, detail, words)
    elif what == CANDIDATES:
        take_candidates(arrays, first, place)
    elif what == CANDIDATE:
        visit_ad(arrays, place)
    elif what == WIDENED:
        take_widened(arrays, place, detail, words)
    else:
        take_overlay(arrays, place, detail, words)
        request["steps"] += 1


@inner
def _is_ahead(one: Arrays, other: Arrays) -> bool:
    """Ranks hold only within a shard, so at equal bounds an ad waits until the other shard shows one too."""
    ours, theirs = one.queue[0], other.queue[0]
    if ours["bound"] != theirs["bound"]:
        return bool(ours["bound"] > theirs["bound"])
    if kind_of(ours["tie"]) != AD or kind_of(theirs["tie"]) != AD:
        return kind_of(ours["tie"]) != AD
    return sorts_before(one.ad_ids, ours["place"], other.ad_ids, theirs["place"])


@inner
def _leading_shard(arrays: Arrays) -> int:
    leader = _NO_SHARD
    for number in range(len(arrays.shards)):
        shard = shard_of(arrays, number)
        if shard.request[0]["queue"] and (leader == _NO_SHARD or _is_ahead(shard, shard_of(arrays, leader))):
            leader = number
    return leader


@compiled_brief
def search(
    address: int, lookup: PyObject, strings: PyObject, covering_terms: PyObject, at: int, time_limit: int
) -> int:
    """Fills `hits` and says how many it holds, or gives OUT_OF_TIME.

    `lookup` is a `Lookup`, and `strings` and `covering_terms` are bytes.
    """
    arrays, text, terms = arrays_at(address), content_of(strings), content_of(covering_terms)
    request = arrays.request[0]
    read_fields(arrays, lookup)
    request["at"] = at
    start_timer(arrays, time_limit)
    request["hits"] = request["hit_doubles"] = 0
    request["runner_up"] = 0.0
    for number in range(len(arrays.shards)):
        _start(shard_of(arrays, number), arrays, text, terms)
    is_complete = False
    while not is_complete:
        leader = _leading_shard(arrays)
        if leader == _NO_SHARD:
            break
        shard = shard_of(arrays, leader)
        if kind_of(shard.queue[0]["tie"]) == AD:
            is_complete = take_ad(arrays, leader)
        else:
            _advance(shard, arrays)
    if request["auction"] == SECOND_PRICE:
        set_second_prices(arrays)
    return OUT_OF_TIME if arrays.timer[0]["work"] >= OUT_OF_TIME else int(request["hits"])
