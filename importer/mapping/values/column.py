"""A column of values, some of which could not be read."""

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.errors import InputError
from adindex.core.model.rows import FEW_ROWS

NO_TEXT = pa.scalar(None, pa.string())

SHOWN_CHARACTERS = 60
MANY_ROWS = 1 << 14
"""From this number on, compiled code repays its loading."""

Shortcut = Callable[[pa.Array], pa.Array]
"""Reads the common spellings in bulk, as the full reader would, and gives null for the others."""


class Column(NamedTuple):
    values: pa.Array
    faults: pa.Array | None = None
    """For each row, why it has no value, or null. None if no row has a fault."""

    def labelled(self, label: str) -> "Column":
        if self.faults is None:
            return self
        return Column(self.values, pc.binary_join_element_wise(label, self.faults, ""))


def constant(value: object, value_type: pa.DataType, size: int) -> pa.Array:
    """Arrays of about the same size share their memory."""
    if size < FEW_ROWS:
        return _repeated(value, value_type, size)
    return _repeated(value, value_type, 1 << (size - 1).bit_length())[:size]


@lru_cache(2_048, typed=True)
def _repeated(value: object, value_type: pa.DataType, size: int) -> pa.Array:
    return pa.repeat(pa.scalar(value, value_type), size)


def filled(values: pa.Array, default: object) -> pa.Array:
    return values.fill_null(default) if values.null_count else values


def shown(value: str) -> str:
    cut = value[:SHOWN_CHARACTERS] + ("…" if len(value) > SHOWN_CHARACTERS else "")
    return json.dumps(cut, ensure_ascii=False)


def first_fault(faults: Iterable[pa.Array | None]) -> pa.Array | None:
    present = [each for each in faults if each is not None]
    return pc.coalesce(*present) if present else None


def fault_where(mask: pa.Array, reason: str | pa.Array) -> pa.Array | None:
    return pc.if_else(mask, reason, NO_TEXT) if mask.true_count else None


def only_where(mask: pa.Array, texts: pa.Array) -> pa.Array:
    """The mask may be null only for a null."""
    return pc.if_else(mask, texts, NO_TEXT) if mask.false_count else texts


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def made_of(texts: pa.Array, allowed: bytes) -> pa.Array:
    """Whether each text has only these bytes. A pattern would take five times as long."""
    _, offset_buffer, content = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, 4 * texts.offset)
    marked = bytes(memoryview(content or b"")[offsets[0] : offsets[-1]]).translate(_marks_of_others(allowed))
    if 1 not in marked and not texts.null_count:
        return constant(True, pa.bool_(), len(texts))
    others_before = np.searchsorted(np.flatnonzero(np.frombuffer(marked, np.bool_)), offsets - offsets[0])
    return pa.array(np.diff(others_before) == 0, mask=np.asarray(texts.is_null()))


@lru_cache
def _marks_of_others(allowed: bytes) -> bytes:
    return bytes(byte not in allowed for byte in range(256))


def only_matching(texts: pa.Array, pattern: str) -> pa.Array:
    return only_where(matches(texts, pattern), texts)


def read_column(
    texts: pa.Array,
    read: Callable[[str], Any],
    result_type: pa.DataType,
    shortcut: Shortcut | None = None,
) -> Column:
    """Calls `read` once for each distinct text that the shortcut leaves. An InputError is a fault."""
    if len(texts) < FEW_ROWS:
        return _read_each(texts, read, result_type)
    if shortcut is None:
        return _read_distinct(texts, read, result_type)
    values = shortcut(texts)
    if values.null_count == texts.null_count:
        return Column(values)
    rest = _read_distinct(pc.if_else(values.is_null(), texts, NO_TEXT), read, result_type)
    return Column(pc.coalesce(values, rest.values), rest.faults)


def _read_distinct(texts: pa.Array, read: Callable[[str], Any], result_type: pa.DataType) -> Column:
    encoded = texts.dictionary_encode()
    values, faults = _read_each(encoded.dictionary, read, result_type)
    if values.equals(encoded.dictionary):
        return Column(texts)
    return Column(values.take(encoded.indices), None if faults is None else faults.take(encoded.indices))


def _read_each(texts: pa.Array, read: Callable[[str], Any], result_type: pa.DataType) -> Column:
    values: list[Any] = []
    faults: dict[int, str] = {}
    known: dict[str | None, Any] = {None: None}
    for text in texts.to_pylist():
        try:
            if text not in known:
                known[text] = read(text)
            values.append(known[text])
        except InputError as error:
            faults[len(values)] = f"{shown(text)} {error}"
            values.append(None)
    return Column(pa.array(values, result_type), spread_faults(faults, len(values)))


def spread_faults(faults: dict[int, str], size: int) -> pa.Array | None:
    return pa.array([faults.get(row) for row in range(size)], pa.string()) if faults else None
