"""Encodes a query of ASCII letters and spaces with the forms that query_encoder.py would give it.

Python takes as long to part one new word as the kernel takes to search. So this code makes the parts, and
calls the stemmer only for those whose last letters show that it may change them.
"""

from collections.abc import Iterable

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled_brief, inner
from adindex.core.index.jit.precompile import PyObject
from adindex.core.index.layout import Bytes, Records
from adindex.core.index.structures.symbols import find_symbol
from adindex.core.text.reader import LONGEST_JOINED, MOST_INITIALS
from adindex.serving.protocol.messages import MAX_QUERY_WORDS
from adindex.serving.search.kernel import python_api as python
from adindex.serving.search.kernel.lattice import END_OF_STRING, FORM, NEXT_WORD, STRETCH
from adindex.serving.search.kernel.payloads import put

_A, _Z, _SPACE = b"az "
_TO_LOWER = 32
# `letter_pairs` has a mask for each two letters. Bit 0 says that the stemmer may change a word which ends in
# them, and bit n that an ignored word of n letters begins with them.
_LETTERS = 32
_CHANGED = 1
# Text that does not fit leaves the size here, with room behind it for the markers before the next stem.
_FULL = python.STACK_BYTES - 8
_NOT_PLAIN = -1


def letter_pairs(changed_endings: Iterable[str], ignored_words: Iterable[str]) -> Records:
    masks = np.zeros((_LETTERS, _LETTERS), np.int64)
    for ending in changed_endings:
        *before, last = (ord(letter) % _LETTERS for letter in ending[-2:])
        masks[before or slice(None), last] |= _CHANGED
    for word in ignored_words:
        first, *second = (ord(letter) % _LETTERS for letter in word[:2])
        masks[first, second or slice(None)] |= 1 << min(len(word), LONGEST_JOINED)
    return masks.ravel()


@inner
def _mask_of(arrays: Arrays, first: int, second: int) -> int:
    return int(arrays.letter_pairs[(first & _LETTERS - 1) * _LETTERS + (second & _LETTERS - 1)])


@inner
def _put_stem(arrays: Arrays, out: Bytes, size: int, text: Bytes, stem: int) -> int:
    made, last = 0, len(text) - 1
    if _mask_of(arrays, text[last - 1] if last else 0, text[last]) & _CHANGED:
        made = python.call_with_text(stem, text)
        text = python.utf8_of(made)
    size = put(out, size, text) if size + len(text) < _FULL else _FULL - 1
    out[size] = END_OF_STRING
    if made:
        python.release(made)
    return size + 1


@inner
def _is_ignored(text: Bytes, ignored: int) -> bool:
    found = python.call_with_text(ignored, text)
    python.release(found)
    return found != python.none()


@inner
def _put_partings(arrays: Arrays, out: Bytes, size: int, word: Bytes, stem: int, ignored: int) -> int:
    """As `TextReader.partings` does."""
    for cut in range(1, len(word)):
        lengths = _mask_of(arrays, word[cut], word[min(cut + 1, len(word) - 1)])
        for end in range(cut, len(word) if lengths > _CHANGED else cut + 1):
            if end == cut or (lengths >> end - cut & 1 and _is_ignored(word[cut:end], ignored)):
                out[size] = FORM
                size = _put_stem(arrays, out, size + 1, word[:cut], stem)
                if end > cut:
                    size = _put_stem(arrays, out, size, word[cut:end], stem)
                size = _put_stem(arrays, out, size, word[end:], stem)
    if 2 < len(word) <= MOST_INITIALS:
        out[size] = FORM
        size += 1
        for place in range(len(word)):
            size = _put_stem(arrays, out, size, word[place : place + 1], stem)
    return size


@inner
def _put_query(arrays: Arrays, out: Bytes, query: Bytes, stem: int, ignored: int) -> int:
    if not 0 < len(query) <= 2 * MAX_QUERY_WORDS:
        return _NOT_PLAIN
    for byte in query:
        if byte != _SPACE and not _A <= byte | _TO_LOWER <= _Z:
            return _NOT_PLAIN
    letters = python.bytes_at(python.stack_bytes(), len(query))
    size = words = previous = start = end = 0
    for place in range(len(query) + 1):
        if place < len(query) and query[place] != _SPACE:
            letters[end] = query[place] | _TO_LOWER
            end += 1
        elif end > start:
            out[size], out[size + 1] = NEXT_WORD, FORM
            own, size = size + 2, _put_stem(arrays, out, size + 2, letters[start:end], stem)
            # Optional words and initials have more forms, and long words fewer.
            if size == _FULL or end - previous > LONGEST_JOINED or (words and end - previous == 2):
                return _NOT_PLAIN
            if 0 < find_symbol(arrays.words, out, own, size - 1) <= arrays.request[0]["optional_words"]:
                return _NOT_PLAIN
            size = _put_partings(arrays, out, size, letters[start:end], stem, ignored)
            if words:
                out[size], out[size + 1], out[size + 2] = STRETCH, 0, words - 1
                out[size + 3], out[size + 4], out[size + 5] = 0, words + 1, FORM
                size = _put_stem(arrays, out, size + 6, letters[previous:end], stem)
            words, previous, start = words + 1, start, end
    return size if size < _FULL else _NOT_PLAIN


@compiled_brief
def encode_plain_query(address: int, query: PyObject, stem: PyObject, ignored: PyObject) -> bytes | None:
    """Gives None for any other query. The last three are a text and two functions of texts.

    `ignored` gives None unless its text is an ignored word.
    """
    out = python.bytes_at(python.stack_bytes(), python.STACK_BYTES)
    size = _put_query(python.arrays_at(address), out, python.utf8_of(query), stem, ignored)
    return python.as_result(python.bytes_or_none(out, size))  # type: ignore[no-any-return]
