"""The view in Redis, shared by any number of machines."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import redis

from adindex.core.config.connections import ViewSettings
from adindex.core.deployment import Deployment
from adindex.core.migrations import FORMAT, check_format, upgrade
from adindex.core.model.events import Reject
from adindex.core.store.manifest import Cut, Mark
from adindex.speed.view import redis_scripts as scripts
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
from adindex.speed.view.redis_client import TIMEOUT_SECONDS, Command, connect, reaching_redis, run_commands

_POSITION_DIGITS = 16
"""Each stamp ends with its entry's position."""


class RedisView:
    def __init__(self, deployment: Deployment, settings: ViewSettings, store_id: str) -> None:
        self._now = deployment.now
        self._may_write = int(not deployment.read_only)
        self._client: Any = connect(deployment.config, settings)
        prefix = f"{settings.prefix}{store_id}:"
        self._keys = {name: prefix + name for name in scripts.KEYS}
        self._store_id = store_id
        self._announced = prefix + "announced"

    def state(self) -> ViewState | None:
        fields = self._run(scripts.STATE, self._now(), self._may_write)
        return _read_state(fields) if fields else None

    def read(self, after: Mark, limit: int, wait: float = 0) -> tuple[Sequence[Entry], ViewState]:
        block = max(1, round(min(wait, TIMEOUT_SECONDS / 2) * 1_000))
        waiting = ("XREAD", "COUNT", 1, "BLOCK", block, "STREAMS", self._keys["marks"], f"{after.position}-1")
        arguments = after.position, after.nonce, limit, MAX_READ_BYTES, self._now(), self._may_write
        found = self._run(scripts.READ, *arguments, first=[waiting] if wait else [])
        if not found:
            raise mark_lost(after)
        entries = [Entry(Mark(position, nonce.decode()), batch) for position, nonce, batch in found[1]]
        return entries, _read_state(found[0])

    def backlog(self, after: Mark) -> Backlog:
        found = self._run(scripts.BACKLOG, after.position, after.nonce)
        if not found:
            raise mark_lost(after)
        check_format("The view in Redis", int(found[2]))
        return Backlog(found[0], found[1], int(found[2]))

    def stamps(self, keys: Sequence[str]) -> Stamps:
        state, marks, log, stamps = (self._keys[name] for name in ("state", "marks", "log", "stamps"))
        # A script would take several times as long over each stamp.
        with reaching_redis(self._client):
            *_, replies = run_commands(
                self._client,
                ("MULTI",),
                ("EXISTS", state, marks, log),
                ("HGET", state, "position"),
                ("XRANGE", marks, "-", "+", "COUNT", 1),
                ("HMGET", stamps, *(keys or [""])),
                ("EXEC",),
            )
            if errors := [reply for reply in replies if isinstance(reply, redis.RedisError)]:
                raise errors[0]
        present, position, first, stored = replies
        if present < 3 or not (position and first):
            raise CursorMovedError
        found = zip(keys, stored, strict=False)
        by_key = {key: stamp[:-_POSITION_DIGITS].decode() for key, stamp in found if stamp}
        return Stamps(by_key, int(first[0][0].partition(b"-")[0]), int(position))

    def append(self, write: Write) -> None:
        expected = {f"cursor:{feed}": "" if at is None else str(at) for feed, at in write.expected.items()}
        if write.expected_head:
            expected["nonce"] = write.expected_head.nonce
        fields = _fields("cursor", write.cursors) + _fields("complete", write.watermark)
        fields += _fields("partitions", {topic: " ".join(feeds) for topic, feeds in write.partitions.items()})
        position = (write.stamps_read_at or 0) + 1
        suffix, stamps = f"{position:0{_POSITION_DIGITS}}", [""] * (2 * len(write.stamps))
        stamps[::2], stamps[1::2] = write.stamps, [stamp + suffix for stamp in write.stamps.values()]
        step = {
            "expected": expected,
            "nonce": new_nonce(),
            "events": write.events,
            "stamps": stamps,
            "stamped_position": position,
            "stamps_read_at": write.stamps_read_at,
            "rejects": _as_records(write.rejects),
            "notes": _as_records(write.notes),
            "max_records": MAX_RECORDS,
            "counts": write.counts,
            "ignored": {source: str(time) for source, time in write.ignored.items()},
            "fields": fields + (["checkpoint", write.checkpoint] if write.checkpoint else []),
        }
        batch = [] if write.batch is None else [write.batch]
        outcome = self._run(scripts.APPEND, msgspec.msgpack.encode(step), *batch)
        if not outcome:
            raise CursorMovedError
        if outcome == b"stamps moved":
            raise StampsMovedError

    def trim(self, before: Mark) -> None:
        if self._run(scripts.TRIM_LOG, before.position, before.nonce):
            page = self._run(scripts.TRIM_STAMPS, before.position, before.nonce, 0)
            while page != b"0":
                page = self._run(scripts.TRIM_STAMPS, before.position, before.nonce, page)

    def reset(self, cut: Cut, seen: ViewState | None, batch: bytes | None = None) -> None:
        fields = [
            "format",
            str(FORMAT),
            "reset_at",
            str(reset_time(cut, self._now())),
            *_fields("cursor", cut.cursors),
        ]
        fields += _fields("complete", cut.heartbeats)
        step = {
            "seen": seen.head.nonce if seen else "",
            "position": cut.mark.position,
            "nonce": cut.mark.nonce,
            "next_nonce": new_nonce(),
            "fields": fields + (["checkpoint", cut.checkpoint] if cut.checkpoint else []),
        }
        self._run(scripts.RESET, msgspec.msgpack.encode(step), *([] if batch is None else [batch]))

    def migrate(self) -> None:
        state, stamps = self._keys["state"], self._keys["stamps"]

        def rewrite(pipeline: Any) -> None:
            found = int(pipeline.hget(state, "format") or FORMAT)
            if found >= FORMAT:
                return
            earlier = dict(pipeline.hscan_iter(stamps, count=1_000))
            pipeline.multi()
            for key, value in earlier.items():
                stamp, position = value[:-_POSITION_DIGITS].decode(), value[-_POSITION_DIGITS:].decode()
                if not (upgraded := upgrade("stamp", found, stamp)):
                    pipeline.hdel(stamps, key)
                elif upgraded != stamp:
                    pipeline.hset(stamps, key, upgraded + position)
            pipeline.hset(state, "format", FORMAT)

        with reaching_redis(self._client):
            self._client.transaction(rewrite, state, stamps)

    def start(self) -> int:
        with reaching_redis(self._client):
            first = self._client.xrange(self._keys["marks"], count=1)
        return int(first[0][0].partition(b"-")[0]) if first else 0

    def announce(self, generation: int, version: int) -> None:
        with reaching_redis(self._client):  # Members with one score are sorted as text.
            self._client.zadd(self._announced, {f"{generation:020d} {version:020d}": 0})
            self._client.zremrangebyrank(self._announced, 0, -2)

    def other_prefixes(self) -> list[str]:
        """Those under which this Redis has another view with the store's id."""
        ending = f"{self._store_id}:state"
        with reaching_redis(self._client):
            try:
                keys = {key.decode() for key in self._client.scan_iter(f"*{ending}", count=10_000)}
            except redis.ResponseError:  # The account may not SCAN.
                return []
        return [key.removesuffix(ending) for key in keys - {self._keys["state"]}]

    def announced(self) -> tuple[int, int] | None:
        with reaching_redis(self._client):
            last = self._client.zrange(self._announced, -1, -1)
        return (int(last[0].split()[0]), int(last[0].split()[1])) if last else None

    def rejects(self, limit: int) -> list[Reject]:
        return [msgspec.json.decode(record, type=Reject) for record in self._records("rejects", limit)]

    def notes(self, limit: int) -> list[Note]:
        return [msgspec.json.decode(record, type=Note) for record in self._records("notes", limit)]

    def counters(self) -> dict[str, int]:
        with reaching_redis(self._client):
            found = self._client.hgetall(self._keys["counters"])
        return {name.decode(): int(count) for name, count in found.items()}

    def ignored(self) -> dict[str, int]:
        with reaching_redis(self._client):
            found = self._client.zrange(self._keys["ignored"], 0, -1, withscores=True)
        return {source.decode(): int(time) for source, time in found}

    def close(self) -> None:
        self._client.close()

    def _records(self, key: str, limit: int) -> list[bytes]:
        with reaching_redis(self._client):
            return list(self._client.lrange(self._keys[key], 0, -1)[:limit])

    def _run(self, script: str, *arguments: bytes | str | int, first: Sequence[Command] = ()) -> Any:
        """Runs any commands in `first` before the script, in the same round trip."""
        rest = len(self._keys), *self._keys.values(), *arguments
        with reaching_redis(self._client):
            try:
                return run_commands(self._client, *first, ("EVALSHA", _digest(script), *rest))[-1]
            except redis.exceptions.NoScriptError:
                self._client.script_load(script)
                return run_commands(self._client, ("EVALSHA", _digest(script), *rest))[0]


@cache
def _digest(script: str) -> str:
    return hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest()


def _fields(kind: str, values: dict[str, int] | dict[str, str]) -> list[str]:
    return [part for name, value in values.items() for part in (f"{kind}:{name}", str(value))]


def _as_records(records: Sequence[Reject | Note]) -> list[str]:
    return [msgspec.json.encode(record).decode() for record in records[-MAX_RECORDS:]]


def _read_state(flat: list[bytes]) -> ViewState:
    fields = {name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)}
    check_format("The view in Redis", int(fields["format"]))

    def of_kind(kind: str) -> dict[str, str]:
        return {name.removeprefix(kind): value for name, value in fields.items() if name.startswith(kind)}

    return ViewState(
        head=Mark(int(fields["position"]), fields["nonce"]),
        cursors={feed: int(at) for feed, at in of_kind("cursor:").items()},
        watermark={feed: int(time) for feed, time in of_kind("complete:").items()},
        reset_at=int(fields["reset_at"]),
        partitions={topic: feeds.split() for topic, feeds in of_kind("partitions:").items()},
        checkpoint=fields.get("checkpoint"),
    )
