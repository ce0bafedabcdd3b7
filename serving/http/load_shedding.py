"""Notices that requests queue for too long, and picks those to refuse so that the rest stay quick."""

import asyncio
import time

RETRY_AFTER_SECONDS = 1
_FEWEST_QUEUED = 32
"""So few requests are slow in themselves, and refusing some would not help."""

# A burst passes by itself. Only a queue that has stood for this long is an overload.
_STANDING_SECONDS = 0.5
# In an overload the queue is kept this much shorter than the limit, so that the answers are quick again.
_SHORTENING = 10
_REVIEW_SECONDS = 2 * RETRY_AFTER_SECONDS


class LoadShedder:
    """Judges the queue by the time that each of its turns takes."""

    def __init__(self, max_queue_seconds: float) -> None:
        self._max_queue_seconds = max_queue_seconds
        self._admitted: list[float] = []
        """For each request of this turn, when its connection was opened."""
        self._readmitted = self._queued_before = 0
        self._served_up_to = 0.0
        """In an overload, the connections that were opened by this time are always served."""
        self._standing = self._last_slow_at = 0.0
        self._room: int | None = None
        """In an overload, how many of the oldest connections are served. Others have as much room again."""
        self._refused = 0
        self._review_at = 0.0

    def begin_turn(self, began: float, requests: int, unfinished: list[float]) -> bool:
        """Whether the worker is busy. Only then need the turn call `admits` and `end_turn`.

        `unfinished` is like `_admitted`, for the requests of earlier turns that take a slice of this one.
        """
        self._admitted = unfinished
        if self._room is not None and began > self._review_at:
            self._review(self._room, began)
        return requests + len(unfinished) > _FEWEST_QUEUED or self._room is not None

    def admits(self, opened_at: float, is_impatient: bool) -> bool:
        """The oldest connections come first. Those that do not wait after a refusal get only spare room."""
        if self._room is not None and opened_at > self._served_up_to:
            ahead = self._queued_before + self._readmitted if is_impatient else len(self._admitted)
            if ahead >= (self._room if is_impatient else 2 * self._room):
                self._refused += 1
                return False
        self._readmitted += is_impatient
        self._admitted.append(opened_at)
        return True

    def end_turn(self, began: float) -> None:
        # After the first step of each task that the turn has started.
        asyncio.get_running_loop().call_soon(self._judge_turn, began, self._admitted)
        self._queued_before, self._admitted, self._readmitted = len(self._admitted), [], 0

    def _review(self, room: int, now: float) -> None:
        # Would those who were refused have fitted in a queue of the full length?
        refused_a_second = self._refused / (now - self._review_at + _REVIEW_SECONDS)
        if refused_a_second * RETRY_AFTER_SECONDS < (_SHORTENING - 2) * room:
            self._room = None
        self._refused, self._review_at = 0, now + _REVIEW_SECONDS

    def _judge_turn(self, began: float, queue: list[float]) -> None:
        now = time.monotonic()
        seconds = now - began
        if len(queue) <= _FEWEST_QUEUED or seconds <= self._max_queue_seconds:
            return
        relief = max(began - self._last_slow_at, 0)
        # No single turn is enough, since the whole machine may have stalled.
        self._standing = max(self._standing - relief, 0) + min(seconds, _STANDING_SECONDS / 3)
        self._last_slow_at = now
        if self._standing > _STANDING_SECONDS:
            fitting = int(len(queue) * self._max_queue_seconds / seconds / _SHORTENING)
            self._room = max(fitting, _FEWEST_QUEUED // 2)
            self._served_up_to = sorted(queue)[self._room]
            self._standing, self._refused, self._review_at = 0, 0, now + _REVIEW_SECONDS
