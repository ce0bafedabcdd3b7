"""Notes what a tracked lookup saw, for its tickets to carry to the warehouse."""

from collections.abc import Sequence

import msgspec

from adindex.analytics.events.tickets import END_OF_REQUEST
from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled_brief, inner
from adindex.core.index.jit.array_types import shard_of
from adindex.core.index.layout import Bytes, Record
from adindex.core.index.structures.symbols import find_symbol
from adindex.core.times import MINUTE
from adindex.serving.protocol.messages import Ad, Lookup
from adindex.serving.rerank.hits import facts_of, prefetch_attributes, value_of
from adindex.serving.rerank.values import RequestValues, folded_user, symbol_of
from adindex.serving.search.kernel.python_api import (
    address_of,
    arrays_at,
    bytes_at,
    content_of,
    item_of,
    new_bytes,
    none,
    release,
    size_of,
    stack_bytes,
    str_type,
    type_of,
    utf8_of,
)
from adindex.serving.tickets.python_objects import call_with, copy, give_field, member_of, slots_of

# With more, a ticket could pass the length that an event allows.
MOST_BYTES = 2_048
_encode = msgspec.json.Encoder().encode
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _START_OF_LIST, _END_OF_LIST = b'"\\, []'
_ESCAPE, _DIGITS = tuple(b"\\u00"), tuple(b"0123456789abcdef")
(FEATURES,) = slots_of("features")
# What `_record_hits` is given. The last three have each input's key, and then the start of its JSON.
_ENCODE, _OF_USER, _OF_CONTEXT, _OF_ITEM = range(4)


class Recorder:
    """It writes JSON of the values as they were given, and leaves it to training to read them.

    It leaves out what a ticket has anyway: the ids, the query and the position.
    """

    def __init__(self, inputs: Sequence[str]) -> None:
        request = RequestValues(inputs)
        self._has_time = request.has_time
        self._is_personal = bool(request.of_user or request.of_context)
        of_item = {name: symbol_of(name).encode() for name in inputs if name.startswith("item.")}
        members = (
            [part for name, key in keys.items() for part in (key, _encode(name) + b":")]
            for keys in (request.of_user, request.of_context, of_item)
        )
        self._objects = [_encode, *members]
        self.record(Arrays(), [], Lookup(), 0, None)  # Compiles now, so that no lookup waits for it.

    def record(
        self, arrays: Arrays, ads: list[Ad], lookup: Lookup, at: int, user_id: str | int | None
    ) -> None:
        """`ads` are the hits. A lookup with no `context` leaves those inputs to the impression's event."""
        first, user = b'"at":%d,' % (at // MINUTE) if self._has_time else b"", folded_user(lookup)
        if user_id is not None and self._is_personal:  # Forgetting the user must find the record.
            first += b'"user_id":%b,' % _encode(str(user_id))
        _record_hits(arrays.address, id(ads), id(self._objects), id(first), id(user), id(lookup.context))


@inner
def _put(out: Bytes, size: int, byte: int) -> int:
    out[min(size, MOST_BYTES)] = byte
    return size + 1


@inner
def _put_bytes(out: Bytes, size: int, given: int) -> int:
    content = content_of(given)
    if size + len(content) <= MOST_BYTES:
        copy(address_of(out) + size, address_of(content), len(content))
    return size + len(content)


@inner
def _put_string(out: Bytes, size: int, text: Bytes) -> int:
    size = _put(out, size, _QUOTE)
    for byte in text:
        if byte < _SPACE or byte in (_QUOTE, _BACKSLASH):
            for each in _ESCAPE:
                size = _put(out, size, each)
            size = _put(out, _put(out, size, _DIGITS[byte >> 4]), _DIGITS[byte & 15])
        else:
            size = _put(out, size, byte)
    return _put(out, size, _QUOTE)


@inner
def _put_value(out: Bytes, size: int, value: int, encode: int) -> int:
    if not value or type_of(value) == str_type():
        return _put_string(out, size, utf8_of(value) if value else bytes_at(encode, 0))
    encoded = call_with(encode, value)
    if not encoded:  # A lookup's values have been checked.
        raise MemoryError
    size = _put_bytes(out, size, encoded)
    release(encoded)
    return size


@inner
def _put_members(out: Bytes, size: int, given: int, inputs: int, encode: int) -> int:
    for place in range(0, size_of(inputs), 2):
        size = _put_bytes(out, size, item_of(inputs, place + 1))
        size = _put(out, _put_value(out, size, member_of(given, item_of(inputs, place)), encode), _COMMA)
    return size


@inner
def _put_attributes(out: Bytes, size: int, shard: Arrays, hit: Record, inputs: int) -> int:
    for place in range(0, size_of(inputs), 2):
        name = content_of(item_of(inputs, place))
        size = _put(out, _put_bytes(out, size, item_of(inputs, place + 1)), _START_OF_LIST)
        first, last = facts_of(shard, hit, find_symbol(shard.attribute_names, name, 0, len(name)))
        for fact in range(first, last):
            low, high = value_of(shard, fact)
            size = _put(out, size, _COMMA) if fact > first else size
            size = _put_string(out, size, shard.values.text[low:high])
        size = _put(out, _put(out, size, _END_OF_LIST), _COMMA)
    return size


@compiled_brief
def _record_hits(address: int, ads: int, objects: int, first: int, user: int, context: int) -> None:
    """Sets each ad's `features`, without a part that is too long."""
    arrays, count, out = arrays_at(address), size_of(ads), bytes_at(stack_bytes(), MOST_BYTES + 1)
    encode, of_item = item_of(objects, _ENCODE), item_of(objects, _OF_ITEM)
    prefetch_attributes(arrays, count if size_of(of_item) else 0)
    shared = _put_members(out, _put_bytes(out, 0, first), user, item_of(objects, _OF_USER), encode)
    if context != none():
        shared = _put_members(out, shared, context, item_of(objects, _OF_CONTEXT), encode)
    shared = _put(out, shared if shared < MOST_BYTES else 0, END_OF_REQUEST)
    for place in range(count):
        hit = arrays.hits[place]
        size = _put_attributes(out, shared, shard_of(arrays, hit["shard"]), hit, of_item)
        features = new_bytes(address_of(out), size if size <= MOST_BYTES else shared)
        give_field(item_of(ads, place), FEATURES, features)
