"""Debezium's JSON, with or without the converter's schema envelope, from MySQL or PostgreSQL."""

import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from adindex.core.errors import InputError
from adindex.core.model.events import NO_ROW, Event, Gap, Position, binlog_offset, wal_position
from adindex.core.times import MILLISECOND
from adindex.importer.mapping.dialects import Encoding, Spelling, Tool, write_dialect
from adindex.speed.formats.message import (
    Message,
    Unsigned,
    check_row,
    is_row,
    position_of,
    table_of_topic,
    time_of,
)
from adindex.speed.formats.unwrapped import wrap_again

_MAX_SCALE = 100
_LOGICAL_TYPES: dict[str, tuple[Encoding, int]] = {
    "Date": ("days", 0),
    "Timestamp": ("datetime", 3),
    "MicroTimestamp": ("datetime", 6),
    "NanoTimestamp": ("datetime", 9),
    "Time": ("time", 3),
    "MicroTime": ("time", 6),
    "NanoTime": ("time", 9),
    "ZonedTimestamp": ("instant", 0),
    "Bits": ("bits", 0),
}


class _Source(msgspec.Struct, gc=False):
    table: str | None = None
    db: str | None = None
    ts_ms: int | None = None
    snapshot: str | bool | None = None
    server_id: Unsigned | None = None
    file: str | None = None
    pos: Unsigned | None = None
    connector: str | None = None
    schema: str | None = None
    lsn: Unsigned | str | None = None
    """Other connectors have text here."""

    @property
    def is_postgres(self) -> bool:
        return self.connector == "postgresql" if self.connector else bool(self.schema or self.lsn)

    @property
    def place(self) -> str | None:
        """As `Event.database` has it."""
        if not (self.schema and self.is_postgres):
            return self.db
        return f"{self.db}.{self.schema}" if self.db else self.schema

    @property
    def position(self) -> Position | None:
        if self.db and self.lsn and isinstance(self.lsn, int) and self.is_postgres:
            return wal_position(self.db, self.lsn)
        return position_of(self.server_id, self.file, self.pos)


class _Value(msgspec.Struct, gc=False):
    """An event, or the envelope around one."""

    op: str | None = None
    before: msgspec.Raw = NO_ROW
    after: msgspec.Raw = NO_ROW
    source: _Source | None = None
    ts_ms: int | None = None
    ddl: str | None = None
    database: str | None = msgspec.field(default=None, name="databaseName")
    schema: msgspec.Raw = NO_ROW
    payload: "_Value | msgspec.UnsetType | None" = msgspec.UNSET


class _Field(msgspec.Struct):
    type: str = ""
    field: str = ""
    name: str | None = None
    optional: bool = False
    parameters: dict[str, str | int] | None = None
    fields: list["_Field"] | None = None
    items: "_Field | None" = None


class _Key(msgspec.Struct):
    """A row's primary key, or the envelope around one."""

    schema: msgspec.Raw = NO_ROW
    payload: msgspec.Raw = NO_ROW
    routed_from: str = msgspec.field(default="", name="__dbz__physicalTableIdentifier")


_decode = msgspec.json.Decoder(_Value | None).decode
_decode_schema = msgspec.json.Decoder(_Field).decode
_decode_key = msgspec.json.Decoder(_Key).decode
_NO_SOURCE = _Source()
_NO_COLUMNS = msgspec.Raw(b"{}")
_LIVE = (None, False, "false")
_BRACE, _first_byte = (b"{",), struct.Struct("c").unpack_from
_LAST_MILLISECOND = 2**62 // MILLISECOND


def read_debezium(text: bytes | msgspec.Raw, topic: str, arrival: int, message: Message) -> None:
    outer = _decode_event(text, topic)
    value = _inner(outer)
    if outer is None or value is None:
        return  # A tombstone, as older converters write it.
    source = value.source or _NO_SOURCE
    # A connector's snapshot rows may have a source time of 0. Its own clock then says when it read them.
    time = time_of(source.ts_ms or value.ts_ms, MILLISECOND, arrival)
    live = value.op != "r" and source.snapshot in _LIVE
    position = source.position if live else None
    if value.op is None:
        if value.ddl is not None and not live:
            message.add_note(value.ddl)  # A snapshot describes each table by dropping and creating it.
        elif value.ddl is not None:
            message.add_statement(value.ddl, value.database or source.db, time)
        else:
            _read_control(text, time, message)
        return
    if value.op == "m":
        message.notes.append("a logical decoding message")
        return
    # Flink SQL leaves the source out.
    place, table = (source.place, source.table) if source.table else table_of_topic(topic)
    if not table:
        raise InputError('it names no table; add "source": {"table": ...}')
    if value.op == "t":
        message.gaps.append(Gap(time, f"{table} was truncated", place, table))
        return
    if value.op in ("u", "c", "r"):
        after = check_row(value.after, "after")
        before = value.before if value.op == "u" and is_row(value.before) else NO_ROW
    elif value.op == "d":
        before, after = check_row(value.before, "before"), NO_ROW
    else:
        raise InputError(f"`op` is {value.op[:20]!r}; use c, u, d or r")
    tool: Tool = "debezium-postgres" if source.is_postgres else "debezium"
    dialect = tool if outer.schema is NO_ROW else _dialect(tool, bytes(outer.schema))
    message.events.append(Event(place, table, before, after, time, position, dialect))


