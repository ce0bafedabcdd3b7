"""Reads each kind of model column from text."""

import base64
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.errors import InputError
from adindex.core.model.adjustments import canonical_adjustments
from adindex.core.model.bundles import BUNDLE_PREFIX
from adindex.core.model.schedule import canonical_schedule
from adindex.core.model.tables import CAMPAIGN_KINDS, MAX_MICROS, MAX_QUALITY, Kind
from adindex.core.model.targeting import (
    canonical_attributes,
    canonical_json,
    canonical_requires,
    canonical_targeting,
    listed_values,
    read_json,
)
from adindex.core.times import read_zone
from adindex.importer.mapping.values.column import (
    MANY_ROWS,
    NO_TEXT,
    Column,
    only_matching,
    only_where,
    read_column,
)
from adindex.importer.mapping.values.scalars import (
    EXACT,
    NUMBER,
    as_datetime,
    number_text,
    read_flag,
    read_moment,
    read_number,
    without_noise,
)
from adindex.importer.mapping.values.source_types import NUMBERS, TIMES, TypeFamily
from adindex.importer.mapping.values.zone_names import iana_name

JSON_KINDS: dict[str, Callable[[str], str | None]] = {
    "targeting": canonical_targeting,
    "requires": canonical_requires,
    "schedule": canonical_schedule,
    "attributes": canonical_attributes,
    "adjustments": canonical_adjustments,
}

_EXACT_BELOW = {"float": 2**24, "double": 2**53}
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d(?:[.,]\d+[eE]\+?|[eE]\+)\d\d")
_LIST_START = re.compile(r"""\s*\[\s*(?:["'{]|\[\s*["'\d])""")
_SHORT_NUMBER = r"[0-9]{1,12}(?:\.[0-9]*)?"


def read_kind(kind: Kind, texts: pa.Array, family: TypeFamily, may_compile: bool = False) -> Column:
    """`family` is that of the values which the texts spell. Match types have `read_match_types`.

    Flags and micros may come as booleans and integers, in place of their text. With `may_compile`, the
    first large column may wait some seconds for its reader, which a change must not.
    """
    text = pa.string()
    match kind:
        case "id" | "text" | "values" if family == "integer":
            return Column(texts)
        case "id":
            shortcut = partial(only_matching, pattern=r"[^\s\pZ\pC.,+]+") if family == "text" else _whole
            return read_column(texts, partial(_read_id, family=family), text, shortcut)
        case "text":
            plain = _not_blank if family == "text" else None
            return read_column(texts, partial(read_text, family=family), text, plain)
        case "values":
            one_value = _not_bracketed if family == "text" else None
            return read_column(texts, partial(_read_values, family=family), text, one_value)
        case "flag" if texts.type == pa.bool_():
            return Column(texts)
        case "flag":
            return read_column(texts, read_flag, pa.bool_())
        case "money" if texts.type == pa.int64() and _are_within(texts, MAX_MICROS):
            return Column(texts)
        case "money":
            return read_column(
                texts.cast(text), partial(_read_money, family=family), pa.int64(), _plain_money
            )
        case "number":
            return read_column(texts, _read_quality, pa.float64(), _plain_number)
        case "zone":
            return read_column(texts, _read_zone, text)
        case "campaign_kind":
            return read_column(texts, partial(read_choice, choices=CAMPAIGN_KINDS), text)
        case "start" | "end":
            return read_column(texts, partial(_read_time, is_end=kind == "end"), text)
        case "targeting" if may_compile and len(texts) >= MANY_ROWS and family in ("text", "json"):
            from adindex.importer.mapping.values.plain_targeting import plain_rules

            return read_column(texts, partial(_read_json, canonical_targeting, family), text, plain_rules)
        case _:
            return read_column(texts, partial(_read_json, JSON_KINDS[kind], family), text)


def read_text(text: str, family: TypeFamily) -> str | None:
    """One spelling for each value, from a snapshot or an event. Blank is null."""
    if family in NUMBERS and NUMBER.fullmatch(text):
        return number_text(Decimal(text))
    if family in TIMES:
        moment = read_moment(text)
        return moment.isoformat().replace("+00:00", "Z") if moment else None
    if family == "binary":
        try:
            text = base64.b64decode(text, validate=True).decode()
        except ValueError:
            raise InputError("is binary (shown as base64) and not text; map it through hex()") from None
    elif family == "json" and isinstance(value := read_json(text), str | None):
        text = value or ""
    return text if text.strip() else None


