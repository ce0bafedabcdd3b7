"""Brings the values of events to the text that a snapshot of the same rows would give."""

import base64
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from adindex.core.config.tables import MappedBlock
from adindex.core.errors import InputError
from adindex.core.model.rows import FEW_ROWS
from adindex.core.times import read_zone
from adindex.importer.mapping.dialects import Dialect, Spelling
from adindex.importer.mapping.names import matching
from adindex.importer.mapping.plan import SourceColumn
from adindex.importer.mapping.postgres_values import (
    NOT_FINITE,
    UNAVAILABLE,
    is_from_postgres,
    is_unavailable,
    nearest_day,
    nearest_instant,
    nearest_time,
)
from adindex.importer.mapping.values.casts import cast_text, counted_time
from adindex.importer.mapping.values.column import Column, constant, shown, spread_faults
from adindex.importer.mapping.values.scalars import (
    COUNTED_TIME,
    EXACT,
    NUMBER,
    in_utc,
    narrowed,
    number_text,
    read_moment,
)
from adindex.importer.mapping.values.source_types import TIMES

ABSENT = msgspec.UNSET
TOO_LARGE = "__adindex_value_too_large"
"""Stands in a row for a value that could not be carried. It rejects the row if the mapping reads it."""
UNMAPPABLE = "__adindex_mapping_failed"
"""Stands for each value of a row that made the mapping fail."""
NOT_IN_EVENT = "is not in the event"

_FULL_IDENTITY = "run ALTER TABLE ... REPLICA IDENTITY FULL"
_WHOLE_ROWS = {
    "canal": "send whole rows (MySQL needs binlog_row_image = FULL)",
    "maxwell": "send whole rows (MySQL needs binlog_row_image = FULL, and Maxwell output_nulls)",
}
_STAND_INS = {
    UNAVAILABLE: "stands for a value that was not logged; set MySQL's binlog_row_image = FULL, "
    f"or in PostgreSQL {_FULL_IDENTITY}",
    TOO_LARGE: "stands for a value that is too large to be sent as a change; make it smaller",
    UNMAPPABLE: "stands for a value of a row that could not be mapped; the log says why",
}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{4}|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)")
_DECIMALS_KEPT = 4_096
_MAX_ENCODED_NUMBER = 64
_MAX_NUMERIC_SCALE = 1_000
_DIGITS_OF_A_WIDENED_FLOAT = 15
_encode = msgspec.json.Encoder(decimal_format="number").encode


