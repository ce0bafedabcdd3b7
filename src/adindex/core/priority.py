"""Lets work that can wait give way to lookups, or to more urgent work, on the same cores."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# On a core that lookups keep busy, the work still gets a tenth of the time.
_NICENESS = 10
_WORK_SECONDS, _PAUSE_SECONDS = 0.0002, 0.0003


def lower_priority() -> None:
    """For good. On Linux it holds for this thread and those that it then starts, so call it early."""
    with suppress(OSError):
        os.nice(_NICENESS)


def give_way() -> None:
    """Gives this thread a third of another's share of a core. Only Linux tells threads apart."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_NICENESS // 2)


@contextmanager
def pausing_often() -> Iterator[None]:
    """This thread sleeps between calls, or a lookup on its core would wait until the scheduler interrupts it.

    A lower priority would not do for a server's thread, which would then wait while it held the interpreter.
    """
    due = time.perf_counter() + _WORK_SECONDS

    def pause_if_due(*_: object) -> None:
        nonlocal due
        if time.perf_counter() > due:
            time.sleep(_PAUSE_SECONDS)
            due = time.perf_counter() + _WORK_SECONDS

    earlier = sys.getprofile()
    sys.setprofile(pause_if_due)
    try:
        yield
    finally:
        sys.setprofile(earlier)
