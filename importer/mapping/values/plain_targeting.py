"""Reads the usual spellings of targeting in compiled code, with the result of `canonical_targeting`.

A rule is cut into its leaves, which are its values and bounds. Those are sorted, and written out again.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.index.jit import compiled, inner
from adindex.core.index.layout import Bytes, Ints, Record, Records, record
from adindex.core.index.structures.sort import first_gap
from adindex.core.index.structures.symbols import chunks_of
from adindex.importer.mapping.values.column import only_matching

# A name and a value are each given by where they start and end in the text.
_LEAF = record(alternative="i8", name="i8", name_end="i8", operator="i8", value="i8", value_end="i8")
_IN, _NOT_IN, _MIN, _MAX = range(4)
_OPERATORS = (b'"in":[', b'"not_in":[', b'"min":', b'"max":')
_OPENINGS = np.frombuffer(b"".join(_OPERATORS), np.uint8)
_OPENING_STARTS = np.cumsum([0, *map(len, _OPERATORS)])
_QUOTE, _COMMA, _COLON, _POINT, _MINUS, _ZERO, _NINE, _LETTER_I, _LETTER_N = b'",:.-09in'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
# `"":0,` becomes `"":{"in":["0"]},`, and nothing grows more.
_MOST_GROWTH = 4


def _listed(opening: str, member: str, closing: str) -> str:
    return rf"\{opening}{_SPACE}{member}{_SPACE}(?:,{_SPACE}{member}{_SPACE})*\{closing}"


# Compiled code checks no bounds, so it gets only text of this shape.
_SPACE = r"[ \t\r\n]*"
_STRING, _INTEGER = r'"[ !#-\[\]-~]*"', "(?:0|-?[1-9][0-9]{0,14})"
_VALUE = f"(?:{_STRING}|{_INTEGER})"
_VALUES = f"(?:{_VALUE}|{_listed('[', _VALUE, ']')})"
_OPERATOR = f'(?:"(?:not_)?in"{_SPACE}:{_SPACE}{_VALUES}|"m(?:in|ax)"{_SPACE}:{_SPACE}{_INTEGER})'
_ALTERNATIVE = _listed("{", f"{_STRING}{_SPACE}:{_SPACE}(?:{_VALUES}|{_listed('{', _OPERATOR, '}')})", "}")
_RULE = f"{_ALTERNATIVE}|{_listed('[', _ALTERNATIVE, ']')}"


def plain_rules(texts: pa.Array) -> pa.Array:
    """Null for a text that is spelled in any other way."""
    size, [(text, offsets)] = chunks_of(pc.ascii_lower(only_matching(texts, _RULE)))
    written = np.empty(_MOST_GROWTH * size, np.uint8)
    ends = np.zeros(len(offsets), np.int64)
    leaves = np.empty(np.diff(offsets).max() // 2 + 1, _LEAF)
    _rewrite_all(text, offsets, leaves, _OPENINGS, _OPENING_STARTS, written, ends)
    buffers = [pa.array(np.diff(ends) > 0).buffers()[1], pa.py_buffer(ends), pa.py_buffer(written)]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.string())


def warm_up() -> None:
    plain_rules(pa.array(["{}"]))


@inner
def _find_leaves(text: Bytes, at: int, end: int, leaves: Records) -> int:
    """Gives their number, or 0 if a condition repeats an operator. They begin at place 1."""
    depth = alternative = name = name_end = operator = operators = count = 0
    is_key = is_in_list = False
    while at < end:
        start, byte = at, text[at]
        at += 1
        if byte == _OPEN_OBJECT:
            depth, is_key = depth + 1, True
            alternative += depth == 1
        elif byte == _CLOSE_OBJECT:
            depth -= 1
        elif byte in (_OPEN_LIST, _CLOSE_LIST):
            is_in_list = byte == _OPEN_LIST and depth > 0
        elif byte == _COMMA:
            is_key = not is_in_list
        elif byte in (_QUOTE, _MINUS) or _ZERO <= byte <= _NINE:
            while text[at] != _QUOTE if byte == _QUOTE else _ZERO <= text[at] <= _NINE:
                at += 1
            first, last = start + (byte == _QUOTE), at
            at += byte == _QUOTE
            if not is_key:
                count += 1
                leaf = leaves[count]
                leaf["alternative"], leaf["name"], leaf["name_end"] = alternative, name, name_end
                leaf["operator"], leaf["value"], leaf["value_end"] = operator, first, last
            elif depth == 1:
                name, name_end, operator, operators = first, last, _IN, 0
            else:
                bound = _MIN if text[first + 1] == _LETTER_I else _MAX
                operator = _IN if text[first] == _LETTER_I else _NOT_IN if text[first] == _LETTER_N else bound
                if operators >> operator & 1:
                    return 0
                operators |= 1 << operator
            is_key = False
    return count


@inner
def _compare_texts(text: Bytes, one: int, end: int, other: int, other_end: int) -> int:
    while one < end and other < other_end:
        if text[one] != text[other]:
            return 1 if text[one] > text[other] else -1
        one, other = one + 1, other + 1
    return (end - one) - (other_end - other)


@inner
def _compare_names(text: Bytes, one: Record, other: Record) -> int:
    return int(one["alternative"] - other["alternative"]) or _compare_texts(
        text, one["name"], one["name_end"], other["name"], other["name_end"]
    )


@inner
def _compare(text: Bytes, one: Record, other: Record) -> int:
    """Two conditions of one name stay apart."""
    return (
        (one["name"] != other["name"] and (_compare_names(text, one, other) or one["name"] - other["name"]))
        or int(one["operator"] - other["operator"])
        or _compare_texts(text, one["value"], one["value_end"], other["value"], other["value_end"])
    )


@inner
def _sort(text: Bytes, leaves: Records, count: int) -> None:
    """A Shell sort, for which place 0 is spare."""
    gap = first_gap(count)
    while gap:
        for last in range(1 + gap, 1 + count):
            leaves[0], place = leaves[last], last
            while place > gap and _compare(text, leaves[0], leaves[place - gap]) < 0:
                leaves[place] = leaves[place - gap]
                place -= gap
            leaves[place] = leaves[0]
        gap //= 3


@inner
def _put(written: Bytes, size: int, byte: int) -> int:
    written[size] = byte
    return size + 1


@inner
def _copy(written: Bytes, size: int, text: Bytes, start: int, end: int) -> int:
    for place in range(start, end):
        size = _put(written, size, text[place])
    return size


@inner
def _quote(written: Bytes, size: int, text: Bytes, start: int, end: int) -> int:
    return _put(written, _copy(written, _put(written, size, _QUOTE), text, start, end), _QUOTE)


@inner
def _write(
    text: Bytes, leaves: Records, count: int, openings: Bytes, starts: Ints, written: Bytes, size: int
) -> int:
    """Gives the new size, which is the old one if an alternative names an attribute twice."""
    old_size = size
    for place in range(1, count + 1):
        leaf, before = leaves[place], leaves[max(place - 1, 1)]
        is_first = place == 1
        new_alternative = is_first or leaf["alternative"] != before["alternative"]
        new_name = is_first or leaf["name"] != before["name"]
        new_operator = new_name or leaf["operator"] != before["operator"]
        if not new_operator and not _compare(text, leaf, before):
            continue
        if is_first:
            size = _put(written, size, _OPEN_LIST)
        elif new_name and not _compare_names(text, leaf, before):
            return old_size
        else:
            size = _close(written, size, before["operator"], new_operator + new_name + new_alternative)
            size = _put(written, size, _COMMA)
        if new_alternative:
            size = _put(written, size, _OPEN_OBJECT)
        if new_name:
            size = _put(written, _quote(written, size, text, leaf["name"], leaf["name_end"]), _COLON)
            size = _put(written, size, _OPEN_OBJECT)
        if new_operator:
            size = _copy(written, size, openings, starts[leaf["operator"]], starts[leaf["operator"] + 1])
        if leaf["operator"] < _MIN:
            size = _quote(written, size, text, leaf["value"], leaf["value_end"])
        else:
            size = _copy(written, size, text, leaf["value"], leaf["value_end"])
            size = _put(written, _put(written, size, _POINT), _ZERO)
    return _put(written, _close(written, size, leaves[count]["operator"], 3), _CLOSE_LIST)


@inner
def _close(written: Bytes, size: int, operator: int, levels: int) -> int:
    """The levels are an operator, its condition and its alternative."""
    if levels and operator < _MIN:
        size = _put(written, size, _CLOSE_LIST)
    for _ in range(1, levels):
        size = _put(written, size, _CLOSE_OBJECT)
    return size


@compiled
def _rewrite_all(
    text: Bytes,
    offsets: Ints,
    leaves: Records,
    openings: Bytes,
    starts: Ints,
    written: Bytes,
    ends: Ints,
) -> None:
    for row in range(len(offsets) - 1):
        ends[row + 1] = ends[row]
        count = _find_leaves(text, offsets[row], offsets[row + 1], leaves)
        if count:
            _sort(text, leaves, count)
            ends[row + 1] = _write(text, leaves, count, openings, starts, written, ends[row])
