"""Writes a search's hits as a JSON array of ads, or of their payloads alone."""

import json

import numpy as np

from adindex.core.index.arrays import Arrays, Symbols
from adindex.core.index.jit import compiled_brief, inner, prefetch
from adindex.core.index.jit.array_types import shard_of
from adindex.core.index.layout import Bytes, Record
from adindex.core.index.structures.keyword_fields import keyword_payload
from adindex.core.index.structures.symbols import place_of
from adindex.serving.protocol.answer_size import MAX_ANSWER_BYTES
from adindex.serving.search.kernel.hits import MATCH_TYPE_NAMES, match_type_of
from adindex.serving.search.kernel.payloads import put, put_payload
from adindex.serving.search.kernel.python_api import arrays_at, bytes_at, content_of
from adindex.serving.search.kernel.time_limit import is_out_of_time


def _literal(text: str) -> Bytes:
    return np.frombuffer(text.encode(), np.uint8)


_AD_ID = _literal('{"ad_id":')
_AD_GROUP_ID = _literal(',"ad_group_id":')
_CAMPAIGN_ID = _literal(',"campaign_id":')
_ADVERTISER_ID = _literal(',"advertiser_id":')
_ITEM_ID = _literal(',"item_id":')
_KEYWORD_ID = _literal(',"keyword_id":')
_KEYWORD = _literal(',"keyword":')
_MATCH_TYPE = _literal(',"match_type":')
_MATCH_TYPE_TEXTS = tuple(map(json.dumps, MATCH_TYPE_NAMES))
_MATCH_TYPE_SIZES = np.array([len(text) for text in _MATCH_TYPE_TEXTS])
_MATCH_TYPE_NAMES = np.array([_literal(text.ljust(_MATCH_TYPE_SIZES.max())) for text in _MATCH_TYPE_TEXTS])
_BID = _literal(',"bid_micros":')
_QUALITY = _literal(',"quality":')
_SCORE = _literal(',"score":')
_PAYLOAD = _literal(',"payload":')
_RELEVANCE = _literal(',"relevance":')
_PRICE = _literal(',"price_micros":')
_NULL = _literal("null")
_ESCAPE = _literal("\\u00")
_HEX = _literal("0123456789abcdef")
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _ZERO = b'"\\, 0'
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_MOST_BESIDE_STRINGS = 450
_MOST_PER_ESCAPE = 6
_BYTES_IN_A_VISIT = 64


@inner
def _put_string(out: Bytes, size: int, symbols: Symbols, symbol: int) -> int:
    if not symbol:
        return put(out, size, _NULL)
    out[size] = _QUOTE
    size += 1
    start, end = place_of(symbols, symbol)
    for byte in symbols.text[start:end]:
        if byte < _SPACE or byte == _QUOTE or byte == _BACKSLASH:  # noqa: SIM109
            size = put(out, size, _ESCAPE) + 2
            out[size - 2], out[size - 1] = _HEX[byte >> 4], _HEX[byte & 15]
        else:
            out[size] = byte
            size += 1
    out[size] = _QUOTE
    return size + 1


@inner
def _put_integer(out: Bytes, size: int, number: int) -> int:
    end, rest = size, number
    while rest:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, size - 1, -1):
        out[place], number = _ZERO + number % 10, number // 10
    return end


@inner
def _put_double(out: Bytes, size: int, doubles: Bytes, place: int) -> tuple[int, int]:
    """Copies the element that follows `place` in a JSON array."""
    place += 1
    while doubles[place] != _COMMA and doubles[place] != _CLOSE_ARRAY:
        out[size] = doubles[place]
        size, place = size + 1, place + 1
    return size, place


@inner
def _length(symbols: Symbols, symbol: int) -> int:
    start, end = place_of(symbols, symbol) if symbol else (0, 0)
    prefetch(symbols.text, start)
    return end - start


@inner
def payloads_of(arrays: Arrays, hit: Record) -> tuple[int, int, int, int, int]:
    """In the order in which they are laid over each other."""
    ad = arrays.ads[hit["ad"]]
    group = arrays.ad_groups[ad["group"]]
    return (
        arrays.campaigns[group["campaign"]]["payload"],
        group["payload"],
        keyword_payload(arrays, hit["keyword"]),
        arrays.items[ad["item"]]["payload"],
        ad["payload"],
    )


@inner
def sizes_of(shard: Arrays, hit: Record) -> tuple[int, int]:
    """Of its ids and keyword, and of its payloads."""
    ad, payloads = shard.ads[hit["ad"]], 0
    names = (
        _length(shard.ad_ids, hit["ad"])
        + _length(shard.ad_group_ids, ad["group"])
        + _length(shard.campaign_ids, shard.ad_groups[ad["group"]]["campaign"])
        + _length(shard.advertiser_ids, hit["advertiser"])
        + _length(shard.item_ids, ad["item"])
        + _length(shard.keyword_ids, hit["keyword"])
        + _length(shard.texts, shard.keywords[hit["keyword"]]["text"])
    )
    for payload in payloads_of(shard, hit):
        payloads += _length(shard.texts, payload)
    return names, payloads


