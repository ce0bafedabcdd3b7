"""Reads a request's strings into the index's numbers, and finds the keys that it matches."""

from adindex.core.errors import InputError
from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner
from adindex.core.index.layout import Bytes
from adindex.core.index.packing import ANCHOR_TAG, EVERYONE, EXACT, FACT_BITS, NOT_A_NUMBER, PHRASE, TERM
from adindex.core.index.structures.int_table import find_key, prefetch_key
from adindex.core.index.structures.sort import sort_distinct, sort_pairs
from adindex.core.index.write.programs import range_bucket
from adindex.serving.search.kernel.broad import match_broad
from adindex.serving.search.kernel.lattice import (
    END_OF_SECTION,
    END_OF_STRING,
    add_match,
    boundary,
    follow,
    prefetch_steps,
    read_forms,
    read_symbol,
    walk,
)

# A request is four sections of strings: the query's forms, the terms, the ads to exclude and the user's
# values. Each of the user's values is an attribute, a value and 8 bytes of its ordinal.


@inner
def _match_words(arrays: Arrays, words: int, edges: int, exact_too: bool) -> None:
    if edges:
        sort_pairs(arrays.edge_nodes, arrays.edge_labels, edges)
        if exact_too:
            prefetch_steps(arrays, edges)
            walk(arrays, EXACT, boundary(0), boundary(words), edges)
        walk(arrays, PHRASE, boundary(0), boundary(words), edges)
        match_broad(arrays, edges)


@inner
def read_query(arrays: Arrays, text: Bytes) -> int:
    """Reads the first two sections, and returns where the third begins."""
    request = arrays.request[0]
    request["overflowed"] = False
    place, words, without_synonyms = read_forms(arrays, text)
    while text[place] != END_OF_SECTION:
        term, place = read_symbol(arrays.words, text, place)
        add_match(arrays, follow(arrays, TERM, term))
    _match_words(arrays, words, without_synonyms, True)
    request["negating"] = request["matched"] = sort_distinct(arrays.matched, request["matched"])
    for each in range(request["negating"]):
        arrays.negating[each] = arrays.matched[each]
    if request["edges"] > without_synonyms:
        _match_words(arrays, words, request["edges"], False)
    if request["overflowed"]:  # Raising where it happens would make those functions much slower.
        raise InputError("The query can be read in too many ways. Shorten it.")
    return place + 1


@inner
def read_exclusions(arrays: Arrays, text: Bytes, place: int) -> int:
    arrays.request[0]["excludes_ads"] = text[place] != END_OF_SECTION
    while text[place] != END_OF_SECTION:
        ad, place = read_symbol(arrays.ad_ids, text, place)
        arrays.ad_exclusions[ad] = arrays.request[0]["serial"]
    return place + 1


@inner
def read_user(arrays: Arrays, text: Bytes, place: int) -> None:
    facts, ordinals, count = arrays.user[1:], arrays.next_labels, 0
    while text[place] != END_OF_SECTION:
        attribute, place = read_symbol(arrays.attribute_names, text, place)
        if attribute:
            value, place = read_symbol(arrays.values, text, place)
            ordinal = 0
            for byte in range(8):
                ordinal = ordinal << 8 | text[place + byte]
            facts[count], ordinals[count] = attribute << FACT_BITS | value, ordinal
            count += 1
        else:  # No ad targets it, as is true of most of a profile.
            while text[place] != END_OF_STRING:
                place += 1
            place += 1
        place += 8
    sort_pairs(facts, ordinals, count)
    for each in range(count):
        facts[count + each] = ordinals[each]
    arrays.user[0] = 2 * count


@inner
def match_anchors(arrays: Arrays) -> None:
    add_match(arrays, EVERYONE)
    count = arrays.user[0] // 2
    for fact in arrays.user[1 : count + 1]:
        prefetch_key(arrays, ANCHOR_TAG | fact)
    for place in range(1, count + 1):
        fact, ordinal = arrays.user[place], arrays.user[place + count]
        add_match(arrays, find_key(arrays, ANCHOR_TAG | fact))
        if ordinal != NOT_A_NUMBER:
            add_match(
                arrays, find_key(arrays, ANCHOR_TAG | fact >> FACT_BITS << FACT_BITS | range_bucket(ordinal))
            )
