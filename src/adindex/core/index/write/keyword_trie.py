"""Keyword texts to keys: the ends of paths through a trie, which a query walks to find its matches.

An exact or phrase keyword's path is its words in order. A broad keyword's is the set of its runs in
sorted order, so a query visits only those subsets of its words that some keyword begins with.

A word that need not be matched, such as the `on` of `cart on`, has a step too, which a query takes for free.
Without that step, `carton` could not be told to match `cart on` and not `cart`.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner, trailing_zeros
from adindex.core.index.layout import Flags, Ints
from adindex.core.index.packing import BROAD, LABEL_BITS, OPTIONAL_LABEL, RUN, RUN_LABEL, TERM
from adindex.core.index.structures.int_table import add_code, fit_codes, likely_key, prefetch_key
from adindex.core.index.structures.pair_filter import add_pair, fit_pairs
from adindex.core.index.structures.sort import places_in, sort_distinct
from adindex.core.index.structures.symbols import intern
from adindex.core.index.write.pieces import split_texts
from adindex.core.text.reader import TextReader

# A token is a word's symbol << 3, with these flags.
Tokens = NDArray[np.uint32]
_OPTIONAL, _STARTS_RUN, _JOINABLE = 1, 2, 4

# In `key_steps`, other labels share the low 16 bits. The first optional words have a bit each above those,
# and the rest share the next.
_OWN_BITS = 14
ENDS_KEYWORD = 1 << 31

_ROWS_IN_STEP = 64


def intern_keywords(arrays: Arrays, reader: TextReader, texts: pa.ChunkedArray, match_types: Ints) -> Ints:
    """Each keyword's key. A match type is the number of its trie's root; with 0 the key is 0."""
    opaque, opaque_keys = match_types == TERM, None
    if opaque.any():
        tokens = (intern(arrays, "words", texts.filter(opaque)) << 3).astype(np.uint32)
        opaque_keys = _add_paths(arrays, tokens, np.arange(len(tokens) + 1), match_types[opaque])
    if (worded := (match_types != 0) & ~opaque).any():
        keys = _add_paths(arrays, *_read_tokens(arrays, reader, texts, worded), match_types)
    else:
        keys = np.zeros(len(texts), np.int64)
    if opaque_keys is not None:
        keys[opaque] = opaque_keys
    return keys


def _read_tokens(
    arrays: Arrays, reader: TextReader, texts: pa.ChunkedArray, only: Flags
) -> tuple[Tokens, Ints]:
    """All the texts' tokens, and where each text's begin. Python sees each distinct piece only once."""
    pieces, chosen, offsets = split_texts(texts, only)
    tokens, starts, sizes = _read_pieces(arrays, reader, pieces)
    if (sizes == 1).all():
        return tokens[starts][chosen], offsets
    piece_offsets = np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes[chosen])])
    return tokens[places_in(starts[chosen], sizes[chosen])], piece_offsets[offsets]


def _read_pieces(arrays: Arrays, reader: TextReader, pieces: list[str]) -> tuple[Tokens, Ints, Ints]:
    """Tokens, where each piece's begin, and how many those are. A plain piece's is at its own place."""
    stems = list(map(reader.stem_if_plain, pieces))
    flags = [_STARTS_RUN | _JOINABLE] * len(pieces)
    starts, sizes = np.arange(len(pieces)), np.ones(len(pieces), np.int64)
    for place, piece in enumerate(pieces):
        if not stems[place]:
            words = reader.words_of_piece(piece)
            starts[place], sizes[place] = len(stems), len(words)
            stems += [word.stem for word in words]
            flags += [
                _OPTIONAL * w.optional | _STARTS_RUN * w.starts_run | _JOINABLE * w.joinable for w in words
            ]
    return (intern(arrays, "words", stems) << 3 | np.array(flags, np.int64)).astype(np.uint32), starts, sizes


def _add_paths(arrays: Arrays, tokens: Tokens, offsets: Ints, roots: Ints) -> Ints:
    # A word may add one step, and a run of several words one more.
    most = len(tokens) + int(np.count_nonzero(tokens & _STARTS_RUN == 0))
    fit_codes(arrays, "key", most)
    arrays.reserve("key_steps", arrays.used["key_codes"] + most - arrays.used["key_steps"])
    fit_pairs(arrays, arrays.used["key_codes"] + most)
    count = np.array([arrays.used["key_codes"]])
    keys, ends = roots.astype(np.int64), np.empty(len(roots), np.int64)
    labels, walking = np.empty(np.diff(offsets).max(), np.int64), np.empty(_ROWS_IN_STEP, np.int64)
    _walk_all(arrays, count, tokens, offsets, ends, keys, labels, walking)
    arrays.used["key_codes"] = arrays.used["key_steps"] = int(count[0])
    return keys


@inner
def step_bit(label: int) -> int:
    return 1 << (label & 15 if label < OPTIONAL_LABEL else 15 + min(label - OPTIONAL_LABEL, _OWN_BITS + 1))


@inner
def next_optional_step(arrays: Arrays, key: int, word: int) -> int:
    """The first optional word after this one for which the key may have a step, or 0."""
    bits = (arrays.key_steps[key] >> 16 & (2 << _OWN_BITS) - 1) >> min(word, _OWN_BITS)
    word += 1 + trailing_zeros(bits)
    return word if bits and word <= arrays.request[0]["optional_words"] else 0


@inner
def _step(arrays: Arrays, count: Ints, parent: int, label: int) -> int:
    arrays.key_steps[parent] |= step_bit(label)
    return add_code(arrays.key_table, arrays.key_codes, count, parent << LABEL_BITS | label)


@inner
def _label_runs(arrays: Arrays, count: Ints, tokens: Tokens, optional: int, labels: Ints) -> int:
    """A run of one word is labelled by that word, and a longer one by its own path under RUN."""
    size, extending = 0, False
    for token in tokens:
        if token & _STARTS_RUN:
            extending = False
        if token & optional:
            continue
        if extending:
            last = labels[size - 1]
            path = last - RUN_LABEL if last >= RUN_LABEL else _step(arrays, count, RUN, last)
            labels[size - 1] = RUN_LABEL + _step(arrays, count, path, token >> 3)
        else:
            labels[size] = token >> 3
            size, extending = size + 1, True
    for token in tokens:
        if token & optional:
            labels[size] = OPTIONAL_LABEL + (token >> 3)
            size += 1
    return sort_distinct(labels, size)


@inner
def _add_pairs(arrays: Arrays, tokens: Tokens, only_prefetch: bool) -> None:
    for second in range(1, len(tokens)):
        for first in range(second if tokens[second] & _JOINABLE else 0):
            if tokens[first] & _JOINABLE:
                add_pair(arrays, tokens[first] >> 3, tokens[second] >> 3, only_prefetch)


@inner
def _label_path(arrays: Arrays, count: Ints, tokens: Tokens, root: int, labels: Ints) -> int:
    """Turns a keyword's tokens into the labels of its path, and says how many those are."""
    optional = 0
    for token in tokens:
        if not token & _OPTIONAL:
            optional = _OPTIONAL
    size = _label_runs(arrays, count, tokens, optional, labels) if root == BROAD else len(tokens)
    for place in range(size):
        token = tokens[place]
        tokens[place] = labels[place] if root == BROAD else OPTIONAL_LABEL * (token & optional) + (token >> 3)
    return size


