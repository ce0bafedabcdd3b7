"""The one priority queue of a lookup, holding both eligible ads and the heads of posting lists.

An ad comes out only when it is ahead of every posting left, so ads come out in their final order.
"""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner
from adindex.core.index.structures.symbols import sorts_before

# What an element is. Of equal bounds and ranks, a posting goes before an ad that it may equal.
STORED, WIDENED, OVERLAY, CANDIDATES, CANDIDATE, AD = range(6)
WORD_BITS = 24
MOST_WORDS = (1 << WORD_BITS) - 1


@inner
def tie_of(rank: int, what: int, words: int) -> int:
    """`words` is 0 but in a list of items, where it is the most of the query's words that they may cover."""
    return (rank << 3 | what) << WORD_BITS | words


@inner
def kind_of(tie: int) -> int:
    return tie >> WORD_BITS & 7


@inner
def is_ahead(arrays: Arrays, bound: float, tie: int, place: int, position: int) -> bool:
    other = arrays.queue[position]
    # With `and` and `or`, the processor would guess wrong at half of all comparisons.
    is_level = bound == other["bound"]
    if is_level & (tie == other["tie"]) & (kind_of(tie) == AD):
        return sorts_before(arrays.ad_ids, place, arrays.ad_ids, other["place"])
    return bool((bound > other["bound"]) | is_level & (tie < other["tie"]))


@inner
def push(arrays: Arrays, bound: float, tie: int, place: int, detail: int) -> None:
    request, queue = arrays.request[0], arrays.queue
    hole = request["queue"]
    request["queue"] += 1
    while hole and is_ahead(arrays, bound, tie, place, (hole - 1) >> 1):
        queue[hole] = queue[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    element = queue[hole]
    element["bound"], element["tie"], element["place"], element["detail"] = bound, tie, place, detail


@inner
def pop(arrays: Arrays) -> tuple[int, int, int, int]:
    """What the first element is, its place, its detail and its words."""
    request, queue = arrays.request[0], arrays.queue
    tie = queue[0]["tie"]
    first = kind_of(tie), int(queue[0]["place"]), int(queue[0]["detail"]), tie & MOST_WORDS
    request["queue"] -= 1
    size, hole = request["queue"], 0
    last = queue[size]
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        right = queue[child + 1]
        child += child + 1 < size and is_ahead(arrays, right["bound"], right["tie"], right["place"], child)
        if is_ahead(arrays, last["bound"], last["tie"], last["place"], child):
            break
        queue[hole] = queue[child]
        hole = child
    queue[hole] = last
    return first
