"""What an ad group bids for the request at hand: its best keyword, and the adjustments that pass."""

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner, prefetch, trailing_zeros
from adindex.core.index.layout import Record
from adindex.core.index.packing import LOW_HALF
from adindex.core.index.score import adjusted_bid, bid_of
from adindex.core.index.structures.keyword_fields import keyword_match_type
from adindex.core.index.structures.sort import first_at_least
from adindex.core.index.structures.sorted_lists import bounds_of
from adindex.core.index.structures.symbols import sorts_before
from adindex.core.index.write.programs import body_of
from adindex.core.model.adjustments import MAX_PRODUCT
from adindex.serving.search.kernel.eligibility import is_targeted

# Keys share these few bytes, and one that is matched puts the lookup's serial in its byte.
MATCHED_HINTS = 1_024
_FEW_KEYWORDS = 62


@inner
def _outbids(arrays: Arrays, group: Record, keyword: int, other: int) -> bool:
    if bid_of(arrays, group, keyword) != bid_of(arrays, group, other):
        return bid_of(arrays, group, keyword) > bid_of(arrays, group, other)
    if keyword_match_type(arrays, keyword) != keyword_match_type(arrays, other):
        return keyword_match_type(arrays, keyword) < keyword_match_type(arrays, other)
    return sorts_before(arrays.keyword_ids, keyword, arrays.keyword_ids, other)


@inner
def note_matched(arrays: Arrays) -> None:
    for key in arrays.matched[: arrays.request[0]["matched"]]:
        arrays.matched_hints[key & MATCHED_HINTS - 1] = arrays.request[0]["serial"] & 255


@inner
def narrow_keywords(arrays: Arrays, group: Record) -> tuple[int, int]:
    """The part of `entries` in which a group's matching keywords lie. It asks memory for their records."""
    start, end = bounds_of(group["keywords"])
    if end - start > _FEW_KEYWORDS:
        return start, end
    likely, hint = 0, arrays.request[0]["serial"] & 255
    for place in range(start, end):
        likely |= (
            int(arrays.matched_hints[arrays.entries[place] >> 32 & MATCHED_HINTS - 1] == hint)
            << place - start
        )
    first = last = start + trailing_zeros(likely) if likely else end
    while likely:
        last = start + trailing_zeros(likely) + 1
        prefetch(arrays.keywords, arrays.entries[last - 1] & LOW_HALF)
        likely &= likely - 1
    return first, last


@inner
def best_keyword(arrays: Arrays, group: Record, place: int, end: int) -> int:
    """Of those in a part of `entries`."""
    entries, matched, count = arrays.entries, arrays.matched, arrays.request[0]["matched"]
    best = other = 0
    while place < end and other < count:
        key = entries[place] >> 32
        if key < matched[other]:
            place = first_at_least(entries, place + 1, end, matched[other] << 32)
        elif key > matched[other]:
            other = first_at_least(matched, other + 1, count, key)
        else:
            if not best or _outbids(arrays, group, entries[place] & LOW_HALF, best):
                best = entries[place] & LOW_HALF
            place += 1
    return best


@inner
def _passing_factor(arrays: Arrays, adjustments: int) -> float:
    place, end = body_of(arrays.programs, adjustments)
    place, product = place + 1, 1.0
    while place < end:
        if is_targeted(arrays, place + 1):
            product = min(product * float(np.int64(arrays.programs[place]).view(np.float64)), MAX_PRODUCT)
        _, place = body_of(arrays.programs, place + 1)
    return product


@inner
def _campaign_factor(arrays: Arrays, slot: int) -> float:
    adjustments, serial = arrays.campaigns[slot]["adjustments"], arrays.request[0]["serial"]
    if not adjustments:
        return 1.0
    known = arrays.campaign_factors[slot]
    if known["serial"] != serial:
        known["serial"], known["factor"] = serial, _passing_factor(arrays, adjustments)
    return float(known["factor"])


@inner
def eligible_bid(arrays: Arrays, group: Record, keyword: int) -> int:
    """The adjusted bid, or 0 if that is not above zero or is below the floor."""
    factors = _campaign_factor(arrays, group["campaign"]), _passing_factor(arrays, group["adjustments"])
    bid = adjusted_bid(bid_of(arrays, group, keyword), *factors)
    return bid if bid >= arrays.request[0]["floor_micros"] else 0
