"""Targeting, filters, adjustments, schedules, attributes and items' text, compiled to integers."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2s
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner
from adindex.core.index.layout import Ints
from adindex.core.index.packing import (
    ANCHOR_TAG,
    FACT_BITS,
    IN,
    LOW_HALF,
    NOT_A_NUMBER,
    NOT_IN,
    RANGE,
    RANGE_BUCKET,
    SYMBOL_PREFIX,
)
from adindex.core.index.structures.int_table import intern_codes
from adindex.core.index.structures.sort import places_in
from adindex.core.index.structures.symbols import Strings, count_symbols, intern
from adindex.core.index.write.item_terms import item_terms
from adindex.core.index.write.targeting_reader import read_rules
from adindex.core.model.adjustments import decode_adjustments, largest_factor
from adindex.core.model.schedule import week_spans
from adindex.core.model.targeting import Rule, fold_text, number_of
from adindex.core.text.reader import TextReader

Body = list[int]
Resolve = Callable[[Arrays, str, Strings], Ints]
Compile = Callable[[pa.Array], tuple[Ints | Body, Ints | Body]]
"""Gives some texts' programs one after another, and where each starts."""

ORDINAL_OF_A_HALF = 0x3FE0000000000000
_DOUBLE, _INTEGER = struct.Struct("d"), struct.Struct("q")
_TEXTS_AT_ONCE = 20_000
_NO_VALUE = (None,)
_decode_attributes = msgspec.json.Decoder(dict[str, list[str]]).decode


def ordinal_of(number: float) -> int:
    """An integer that sorts as the number does."""
    if math.isnan(number):
        return NOT_A_NUMBER
    bits: int = _INTEGER.unpack(_DOUBLE.pack(abs(number)))[0]
    return -bits if number < 0 else bits


class Vocabulary:
    """The symbols of some attributes and values. With `find_all` to resolve them, unknown ones are 0."""

    def __init__(self, arrays: Arrays, resolve: Resolve, names: Iterable[str], values: Iterable[str]) -> None:
        def numbered(table: str, strings: Iterable[str]) -> dict[str, int]:
            distinct = list(dict.fromkeys(strings))
            symbols = resolve(arrays, table, [SYMBOL_PREFIX + text for text in distinct])
            return dict(zip(distinct, symbols.tolist(), strict=True))

        self.names = numbered("attribute_names", names)
        self.values = numbered("values", values)

    def facts(self, name: str, values: Iterable[str]) -> Body:
        named, facts = self.names[name] << FACT_BITS, []
        for value in values:
            if symbol := self.values[value]:
                facts.append(named | symbol)
        facts.sort()
        return facts


def compile_rules(arrays: Arrays, resolve: Resolve, rules: Sequence[Rule]) -> list[Body]:
    """Each rule's body. `read_rules` makes the same bodies from JSON."""
    alternatives = list(chain.from_iterable(rules))
    values: list[str] = []
    for alternative in alternatives:
        for condition in alternative.values():
            values += condition.any_of or ()
            values += condition.not_in or ()
    vocabulary = Vocabulary(arrays, resolve, chain.from_iterable(alternatives), values)
    bodies = []
    for rule in rules:
        body: Body = []
        for alternative in rule:
            clauses: Body = []
            for name, condition in alternative.items():
                attribute = vocabulary.names[name]
                if condition.any_of is not None:
                    facts = vocabulary.facts(name, condition.any_of)
                    clauses += [IN, attribute, len(facts), *facts]
                if condition.not_in:
                    facts = vocabulary.facts(name, condition.not_in)
                    clauses += [NOT_IN, attribute, len(facts), *facts]
                if condition.min is not None or condition.max is not None:
                    low = -math.inf if condition.min is None else condition.min
                    high = math.inf if condition.max is None else condition.max
                    clauses += [RANGE, attribute, 2, ordinal_of(low), ordinal_of(high)]
            body += [len(clauses), *clauses]
        bodies.append(body)
    return bodies


