"""The one way into the view."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from adindex.core.deployment import Deployment
from adindex.core.errors import UnavailableError
from adindex.core.migrations import FORMAT
from adindex.core.model.events import Event
from adindex.core.store.manifest import Mark
from adindex.speed.ingest.batch_builder import BatchBuilder, CurrentRules, Rules
from adindex.speed.ingest.deduplication import Deduplicator, Restamped
from adindex.speed.ingest.superseded import count_superseded
from adindex.speed.view.batch import applicable, changes_of, decode_batch, encode_batch, touched_rows
from adindex.speed.view.factory import is_full, open_view
from adindex.speed.view.interface import (
    Backlog,
    CursorMovedError,
    MarkLostError,
    StampsMovedError,
    ViewState,
    Write,
)
from adindex.speed.view.recovery import ensure_view

log = logging.getLogger(__name__)

_QUIET_SECONDS = 30
_TRUSTED_SECONDS = 0.1
_ENTRIES_PER_READ = 1_000


class ViewFullError(UnavailableError):
    """Too much waits for a merge. Kafka keeps the rest meanwhile."""


class _Checked(NamedTuple):
    """The view as `begin` last found it."""

    rules: Rules | None
    until: float
    bytes: int
    """Those that waited for a merge, and those that this writer has added."""


class ViewWriter:
    """Safe to share between threads."""

    def __init__(self, deployment: Deployment) -> None:
        self.view = open_view(deployment)
        self._deployment = deployment
        self._rules = CurrentRules(deployment)
        self._deduplicator = Deduplicator(deployment.store, self.view)
        self._quiet_until = 0.0
        self._checked = _Checked(None, 0, 0)

    def begin(self, *, hurried: bool = False) -> BatchBuilder:
        """An empty batch under the current version, whose cut the view is first made to hold.

        With `hurried`, a check of a moment ago will do while the view is under half full. That suits a
        writer that has a thread to itself, and whose cursors would show any loss since.
        """
        rules = self._rules.get()
        checked, config = self._checked, self._deployment.config
        is_recent = checked.rules is rules and time.monotonic() < checked.until
        if hurried and is_recent and not is_full(config, Backlog(0, 2 * checked.bytes)):
            return BatchBuilder(rules)
        while True:
            try:
                backlog = self.view.backlog(rules.manifest.cut.mark)
                break
            except MarkLostError:
                ensure_view(self._deployment, self.view)
                rules = self._rules.get()
        if backlog.format != FORMAT:
            self.view.migrate()
        if is_full(config, backlog):
            raise ViewFullError(
                f"{backlog.events:,} changes wait for a merge, which is all that `view.max_megabytes` "
                "allows. Later ones stay in Kafka. Run `adindex jobs` or `adindex merge`."
            )
        self._checked = _Checked(rules, time.monotonic() + _TRUSTED_SECONDS, backlog.bytes)
        return BatchBuilder(rules)

    def state(self) -> ViewState:
        """Where a feed resumes. Ask after `begin`."""
        state = self.view.state()
        if state is None:
            raise CursorMovedError
        return state

    def write(self, builder: BatchBuilder, progress: Write) -> None:
        """Appends a mapped batch together with the progress of its feeds. Raises CursorMovedError."""
        while True:
            with suppress(StampsMovedError):  # Another worker has changed one of the rows, so judge again.
                self.view.append(write := self._complete(builder, progress))
                break
        self._checked = self._checked._replace(bytes=self._checked.bytes + len(write.batch or b""))
        self._report(builder)

    def _complete(self, builder: BatchBuilder, progress: Write) -> Write:
        events = builder.events
        restamped = self._deduplicator.mark_repeats(builder) if events else Restamped({}, 0)
        builder.counts["superseded"] = count_superseded(builder, restamped.stamps)
        batch = None
        if events or builder.gaps:
            changes = applicable(builder.changes, events if restamped.repeats else ())
            fingerprint = builder.rules.mapper.fingerprint
            batch = encode_batch(events, changes, fingerprint, builder.gaps, progress.cursors)
        counts = {
            **builder.counts,
            "changes": len(events),
            "repeats": restamped.repeats,
            "rejects": len(builder.rejects),
            "notes": len(builder.notes),
            "gaps": len(builder.gaps),
        }
        return replace(
            progress,
            batch=batch,
            events=len(events),
            stamps=restamped.stamps,
            stamps_read_at=restamped.read_at,
            rejects=builder.rejects,
            notes=builder.notes,
            counts={name: count for name, count in counts.items() if count},
            ignored=builder.ignored,
        )

    def count_superseded(self, builder: BatchBuilder) -> int:
        """As a write would now. It marks the events' repeats, and writes nothing."""
        return count_superseded(builder, self._deduplicator.mark_repeats(builder).stamps)

    def write_unless_changed(self, events: Sequence[Event], unchanged_since: Mark) -> set[str]:
        """Leaves out the rows that changed after a mark, and returns their keys. Raises MarkLostError."""
        builder = self.begin()
        mapper = builder.rules.mapper
        builder.events = list(events)
        builder.changes = changes = mapper.map(events)
        rows = touched_rows(changes)
        wanted = {key for key, _ in rows}
        skipped: set[str] = set()
        mark, batch = unchanged_since, None
        while True:
            entries, state = self.view.read(mark, _ENTRIES_PER_READ)
            mark = entries[-1].mark if entries else mark
            later = changes_of((decode_batch(entry.batch) for entry in entries), mapper)
            newer = {key for key, _ in touched_rows(later)} & wanted - skipped
            if newer or batch is None:
                skipped |= newer
                for key, index in rows:
                    if key in newer:
                        events[index].repeats += (key,)
                batch = encode_batch(events, applicable(changes, events), mapper.fingerprint, [], {})
            if mark != state.head:
                continue
            counts = {"changes": len(events)}
            try:
                write = Write(expected_head=mark, batch=batch, events=len(events), counts=counts)
                write.stamps = self._deduplicator.mark_repeats(builder).stamps
                self.view.append(write)
            except CursorMovedError:
                continue
            return skipped

    def close(self) -> None:
        self.view.close()

    def _report(self, builder: BatchBuilder) -> None:
        for gap in (gap for gap in builder.gaps if not gap.since):  # A long transaction seldom opens one.
            log.error(
                "Changes were missed: rebuild needed.", extra={"reason": gap.reason, "table": gap.table}
            )
        # One dropped column can reject every batch.
        if builder.rejects and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            origin = builder.rejects[0].origin
            log.warning("Changes are being rejected. `adindex rejects` lists them.", extra={"origin": origin})
