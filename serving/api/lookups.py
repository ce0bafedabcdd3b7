"""The lookup endpoints, from the bytes of a request to the bytes of its answer."""

import asyncio
import time
from typing import Annotated

import msgspec

from adindex.core.errors import InputError, UnavailableError
from adindex.serving.api.board import Board
from adindex.serving.api.bodies import decode
from adindex.serving.follower import Follower
from adindex.serving.messages import AFTER_SECONDS, Lookup
from adindex.speed.tokens import decode_token

MAX_LOOKUPS = 100
Lookups = Annotated[list[Lookup], msgspec.Meta(max_length=MAX_LOOKUPS)]

_TURN_SECONDS = 0.005
_ONE = msgspec.json.Decoder(Lookup)
_MANY: msgspec.json.Decoder[list[Lookup]] = msgspec.json.Decoder(Lookups)
_encode = msgspec.json.Encoder().encode


class LookupService:
    def __init__(self, follower: Follower, board: Board) -> None:
        self._follower = follower
        self._board = board

    async def answer_one(self, body: bytes) -> bytes:
        lookup = decode(_ONE, body)
        if lookup.after is not None:
            await self.wait_for(lookup.after, time.monotonic())
        return self._answer(lookup)

    async def answer_many(self, body: bytes) -> bytes:
        answers = []
        started = turn_began = time.monotonic()
        for index, lookup in enumerate(decode(_MANY, body)):
            try:
                if lookup.after is not None:
                    await self.wait_for(lookup.after, started)
                answers.append(self._answer(lookup))
            except InputError as error:
                raise InputError(f"The lookup at `$[{index}]`: {error}") from None
            # A list of heavy lookups takes turns with the other requests.
            if time.monotonic() - turn_began > _TURN_SECONDS:
                await asyncio.sleep(0)
                turn_began = time.monotonic()
        return b"[%b]" % b",".join(answers)

    async def wait_for(self, token: str, started: float) -> None:
        """Returns once this worker has the changes that a token stands for."""
        cursors = decode_token(token)
        while not self._follower.has_seen(cursors):
            waited = time.monotonic() - started
            if waited >= AFTER_SECONDS:
                raise UnavailableError(
                    f"The changes of the `after` token did not arrive within {AFTER_SECONDS} s. "
                    "Try again, or leave `after` out; /v1/status says what is behind."
                )
            # Most waits are a few milliseconds. Long ones poll less, so that many can wait at once.
            await asyncio.sleep(0.001 + waited / 20)

    def _answer(self, lookup: Lookup) -> bytes:
        answer = self._follower.lookup(lookup)
        self._board.count_lookup(bool(answer.ads))
        return _encode(answer)
