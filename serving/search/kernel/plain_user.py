"""Encodes the commonest kind of `user` as request_encoder.py does, several times as fast."""

import numpy as np

from adindex.core.index.jit import compiled_brief, inner
from adindex.core.index.jit.precompile import PyObject
from adindex.core.index.layout import Bytes
from adindex.core.index.packing import NOT_A_NUMBER, SYMBOL_PREFIX
from adindex.core.model.targeting import LONGEST_NAME
from adindex.serving.search.kernel import python_api as python
from adindex.serving.search.kernel.lattice import END_OF_STRING
from adindex.serving.search.kernel.python_api import STACK_BYTES, item_of, size_of, type_of, utf8_of

PREFIX = ord(SYMBOL_PREFIX)
_UPPER_A, _UPPER_Z, _A, _E, _Z, _ZERO, _NINE = b"AZaez09"
_TO_LOWER, _LAST_ASCII = 32, 127
_EXACT_DIGITS = 15
_ORDINAL_BYTES = 8
_NOT_PLAIN = _UNKNOWN = -1


@inner
def _put_folded(out: Bytes, size: int, text: Bytes) -> int:
    if size == _NOT_PLAIN or not python.address_of(text) or size + len(text) + 2 + _ORDINAL_BYTES > len(out):
        return _NOT_PLAIN
    out[size] = PREFIX
    for byte in text:
        if byte > _LAST_ASCII:
            return _NOT_PLAIN
        size += 1
        out[size] = byte + _TO_LOWER * (_UPPER_A <= byte <= _UPPER_Z)
    out[size + 1] = END_OF_STRING
    return size + 2


@inner
def _ordinal_of(text: Bytes) -> int:
    """It knows only whole numbers, and texts with a letter that no number has."""
    number = digits = 0
    for byte in text:
        if _A <= byte | _TO_LOWER <= _Z and byte | _TO_LOWER != _E:
            return NOT_A_NUMBER
        number, digits = 10 * number + byte - _ZERO, digits + (_ZERO <= byte <= _NINE)
    return int(np.float64(number).view(np.int64)) if 0 < digits == len(text) <= _EXACT_DIGITS else _UNKNOWN


@inner
def _put_value(out: Bytes, size: int, name: Bytes, value: int) -> int:
    kind = type_of(value)
    if kind != python.str_type() and kind != python.int_type() and kind != python.bool_type():
        return _NOT_PLAIN
    printed = python.new_str_of(value)
    text = utf8_of(printed)
    size, ordinal = _put_folded(out, _put_folded(out, size, name), text), _ordinal_of(text)
    python.release(printed)
    if size == _NOT_PLAIN or ordinal == _UNKNOWN:
        return _NOT_PLAIN
    for byte in range(_ORDINAL_BYTES):
        out[size + byte] = ordinal >> 8 * (_ORDINAL_BYTES - 1 - byte)
    return size + _ORDINAL_BYTES


@inner
def _put_user(out: Bytes, user: int) -> int:
    if type_of(user) != python.dict_type():
        return _NOT_PLAIN
    size = cursor = 0
    for _ in range(size_of(user)):
        key, values, cursor = python.next_member(user, cursor)
        name, is_list = utf8_of(key), type_of(values) == python.list_type()
        if len(name) > LONGEST_NAME:
            return _NOT_PLAIN
        for place in range(size_of(values) if is_list else 1):
            size = _put_value(out, size, name, item_of(values, place) if is_list else values)
            if size == _NOT_PLAIN:
                return size
    return size


@compiled_brief
def encode_plain_user(user: PyObject) -> bytes | None:
    """Takes a dict. Gives None unless it is small, and has only ASCII, whole numbers and flags."""
    out = python.bytes_at(python.stack_bytes(), STACK_BYTES)
    return python.as_result(python.bytes_or_none(out, _put_user(out, user)))  # type: ignore[no-any-return]
