"""Sorts what has arrived into events to keep, gaps, and things to record."""

import re
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from operator import attrgetter

import msgspec

from adindex.core.config.settings import Config
from adindex.core.config.tables import Block, MappedBlock
from adindex.core.deployment import Deployment
from adindex.core.errors import AdindexError, UnavailableError
from adindex.core.model.events import MODEL_ROWS, NO_ROW, Event, Gap, Reject
from adindex.core.store.manifest import Manifest
from adindex.importer.mapping.event_mapper import Mapper
from adindex.importer.mapping.names import reads, source_names
from adindex.speed.formats import Message
from adindex.speed.formats.statements import Effect
from adindex.speed.ingest.envelope import Envelope
from adindex.speed.ingest.kept_columns import KeptColumns
from adindex.speed.ingest.wrong_times import describe_wrong_time, is_possible
from adindex.speed.view.batch import Changes
from adindex.speed.view.interface import Note

_EXCERPT = 500
_ASK_SECONDS = 10
_FEW_EVENTS = 4
_JSON_KEY = re.compile(rb'"(\w{1,64})"\s*:')


class Rules:
    """What one version does with events."""

    def __init__(self, config: Config, manifest: Manifest, mapper: Mapper, columns: KeptColumns) -> None:
        self.manifest = manifest
        self.mapper = mapper
        self.columns = columns
        self.keeps = lru_cache(maxsize=4_096)(self._keeps)
        self.plain_mapper = cache(self._make_plain_mapper)
        self._config = config

    def narrow(self, event: Event) -> bool:
        """Drops the columns that nothing needs. False if nothing needs its table, which leaves it no rows."""
        # The sender may have had an older version, which did not read the table.
        if event.after == NO_ROW == event.before or not self.keeps(event.database, event.table):
            event.before = event.after = NO_ROW
            return False
        self.columns.drop_others(event)
        return True

    def keeps_whole(self, events: Sequence[Event]) -> bool:
        """If so, `narrow` would keep each event as it is."""
        return all(
            self.keeps(*source) and self.columns.are_all_needed(list(run))
            for source, run in groupby(events, attrgetter("database", "table"))
        )

    def judge_alterations(self, message: Message) -> None:
        """Makes gaps of those that concern the mapping."""
        while message.alterations:
            gap, effect = message.alterations.pop()
            if self.alters_mapped_values(gap.database, gap.table or "", effect):
                message.gaps.append(gap)

    def alters_mapped_values(self, database: str | None, table: str, effect: Effect) -> bool:
        if self.columns.maps_any(database, table, effect.columns):
            return True
        if not (effect.retypes and self.mapper.reads(database, table)):
            return False
        generated = self._generated_columns(database, table)
        return generated is None or self.columns.maps_any(database, table, [(name,) for name in generated])

    def is_affected_by(self, gap: Gap) -> bool:
        if gap.table is not None:
            return self.keeps(gap.database, gap.table)
        if gap.database is None:
            return True
        built = self.mapper.mapping.tables.items()
        blocks = [(table, mapped.block) for table, each in built for mapped in each]
        blocks += [(table, block) for table, each in self._config.tables.items() for block in each]
        names = (name.rpartition(".")[2] for table, block in blocks for name in source_names(table, block))
        return any(self.keeps(gap.database, name) for name in names)

    def _generated_columns(self, database: str | None, table: str) -> list[str] | None:
        """No change tells which they are. None if MySQL cannot be asked."""
        from adindex.importer.sources.mysql import columns, connection  # slow to import, and seldom needed

        with suppress(AdindexError):
            settings = connection.mysql_settings(self._config)
            with connection.connect(settings, _ASK_SECONDS) as server:
                return columns.generated_columns(server, database or settings.database or "", table)
        return None

    def _make_plain_mapper(self, table: str) -> Mapper:
        """Reads a table's rows from the model's own columns, whatever the version's mapping says."""
        tables = {table: [MappedBlock(Block(), None)]}
        return Mapper(msgspec.structs.replace(self.mapper.mapping, tables=tables))

    def _keeps(self, database: str | None, source: str) -> bool:
        if database == MODEL_ROWS:
            return True
        # A table that is configured and not yet built must not lose the changes that come meanwhile.
        return self.mapper.reads(database, source) or any(
            reads(table, block, database, source)
            for table, blocks in self._config.tables.items()
            for block in blocks
        )