def note_targeted(arrays: Arrays, facts: Ints) -> None:
    """Counts each attribute's targeted values, from which anchors guess how narrow a clause is."""
    known = arrays.used["key_codes"]
    intern_codes(arrays, "key", ANCHOR_TAG | np.unique(facts))
    new_facts = arrays.filled("key_codes")[known:] - ANCHOR_TAG
    np.add.at(arrays.attributes["variety"], new_facts >> FACT_BITS, 1)


def store_targeting(arrays: Arrays, texts: pa.ChunkedArray) -> Ints:
    def compile_all(distinct: pa.Array) -> tuple[Ints, Ints]:
        words, starts, wanted = read_rules(arrays, distinct)
        note_targeted(arrays, wanted)
        return words, starts

    return _store_programs(arrays, b"t", texts, compile_all)


def store_adjustments(arrays: Arrays, texts: pa.ChunkedArray) -> tuple[Ints, NDArray[np.float64]]:
    """Gives the programs, and the largest factor of each.

    A body is that factor, and then a factor and a rule for each adjustment. A factor is a double's bits.
    """

    def compile_all(distinct: list[str]) -> list[Body]:
        lists = [decode_adjustments(text) for text in distinct]
        rules = iter(compile_rules(arrays, intern, [each.when for listed in lists for each in listed]))
        bodies = [[ordinal_of(largest_factor(listed))] for listed in lists]
        for body, listed in zip(bodies, lists, strict=True):
            for adjustment, rule in zip(listed, rules, strict=False):
                body += [ordinal_of(adjustment.factor), len(rule), *rule]
        return bodies

    starts = _store(arrays, b"a", texts, compile_all)
    return starts, np.where(starts, arrays.programs[starts + (starts != 0)].view(np.float64), 1.0)


def store_requires(arrays: Arrays, texts: pa.ChunkedArray) -> Ints:
    """A body lists attributes."""

    def compile_one(text: str) -> Body:
        return list(Vocabulary(arrays, intern, msgspec.json.decode(text), ()).names.values())

    return _store(arrays, b"r", texts, lambda distinct: [compile_one(text) for text in distinct])


def store_item_terms(arrays: Arrays, reader: TextReader, texts: pa.ChunkedArray) -> Ints:
    """A body lists the symbols of a text's terms, in order."""

    def compile_all(distinct: pa.Array) -> tuple[Ints, Ints]:
        rows, terms = item_terms(reader, distinct)
        held = np.sort(rows << 32 | intern(arrays, "item_terms", terms))
        held = held[np.diff(held, prepend=-1) != 0]
        return _as_programs(len(distinct), held >> 32, held & LOW_HALF)

    return _store_programs(arrays, b"w", texts, compile_all)


def store_schedules(arrays: Arrays, texts: pa.ChunkedArray) -> Ints:
    """A body lists the minutes of the week at which windows open and close. It is never empty."""

    def compile_one(text: str) -> Body:
        return [minute for span in week_spans(text) or [(0, 0)] for minute in span]

    return _store(arrays, b"s", texts, lambda distinct: [compile_one(text) for text in distinct])


def store_attribute_sets(arrays: Arrays, texts: pa.ChunkedArray, item_ids: pa.ChunkedArray | None) -> Ints:
    """Each as an attribute set: sorted facts, and then the ordinal of each one's number."""
    if item_ids is not None:
        # Canonical JSON holds no line break, so the first one parts the two.
        texts = pc.binary_join_element_wise(texts.fill_null("{}"), item_ids, "\n")

    def read(text: str) -> dict[str, list[str]]:
        encoded, _, item_id = text.partition("\n")
        attributes = _decode_attributes(encoded)
        attributes.pop("item_id", None)
        return attributes | {"item_id": [fold_text(item_id)]} if item_id else attributes

    def compile_all(distinct: pa.Array) -> tuple[Ints, Ints]:
        sets = list(map(read, distinct.to_pylist()))
        lists = [listed or _NO_VALUE for attribute_set in sets for listed in attribute_set.values()]
        sizes = np.fromiter(map(len, lists), np.int64)
        rows = np.repeat(np.repeat(np.arange(len(sets)), list(map(len, sets))), sizes)
        names, values = (pa.array(list(chain.from_iterable(each)), pa.string()) for each in (sets, lists))
        facts = np.repeat(_symbols_of(arrays, "attribute_names", names), sizes) << FACT_BITS
        facts |= _symbols_of(arrays, "values", values)
        order = np.lexsort((facts, rows))
        return _as_programs(len(sets), rows, facts[order], _ordinals_of(values)[order])

    return _store_programs(arrays, b"p", texts, compile_all)


