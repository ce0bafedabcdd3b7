"""The view as a SQLite file, shared by the processes of one machine."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from adindex.core.errors import DamagedError, UnavailableError
from adindex.core.migrations import FORMAT, check_format, upgrade
from adindex.core.model.events import Reject
from adindex.core.store.local import StoreFolder, locked
from adindex.core.store.manifest import Cut, Mark
from adindex.core.times import Clock
from adindex.speed.view.interface import (
    MAX_READ_BYTES,
    MAX_RECORDS,
    Backlog,
    CursorMovedError,
    Entry,
    Note,
    Stamps,
    StampsMovedError,
    ViewState,
    Write,
    mark_lost,
    new_nonce,
    reset_time,
)

_POLL_SECONDS = 0.005
_BUSY_SECONDS = 20

# The log's first row is the mark that it continues from. `events` and `bytes` are running totals.
_SCHEMA = f"""
pragma journal_mode = wal;
begin immediate;
create table state (id integer primary key, state blob not null);
create table log (position integer primary key, nonce text, events integer, bytes integer, batch blob);
create table stamps (key text primary key, stamp text, position integer) without rowid;
create table rejects (id integer primary key, record blob);
create table notes (id integer primary key, record blob);
create table counters (name text primary key, count integer);
create table ignored (source text primary key, time integer);
pragma user_version = {FORMAT};
commit;
"""


class SqliteView:
    def __init__(self, path: Path, now: Clock, read_only: bool = False) -> None:
        self._read_only = read_only
        self._now = now
        self._path = path
        self._idle: list[tuple[sqlite3.Connection, int | None]] = []

    def state(self) -> ViewState | None:
        with self._connection() as db:
            return _state(db)

    def read(self, after: Mark, limit: int, wait: float = 0) -> tuple[Sequence[Entry], ViewState]:
        if wait:
            self._wait(after, wait)
        with self._connection() as db:
            db.execute("begin")
            state, totals = _state(db), _totals(db, after)
            if state is None or totals is None:
                raise mark_lost(after)
            entries = []
            for position, nonce, total, batch in db.execute(
                "select position, nonce, bytes, batch from log where position > ? order by position limit ?",
                (after.position, limit),
            ):
                entries.append(Entry(Mark(position, nonce), batch))
                if total - totals.bytes >= MAX_READ_BYTES:
                    break
            return entries, state

    def backlog(self, after: Mark) -> Backlog:
        with self._connection() as db:
            db.execute("begin")
            state = _state(db)
            first, last = _totals(db, after), _totals(db, state.head) if state else None
            if first is None or last is None:
                raise mark_lost(after)
            return Backlog(last.events - first.events, last.bytes - first.bytes, _format(db))

    def stamps(self, keys: Sequence[str]) -> Stamps:
        with self._connection() as db:
            db.execute("begin")
            span = "select (select min(position) from log), (select max(position) from log)"
            after, until = db.execute(span).fetchone()
            if after is None:
                raise CursorMovedError
            return Stamps(_stamps_since(db, keys, 0), after, until)

    def append(self, write: Write) -> None:
        with self._writing(durable=write.batch is not None) as db:
            state = _state(db)
            if state is None or any(state.cursors.get(feed) != at for feed, at in write.expected.items()):
                raise CursorMovedError
            if write.expected_head not in (None, state.head):
                raise CursorMovedError
            read_at = state.head.position if write.stamps_read_at is None else write.stamps_read_at
            if read_at < state.head.position and _stamps_since(db, list(write.stamps), read_at):
                raise StampsMovedError
            head = state.head if write.batch is None else _add_entry(db, write.batch, write.events)
            _save_stamps(db, write.stamps, head.position)
            _save_records(db, write)
            moved = ViewState(
                head=head,
                cursors=state.cursors | write.cursors,
                watermark=state.watermark | write.watermark,
                reset_at=state.reset_at,
                partitions=state.partitions | write.partitions,
                checkpoint=write.checkpoint or state.checkpoint,
            )
            _save_state(db, moved)

    def trim(self, before: Mark) -> None:
        with self._writing(durable=False) as db:
            if _totals(db, before) is not None:
                db.execute("delete from log where position < ?", (before.position,))
                db.execute("update log set batch = null where position = ?", (before.position,))
                db.execute("delete from stamps where position <= ?", (before.position,))

    def reset(self, cut: Cut, seen: ViewState | None, batch: bytes | None = None) -> None:
        with self._writing(durable=True) as db:
            state = _state(db)
            if (state and state.head) != (seen and seen.head):
                return
            db.execute("delete from log")
            db.execute("delete from stamps")
            db.execute(f"pragma user_version = {FORMAT}")
            db.execute("insert into log values (?, ?, 0, 0, null)", (cut.mark.position, cut.mark.nonce))
            head = cut.mark if batch is None else _add_entry(db, batch, 0)
            _save_state(
                db,
                ViewState(
                    head, cut.cursors, cut.heartbeats, reset_time(cut, self._now()), checkpoint=cut.checkpoint
                ),
            )

    def migrate(self) -> None:
        with self._writing(durable=True) as db:
            if (found := _format(db)) < FORMAT:
                db.create_function("upgrade", 1, lambda stamp: upgrade("stamp", found, stamp))
                db.execute("update stamps set stamp = upgrade(stamp)")
                db.execute("delete from stamps where stamp = ''")
                db.execute(f"pragma user_version = {FORMAT}")

    def start(self) -> int:
        with self._connection() as db:
            return int(db.execute("select coalesce(min(position), 0) from log").fetchone()[0])

    def announce(self, generation: int, version: int) -> None:
        """A copy of the store has a file of its own."""

    def announced(self) -> tuple[int, int] | None:
        return None

    def rejects(self, limit: int) -> list[Reject]:
        return [msgspec.json.decode(record, type=Reject) for record in self._records("rejects", limit)]

    def notes(self, limit: int) -> list[Note]:
        return [msgspec.json.decode(record, type=Note) for record in self._records("notes", limit)]

    def counters(self) -> dict[str, int]:
        with self._connection() as db:
            return dict(db.execute("select name, count from counters"))

    def ignored(self) -> dict[str, int]:
        with self._connection() as db:
            return dict(db.execute("select source, time from ignored"))

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    def _records(self, table: str, limit: int) -> list[bytes]:
        with self._connection() as db:
            return [
                row[0] for row in db.execute(f"select record from {table} order by id desc limit ?", (limit,))
            ]

    def _wait(self, after: Mark, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        query = "select nonce from log order by position desc limit 1"
        with self._connection() as db:
            while db.execute(query).fetchall() == [(after.nonce,)] and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    @contextmanager
    def _writing(self, *, durable: bool) -> Iterator[sqlite3.Connection]:
        with self._connection() as db:
            db.execute(f"pragma synchronous = {'full' if durable else 'normal'}")
            db.execute("begin immediate")
            yield db
            db.commit()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            db, inode = self._take_connection()
            try:
                yield db
            finally:
                db.rollback()
                self._idle.append((db, inode))
        except (sqlite3.OperationalError, OSError) as error:
            raise UnavailableError(
                f"Cannot use the view at {self._path}: {error}. Check the disk's space and permissions."
            ) from None
        except sqlite3.DatabaseError as error:
            raise DamagedError(
                f"The view at {self._path} is damaged: {error}. Delete its folder, then rebuild."
            ) from None

    def _take_connection(self) -> tuple[sqlite3.Connection, int | None]:
        while True:
            try:
                db, inode = self._idle.pop()
            except IndexError:
                return self._connect()
            if inode == self._inode():
                return db, inode
            db.close()  # Its file was deleted or replaced, and nobody would ever read what it writes.

    def _connect(self) -> tuple[sqlite3.Connection, int | None]:
        if self._read_only:
            return self._connect_to_read()
        StoreFolder(self._path.parent).close_to_others()
        # SQLite does not wait for its turn when it switches a new file to WAL.
        with locked(self._path.with_suffix(".lock"), fcntl.LOCK_EX, os.O_CREAT):
            db = sqlite3.connect(self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            found = _format(db)
            if found == 0:
                db.executescript(_SCHEMA)
            else:
                check_format(f"The view at {self._path}", found)
            db.execute(f"pragma journal_size_limit = {MAX_READ_BYTES}")
            return db, self._inode()

    def _connect_to_read(self) -> tuple[sqlite3.Connection, int | None]:
        """A view that has no file yet reads as empty."""
        if inode := self._inode():
            address = f"{self._path.absolute().as_uri()}?mode=rw"
            db = sqlite3.connect(
                address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
            if found := _format(db):
                check_format(f"The view at {self._path}", found)
                db.execute("pragma query_only = on")
                return db, inode
            db.close()
        db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        db.executescript(f"{_SCHEMA} pragma query_only = on;")
        return db, None

    def _inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except FileNotFoundError:
            return None


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("pragma user_version").fetchone()[0])


def _state(db: sqlite3.Connection) -> ViewState | None:
    row = db.execute("select state from state").fetchone()
    return msgspec.json.decode(row[0], type=ViewState) if row else None


def _save_state(db: sqlite3.Connection, state: ViewState) -> None:
    db.execute("replace into state values (1, ?)", (msgspec.json.encode(state),))


def _totals(db: sqlite3.Connection, mark: Mark) -> Backlog | None:
    query = "select events, bytes from log where position = ? and nonce = ?"
    row = db.execute(query, (mark.position, mark.nonce)).fetchone()
    return Backlog(*row) if row else None


def _add_entry(db: sqlite3.Connection, batch: bytes, events: int) -> Mark:
    last = db.execute("select position, events, bytes from log order by position desc limit 1").fetchone()
    mark = Mark(last[0] + 1, new_nonce())
    row = (mark.position, mark.nonce, last[1] + events, last[2] + len(batch), batch)
    db.execute("insert into log values (?, ?, ?, ?, ?)", row)
    return mark


def _save_stamps(db: sqlite3.Connection, stamps: dict[str, str], position: int) -> None:
    db.executemany("replace into stamps values (?, ?, ?)", [(*each, position) for each in stamps.items()])


def _stamps_since(db: sqlite3.Connection, keys: Sequence[str], position: int) -> dict[str, str]:
    query = "select key, stamp from stamps where key in (select value from json_each(?)) and position > ?"
    return dict(db.execute(query, (msgspec.json.encode(keys).decode(), position)))


def _save_records(db: sqlite3.Connection, write: Write) -> None:
    for table, records in (("rejects", write.rejects), ("notes", write.notes)):
        if records:
            rows = [(msgspec.json.encode(record),) for record in records[-MAX_RECORDS:]]
            db.executemany(f"insert into {table} (record) values (?)", rows)
            db.execute(f"delete from {table} where id <= (select max(id) from {table}) - {MAX_RECORDS}")
    db.executemany(
        "insert into counters values (?, ?) on conflict do update set count = count + excluded.count",
        write.counts.items(),
    )
    if write.ignored:
        db.executemany(
            "insert into ignored values (?, ?) on conflict do update set time = max(time, excluded.time)",
            write.ignored.items(),
        )
        newest = f"select source from ignored order by time desc limit {MAX_RECORDS}"
        db.execute(f"delete from ignored where source not in ({newest})")