@compiled
def _walk_all(
    arrays: Arrays,
    count: Ints,
    tokens: Tokens,
    offsets: Ints,
    ends: Ints,
    keys: Ints,
    labels: Ints,
    walking: Ints,
) -> None:
    """Takes `keys` from the roots to the ends of the paths, and uses up `tokens`."""
    for first in range(0, len(keys), _ROWS_IN_STEP):
        last, left, depth = min(first + _ROWS_IN_STEP, len(keys)), 0, 0
        for row in range(first, last):
            _add_pairs(arrays, tokens[offsets[row] : offsets[row + 1]], True)
        for row in range(first, last):
            own = tokens[offsets[row] : offsets[row + 1]]
            _add_pairs(arrays, own, False)
            ends[row] = offsets[row] + _label_path(arrays, count, own, keys[row], labels)
            walking[left] = row
            left += ends[row] > offsets[row]
        while left:
            rows, left = walking[:left], 0
            # A step waits for memory twice, so each of those loads is begun for all these keywords at once.
            for row in rows:
                prefetch_key(arrays, keys[row] << LABEL_BITS | tokens[offsets[row] + depth])
            for row in rows:
                likely_key(arrays, keys[row] << LABEL_BITS | tokens[offsets[row] + depth])
            for row in rows:
                keys[row] = _step(arrays, count, keys[row], tokens[offsets[row] + depth])
                walking[left] = row
                left += offsets[row] + depth + 1 < ends[row]
            depth += 1
        for row in range(first, last):
            arrays.key_steps[keys[row]] |= ENDS_KEYWORD if ends[row] > offsets[row] else 0
            keys[row] *= ends[row] > offsets[row]
