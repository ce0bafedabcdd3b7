"""Checks a lookup against the limits that its type cannot state, and encodes it for the kernel."""

from collections.abc import Collection
from itertools import product
from typing import cast

import msgspec
import numpy as np

from adindex.core.errors import InputError
from adindex.core.index.arrays import Arrays
from adindex.core.index.index import Index
from adindex.core.index.jit.precompile import precompile
from adindex.core.index.packing import SYMBOL_PREFIX
from adindex.core.index.structures.symbols import find_all
from adindex.core.index.write.programs import ordinal_of
from adindex.core.model.targeting import LONGEST_NAME, Rule, fold_text, fold_value, number_of
from adindex.core.text.coverage import Coverage
from adindex.serving.protocol.arguments import as_texts, checked
from adindex.serving.protocol.messages import MAX_VALUES, Lookup, Value, too_many
from adindex.serving.search.filters import compile_filter, read_filter
from adindex.serving.search.kernel.candidates import UNREADABLE, read_candidates
from adindex.serving.search.kernel.lattice import END_OF_SECTION, END_OF_STRING
from adindex.serving.search.kernel.plain_user import encode_plain_user
from adindex.serving.search.query_encoder import QueryEncoder

_END, _SECTION = bytes([END_OF_STRING]), bytes([END_OF_SECTION])
_NUL_TO_END = bytes.maketrans(b"\0", _END)
_MAX_CACHED_VALUES = 1 << 15
_MAX_CACHED_BYTES = 200


class RequestEncoder:
    def __init__(self, index: Index) -> None:
        self._arrays = index.arrays
        self._shards = [index.arrays]
        self._encode_query = QueryEncoder(index).encode
        self._encode_plain_user = precompile(encode_plain_user)
        self._coverage = Coverage(index.reader)
        self._used = self._arrays.used
        self._set_filter([])
        self._fields: list[str] | None = None
        self._excluding_items = False
        self._room_for_terms = 0

    def include(self, shard: Arrays) -> None:
        """Neither it nor this one may have been asked anything but an empty lookup."""
        self._shards.append(shard)

    def encode(self, lookup: Lookup) -> tuple[bytes, bytes]:
        """Gives the lookup's strings and its query's covering terms. Its lists go in the working memory."""
        user = lookup.user or b""
        if not isinstance(user, bytes):  # As `encode_user` does, with two calls fewer.
            user = self._encode_plain_user(user) or encode_any_user(user)
        strings = _SECTION.join(
            (
                self._encode_query(lookup.query) if lookup.query else b"",
                _encode_strings(as_texts(lookup.terms)) if lookup.terms else b"",
                _encode_ids(lookup.exclude_ads) if lookup.exclude_ads else b"",
                user,
                b"",
            )
        )
        if lookup.filter or self._filtering:
            self._set_filter(read_filter(lookup.filter))
        if lookup.fields != self._fields:
            self._set_fields(lookup.fields)
        if lookup.exclude_items or self._excluding_items:
            ids = as_texts(lookup.exclude_items or ())
            for shard in self._shards:
                shard.replace("excluded_items", find_all(shard, "item_ids", ids))
            self._excluding_items = bool(lookup.exclude_items)
        if lookup.items is not None:
            self._set_candidates(lookup.items)
        if lookup.query and (
            lookup.min_relevance or (lookup.items is None and self._used["item_terms.ends"] > 1)
        ):
            return strings, self._encode_covering_terms(lookup.query)
        return strings, b""

    def _encode_covering_terms(self, query: str) -> bytes:
        words = self._coverage.covering_terms(query)
        encoded = b"".join([_encode_strings(terms) + _SECTION for terms in words])
        if len(encoded) > self._room_for_terms:
            self._room_for_terms = len(encoded)
            for shard, name in product(self._shards, ("covering_terms", "word_order", "term_keys")):
                shard.reserve(name, len(encoded))
        return encoded

    def _set_filter(self, rule: Rule) -> None:
        for shard in self._shards:
            shard.replace("filter", compile_filter(shard, rule))
        self._filtering = bool(rule)

    def _set_fields(self, names: list[str] | None) -> None:
        wanted = b"" if names is None else msgspec.json.encode(dict.fromkeys(names, 0))
        self._arrays.replace("fields", np.frombuffer(wanted, np.uint8))
        self._fields = None if names is None else list(names)

    def _set_candidates(self, items: list[str | int] | dict[str | int, float]) -> None:
        size = UNREADABLE
        if type(items) in (list, dict):
            size = read_candidates(self._arrays.address, id(items))
        if size == UNREADABLE:
            self._set_candidates(_as_texts_and_floats(items))
        elif size > len(self._arrays["candidate_ids"]):
            self._arrays.reserve("candidate_ids", size)
            self._set_candidates(items)


