"""A list of heavy lookups lets other requests run between its slices of time."""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar

_SLICE_SECONDS = 0.005

QUEUE_AGAIN: ContextVar[Callable[[], None]] = ContextVar("queue_again", default=lambda: None)
"""Counts the present task's request in its worker's next turn."""


class TimeSlice:
    def __init__(self) -> None:
        self.ends_at = time.monotonic() + _SLICE_SECONDS

    async def yield_to_others(self) -> None:
        QUEUE_AGAIN.get()()
        await asyncio.sleep(0)
        self.ends_at = time.monotonic() + _SLICE_SECONDS