class ValueReader:
    """Reads one source column from events of one dialect."""

    def __init__(self, source: SourceColumn, dialect: Dialect, mapped: MappedBlock) -> None:
        self._source = source
        self._type = source.type
        self._block = mapped.block
        self._tool = dialect.tool
        self._is_debezium = dialect.tool.startswith("debezium")
        self._is_postgres = is_from_postgres(dialect, mapped.block)
        self._has_schema = dialect.spellings is not None
        self._trims = source.trimmed and source.type.family == "text"
        self._spelling = self._find_spelling(dialect)
        self._described = self._has_schema and self._spelling is not None
        # A MySQL snapshot knows which columns are FLOAT.
        self._may_be_widened = not (self._described or self._block.from_database or self._is_postgres)
        counts = self._spelling and self._spelling.encoding in ("days", "datetime")
        self._lacks_unit = source.type.family in TIMES and not counts and source.type.counted_digits is None
        # Bids repeat, and are slow to cast. They go by their text, since 1.0 equals 1.00.
        self._read_decimal = lru_cache(_DECIMALS_KEPT)(lambda text: self._read_one(Decimal(text)))

    def _find_spelling(self, dialect: Dialect) -> Spelling | None:
        if dialect.spellings is not None:
            names = matching(self._source.name, dialect.spellings)
            found = dialect.spellings[names[0]] if names else None
            lacks_labels = found and found.encoding in ("enum", "set") and not found.labels
            declared = self._type.spelling
            return declared if lacks_labels and declared and declared.labels else found
        spelling = self._type.spelling
        if self._is_debezium and self._type.family == "instant" and not spelling:
            return Spelling("instant")
        return spelling if spelling and (self._is_debezium or spelling.encoding == "set") else None

    def read(self, values: list[Any]) -> Column:
        """Takes JSON values, with ABSENT where an event lacks the column."""
        if (texts := self._read_plainly(values)) is not None:
            return Column(texts)
        read: list[str | None] = []
        faults = {}
        for value in values:
            try:
                read.append(
                    self._read_decimal(str(value)) if type(value) is Decimal else self._read_one(value)
                )
            except (InputError, RecursionError) as error:
                reason = error if isinstance(error, InputError) else "is nested too deeply"
                faults[len(read)] = f"{self._source.name} {reason}"
                read.append(None)
        return Column(pa.array(read, pa.string()), spread_faults(faults, len(read)))

    def _read_plainly(self, values: list[Any]) -> pa.Array | None:
        """In bulk, where the values are all decimals, or all already what their column holds."""
        present, family = set(map(type, values)), self._type.family
        kinds = present - {type(None)}
        if kinds == {type(ABSENT)} and self._source.absent == "null":
            return constant(None, pa.string(), len(values))
        if present == {Decimal}:
            with suppress(InputError):
                return pa.array(list(map(self._read_decimal, map(str, values))), pa.string())
        if self._spelling:
            return None
        if kinds <= {str} and family == "text" and not self._trims and _STAND_INS.keys().isdisjoint(values):
            if self._is_postgres and any(map(is_unavailable, values)):
                return None
            return pa.array(values, pa.string())
        if kinds == {bool} and family in ("flag", "text"):
            return pa.array(values, pa.bool_()).cast(pa.string())
        if kinds == {int} and family in ("integer", "decimal", "text"):
            if len(values) < FEW_ROWS and present == kinds and 0 <= min(values) <= max(values) < 2**64:
                return pa.array(list(map(str, values)), pa.string())
            try:
                return pa.array(values, pa.uint64()).cast(pa.string())
            except (OverflowError, pa.ArrowInvalid):
                return None
        return None

    def _read_one(self, value: Any) -> str | None:
        if value is None:
            return None
        if value is ABSENT:
            if self._source.absent == "fault":
                remedy = _WHOLE_ROWS.get(self._tool, "send whole rows")
                raise InputError(f"{NOT_IN_EVENT}; {remedy}, or list the column in `optional`")
            return "true" if self._source.absent == "true" else None
        if self._is_postgres:
            if is_unavailable(value):
                raise InputError(f"is large and unchanged, so PostgreSQL did not log it; {_FULL_IDENTITY}")
            if type(value) is str and value in NOT_FINITE and self._type.family in ("float", "double"):
                return NOT_FINITE[value]
        try:
            plain = self._plain(value)
            if plain is None:
                return None
            if self._type.family == "any":
                return _encode(plain).decode()
            text = _text_of(plain)
            return (text.strip() or None) if self._trims else cast_text(text, self._type)
        except InputError as error:
            raise InputError(f"{shown(_text_of(value))} {error}") from None

    def _plain(self, value: Any) -> Any:
        """The value as the plain dialect has it."""
        if type(value) is str and value in _STAND_INS:
            raise InputError(_STAND_INS[value])
        if self._is_debezium:
            if type(value) is int and value < 0 and self._type.sql == "UBIGINT":
                return value + 2**64
            if isinstance(value, Decimal) and self._may_be_widened:
                value = _unwidened(value)
            if isinstance(value, str) and self._type.family == "decimal" and not self._described:
                return self._undescribed_decimal(value)
            if type(value) is int and self._lacks_unit:
                raise InputError(COUNTED_TIME)
        if self._is_postgres:
            return self._from_postgres(value, is_element=False)
        return self._decode(value, self._spelling) if self._spelling else value

    def _from_postgres(self, value: Any, is_element: bool) -> Any:
        """It has arrays and infinite times, and no zero date."""
        spelling = self._spelling
        match spelling and spelling.encoding, value:
            case _, list():
                return [self._from_postgres(each, is_element=True) for each in value]
            case _, {"scale": int(scale), "value": str(digits)} if abs(scale) <= _MAX_NUMERIC_SCALE:
                return number_text(_decimal(digits, scale))
            case _, {"x": _, "y": _, "wkb": _}:
                return {"x": value["x"], "y": value["y"]}
            case "days", int():
                return nearest_day(value).isoformat()
            case "datetime", int() if spelling:
                return nearest_time(value, spelling.scale).isoformat()
            case "bits", "":
                return 0
            case "instant", str():
                return nearest_instant(value)
            case "decimal", str() if spelling and not is_element and self._type.family == "text":
                return number_text(_decimal(value, spelling.scale))
            case (("float" | "decimal"), str()) if value in NOT_FINITE:
                return None
        return self._decode(value, spelling) if spelling else value

    def _undescribed_decimal(self, text: str) -> Decimal | str:
        mode = self._block.debezium_decimals
        if mode == "string" or not _BASE64.fullmatch(text) or (self._has_schema and NUMBER.fullmatch(text)):
            return text
        if mode is None and NUMBER.fullmatch(text):
            raise InputError('is both a number and base64; set debezium_decimals to "string" or "base64"')
        if self._type.spelling is None:
            raise InputError(
                "is base64, and the message does not give its scale; "
                'declare the database\'s own type in `types`, such as "decimal(10,2)"'
            )
        return _decimal(text, self._type.spelling.scale)

    def _decode(self, value: Any, spelling: Spelling) -> Any:
        match spelling.encoding, value:
            case "decimal", str():
                return _decimal(value, spelling.scale)
            case "bits", str() if self._has_schema or not value.isdecimal():
                return int.from_bytes(_bytes_of_number(value), "little")
            case (("days" | "datetime"), 0) if not spelling.nullable:
                return None
            case "days", int():
                return counted_time(value * 86_400, 0).date().isoformat()
            case "datetime", int():
                return counted_time(value, spelling.scale).isoformat()
            case "time", int():
                return _time_of_day(value * 10**6 // 10**spelling.scale)
            case "instant", str() if not spelling.nullable and re.fullmatch(
                r"1970-01-01T00:00:00\.?0*Z", value
            ):
                return None
            case "local", str():
                return self._from_canal_timezone(value)
            case "float", (Decimal() | int()):
                return Decimal(narrowed(float(Decimal(value))))
            case "latin1", str() if self._type.family in ("binary", "any"):
                return base64.b64encode(value.encode("latin-1", "replace")).decode()
            case (("enum" | "set"), str()) if self._tool == "canal" and re.fullmatch("-?[0-9]{1,20}", value):
                return _labels(int(value), spelling)
            case "set", list():
                return ",".join(map(_text_of, value))
        return value

    def _from_canal_timezone(self, text: str) -> str | None:
        moment = read_moment(text)
        if not isinstance(moment, datetime) or moment.tzinfo or self._type.family == "wall":
            return text if moment else None
        if self._block.canal_timezone is None:
            raise InputError("is a TIMESTAMP in the zone of Canal's JVM; name that zone in canal_timezone")
        return (
            in_utc(moment.replace(tzinfo=read_zone(self._block.canal_timezone)))
            .isoformat()
            .replace("+00:00", "Z")
        )


def _text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    # 7.0 is 7. A number written as 1.2e19 stays so, since it may have lost digits.
    if isinstance(value, Decimal) and value.is_finite() and "E" not in (text := str(value)):
        return number_text(value) if value == value.to_integral_value() else text
    return _encode(value).decode()


def _unwidened(number: Decimal) -> Decimal:
    """Older connectors send a FLOAT as a double. A true double this long is all but never an exact float."""
    if len(number.as_tuple().digits) < _DIGITS_OF_A_WIDENED_FLOAT or number == number.to_integral_value():
        return number
    double = float(number)
    is_single = pa.scalar(double, pa.float32()).as_py() == double and Decimal(repr(double)) == number
    return Decimal(narrowed(double)) if is_single else number


def _bytes_of_number(text: str) -> bytes:
    if len(text) > _MAX_ENCODED_NUMBER or not _BASE64.fullmatch(text):
        raise InputError("is not the base64 of a number")
    return base64.b64decode(text)


def _decimal(text: str, scale: int) -> Decimal:
    return Decimal(int.from_bytes(_bytes_of_number(text), "big", signed=True)).scaleb(-scale, EXACT)


def _time_of_day(micros: int) -> str:
    """MySQL's TIME may be negative, or longer than a day."""
    seconds, fraction = divmod(abs(micros), 10**6)
    clock = f"{'-' if micros < 0 else ''}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}" if fraction else clock


def _labels(number: int, spelling: Spelling) -> str:
    labels = spelling.labels
    if spelling.encoding == "enum" and 0 <= number <= len(labels):
        return labels[number - 1] if number else ""
    if spelling.encoding == "set" and not number % 2**64 >> len(labels):
        return ",".join(label for bit, label in enumerate(labels) if number >> bit & 1)
    if not labels:
        raise InputError(
            "is the number of a label, and `mysqlType` lists no labels; set TiCDC's content-compatible=true, "
            f"or list them in `types` in the database's order, as in \"{spelling.encoding}('a','b')\""
        )
    raise InputError(
        f"is not among the {len(labels)} labels that `mysqlType` or `types` lists for its column"
    )
