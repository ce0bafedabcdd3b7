"""Makes a search's hits into `Ad` objects."""

import numpy as np

from adindex.core.index.arrays import Arrays, Symbols
from adindex.core.index.jit import compiled_brief, inner
from adindex.core.index.jit.array_types import shard_of
from adindex.core.index.jit.precompile import PyObject
from adindex.core.index.layout import Record
from adindex.core.index.score import quality_of
from adindex.core.index.structures.symbols import place_of
from adindex.serving.protocol.messages import Ad
from adindex.serving.search.kernel.hits import MATCH_TYPE_NAMES, match_type_of
from adindex.serving.search.kernel.python_api import (
    address_of,
    arrays_at,
    find_slots,
    item_of,
    new_float,
    new_instance,
    new_int,
    new_reference,
    new_str,
    none,
    replace_item,
    words_at,
)

# Compiled code is cached and addresses differ between runs, so it finds these in `python_objects`.
# An encoder leaves out a relevance of 1 only if it is the very object that is the default.
_OBJECTS = (Ad, Ad.__struct_defaults__[0], *MATCH_TYPE_NAMES)
_AD, _ONE, _MATCH_TYPES = range(3)
WORDS_IN_AN_AD = Ad.__basicsize__ // 8
_MADE_TEXTS = 256
# Filling them costs far less than a call of `Ad` does.
SLOTS = find_slots(Ad)
TEXTS = Ad.__struct_fields__.index("match_type")
PAYLOAD = SLOTS[Ad.__struct_fields__.index("payload")]
_LATER_SLOTS = SLOTS[Ad.__struct_fields__.index("price_micros") + 1 :]


def prepare_objects(arrays: Arrays) -> None:
    arrays.replace("python_objects", np.array([id(each) for each in _OBJECTS]))
    arrays.reserve("made_texts", _MADE_TEXTS)


@inner
def _text(arrays: Arrays, symbols: Symbols, symbol: int) -> int:
    """An answer's ads often have an owner or a keyword in common, and then share its text."""
    if not symbol:
        return new_reference(none())
    start, end = place_of(symbols, symbol)
    address = address_of(symbols.text) + start
    earlier = arrays.made_texts[address & _MADE_TEXTS - 1]
    if earlier["address"] == address:
        return new_reference(earlier["object"])
    earlier["address"], earlier["object"] = address, new_str(address, end - start)
    return int(earlier["object"])


@inner
def new_ad(arrays: Arrays, hit: Record, payload: int) -> int:
    """It takes over the reference to `payload`. The caller must fill in its first TEXTS fields."""
    shard, existing = shard_of(arrays, hit["shard"]), arrays.python_objects
    ad, made = shard.ads[hit["ad"]], new_instance(existing[_AD])
    words, relevance = words_at(made, WORDS_IN_AN_AD), hit["relevance"]
    words[SLOTS[7]] = new_reference(existing[_MATCH_TYPES + match_type_of(shard, hit["keyword"])])
    words[SLOTS[8]] = new_int(hit["bid"])
    words[SLOTS[9]] = new_float(quality_of(ad))
    words[SLOTS[10]] = new_float(hit["score"])
    words[PAYLOAD] = payload
    words[SLOTS[12]] = new_reference(existing[_ONE]) if relevance == 1 else new_float(relevance)
    words[SLOTS[13]] = new_int(hit["price"]) if arrays.request[0]["auction"] else new_reference(none())
    for slot in _LATER_SLOTS:
        words[slot] = new_reference(none())
    return made


@inner
def _make_ad(arrays: Arrays, hit: Record, payload: int) -> int:
    shard, made = shard_of(arrays, hit["shard"]), new_ad(arrays, hit, new_reference(payload))
    ad, words = shard.ads[hit["ad"]], words_at(made, WORDS_IN_AN_AD)
    words[SLOTS[0]] = _text(arrays, shard.ad_ids, hit["ad"])
    words[SLOTS[1]] = _text(arrays, shard.ad_group_ids, ad["group"])
    words[SLOTS[2]] = _text(arrays, shard.campaign_ids, shard.ad_groups[ad["group"]]["campaign"])
    words[SLOTS[3]] = _text(arrays, shard.advertiser_ids, hit["advertiser"])
    words[SLOTS[4]] = _text(arrays, shard.item_ids, ad["item"])
    words[SLOTS[5]] = _text(arrays, shard.keyword_ids, hit["keyword"])
    words[SLOTS[6]] = _text(arrays, shard.texts, shard.keywords[hit["keyword"]]["text"])
    return made


@compiled_brief
def make_ads(address: int, count: int, payloads: PyObject) -> None:
    """`payloads` is a list with each hit's payload. The ads take their places."""
    arrays = arrays_at(address)
    for place in range(_MADE_TEXTS):
        arrays.made_texts[place]["address"] = arrays.made_texts[place]["object"] = 0
    for place in range(count):
        replace_item(payloads, place, _make_ad(arrays, arrays.hits[place], item_of(payloads, place)))
