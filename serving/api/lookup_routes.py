"""The lookup endpoints, from the bytes of a request to the bytes of its answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from adindex.core.errors import InputError, UnavailableError
from adindex.core.store.manifest import Cursors
from adindex.core.times import Clock
from adindex.serving.http.access import Right
from adindex.serving.http.app import Answering, Direct
from adindex.serving.http.bodies import decode
from adindex.serving.http.openapi import Operation
from adindex.serving.http.time_slice import TimeSlice
from adindex.serving.metrics.shared_counters import SharedCounters
from adindex.serving.protocol.answer_size import AnswerList, within_bound
from adindex.serving.protocol.distinct_ads import AdIds, EarlierAds
from adindex.serving.protocol.messages import AFTER_SECONDS, EncodedAnswer, ListedLookup, Lookup, Question
from adindex.speed.view.read_tokens import decode_token

if TYPE_CHECKING:  # A router shares this module, and must not load Numba.
    from adindex.serving.live.follower import Follower
    from adindex.serving.tickets.issuer import CompiledIssuer

MAX_LOOKUPS = 100
Lookups = Annotated[list[ListedLookup], msgspec.Meta(max_length=MAX_LOOKUPS)]

EXAMPLE = {"query": "red dress", "user": {"city": "leeds", "age": 31}, "limit": 3}
ONE = msgspec.json.Decoder(Lookup)
MANY: msgspec.json.Decoder[list[ListedLookup]] = msgspec.json.Decoder(Lookups)
QUESTION = msgspec.json.Decoder(Question)

_encode = msgspec.json.Encoder().encode
_decode_ids = msgspec.json.Decoder(list[AdIds]).decode


def lookup_endpoints(one: Answering, many: Answering, answer_type: Any) -> dict[str, Direct]:
    return {
        "/v1/lookup": Direct(
            "lookup",
            one,
            "The best eligible ads for one request.",
            Operation("Ads", Right.LOOKUP, answer_type, Lookup, EXAMPLE),
        ),
        "/v1/lookups": Direct(
            "lookups",
            many,
            "Up to 100 lookups in one request. The answers come in the same order.",
            Operation("Ads", Right.LOOKUP, list[answer_type], Lookups, [EXAMPLE, {"limit": 1}]),
        ),
    }


class LookupService:
    def __init__(
        self,
        follower: "Follower",
        counters: SharedCounters,
        issuer: Callable[[], Awaitable["CompiledIssuer"]],
        now: Clock,
    ) -> None:
        self._follower = follower
        self._issuer = issuer
        self._now = now
        self._counters = counters

    def answer_one(self, body: bytes) -> bytes | Awaitable[bytes]:
        lookup = decode(ONE, body)
        if lookup.after is None and not lookup.track:
            return _encode(self._answer(lookup))
        return self._wait_and_answer(lookup)

    async def _wait_and_answer(self, lookup: Lookup) -> bytes:
        if lookup.after is not None:
            await wait_for(lookup.after, time.monotonic(), self._follower.has_seen)
        return _encode(await self._track(lookup) if lookup.track else self._answer(lookup))

    async def answer_many(self, body: bytes) -> bytes:
        lookups, answers = decode(MANY, body), AnswerList()
        earlier = EarlierAds() if any(lookup.distinct for lookup in lookups) else None
        started, time_slice = time.monotonic(), TimeSlice()
        for index, lookup in enumerate(lookups):
            try:
                if lookup.after is not None:
                    await wait_for(lookup.after, started, self._follower.has_seen)
                asked = earlier.excluded_from(lookup) if earlier else lookup
                answer = await self._track(asked) if lookup.track else self._answer(asked)
            except InputError as error:
                raise InputError(f"{name_of_lookup(index)}{error}") from None
            answers.add(_encode(answer))
            if earlier:
                earlier.add(_decode_ids(answer.ads))
            if time.monotonic() > time_slice.ends_at:
                await time_slice.yield_to_others()
        return answers.encoded()

    async def _track(self, lookup: Lookup) -> EncodedAnswer:
        issuer = await self._issuer()
        answer = self._follower.lookup(lookup)
        issuer.issue(answer.ads, lookup.query, self._now())
        self._counters.count_lookup(bool(answer.ads))
        return EncodedAnswer(msgspec.Raw(within_bound(_encode(answer.ads))), answer.version, answer.lag_ms)

    def _answer(self, lookup: Lookup) -> EncodedAnswer:
        answer = self._follower.lookup_encoded(lookup)
        self._counters.count_lookup(answer.has_ads)
        return answer


def name_of_lookup(index: int) -> str:
    """How the message of an error in a list begins."""
    return f"The lookup at `$[{index}]`: "


async def wait_for(token: str, started: float, has_seen: Callable[[Cursors], bool]) -> None:
    """Returns once this worker has the changes that a token stands for."""
    cursors = decode_token(token)
    while not has_seen(cursors):
        waited = time.monotonic() - started
        if waited >= AFTER_SECONDS:
            raise UnavailableError(
                f"The changes of the `after` token did not arrive within {AFTER_SECONDS} s. "
                "Try again, or leave `after` out; /v1/status says what is behind."
            )
        # Most waits are a few milliseconds. Long ones poll less, so that many can wait at once.
        await asyncio.sleep(0.001 + waited / 20)