def _symbols_of(arrays: Arrays, table: str, strings: pa.Array) -> Ints:
    encoded = strings.dictionary_encode(null_encoding="encode")
    symbols = intern(arrays, table, pc.binary_join_element_wise(SYMBOL_PREFIX, encoded.dictionary, ""))
    return symbols[np.asarray(encoded.indices, np.int64)]


def _ordinals_of(values: pa.Array) -> Ints:
    # No number has a letter but `e`, which rules most values out.
    numbers = pc.if_else(pc.match_substring_regex(values, "[a-df-z]"), None, values).dictionary_encode()
    ordinals = [*(ordinal_of(number_of(each)) for each in numbers.dictionary.to_pylist()), NOT_A_NUMBER]
    found: Ints = np.array(ordinals)[numbers.indices.fill_null(-1).to_numpy()]
    return found


def _as_programs(count: int, rows: Ints, *columns: Ints) -> tuple[Ints, Ints]:
    """A body is its rows of the first column, and then those of the next. `rows` must not fall."""
    sizes = np.bincount(rows, minlength=count)
    lengths = len(columns) * sizes
    starts = np.cumsum(lengths + 1) - lengths - 1
    words = np.empty(count + len(columns) * len(rows), np.int64)
    words[starts] = lengths
    for number, column in enumerate(columns):
        words[places_in(starts + 1 + number * sizes, sizes)] = column
    return words, starts


def _store(
    arrays: Arrays, kind: bytes, texts: pa.ChunkedArray, compile_all: Callable[[list[str]], list[Body]]
) -> Ints:
    def with_lengths(distinct: pa.Array) -> tuple[Body, Body]:
        words, starts = Body(), Body()
        for body in compile_all(distinct.to_pylist()):
            starts.append(len(words))
            words.append(len(body))
            words += body
        return words, starts

    return _store_programs(arrays, kind, texts, with_lengths)


def _store_programs(arrays: Arrays, kind: bytes, texts: pa.ChunkedArray, compile_all: Compile) -> Ints:
    """Where each text's program starts. Only texts that the index has never seen are compiled."""
    if texts.null_count == len(texts):
        return np.zeros(len(texts), np.int64)
    encoded = texts.combine_chunks().dictionary_encode()
    known = count_symbols(arrays, "program_texts")
    symbols = intern(arrays, "program_texts", _digests_of(kind, encoded.dictionary))
    new = np.flatnonzero(symbols >= known)
    for start in range(0, len(new), _TEXTS_AT_ONCE):
        part = new[start : start + _TEXTS_AT_ONCE]
        (words, own_starts), used = compile_all(encoded.dictionary.take(part)), arrays.used["programs"]
        arrays.extend_to("programs", used + len(words))
        arrays.filled("programs")[used:] = words
        arrays.program_starts[symbols[part]] = np.add(own_starts, used)
    starts: Ints = arrays.program_starts[np.append(symbols, 0)[encoded.indices.fill_null(len(symbols))]]
    return starts


def _digests_of(kind: bytes, texts: pa.Array) -> pa.Array:
    """A digest takes far less of the index than its text would."""
    begun, digests = blake2s(kind, digest_size=16), []
    for text in texts.cast(pa.large_binary()).to_pylist():
        digest = begun.copy()  # Twice as quick as making one.
        digest.update(text)
        digests.append(digest.digest())
    return pa.array(digests, pa.large_binary()).view(pa.large_string())


@inner
def body_of(programs: Ints, start: int) -> tuple[int, int]:
    return start + 1, start + 1 + programs[start]


@inner
def range_bucket(ordinal: int) -> int:
    """A value's place in a fact, shared by all numbers within about a fifth of each other."""
    return RANGE_BUCKET + (max(ordinal, ORDINAL_OF_A_HALF) >> 50)