def _as_texts_and_floats(items: object) -> list[str | int] | dict[str | int, float]:
    """Raises InputError. Of an item that is named twice, as 7 and "7", the first counts."""
    valid = checked(Lookup, {"items": items}).items or []
    if isinstance(valid, dict):
        return dict(zip(as_texts(reversed(valid)), map(float, reversed(valid.values())), strict=True))
    return [*as_texts(valid)]


def _encode_strings(strings: Collection[str]) -> bytes:
    return b"".join([text.encode(errors="surrogatepass") + _END for text in strings])


def _encode_ids(ids: Collection[str | int]) -> bytes:
    """The same, several times as fast for many."""
    try:
        joined = "\0".join(cast(Collection[str], ids))
    except TypeError:  # Some are numbers.
        joined = "\0".join(as_texts(ids))
    if joined.count("\0") != len(ids) - 1:
        return _encode_strings(as_texts(ids))
    return joined.encode(errors="surrogatepass").translate(_NUL_TO_END) + _END


class _EncodedValues(dict[Value, bytes]):
    """One attribute's values. They repeat, and encoding them anew would cost more than the search."""

    def __init__(self, name: str) -> None:
        if len(name) > LONGEST_NAME:
            raise InputError(f"A name in `user` has {len(name):,} characters; the limit is {LONGEST_NAME}.")
        self._name = SYMBOL_PREFIX + fold_text(name)

    def __missing__(self, value: Value) -> bytes:
        if value is None:
            return b""
        # True equals 1 and False equals 0, so these go by the text that they stand for.
        if value in (0, 1):
            return self[fold_value(value)]
        folded = fold_value(value)
        encoded = _encode_strings([self._name, SYMBOL_PREFIX + folded])
        encoded += ordinal_of(number_of(folded)).to_bytes(8, signed=True)
        if len(encoded) <= _MAX_CACHED_BYTES:
            _ENCODED.count_entry()
            self[value] = encoded
        return encoded


class _EncodedAttributes(dict[str, _EncodedValues]):
    entries = 0

    def __missing__(self, name: str) -> _EncodedValues:
        self.count_entry()
        values = self[name] = _EncodedValues(name)
        return values

    def count_entry(self) -> None:
        self.entries += 1
        if self.entries > _MAX_CACHED_VALUES:
            self.clear()
            self.entries = 0


_ENCODED = _EncodedAttributes()


def encode_user(user: dict[str, Value | list[Value]] | bytes) -> bytes:
    """The encodings of several may be joined. Profiles come that way, in place of a lookup's `user`."""
    return user if isinstance(user, bytes) else precompile(encode_plain_user)(user) or encode_any_user(user)


def encode_any_user(user: dict[str, Value | list[Value]]) -> bytes:
    parts: list[bytes] = []
    for name, values in user.items():
        if isinstance(values, list):
            if len(parts) + len(values) > MAX_VALUES:
                raise too_many("user", len(parts) + len(values))
            parts += map(_ENCODED[name].__getitem__, values)
        else:
            parts.append(_ENCODED[name][values])
    if len(parts) > MAX_VALUES:
        raise too_many("user", len(parts))
    return b"".join(parts)
