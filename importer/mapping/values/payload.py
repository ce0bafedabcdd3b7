"""Writes the columns that go out with an ad as one JSON object."""

import math
import re
from decimal import Decimal
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.errors import InputError
from adindex.importer.mapping.values.column import Column, first_fault, made_of, only_where, read_column
from adindex.importer.mapping.values.column_parsers import read_text
from adindex.importer.mapping.values.scalars import NUMBER, number_text
from adindex.importer.mapping.values.source_types import NUMBERS, TIMES, TypeFamily

_MAX_DEPTH = 32
_SURE_DIGITS = 15
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_NEEDING_NO_ESCAPE = bytes(range(ord(" "), 256)).translate(None, b'"\\')
_encode = msgspec.json.Encoder(order="deterministic").encode


def write_values(texts: pa.Array, family: TypeFamily, sniffed: TypeFamily | None) -> Column:
    """Each value as JSON. `sniffed` is what a text file's column was found to hold."""
    if family == "integer":
        return Column(texts)
    if family == "text" and sniffed in (*NUMBERS, "flag", "json"):
        return read_column(texts, partial(_write_untyped, sniffed=sniffed), pa.string())
    shortcut = _quoted if family == "text" else None
    return read_column(texts, partial(_write_typed, family=family), pa.string(), shortcut)


def write_objects(columns: dict[str, Column]) -> Column:
    parts: list[str | pa.Array] = []
    for name, column in columns.items():
        parts += [("," if parts else "{") + _json(name) + ":", column.values.fill_null("null")]
    objects = pc.binary_join_element_wise(*parts, "}", "")
    return Column(objects, first_fault(column.faults for column in columns.values()))


def _json(value: object) -> str:
    return _encode(value).decode()


def _quoted(texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('"', only_where(made_of(texts, _NEEDING_NO_ESCAPE), texts), '"', "")


def _write_typed(text: str, family: TypeFamily) -> str | None:
    if family in NUMBERS:
        if not NUMBER.fullmatch(text):
            return None  # JSON has no NaN and no infinity.
        if math.isinf(float(text)):
            raise InputError("is too large a number for an answer")
        return number_text(Decimal(text))
    if family == "flag":
        return text
    if family in ("json", "nested", "any"):
        return _compact(text)
    return _json(read_text(text, family) if family in TIMES else text)


def _write_untyped(text: str, sniffed: TypeFamily) -> str:
    """As the rest of its column is, if nothing is lost by that, else as text."""
    if sniffed == "flag" and text.lower() in ("true", "false"):
        return text.lower()
    if sniffed == "flag" and text in ("1", "0"):
        return _json(text == "1")
    if sniffed in NUMBERS and _PLAIN_NUMBER.fullmatch(text) and math.isfinite(float(text)):
        number = number_text(Decimal(text))
        if sniffed == "integer" or len(number.replace(".", "").lstrip("-0")) <= _SURE_DIGITS:
            return number
    if sniffed == "json":
        try:
            return _compact(text)
        except InputError:
            pass
    return _json(text)


def _exact_number(text: str) -> msgspec.Raw:
    if not NUMBER.fullmatch(text) or math.isinf(float(text)):
        raise ValueError("the number is out of range")
    return msgspec.Raw(number_text(Decimal(text)))


_decode = msgspec.json.Decoder(float_hook=_exact_number).decode


def _compact(text: str) -> str:
    try:
        value = _decode(text)
    except (ValueError, RecursionError):
        raise InputError("is not valid JSON") from None
    _check_depth(value, _MAX_DEPTH)
    return _json(value)


def _check_depth(value: object, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise InputError(f"is nested more than {_MAX_DEPTH} deep")
        for part in value.values() if isinstance(value, dict) else value:
            _check_depth(part, levels - 1)
