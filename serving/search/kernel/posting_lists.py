"""Opens posting lists, and takes their postings as the queue hands them out.

A list is of groups if `words` is 0. Otherwise it is of items, which cover at most that many of the query's
words unless another open list has them too.
"""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner, prefetch
from adindex.core.index.packing import CAMPAIGN_TAG, DISPLAY, ITEM_TERM_TAG
from adindex.core.index.structures.int_table import find_key
from adindex.core.index.structures.sort import sort_distinct
from adindex.core.index.structures.sorted_lists import bounds_of
from adindex.core.index.write.postings import stored_list
from adindex.core.index.write.programs import body_of
from adindex.serving.search.kernel.eligibility import campaign_passes, may_pass
from adindex.serving.search.kernel.queue import MOST_WORDS, OVERLAY, STORED, WIDENED, WORD_BITS, push, tie_of
from adindex.serving.search.kernel.scoring import add_visit, visit_groups, visit_item
from adindex.serving.search.kernel.time_limit import is_out_of_time

# A lookup spends most of its time waiting for memory, so it asks for records before it needs them.
_LOOK_AHEAD = 16
_POSTINGS_IN_A_LINE = 4
_ITEMS_AHEAD = 6
_FEWEST_VISITS, _MOST_VISITS = 3, 8
_LONG_WALK = 100
_MOST_IN_A_ROW = 512
_PRECHECKS_IN_A_VISIT = 16
WIDENED_IN_A_ROW = 32


@inner
def _with_relevance(arrays: Arrays, bound: float, words: int) -> float:
    return float(bound * (words / arrays.request[0]["distinct_words"])) if words else bound


@inner
def _queue_stored(arrays: Arrays, what: int, place: int, end: int, words: int) -> None:
    if place < end and not is_out_of_time(arrays, 1):
        posting = arrays.postings[place]
        bound = posting["bound"] * arrays.widening[0] if what == WIDENED else posting["bound"]
        push(arrays, _with_relevance(arrays, bound, words), tie_of(posting["rank"], what, words), place, end)


@inner
def _queue_overlay(arrays: Arrays, node: int, words: int) -> None:
    if node:
        posting = arrays.overlay_postings[arrays.overlay_nodes[node]["posting"]]
        bound = _with_relevance(arrays, posting["bound"] * arrays.widening[0], words)
        push(arrays, bound, tie_of(posting["rank"], OVERLAY, words), node, posting["group"])


@inner
def _prefetch_posted(arrays: Arrays, place: int, words: int) -> None:
    if words:
        prefetch(arrays.items, arrays.postings[place]["group"])
    else:
        prefetch(arrays.prechecks, arrays.postings[place]["group"])


@inner
def _add_posted(arrays: Arrays, count: int, slot: int, words: int) -> int:
    """Visits an item, or lists a group for `visit_groups`."""
    if words:
        visit_item(arrays, slot)
    elif may_pass(arrays, slot):
        return add_visit(arrays, count, slot, 0)
    return count


@inner
def open_list(arrays: Arrays, key: int, words: int) -> None:
    start, end = stored_list(arrays, key)
    for place in range(start, min(start + (_ITEMS_AHEAD if words else _LOOK_AHEAD), end)):
        _prefetch_posted(arrays, place, words)
    _queue_stored(arrays, STORED, start, end, words)
    if arrays.widening[0] > 1:
        _queue_stored(arrays, WIDENED, start, end, words)
    _queue_overlay(arrays, arrays.overlay_roots[key], words)


@inner
def open_group_lists(arrays: Arrays, shards: int) -> None:
    """Each step is taken for all the matched keys, so that their lists wait for memory together."""
    request = arrays.request[0]
    keys = arrays.matched[: request["matched"]]
    # Visits in a row share their waits, but each list's last few may be in vain. Display waits less.
    share = 2 * request["limit"] // max(len(keys) * shards, 1)
    visits = min(max(share, _FEWEST_VISITS), _MOST_VISITS)
    request["visits_in_a_row"] = (visits + 1) // 2 if request["kind"] == DISPLAY else visits
    for key in keys:
        start, end = stored_list(arrays, key)
        for place in range(start, min(start + _LOOK_AHEAD + 1, end), _POSTINGS_IN_A_LINE):
            prefetch(arrays.postings, place)
        prefetch(arrays.overlay_roots, key)
    for key in keys:
        open_list(arrays, key, 0)


@inner
def _count_postings(arrays: Arrays, first: int, last: int) -> int:
    total = 0
    for term in arrays.covering_terms[first:last]:
        start, end = stored_list(arrays, find_key(arrays, ITEM_TERM_TAG | term))
        total += end - start
    return total


