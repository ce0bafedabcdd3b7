"""A worker's requests. Each turn of the event loop reads those that have arrived, and then answers them."""

import asyncio
import time
from typing import Protocol

from adindex.serving.http.exchange import Reply
from adindex.serving.http.load_shedding import LoadShedder

# A write wakes the client and cools the processor's caches, so lookups cost less back to back.
_LONGEST_HELD_SECONDS = 0.001
# A connection that is dropped for its unread answers frees their memory only between turns.
_MOST_BYTES_IN_A_TURN = 16 << 20


class Asker(Protocol):
    transport: asyncio.Transport

    def answer(self, is_busy: bool) -> Reply | None:
        """None if it will send its reply later. While the worker is busy, it must ask the shedder first."""

    def finish(self, reply: Reply) -> None: ...


class RequestQueue:
    def __init__(self, shedder: LoadShedder) -> None:
        self._shedder = shedder
        self._loop = asyncio.get_running_loop()
        self._waiting: list[Asker] = []
        self._unfinished: list[float] = []
        self._is_due = False

    def add(self, asker: Asker) -> None:
        self._waiting.append(asker)
        self._plan_turn()

    def add_unfinished(self, opened_at: float) -> None:
        """A request that goes on in its own task lengthens the turn as much as a new one does."""
        self._unfinished.append(opened_at)
        self._plan_turn()

    def _plan_turn(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._loop.call_soon(self._take_turn, time.monotonic())

    def _take_turn(self, began: float) -> None:
        waiting, self._waiting = self._waiting, []
        unfinished, self._unfinished = self._unfinished, []
        is_busy = self._shedder.begin_turn(began, len(waiting), unfinished)
        try:
            self._answer_all(waiting, is_busy)
        except Exception:  # Such as a lack of memory. No client may be left waiting for ever.
            for asker in waiting:
                asker.transport.abort()
            raise
        finally:
            if is_busy:
                self._shedder.end_turn(began)
            self._is_due = False
            if self._waiting:
                self._plan_turn()

    def _answer_all(self, waiting: list[Asker], is_busy: bool) -> None:
        replies, until, size = [], time.monotonic() + _LONGEST_HELD_SECONDS, 0
        for asker in waiting:
            if reply := asker.answer(is_busy):
                replies.append((asker, reply))
            if asker is waiting[-1] or time.monotonic() > until:
                for answered, reply in replies:
                    answered.finish(reply)
                    size += len(reply[2])
                if size > _MOST_BYTES_IN_A_TURN:
                    self._waiting[:0] = waiting[waiting.index(asker) + 1 :]
                    return
                replies, until = [], time.monotonic() + _LONGEST_HELD_SECONDS
