"""What sources report, before any mapping: changed rows, gaps and unreadable input."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import msgspec

NO_ROW = msgspec.Raw(b"null")

MODEL_ROWS = "<adindex>"
"""The database of the events that hold rows written in the model's own columns, which no snapshot has."""
NO_BLOCK = -1
"""The block of such a row. It has no cutoff, so the row always beats a snapshot."""


class Position(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A place in one server's log of changes. Places with different `server_id`s do not compare."""

    server_id: int
    offset: int
    """From `binlog_offset`: where the event starts, or where the first one after a snapshot will."""


def binlog_offset(file: str, position: int) -> int:
    """One number that orders a binlog's places, also from file .999999 to .1000000."""
    return int(file.rpartition(".")[2]) << 32 | position


def wal_position(database: str, lsn: int) -> Position:
    """PostgreSQL's events name no server, so its database stands for one, with an id that no MySQL has.

    The LSN is that of the change and not of its commit, so it orders only the changes of one row.
    """
    return Position(1 << 32 | zlib.crc32(database.encode()), lsn)


class Event(msgspec.Struct, array_like=True, gc=False):
    """One changed source row. The log and the increments keep these, so that any mapping can read them."""

    database: str | None
    """For PostgreSQL it is `database.schema`, or the schema alone where a message gives no more."""
    table: str
    before: msgspec.Raw
    """A JSON object, or NO_ROW. It may hold only some columns."""
    after: msgspec.Raw
    """The whole row as a JSON object, or NO_ROW for a delete."""
    time: int
    """The source's time for the change, else its arrival's."""
    position: Position | None = None
    dialect: str = "plain"
    """How the values are spelled. Plain values need no knowledge of the tool that sent them."""
    repeats: tuple[str, ...] = ()
    """The rows (by `row_key`) for which this event is a sure repeat, and which it leaves alone."""


def places_by_source(events: Sequence[Event]) -> dict[tuple[str | None, str, str], list[int]]:
    """By database, table and dialect."""
    places: dict[tuple[str | None, str, str], list[int]] = defaultdict(list)
    start = 0
    for source, run in groupby(map(attrgetter("database", "table", "dialect"), events)):
        places[source] += range(start, start := start + len(list(run)))
    return places


def events_at(events: Sequence[Event], places: list[int]) -> Sequence[Event]:
    """The places must be distinct and in order."""
    return events if len(places) == len(events) else [events[place] for place in places]


def row_key(table: str, row_id: str) -> str:
    return f"{table}:{row_id}"


class Receipt(msgspec.Struct, frozen=True):
    """The answer to a write. A lookup with `token` as its `after` sees the write."""

    accepted: int
    token: str
    ignored: int = 0
    """Events for tables that are not configured."""
    superseded: int = 0
    """Accepted events that change nothing, because they are older than the snapshot."""


class Gap(msgspec.Struct, frozen=True):
    """Changes up to `time` may have been missed."""

    time: int
    reason: str
    database: str | None = None
    table: str | None = None
    """The source table, or None if any may be affected."""
    position: Position | None = None
    since: int | None = None
    """For a long transaction, whose changes do arrive: their oldest date. Only a later cutoff loses them."""


class Reject(msgspec.Struct, frozen=True):
    """A snapshot row or a message that could not be used."""

    table: str | None
    id: str | None
    reason: str
    origin: str
    """A file, or a topic with its partition and offset."""
    time: int | None = None
    excerpt: str | None = None
