"""The real-time view: an ordered log of batches, each changed row's last event, and the feeds' cursors."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from adindex.core.errors import UnavailableError
from adindex.core.manifest import Cursors, Cut, Mark


class MarkLostError(UnavailableError):
    """The log does not hold a mark: it was trimmed past it, emptied, or restored to an earlier state."""


class Entry(msgspec.Struct, frozen=True):
    mark: Mark
    batch: bytes
    """As `speed.batches` encodes it."""


class ViewState(msgspec.Struct, frozen=True):
    head: Mark
    cursors: Cursors
    complete_at: dict[str, int]
    """By feed: the last time at which the log was known to hold all of its changes."""
    reset_at: int
    """When the view was last found lost and started again from a cut; 0 if it never was."""


class View(Protocol):
    """Safe to share between threads. Every method raises UnavailableError while its server is down."""

    def state(self) -> ViewState | None:
        """None if the view is empty: never started, or lost."""

    def read(self, after: Mark, limit: int, wait: float = 0) -> tuple[Sequence[Entry], ViewState]:
        """Up to `limit` entries that follow a mark, and the state at that same instant.

        With none to give, waits up to `wait` seconds for one. Raises MarkLostError.
        """

    def trim(self, before: Mark) -> None:
        """Forgets the entries up to a mark, and the rows unchanged since. `read(before)` still works."""

    def reset(self, cut: Cut, seen: ViewState | None) -> None:
        """Empties the view and continues it from a cut, unless it has moved on from `seen`."""

    def close(self) -> None: ...
