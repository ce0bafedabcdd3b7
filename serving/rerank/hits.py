"""Compiled code that reads the features of a search's hits, and ranks the hits by their click rates.

Each function takes a *source* for each feature or input, and a list of their names. An attribute's is its
symbol. Objects come as their `id`, and the arrays as their `address`, which are the quickest to pass.
"""

import numpy as np

from adindex.analytics.click_model.scoring import Floats, Usual, add_crosses, hash_text, key_of, rate_all
from adindex.core.index.arrays import Arrays, Symbols
from adindex.core.index.jit import compiled_brief, inner, prefetch
from adindex.core.index.jit.array_types import shard_of
from adindex.core.index.layout import Bytes, Ints, Record, Records
from adindex.core.index.packing import FACT_BITS
from adindex.core.index.score import score
from adindex.core.index.structures.symbols import find_symbol, place_of, prefetch_text, sorts_before
from adindex.serving.protocol import auction
from adindex.serving.search.kernel.python_api import (
    arrays_at,
    bytes_at,
    item_of,
    new_float,
    new_reference,
    utf8_of,
)
from adindex.serving.tickets.python_objects import give_field, member_of, slots_of

# The first six are ID_FIELDS.
AD, AD_GROUP, CAMPAIGN, ADVERTISER, ITEM, KEYWORD, ATTRIBUTE, REQUEST, FILLED_IN = range(9)
END, NEXT_VALUE = 0xFF, 0xFE
"""Neither byte occurs in UTF-8."""
QUALITY, CLICK_RATE = slots_of("quality", "click_rate")

second_price = inner(auction.second_price)


@inner
def _symbols_of(arrays: Arrays, source: int) -> Symbols:
    if source == AD:
        return arrays.ad_ids  # type: ignore[no-any-return]
    if source == AD_GROUP:
        return arrays.ad_group_ids  # type: ignore[no-any-return]
    if source == CAMPAIGN:
        return arrays.campaign_ids  # type: ignore[no-any-return]
    if source == ADVERTISER:
        return arrays.advertiser_ids  # type: ignore[no-any-return]
    return arrays.item_ids if source == ITEM else arrays.keyword_ids  # type: ignore[no-any-return]


@inner
def _slot_of(arrays: Arrays, hit: Record, source: int) -> int:
    ad = arrays.ads[hit["ad"]]
    if source == AD:
        return int(hit["ad"])
    if source == AD_GROUP:
        return int(ad["group"])
    if source == CAMPAIGN:
        return int(arrays.ad_groups[ad["group"]]["campaign"])
    if source == ADVERTISER:
        return int(hit["advertiser"])
    return int(ad["item"] if source == ITEM else hit["keyword"])


@inner
def _facts_in(sets: Ints, attribute_set: int, attribute: int) -> tuple[int, int]:
    start, last = attribute_set + 1, attribute_set + 1 + (sets[attribute_set] >> 1)
    while start < last and sets[start] >> FACT_BITS < attribute:
        start += 1
    end = start
    while end < last and sets[end] >> FACT_BITS == attribute:
        end += 1
    return start, end


@inner
def facts_of(arrays: Arrays, hit: Record, attribute: int) -> tuple[int, int]:
    """Where they lie in `programs`. As in a filter, the ad's own value hides its item's."""
    ad = arrays.ads[hit["ad"]]
    start, end = _facts_in(arrays.programs, ad["attributes"], attribute)
    if start < end:
        return start, end
    return _facts_in(arrays.programs, arrays.items[ad["item"]]["attributes"], attribute)


@inner
def prefetch_attributes(arrays: Arrays, count: int) -> None:
    for hit in arrays.hits[:count]:
        shard = shard_of(arrays, hit["shard"])
        prefetch(shard.programs, shard.ads[hit["ad"]]["attributes"])
        prefetch(shard.programs, shard.items[shard.ads[hit["ad"]]["item"]]["attributes"])


@inner
def value_of(arrays: Arrays, place: int) -> tuple[int, int]:
    """Where a fact's value lies in the text of `values`, without the prefix of its symbol."""
    symbol = arrays.programs[place] & ((1 << FACT_BITS) - 1)
    start, end = place_of(arrays.values, symbol) if symbol else (0, 1)
    return start + 1, end


@inner
def _fill_ids(arrays: Arrays, term: int, source: int, keys: Ints) -> None:
    # A text is two loads away, so each of them is begun for all the hits at once.
    for column in range(len(keys)):
        shard = shard_of(arrays, arrays.hits[column]["shard"])
        keys[column] = _slot_of(shard, arrays.hits[column], source)
        prefetch(_symbols_of(shard, source).ends, keys[column])
    for column in range(len(keys)):
        symbols = _symbols_of(shard_of(arrays, arrays.hits[column]["shard"]), source)
        prefetch_text(symbols, keys[column])
    for column in range(len(keys)):
        symbols = _symbols_of(shard_of(arrays, arrays.hits[column]["shard"]), source)
        start, end = place_of(symbols, keys[column]) if keys[column] else (0, 0)
        keys[column] = key_of(term, hash_text(symbols.text, start, end))


@inner
def _fill_attributes(arrays: Arrays, term: int, name: Bytes, keys: Ints) -> None:
    number, attribute = -1, 0
    for column in range(len(keys)):
        hit, hashed = arrays.hits[column], 0
        shard = shard_of(arrays, hit["shard"])
        if hit["shard"] != number:
            number, attribute = hit["shard"], find_symbol(shard.attribute_names, name, 0, len(name))
        first, last = facts_of(shard, hit, attribute)
        for place in range(first, last):
            start, end = value_of(shard, place)
            hashed += hash_text(shard.values.text, start, end)
        keys[column] = key_of(term, hashed)