@inner
def _most_bytes(arrays: Arrays, count: int) -> tuple[int, int, int]:
    """For all the ads, and for any one of them. Also the size of their ids and keywords."""
    total, largest, all_names = 2, 0, 0
    for hit in arrays.hits[:count]:
        names, payloads = sizes_of(shard_of(arrays, hit["shard"]), hit)
        most = _MOST_BESIDE_STRINGS + _MOST_PER_ESCAPE * names + payloads
        total, largest, all_names = total + most, max(largest, most), all_names + names
    return total, largest, all_names


@inner
def _put_payloads(arrays: Arrays, size: int, hit: Record, merging: bool) -> int:
    shard = shard_of(arrays, hit["shard"])
    arrays.answer[size] = _OPEN_OBJECT
    size = first = size + 1
    for payload in payloads_of(shard, hit):
        if payload:
            size = put_payload(arrays, size, first, shard.texts, payload, merging)
    arrays.answer[size] = _CLOSE_OBJECT
    return size + 1


@inner
def _put_ad(arrays: Arrays, size: int, hit: Record, doubles: Bytes, place: int) -> tuple[int, int]:
    """Gives the new size, and the new place in `doubles`."""
    out, shard, keyword = arrays.answer, shard_of(arrays, hit["shard"]), hit["keyword"]
    ad = shard.ads[hit["ad"]]
    campaign, match_type = shard.ad_groups[ad["group"]]["campaign"], match_type_of(shard, keyword)
    size = _put_string(out, put(out, size, _AD_ID), shard.ad_ids, hit["ad"])
    size = _put_string(out, put(out, size, _AD_GROUP_ID), shard.ad_group_ids, ad["group"])
    size = _put_string(out, put(out, size, _CAMPAIGN_ID), shard.campaign_ids, campaign)
    size = _put_string(out, put(out, size, _ADVERTISER_ID), shard.advertiser_ids, hit["advertiser"])
    size = _put_string(out, put(out, size, _ITEM_ID), shard.item_ids, ad["item"])
    size = _put_string(out, put(out, size, _KEYWORD_ID), shard.keyword_ids, keyword)
    size = _put_string(out, put(out, size, _KEYWORD), shard.texts, shard.keywords[keyword]["text"])
    size = put(
        out, put(out, size, _MATCH_TYPE), _MATCH_TYPE_NAMES[match_type][: _MATCH_TYPE_SIZES[match_type]]
    )
    size = _put_integer(out, put(out, size, _BID), hit["bid"])
    size, place = _put_double(out, put(out, size, _QUALITY), doubles, place)
    size, place = _put_double(out, put(out, size, _SCORE), doubles, place)
    size = _put_payloads(arrays, put(out, size, _PAYLOAD), hit, True)
    if hit["relevance"] != 1:
        size, place = _put_double(out, put(out, size, _RELEVANCE), doubles, place)
    if arrays.request[0]["auction"]:
        size = _put_integer(out, put(out, size, _PRICE), hit["price"])
    out[size] = _CLOSE_OBJECT
    return size + 1, place


@compiled_brief
def write_json(address: int, count: int, doubles: int) -> int:
    """Writes one or more hits to `answer`, and gives the size, or else minus the room that it needs.

    Compiled code cannot print a double, so `doubles` is the `id` of `hit_doubles` as JSON. If it is 0, only
    the payloads are written, and only for a decoder: they may repeat a name, whose last value counts.
    It gives a size past the bound as soon as the answer is known to be too large, and 0 if time runs out.
    """
    arrays = arrays_at(address)
    total, largest, names = _most_bytes(arrays, count)
    room = min(total, MAX_ANSWER_BYTES + largest)
    if room > len(arrays.answer):
        return -room
    # Payloads are read even where `fields` leaves them out, so the size does not bound that work.
    reading = total // count // _BYTES_IN_A_VISIT if len(arrays.fields) else 0
    arrays.answer[0], size, place = _OPEN_ARRAY, 1, 0
    text, unwritten = (content_of(doubles), 0) if doubles else (bytes_at(0, 0), names)
    for hit in arrays.hits[:count]:
        if doubles:
            size, place = _put_ad(arrays, size, hit, text, place)
        else:
            size = _put_payloads(arrays, size, hit, False)
        arrays.answer[size] = _COMMA
        size += 1
        if size + unwritten > MAX_ANSWER_BYTES:
            return size + unwritten
        if reading and is_out_of_time(arrays, reading):
            return 0
    arrays.answer[size - 1] = _CLOSE_ARRAY
    return size