def read_row_changes(
    texts: Iterable[bytes | None], is_wanted: Callable[[str | None, str], bool]
) -> list[Event | None]:
    """What `read_debezium` makes of each message that is simply a change of a wanted row in a binlog.

    That is nearly every message, and this takes a third of the time. Any other message gives None.
    """
    events: list[Event | None] = []
    database = table = file = None
    file_start, wanted = 0, False
    for text in texts:
        event = None
        try:
            outer = _decode(text or b"null")
            value = outer if outer is None or outer.payload is msgspec.UNSET else outer.payload
            if outer and value and (source := value.source) and source.connector in ("mysql", "mariadb"):
                if source.table != table or source.db != database or source.file != file:
                    start = binlog_offset(source.file or "", 0)
                    database, table, file, file_start = source.db, source.table, source.file, start
                    wanted = 0 <= start < 2**63 and is_wanted(database, table or "")
                op, before, after, time = value.op, value.before, value.after, source.ts_ms or 0
                if op == "u":
                    is_whole = _first_byte(after) == _BRACE == _first_byte(before)
                elif op == "c":
                    is_whole, before = _first_byte(after) == _BRACE, NO_ROW
                else:
                    is_whole, after = op == "d" and _first_byte(before) == _BRACE, NO_ROW
                is_live = source.snapshot in _LIVE and 0 < time < _LAST_MILLISECOND
                if is_whole and is_live and wanted and table and source.server_id and source.pos:
                    position = Position(source.server_id, file_start | source.pos)
                    schema = outer.schema
                    dialect = "debezium" if schema is NO_ROW else _dialect("debezium", bytes(schema))
                    event = Event(database, table, before, after, time * MILLISECOND, position, dialect)
        except (InputError, ValueError, RecursionError):
            pass
        events.append(event)
    return events


def _decode_event(text: bytes | msgspec.Raw, topic: str) -> _Value | None:
    """An unwrapped row may have columns with the names of an event's fields."""
    try:
        outer = _decode(text)
    except msgspec.ValidationError:
        if wrapped := wrap_again(text, topic):
            return _decode(wrapped)
        raise
    value = _inner(outer)
    is_whole = value and value.op and value.source and value.source.table
    return _decode(wrapped) if not is_whole and (wrapped := wrap_again(text, topic)) else outer


def _inner(outer: _Value | None) -> _Value | None:
    return outer if outer is None or outer.payload is msgspec.UNSET else outer.payload


def read_tombstone(key: bytes, topic: str, arrival: int, message: Message) -> None:
    """After compaction this is all that is left of a delete. A key that cannot be read has no columns."""
    row, dialect, names = _NO_COLUMNS, "debezium-key", [topic]
    with suppress(InputError, ValueError, RecursionError):
        parts = _decode_key(key)
        row = parts.payload if is_row(parts.payload) else msgspec.Raw(key)
        if is_row(parts.schema):
            name, dialect = _read_key_schema(bytes(parts.schema))
            names.insert(0, name)
        names.insert(0, _decode_key(row).routed_from)
    if name := next((name for name in names if name.count(".") >= 2), ""):
        database, table = table_of_topic(name)
        message.events.append(Event(database, table, row, NO_ROW, arrival, None, dialect))
    elif row is not _NO_COLUMNS:
        message.errors.append((0, "a delete was lost: neither this tombstone nor its topic names a table"))


def _read_control(text: bytes | msgspec.Raw, time: int, message: Message) -> None:
    fields: dict[str, Any] = msgspec.json.decode(text)
    fields = fields.get("payload", fields)
    if fields.keys() == {"ts_ms"} and fields["ts_ms"]:
        message.heartbeat = max(time, message.heartbeat or 0)
    elif not (fields.get("status") in ("BEGIN", "END") and fields.keys() >= {"id", "event_count"}):
        raise InputError(
            "it has no `op`; send Debezium's whole event, or set ExtractNewRecordState's add.fields to "
            "op,table,db, or name the right `format`"
        )


@lru_cache(256)
def _dialect(tool: Tool, schema: bytes) -> str:
    fields = [] if schema == b"null" else _decode_schema(schema).fields or []
    row = next((field for field in fields if field.field in ("after", "before")), None)
    return tool if row is None else _dialect_of_row(tool, row)


@lru_cache(256)
def _read_key_schema(schema: bytes) -> tuple[str, str]:
    """The topic that the table has by default, and the key's dialect."""
    row = _decode_schema(schema)
    return (row.name or "").removesuffix(".Key"), _dialect_of_row("debezium-key", row)


def _dialect_of_row(tool: Tool, row: _Field) -> str:
    return write_dialect(
        tool, {field.field: found for field in row.fields or [] if (found := _spelling(field))}
    )


def _spelling(field: _Field) -> Spelling | None:
    if field.items:
        return _spelling(field.items)
    name = (field.name or "").rpartition(".")[2]
    if name == "Decimal":
        parameters = field.parameters or {}
        scale = int(parameters.get("scale", -1))
        precision = int(parameters.get("connect.decimal.precision", _MAX_SCALE))
        # A scale that no column can have is left for `types` to give.
        return Spelling("decimal", scale) if 0 <= scale <= min(precision, _MAX_SCALE) else None
    if name in _LOGICAL_TYPES:
        return Spelling(*_LOGICAL_TYPES[name], nullable=field.optional)
    return Spelling("float") if field.type in ("float", "float32") else None