@compiled_brief
def rate_hits(
    address: int,
    sources: Ints,
    names: int,
    request: int,
    table: Records,
    usual: Usual,
    terms: Records,
    intercept: float,
    keys: Ints,
) -> Floats:
    """Fills `keys`, which has a column for each hit, and gives the hits' click rates.

    `request` has the text of the request's features by name.
    """
    arrays, rates = arrays_at(address), np.empty(keys.shape[1])
    if not len(rates):
        return rates
    prefetch_attributes(arrays, len(rates))
    for term in range(len(sources)):
        if sources[term] == REQUEST:
            value = member_of(request, item_of(names, term))
            text = utf8_of(value) if value else bytes_at(request, 0)
            key = key_of(term, hash_text(text, 0, len(text)))
            for column in range(len(rates)):
                keys[term, column] = key
        elif sources[term] == ATTRIBUTE:
            _fill_attributes(arrays, term, utf8_of(item_of(names, term)), keys[term])
        elif sources[term] != FILLED_IN:
            _fill_ids(arrays, term, sources[term], keys[term])
    add_crosses(terms, keys)
    rate_all(table, usual, terms, intercept, keys, np.empty(len(rates), np.int64), rates)
    return rates


@inner
def _is_ahead(arrays: Arrays, hit: Record, other: Record) -> bool:
    if hit["score"] != other["score"]:
        return bool(hit["score"] > other["score"])
    ours, theirs = shard_of(arrays, hit["shard"]), shard_of(arrays, other["shard"])
    return sorts_before(ours.ad_ids, hit["ad"], theirs.ad_ids, other["ad"])


@inner
def _has_same_advertiser(arrays: Arrays, hit: Record, other: Record) -> bool:
    if hit["shard"] == other["shard"]:
        return bool(hit["advertiser"] == other["advertiser"])
    ours, theirs = (
        shard_of(arrays, hit["shard"]).advertiser_ids,
        shard_of(arrays, other["shard"]).advertiser_ids,
    )
    start, end = place_of(ours, hit["advertiser"])
    return bool(find_symbol(theirs, ours.text, start, end) == other["advertiser"])


@compiled_brief
def rank_hits(address: int, rates: Floats, limit: int, has_second_prices: bool) -> Floats:
    """Does to the hits what `rank_by_click_rate` does to ads, and gives the rates of those that remain."""
    arrays = arrays_at(address)
    hits, kept = np.empty_like(arrays.hits[: len(rates)]), np.empty(min(len(rates), limit))
    # Only a second price looks past the ads that remain. The last place takes those that drop out.
    count = len(rates) if has_second_prices else len(kept)
    order = np.empty(count + 1, np.int64)
    for column in range(len(rates)):
        hits[column] = arrays.hits[column]
        hit, place = hits[column], min(column, count)
        hit["score"] = score(hit["bid"], rates[column], hit["relevance"])
        while place and _is_ahead(arrays, hit, hits[order[place - 1]]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = column
    rival = 0.0
    for place in range(count - 1, -1, -1):
        hit, rate = hits[order[place]], rates[order[place]]
        if place < limit:
            if has_second_prices:
                floor = arrays.request[0]["floor_micros"]
                hit["price"] = second_price(hit["bid"], rate, hit["relevance"], rival, floor)
            arrays.hits[place] = hit
            kept[place] = rate
        if has_second_prices and place and not _has_same_advertiser(arrays, hit, hits[order[place - 1]]):
            rival = hit["score"]
    return kept


@compiled_brief
def give_rates(ads: int, rates: Floats) -> None:
    """Makes each ad's rate its `click_rate` and its `quality`."""
    for place in range(len(rates)):
        rate = new_float(rates[place])
        give_field(item_of(ads, place), QUALITY, new_reference(rate))
        give_field(item_of(ads, place), CLICK_RATE, rate)


@inner
def _put(out: Bytes, size: int, text: Bytes, start: int, end: int, closing: int) -> int:
    if size + end - start < len(out):
        for place in range(start, end):
            out[size + place - start] = text[place]
        out[size + end - start] = closing
    return size + end - start + 1


@compiled_brief
def write_values(address: int, count: int, sources: Ints, names: int, out: Bytes) -> int:
    """Writes an input's value for each hit, then the next input's. Gives the size, even if `out` is shorter.

    END closes each value, and NEXT_VALUE stands between those of a list.
    """
    arrays, size = arrays_at(address), 0
    for number in range(len(sources)):
        source, name = sources[number], utf8_of(item_of(names, number))
        for hit in arrays.hits[:count]:
            shard = shard_of(arrays, hit["shard"])
            if source == ATTRIBUTE:
                first, last = facts_of(shard, hit, find_symbol(shard.attribute_names, name, 0, len(name)))
                for place in range(first, last):
                    low, high = value_of(shard, place)
                    size = _put(
                        out, size, shard.values.text, low, high, END if place == last - 1 else NEXT_VALUE
                    )
                if first == last:
                    size = _put(out, size, out, 0, 0, END)
            else:
                symbols, slot = _symbols_of(shard, source), _slot_of(shard, hit, source)
                low, high = place_of(symbols, slot) if slot else (0, 0)
                size = _put(out, size, symbols.text, low, high, END)
    return size