class CurrentRules:
    """Follows the store's current version. Safe to share between threads."""

    def __init__(self, deployment: Deployment) -> None:
        self.store = deployment.store
        self._deployment = deployment
        self._rules: Rules | None = None
        self._columns_builds: list[int] | None = None
        self._lock = threading.Lock()

    def get(self) -> Rules:
        self._deployment.identity.confirm()
        with self._lock:
            old = self._rules
            if old and old.manifest.version == self.store.polled_version():
                return old
            manifest = self.store.polled()
            if manifest is None:
                raise UnavailableError("There is no version to map changes for yet. Run `adindex build`.")
            unchanged = old and old.mapper.fingerprint == manifest.mapping.fingerprint()
            mapper = old.mapper if old and unchanged else Mapper(manifest.mapping)
            is_same_build = unchanged and self._columns_builds == manifest.builds
            columns = old.columns if old and is_same_build else self._kept_columns(manifest)
            self._rules = Rules(self._deployment.config, manifest, mapper, columns)
            return self._rules

    def _kept_columns(self, current: Manifest) -> KeptColumns:
        """The next build maps changes as the configuration says, and a rollback as a kept version does."""
        blocks = [(table, block) for table, each in self._deployment.config.tables.items() for block in each]
        manifests = [current]
        # Changes are taken while S3 is down, and the next version asks again.
        with suppress(UnavailableError):
            if not self.store.polling_problem():
                manifests += self.store.manifests()
                self._columns_builds = current.builds
        for tables in (manifest.mapping.tables for manifest in manifests):
            built = [(table, mapped.block) for table, each in tables.items() for mapped in each]
            blocks += [pair for pair in built if pair not in blocks]
        return KeptColumns(current.mapping, blocks, self._rules.columns if self._rules else None)


class BatchBuilder:
    """Collects messages, in arrival order, for one batch."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.events: list[Event] = []
        self.changes: Changes = {}
        self.gaps: list[Gap] = []
        self.rejects: list[Reject] = []
        self.unmapped: list[tuple[Event, Reject]] = []
        self.notes: list[Note] = []
        self.ignored: dict[str, int] = {}
        self.counts: Counter[str] = Counter()
        self._origins: list[str] = []

    def add(self, message: Message | Envelope, origin: str, arrival: int) -> None:
        """Drops, from the message's own events too, whatever nothing needs."""
        if isinstance(message, Message) and message.alterations:
            self.rules.judge_alterations(message)
        self.correct_times(message, origin, arrival)
        self.add_events(message.events, [origin] * len(message.events))
        for gap in message.gaps:
            if self.rules.is_affected_by(gap):
                self.gaps.append(gap)
            else:
                self.notes.append(Note(arrival, origin, gap.reason[:_EXCERPT]))
        for text in message.notes:
            self.notes.append(Note(arrival, origin, text[:_EXCERPT]))

    def add_events(self, events: Sequence[Event], origins: Sequence[str]) -> None:
        """Their times must be possible."""
        if len(events) > _FEW_EVENTS and self.rules.keeps_whole(events):
            self.events += events
            self._origins += origins
            return
        for event, origin in zip(events, origins, strict=True):
            if self.rules.narrow(event):
                self.events.append(event)
                self._origins.append(origin)
            else:
                self._ignore(event)

    def correct_times(self, message: Message | Envelope, origin: str, arrival: int) -> None:
        """A stream has no caller to refuse, so whatever has an impossible time takes that of its arrival."""
        if len(message.events) == 1 and not message.gaps and is_possible(message.events[0].time, arrival):
            return  # A connector's usual message.
        dated: list[Event | Gap] = [*message.events, *message.gaps]
        if not (wrong := [each for each in dated if not is_possible(each.time, arrival)]):
            return
        if not self.counts["redated"]:  # One note for a batch is enough.
            text = f"The time of arrival is used, since {describe_wrong_time(wrong[0])}"
            self.notes.append(Note(arrival, origin, text))
        self.counts["redated"] += len(wrong)
        for event in message.events:
            event.time = event.time if is_possible(event.time, arrival) else arrival
        message.gaps = [
            msgspec.structs.replace(gap, time=arrival) if not is_possible(gap.time, arrival) else gap
            for gap in message.gaps
        ]

    def reject(self, reason: str, origin: str, arrival: int, value: bytes | None) -> None:
        """Shows none of its values, since in an unreadable message any of them could be a secret."""
        value = value or b""
        keys = b", ".join(dict.fromkeys(_JSON_KEY.findall(value[: 20 * _EXCERPT])))
        shape = b"%d bytes, with %b" % (len(value), b"the keys " + keys if keys else b"no JSON keys")
        self.rejects.append(Reject(None, None, reason[:_EXCERPT], origin, arrival, _excerpt(shape)))

    def map(self) -> None:
        """Fills `changes`, and `unmapped` with the events that failed, which are among the rejects too."""
        self.changes = self.rules.mapper.map(self.events) if self.events else {}
        failures = []
        for table, rows in self.changes.items():
            if rows["rejected"].null_count < len(rows):
                columns = (rows[name].to_pylist() for name in ("event", "id", "rejected"))
                failures += [
                    (index, table, id_, why) for index, id_, why in zip(*columns, strict=True) if why
                ]
        for index, table, row_id, reason in sorted(failures, key=lambda failure: failure[0]):
            event = self.events[index]
            excerpt = _excerpt(self.rules.columns.excerpt(event))
            shown_id = row_id and row_id[:_EXCERPT]
            reject = Reject(table, shown_id, reason[:_EXCERPT], self._origins[index], event.time, excerpt)
            self.rejects.append(reject)
            self.unmapped.append((event, reject))

    def _ignore(self, event: Event) -> None:
        source = (f"{event.database}.{event.table}" if event.database else event.table)[:_EXCERPT]
        self.ignored[source] = max(event.time, self.ignored.get(source, event.time))
        self.counts["ignored"] += 1


def _excerpt(value: bytes) -> str:
    return value[:_EXCERPT].decode(errors="replace")