def _not_blank(texts: pa.Array) -> pa.Array:
    return only_where(pc.invert(pc.or_(pc.utf8_is_space(texts), pc.equal(texts, ""))), texts)


def _not_bracketed(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring(texts, "["), NO_TEXT, _not_blank(texts))


def _read_values(text: str, family: TypeFamily) -> str | None:
    value = read_text(text, family)
    if value is None:
        return None
    if (values := listed_values(value)) is not None:
        return canonical_json(sorted(set(values))) or "[]"
    # As one value, a list that cannot be read would exclude no one.
    if family == "nested" or _LIST_START.match(value):
        raise InputError('is neither one value nor a flat JSON list of values, such as ["DE", "FR"]')
    return value


def _whole(texts: pa.Array) -> pa.Array:
    return only_matching(texts, "[1-9][0-9]*")


def _read_id(text: str, family: TypeFamily) -> str | None:
    if family in NUMBERS:
        number = read_number(text) or Decimal(0)
        if family in _EXACT_BELOW and abs(number) >= _EXACT_BELOW[family]:
            raise InputError(
                f"is a {family}, too large to have kept its digits; store ids as text or integers"
            )
        if number != int(number):
            raise InputError("is a fraction, which is no id")
    elif family == "nested":
        raise InputError("is a nested value, which is no id; join its parts with ||")
    elif text.startswith(BUNDLE_PREFIX):
        raise InputError("starts like the ids that adindex keeps for itself")
    elif _ROUNDED_BY_A_SPREADSHEET.fullmatch(text):
        raise InputError("has lost digits, as long numbers do in a spreadsheet; export the column as text")
    return read_text(text, family)


def _read_money(text: str, family: TypeFamily) -> int | None:
    number = read_number(text)
    if number is None:
        return None
    if family == "double" and number != number.to_integral_value():
        number = without_noise(number)
    micros = int(EXACT.to_integral_value(number))
    if abs(micros) > MAX_MICROS:
        raise InputError(f"is more than {MAX_MICROS:,} micros; check its unit")
    return micros


def _are_within(integers: pa.Array, limit: int) -> bool:
    return all(abs(end or 0) <= limit for end in pc.min_max(integers).as_py().values())


def _plain_number(texts: pa.Array) -> pa.Array:
    return only_matching(texts, _SHORT_NUMBER).cast(pa.float64())


def _plain_money(texts: pa.Array) -> pa.Array:
    if not pc.and_(pc.ascii_is_decimal(texts), pc.less_equal(pc.binary_length(texts), 12)).false_count:
        return texts.cast(pa.int64())
    numbers = _plain_number(texts)
    micros = pc.round(numbers)
    far_from_half = pc.less(pc.abs(pc.subtract(numbers, micros)), 0.49)
    return pc.if_else(far_from_half, micros.cast(pa.int64()), pa.scalar(None, pa.int64()))


def _read_quality(text: str) -> float | None:
    number = read_number(text)
    if number is not None and abs(float(number)) > MAX_QUALITY:
        raise InputError(f"is more than {MAX_QUALITY:g}")
    return None if number is None else float(number)


def _read_zone(text: str) -> str | None:
    try:
        return read_zone(iana_name(text.strip())).key if text.strip() else None
    except InputError:
        raise InputError("is not a time zone; use an IANA name such as Asia/Shanghai") from None


def read_choice(text: str, choices: tuple[str, ...]) -> str | None:
    word = text.strip().lower()
    if word and word not in choices:
        raise InputError(f"is not one of {', '.join(choices)}; translate it with CASE in the mapping")
    return word or None


def _read_time(text: str, is_end: bool) -> str | None:
    moment = read_moment(text)
    if moment is None:
        return None
    if is_end and not isinstance(moment, datetime):
        moment = datetime.max if moment == date.max else moment + timedelta(days=1)
    return as_datetime(moment).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _read_json(canonical: Callable[[str], str | None], family: TypeFamily, text: str) -> str | None:
    try:
        if family == "binary":
            text = read_text(text, family) or ""
        elif family == "nested":
            text = canonical_json(_without_nulls(read_json(text))) or ""
        return canonical(text)
    except InputError as error:
        raise InputError(f"cannot be used: {error}") from None
    except RecursionError:
        raise InputError("is nested too deeply") from None


def _without_nulls(value: Any) -> Any:
    """A struct has every field that any row of its column has, with null for those that this row lacks."""
    if isinstance(value, dict):
        return {name: _without_nulls(part) for name, part in value.items() if part is not None}
    return [_without_nulls(part) for part in value] if isinstance(value, list) else value
