"""Takes ads in their final order, applies the caps, and prices the ads that remain."""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner, prefetch
from adindex.core.index.jit.array_types import shard_of
from adindex.core.index.layout import Record
from adindex.core.index.packing import LOW_HALF, SEARCH, SECOND_PRICE
from adindex.core.index.score import quality_of
from adindex.core.index.structures.keyword_fields import keyword_match_type
from adindex.core.index.structures.symbols import find_symbol, place_of
from adindex.core.model.tables import MATCH_TYPES
from adindex.serving.protocol import auction
from adindex.serving.search.kernel.queue import pop

second_price = inner(auction.second_price)

MATCH_TYPE_NAMES = (None, *MATCH_TYPES, "auto")
_AUTO = len(MATCH_TYPE_NAMES) - 1


@inner
def match_type_of(shard: Arrays, keyword: int) -> int:
    is_automatic = shard.request[0]["kind"] == SEARCH and not keyword
    return _AUTO if is_automatic else keyword_match_type(shard, keyword)


@inner
def _identity(arrays: Arrays, number: int, slot: int, is_item: bool) -> int:
    """Of an item or an advertiser, in any shard: the first shard that knows its id << 32 | its slot there."""
    own = shard_of(arrays, number).item_ids if is_item else shard_of(arrays, number).advertiser_ids
    for earlier in range(number):
        symbols = shard_of(arrays, earlier).item_ids if is_item else shard_of(arrays, earlier).advertiser_ids
        start, end = place_of(own, slot)
        found = find_symbol(symbols, own.text, start, end)
        if found:
            return earlier << 32 | found
    return number << 32 | slot


@inner
def _count(arrays: Arrays, identity: int, is_item: bool) -> int:
    shard = shard_of(arrays, identity >> 32)
    counter = (shard.item_counts if is_item else shard.advertiser_counts)[identity & LOW_HALF]
    if counter["serial"] != shard.request[0]["serial"]:
        counter["serial"], counter["count"] = shard.request[0]["serial"], 0
    counter["count"] += 1
    return int(counter["count"])


@inner
def _add_hit(arrays: Arrays, number: int, slot: int, offer: Record, score: float) -> Record:
    request, shard = arrays.request[0], shard_of(arrays, number)
    hit, doubles, ad = arrays.hits[request["hits"]], request["hit_doubles"], shard.ads[slot]
    hit["shard"], hit["ad"], hit["keyword"] = number, slot, offer["keyword"]
    hit["bid"] = hit["price"] = offer["bid"]
    hit["relevance"], hit["score"] = offer["relevance"], score
    arrays.hit_doubles[doubles] = quality_of(ad)
    arrays.hit_doubles[doubles + 1] = score
    arrays.hit_doubles[doubles + 2] = offer["relevance"]
    request["hit_doubles"] += 2 if offer["relevance"] == 1 else 3
    request["hits"] += 1
    prefetch(shard.ad_ids.ends, slot)
    prefetch(shard.ad_group_ids.ends, ad["group"])
    prefetch(shard.campaign_ids.ends, shard.ad_groups[ad["group"]]["campaign"])
    prefetch(shard.item_ids.ends, ad["item"])
    prefetch(shard.keyword_ids.ends, offer["keyword"])
    prefetch(shard.texts.ends, ad["payload"])
    prefetch(shard.texts.ends, shard.keywords[offer["keyword"]]["text"])
    return hit


@inner
def take_ad(arrays: Arrays, number: int) -> bool:
    """Takes that shard's first ad, and says whether the answer is complete.

    With second prices, that takes the runner-up too.
    """
    request, shard = arrays.request[0], shard_of(arrays, number)
    score = shard.queue[0]["bound"]
    _, slot, offer, _ = pop(shard)
    ad = shard.ads[slot]
    cap = request["max_per_item"] if ad["item"] else 0
    if cap and _count(arrays, _identity(arrays, number, ad["item"], True), True) > cap:
        return False
    advertiser = shard.campaigns[shard.ad_groups[ad["group"]]["campaign"]]["advertiser"]
    cap, is_priced = request["max_per_advertiser"], request["auction"] == SECOND_PRICE
    bidder = _identity(arrays, number, advertiser, False) if cap or is_priced else 0
    if cap:
        # By its copy of the count, the shard passes over the groups of an advertiser that is full.
        count, copy = _count(arrays, bidder, False), shard.advertiser_counts[advertiser]
        copy["serial"], copy["count"] = shard.request[0]["serial"], count
        if count > cap:
            return False
    if request["hits"] < request["limit"]:
        hit = _add_hit(arrays, number, slot, shard.offers[offer], score)
        hit["advertiser"], hit["bidder"] = advertiser, bidder
        return bool(request["hits"] == request["limit"] and not is_priced)
    if bidder == arrays.hits[request["hits"] - 1]["bidder"]:
        return False
    request["runner_up"] = score
    return True


@inner
def set_second_prices(arrays: Arrays) -> None:
    request = arrays.request[0]
    rival = request["runner_up"]
    for place in range(request["hits"] - 1, -1, -1):
        hit = arrays.hits[place]
        quality = quality_of(shard_of(arrays, hit["shard"]).ads[hit["ad"]])
        hit["price"] = second_price(hit["bid"], quality, hit["relevance"], rival, request["floor_micros"])
        if place and arrays.hits[place - 1]["bidder"] != hit["bidder"]:
            rival = hit["score"]
