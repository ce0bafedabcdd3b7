"""A server's side of routing: its share of each answer, and which share that is."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from adindex.core.errors import InputError
from adindex.core.store.manifest import Cursors
from adindex.serving.api.lookup_routes import name_of_lookup, wait_for
from adindex.serving.http.bodies import decode
from adindex.serving.http.thread_pools import ThreadPool
from adindex.serving.http.time_slice import TimeSlice
from adindex.serving.live.follower import Follower
from adindex.serving.live.live_version import LiveVersion
from adindex.serving.metrics.shared_counters import SharedCounters
from adindex.serving.protocol.ad_states import AdPage, AdReport, AdSelection
from adindex.serving.protocol.answer_size import AnswerList
from adindex.serving.protocol.messages import Lookup
from adindex.serving.protocol.shard_messages import (
    EncodedShardReply,
    Placement,
    ShardLookup,
    ShardQuestion,
    ShardReply,
    ShardRequest,
)

Asked = TypeVar("Asked", ShardQuestion, AdSelection)
Found = TypeVar("Found")

_LOOKUPS = msgspec.json.Decoder(ShardRequest[ShardLookup])
_QUESTIONS = msgspec.json.Decoder(ShardRequest[ShardQuestion])
_SELECTIONS = msgspec.json.Decoder(ShardRequest[AdSelection])
_encode = msgspec.json.Encoder().encode


class ShardService:
    def __init__(
        self,
        follower: Follower,
        counters: SharedCounters,
        explanations: ThreadPool,
        store_work: ThreadPool,
    ) -> None:
        self._follower = follower
        self._counters = counters
        self._explanations = explanations
        self._store_work = store_work
        self._deployment_id: str | None = None

    async def placements(self, using: int) -> list[Placement]:
        held = {self._follower.in_layout(using), *self._follower.live_versions()}
        return [await self._placement(live) for live in held if live.intact]

    async def answer(self, body: bytes) -> bytes:
        request = decode(_LOOKUPS, body)
        await self._await_tokens(request.shards, request.lookups)
        live = self._follower.in_layout(request.shards)
        found = AnswerList()
        time_slice = TimeSlice()
        for index, lookup in enumerate(request.lookups):
            with _naming_lookup(index):
                answer = live.lookup_encoded(lookup)
            found.add(answer.ads)
            self._counters.count_lookup(answer.has_ads)
            if time.monotonic() > time_slice.ends_at:
                await time_slice.yield_to_others()
        return _encode(EncodedShardReply(await self._placement(live), msgspec.Raw(found.encoded())))

    async def examine(self, body: bytes) -> ShardReply:
        request = decode(_QUESTIONS, body)
        if len(request.lookups) > 1:
            raise InputError("Send one question at a time.")
        live, examined = await self._read_rows(request, LiveVersion.examine)
        return ShardReply(
            await self._placement(live),
            [answer.ads for _, answer in examined],
            [findings for findings, _ in examined],
        )

    async def select_ads(self, body: bytes) -> ShardReply:
        live, found = await self._read_rows(decode(_SELECTIONS, body), LiveVersion.select_ads)
        reports = [each for each in found if isinstance(each, AdReport)]
        pages = [each for each in found if isinstance(each, AdPage)]
        return ShardReply(await self._placement(live), [], [], reports, pages)

    async def select_own_ads(self, selection: AdSelection) -> AdReport | AdPage:
        """For a caller that is no router."""
        if selection.after is not None:
            await wait_for(selection.after, time.monotonic(), self._follower.has_seen)
        live, found = await self._explanations.run(
            lambda: self._follower.read_rows(lambda live: live.select_ads(selection))
        )
        shard, shards = live.share
        if isinstance(found, AdReport) and found.is_absent and shards > 1:
            found.reasons[
                0
            ].message = f"ad {selection.id} is not in shard {shard} of {shards}. Ask the router"
        return found

    async def _read_rows(
        self, request: ShardRequest[Asked], read: Callable[[LiveVersion, Asked], Found]
    ) -> tuple[LiveVersion, list[Found]]:
        """The version is chosen only once the thread is free, since a swap may come during the wait."""

        def read_all(live: LiveVersion) -> list[Found]:
            return [read(live, each) for each in request.lookups]

        await self._await_tokens(request.shards, request.lookups)
        return await self._explanations.run(lambda: self._follower.read_rows(read_all, request.shards))

    async def _await_tokens(self, shards: int, lookups: Sequence[Lookup | AdSelection]) -> None:
        def has_seen(cursors: Cursors) -> bool:
            return self._follower.in_layout(shards).has_seen(cursors)

        started = time.monotonic()
        for index, lookup in enumerate(lookups):
            if lookup.after is not None:
                with _naming_lookup(index):
                    await wait_for(lookup.after, started, has_seen)

    async def _placement(self, live: LiveVersion) -> Placement:
        # Read on first use, since a server that no router asks has no need of it.
        self._deployment_id = self._deployment_id or await self._store_work.run(self._follower.store_id)
        shard, shards = live.share
        return Placement(self._deployment_id, shard, shards, live.manifest.version, live.lag_ms)


@contextmanager
def _naming_lookup(index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name_of_lookup(index)}{error}") from None
