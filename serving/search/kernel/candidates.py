"""Reaches ads through the items that the caller's own search found, in place of the posting lists.

From an id to its group's keywords is a dozen waits for memory. So the candidates are first ordered by the
levels of item_bounds.py, which cost one wait each, and are then followed a few at a time, best first. An ad
that matches waits in the queue under its bound, and is judged only if the walk gets that far.
"""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled_brief, inner, prefetch
from adindex.core.index.layout import Records
from adindex.core.index.packing import START
from adindex.core.index.score import ad_bound, bid_of
from adindex.core.index.structures.sorted_lists import bounds_of
from adindex.core.index.structures.symbols import find_many, hash_of
from adindex.core.index.write.item_bounds import (
    LEVELS,
    bound_of_level,
    highest_level,
    level_of,
    prepare_level,
)
from adindex.serving.protocol.messages import MAX_VALUES
from adindex.serving.search.kernel.eligibility import may_pass
from adindex.serving.search.kernel.payloads import put
from adindex.serving.search.kernel.python_api import (
    address_of,
    arrays_at,
    bytes_at,
    dict_type,
    float_of,
    item_of,
    next_member,
    size_of,
    type_of,
    utf8_of,
)
from adindex.serving.search.kernel.queue import CANDIDATE, CANDIDATES, push, tie_of
from adindex.serving.search.kernel.scoring import add_visit, screen_visits

FOLLOWED_AT_ONCE = 20
_LOOK_AHEAD = 16
UNREADABLE = _NONE = -1


@compiled_brief
def read_candidates(address: int, items: int) -> int:
    """`items` is the `id` of a list or of a dict.

    Gives the room that `candidate_ids` needs, or UNREADABLE unless the ids are text and within their limit,
    and the relevances are floats in (0, 1].
    """
    arrays, is_dict = arrays_at(address), type_of(items) == dict_type()
    count, cursor, used = size_of(items), 0, 0
    if count > MAX_VALUES:
        return UNREADABLE
    candidates, ids = arrays.candidates[:count], arrays.candidate_ids
    for place in range(count):
        key, value, cursor = next_member(items, cursor) if is_dict else (item_of(items, place), 0, 0)
        # These two hold the objects until those have arrived from memory.
        candidates[place]["start"], candidates[place]["end"] = key, value
        prefetch(bytes_at(key, 1), 0)
        prefetch(bytes_at(value or key, 1), 0)
    for each in candidates:
        text, relevance = utf8_of(each["start"]), float_of(each["end"]) if is_dict else 1.0
        if not (address_of(text) and 0 < relevance <= 1):
            return UNREADABLE
        if used + len(text) <= len(ids):
            put(ids, used, text)
        each["start"], each["end"], each["relevance"] = used, used + len(text), relevance
        each["hash"], used = hash_of(text, 0, len(text)), used + len(text)
    arrays.request[0]["candidates"] = count
    return used


@inner
def _queue_rest(arrays: Arrays, level: int) -> None:
    while level and arrays.first_candidates[level] == _NONE:
        level -= 1
    if level:
        push(arrays, bound_of_level(level), tie_of(0, CANDIDATES, 0), level, 0)


@inner
def queue_candidates(arrays: Arrays, first: Arrays) -> None:
    """Links the candidates of each level into a list. The first shard holds them."""
    request, firsts = arrays.request[0], arrays.first_candidates
    candidates = first.candidates[: request["candidates"]]
    for level in range(LEVELS):
        firsts[level] = _NONE
    for place in range(len(candidates)):
        # A few that are asked for in a row share their waits. Of many, the processor would drop some.
        if not place % _LOOK_AHEAD:
            for soon in candidates[place + _LOOK_AHEAD : place + 2 * _LOOK_AHEAD]:
                prepare_level(arrays, soon["hash"])
        level = highest_level(arrays, candidates[place]["hash"], request["matched"])
        if level:
            level = level_of(bound_of_level(level) * arrays.widening[0] * candidates[place]["relevance"])
            arrays.next_candidates[place], firsts[level] = firsts[level], place
    _queue_rest(arrays, LEVELS - 1)


@inner
def _list_ads(arrays: Arrays, candidates: Records, found: Records) -> int:
    """Also notes each item's relevance. Each step asks memory for what the next will read."""
    serial, count = arrays.request[0]["serial"], 0
    for each in found:
        prefetch(arrays.items, each["symbol"])
        prefetch(arrays.item_visits, each["symbol"])
    for each in found:
        prefetch(arrays.entries, arrays.items[each["symbol"]]["ads"][START])
    for each in found:
        visit = arrays.item_visits[each["symbol"]]
        if each["symbol"] and visit["serial"] != serial:
            visit["serial"], visit["relevance"] = serial, candidates[each["string"]]["relevance"]
            start, end = bounds_of(arrays.items[each["symbol"]]["ads"])
            for place in range(start, end):
                arrays.visits[count]["ad"] = arrays.entries[place]
                prefetch(arrays.ads, arrays.entries[place])
                count += 1
    return count


@inner
def take_candidates(arrays: Arrays, first: Arrays, level: int) -> None:
    firsts, count = arrays.first_candidates, 0
    while level and count < FOLLOWED_AT_ONCE:
        if firsts[level] == _NONE:
            level -= 1
        else:
            arrays.probes[count]["string"], firsts[level] = (
                firsts[level],
                arrays.next_candidates[firsts[level]],
            )
            count += 1
    _queue_rest(arrays, level)
    find_many(arrays.item_ids, first.candidate_ids, first.candidates, arrays.probes[:count])
    listed, count = arrays.visits[: _list_ads(arrays, first.candidates, arrays.probes[:count])], 0
    for each in listed:
        prefetch(arrays.prechecks, arrays.ads[each["ad"]]["group"])
    for each in listed:
        if may_pass(arrays, arrays.ads[each["ad"]]["group"]):
            count = add_visit(arrays, count, arrays.ads[each["ad"]]["group"], each["ad"])
    for each in arrays.visits[: screen_visits(arrays, count)]:
        group, ad = arrays.ad_groups[each["group"]], arrays.ads[each["ad"]]
        prefetch(arrays.ad_exclusions, each["ad"])
        bound = ad_bound(group, ad, bid_of(arrays, group, each["keyword"])) * arrays.widening[0]
        bound *= arrays.item_visits[ad["item"]]["relevance"]
        push(arrays, bound, tie_of(ad["rank"], CANDIDATE, 0), each["ad"], 0)
