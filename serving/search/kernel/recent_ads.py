"""Keeps the `Ad` objects of recent display answers, since a copy costs about half of a new one.

With no query to vary them, the same few ads win again and again. A copy takes the ids and the payload, and
is used only while the ad's records name the same symbols, whose texts never change. It takes the numbers too,
if those are still the hit's.
"""

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled_brief, inner
from adindex.core.index.jit.array_types import shard_of
from adindex.core.index.jit.precompile import PyObject
from adindex.core.index.layout import Record
from adindex.core.index.score import quality_of
from adindex.serving.search.kernel import python_api as python
from adindex.serving.search.kernel.ad_objects import PAYLOAD, SLOTS, TEXTS, WORDS_IN_AN_AD, new_ad
from adindex.serving.search.kernel.json_writer import payloads_of, sizes_of

MOST_KEPT = 100
"""Of one answer. A longer one would push out the ads that do win again."""
_PLACES = 1 << 12
_MOST_BYTES = 1_000
# In `kept`, in place of an object.
_SEEN_ONCE, _UNFIT = 0, -1
_NO_PRICE = -1


def prepare_recent_ads(arrays: Arrays) -> list[object]:
    """Gives the list that owns the objects."""
    arrays.replace("recent_ads", np.zeros(_PLACES, arrays.recent_ads.dtype))
    return [None] * _PLACES


@inner
def _place_of(hit: Record) -> int:
    # The ads that win have low slots in every shard, so the shards start at different places.
    return int(hit["ad"] + 1_009 * hit["shard"] & _PLACES - 1)


@inner
def _claim_place(arrays: Arrays, hit: Record) -> bool:
    """Says whether the place was the hit's already."""
    shard, entry = shard_of(arrays, hit["shard"]), arrays.recent_ads[_place_of(hit)]
    ad, payloads = shard.ads[hit["ad"]], payloads_of(shard, hit)
    symbols = (
        hit["shard"] << 32 | hit["ad"],
        ad["group"] << 32 | ad["item"],
        shard.ad_groups[ad["group"]]["campaign"] << 32 | hit["advertiser"],
        payloads[0] << 32 | payloads[1],
        payloads[3] << 32 | payloads[4],
    )
    differences, noted = 0, entry["symbols"]
    for place in range(len(symbols)):
        differences, noted[place] = differences | noted[place] ^ symbols[place], symbols[place]
    if differences:
        entry["kept"] = _SEEN_ONCE
    return not differences


@inner
def _copy(arrays: Arrays, hit: Record, original: int) -> int:
    theirs = python.words_at(original, WORDS_IN_AN_AD)
    made = new_ad(arrays, hit, python.new_dict_like(theirs[PAYLOAD]))
    ours = python.words_at(made, WORDS_IN_AN_AD)
    for field in range(TEXTS):
        ours[SLOTS[field]] = python.new_reference(theirs[SLOTS[field]])
    return made


@inner
def _numbers_of(arrays: Arrays, hit: Record) -> tuple[int, int, float, float]:
    """Its relevance is 1, as in every display lookup."""
    price = hit["price"] if arrays.request[0]["auction"] else _NO_PRICE
    return hit["bid"], price, quality_of(shard_of(arrays, hit["shard"]).ads[hit["ad"]]), hit["score"]


@inner
def _copy_with_numbers(original: int) -> int:
    theirs = python.words_at(original, WORDS_IN_AN_AD)
    payload, made = python.new_dict_like(theirs[PAYLOAD]), python.new_instance(python.type_of(original))
    ours = python.words_at(made, WORDS_IN_AN_AD)
    for slot in SLOTS:
        ours[slot] = payload if slot == PAYLOAD else python.new_reference(theirs[slot])
    return made


@inner
def _is_fit(arrays: Arrays, hit: Record, ad: int) -> bool:
    """Copies of a payload share its values, so none of those may be one that a caller can change."""
    names, payloads = sizes_of(shard_of(arrays, hit["shard"]), hit)
    payload, cursor = python.words_at(ad, WORDS_IN_AN_AD)[PAYLOAD], 0
    for _ in range(python.size_of(payload)):
        _, value, cursor = python.next_member(payload, cursor)
        if python.type_of(value) == python.dict_type() or python.type_of(value) == python.list_type():
            return False
    return names + payloads <= _MOST_BYTES


@compiled_brief
def recall_ads(address: int, count: int, ads: PyObject) -> bool:
    """If every hit's ad is kept, fills the list `ads` with copies."""
    arrays = python.arrays_at(address)
    for hit in arrays.hits[:count]:
        if not _claim_place(arrays, hit) or arrays.recent_ads[_place_of(hit)]["kept"] <= _SEEN_ONCE:
            return False
    for place in range(count):
        hit = arrays.hits[place]
        entry = arrays.recent_ads[_place_of(hit)]
        is_same = (entry["bid"], entry["price"], entry["quality"], entry["score"]) == _numbers_of(arrays, hit)
        kept = entry["kept"]
        python.replace_item(ads, place, _copy_with_numbers(kept) if is_same else _copy(arrays, hit, kept))
    return True


@compiled_brief
def keep_ads(address: int, count: int, ads: PyObject, owner: PyObject) -> None:
    """Keeps a copy of each new ad that has been seen before. `ads` and `owner` are lists."""
    arrays = python.arrays_at(address)
    for place in range(count):
        hit, ad = arrays.hits[place], python.item_of(ads, place)
        entry = arrays.recent_ads[_place_of(hit)]
        if _claim_place(arrays, hit) and entry["kept"] == _SEEN_ONCE:
            entry["kept"] = _copy(arrays, hit, ad) if _is_fit(arrays, hit, ad) else _UNFIT
            entry["bid"], entry["price"], entry["quality"], entry["score"] = _numbers_of(arrays, hit)
            if entry["kept"] != _UNFIT:
                python.replace_item(owner, _place_of(hit), entry["kept"])