@inner
def open_item_lists(arrays: Arrays) -> None:
    """An item that may miss n words holds one of any n + 1, so only the rarest words' lists are opened."""
    request, order, keys = arrays.request[0], arrays.word_order, arrays.term_keys
    words, word, count = request["distinct_words"], 0, 0
    for place in range(words):
        first, last = body_of(arrays.covering_terms, word)
        order[place], word = _count_postings(arrays, first, last) << WORD_BITS | word, last
    sort_distinct(order, words)
    for rarer in range(words - request["words_needed"] + 1):
        first, last = body_of(arrays.covering_terms, order[rarer] & MOST_WORDS)
        for term in arrays.covering_terms[first:last]:
            keys[count] = find_key(arrays, ITEM_TERM_TAG | term) << WORD_BITS | rarer
            count += 1
    opened = 0
    for each in keys[: sort_distinct(keys, count)]:
        if each >> WORD_BITS != opened:
            opened = each >> WORD_BITS
            open_list(arrays, opened, words - (each & MOST_WORDS))


@inner
def _take_items(arrays: Arrays, start: int, end: int) -> int:
    """Goes on past items that show nothing, which costs less than queueing each. Gives where it stopped."""
    request, place = arrays.request[0], start
    queued, last = request["queue"], min(start + _MOST_VISITS, end)
    while place < last and request["queue"] == queued:
        prefetch(arrays.items, arrays.postings[min(place + _ITEMS_AHEAD, end - 1)]["group"])
        soon = arrays.items[arrays.postings[min(place + _ITEMS_AHEAD // 2, end - 1)]["group"]]
        prefetch(arrays.programs, soon["terms"])
        prefetch(arrays.programs, soon["terms"] + 8)
        visit_item(arrays, arrays.postings[place]["group"])
        place += 1
    return place


@inner
def _take_groups(arrays: Arrays, start: int, end: int) -> tuple[int, int]:
    """Visits the next few that pass their prechecks. Gives where it stopped, and how many it visited."""
    request, place, last, count = arrays.request[0], start, min(start + _MOST_IN_A_ROW, end), 0
    most = _MOST_VISITS if request["steps"] > _LONG_WALK else request["visits_in_a_row"]
    while place < last and count < most:
        prefetch(arrays.prechecks, arrays.postings[min(place + _LOOK_AHEAD, end - 1)]["group"])
        if may_pass(arrays, arrays.postings[place]["group"]):
            count = add_visit(arrays, count, arrays.postings[place]["group"], 0)
        place += 1
    visit_groups(arrays, count)
    return place, count


@inner
def take_stored(arrays: Arrays, start: int, end: int, words: int) -> int:
    """Takes some postings from the head of a list, and gives their cost in visits."""
    if words:
        place = _take_items(arrays, start, end)
        cost = place - start
    else:
        place, visits = _take_groups(arrays, start, end)
        cost = visits + (place - start) // _PRECHECKS_IN_A_VISIT
        is_out_of_time(arrays, cost - visits)
    _queue_stored(arrays, STORED, place, end, words)
    return cost


@inner
def _is_outgrown(arrays: Arrays, slot: int, words: int) -> bool:
    start, end = bounds_of(arrays.items[slot]["ads"]) if words else (0, 1)
    for place in range(start, end):
        group = arrays.ads[arrays.entries[place]]["group"] if words else slot
        if arrays.campaigns[arrays.prechecks[group]["campaign"]]["outgrown"]:
            return True
    return False


@inner
def take_widened(arrays: Arrays, start: int, end: int, words: int) -> None:
    """Runs ahead of the walk of a stored list, and visits only what belongs to outgrown campaigns.

    Passing over a posting costs little, so one raised campaign does not slow every lookup much.
    """
    last, count = min(start + WIDENED_IN_A_ROW, end), 0
    for place in range(start, last):
        _prefetch_posted(arrays, place, words)
    for posting in arrays.postings[start:last]:
        if _is_outgrown(arrays, posting["group"], words):
            count = _add_posted(arrays, count, posting["group"], words)
    visit_groups(arrays, count)
    _queue_stored(arrays, WIDENED, last, end, words)


@inner
def take_overlay(arrays: Arrays, node: int, slot: int, words: int) -> None:
    _queue_overlay(arrays, arrays.overlay_nodes[node]["left"], words)
    _queue_overlay(arrays, arrays.overlay_nodes[node]["right"], words)
    if slot > 0:
        visit_groups(arrays, _add_posted(arrays, 0, slot, words))
    elif campaign_passes(arrays, -slot):
        visit, serial = arrays.campaign_visits[-slot], arrays.request[0]["serial"]
        if visit["opened"] != serial:
            visit["opened"] = serial
            open_list(arrays, find_key(arrays, CAMPAIGN_TAG | -slot), 0)
