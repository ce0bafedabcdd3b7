"""Lets work that can wait give way to other work on the same cores, such as lookups."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# On a core that lookups keep busy, the work still gets a tenth of the time.
_NICENESS = 10
# Beside another thread on its core, such a thread gets a sixth of the time.
_THREAD_NICENESS = 7
_WORK_SECONDS, _PAUSE_SECONDS = 0.0002, 0.0003


def lower_priority() -> None:
    """For good. On Linux it holds for this thread and those that it then starts, so call it early."""
    with suppress(OSError):
        os.nice(_NICENESS)


def give_way_to_other_threads() -> None:
    """For a thread whose result is needed last. Only Linux gives each thread a priority of its own."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_THREAD_NICENESS)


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
