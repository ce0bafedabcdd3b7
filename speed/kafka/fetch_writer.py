"""What a worker does with its partitions: finds where to resume, and writes each fetch as one batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from adindex.core.errors import InputError, UnavailableError
from adindex.core.model.events import Gap
from adindex.core.store.manifest import Cursors
from adindex.importer.mapping.event_values import NOT_IN_EVENT
from adindex.speed.formats.avro import AvroDecoder
from adindex.speed.ingest.batch_builder import BatchBuilder
from adindex.speed.ingest.envelope import decode_envelope
from adindex.speed.ingest.view_writer import ViewWriter
from adindex.speed.kafka.cluster import Cluster, Layout, Partition
from adindex.speed.kafka.connector_partition import ConnectorPartition
from adindex.speed.kafka.end_offsets import EndOffsetPoller
from adindex.speed.kafka.schema_registry import SchemaRegistry
from adindex.speed.view import feeds
from adindex.speed.view.freshness import kafka_watermark
from adindex.speed.view.interface import Write
from adindex.speed.view.pending_progress import PendingProgress
from adindex.speed.view.tally import Tally

Offsets = dict[Partition, int]


@dataclass(frozen=True)
class Fetch:
    """Everything between two offsets of each partition. Transactions leave holes among the records'."""

    begin: Offsets
    end: Offsets
    records: dict[Partition, Sequence[Any]]


class FetchWriter:
    def __init__(self, cluster: Cluster, writer: ViewWriter) -> None:
        self.layout: Layout = cluster.layout(cluster.settings.topics)
        self.end_offsets = EndOffsetPoller(cluster, self.layout)
        self._cluster = cluster
        self._writer = writer
        self._connectors: dict[Partition, ConnectorPartition] = {}
        self._heartbeats = PendingProgress[dict[str, int]](cluster.now)
        registry = cluster.settings.schema_registry
        self._avro = AvroDecoder(SchemaRegistry(registry).find_schema) if registry else None
        named = {topic: topic for topic in cluster.settings.topics} | {feeds.OWN_TOPIC: cluster.own_topic}
        self._partitions = {
            name: [feed for partition, feed in self.layout.items() if partition.topic == topic]
            for name, topic in named.items()
        }

    def resume(self, partitions: Iterable[Partition]) -> Offsets:
        """The view's cursors. One that Kafka does not hold moves to the oldest message, with a gap."""
        builder = self._writer.begin()
        state = self._writer.state()  # before the ends, or another worker could seem past them
        cursors = state.cursors
        starts, ends = self._cluster.starts(partitions), self._cluster.ends(partitions)
        if self._cluster.layout(self._cluster.settings.topics) != self.layout:
            raise UnavailableError("The topics or their partitions have changed.")
        stored = {partition: cursors.get(self.layout[partition]) for partition in starts}
        offsets = {}
        for partition, cursor in stored.items():
            if cursor is not None and starts[partition] <= cursor <= ends[partition]:
                offsets[partition] = cursor
                continue
            offsets[partition] = starts[partition]
            if gap := self._gap(partition, starts[partition], cursors):
                builder.gaps.append(gap)
        for partition in (each for each in stored if each.topic != self._cluster.own_topic):
            connector = self._connectors[partition] = ConnectorPartition(
                partition, self._cluster.settings.format, self._avro
            )
            connector.has_been_late = feeds.source_feed(self.layout[partition]) in state.watermark
            connector.sent = Tally.of(state, feeds.LATEST_SENT + self.layout[partition])
        expected = {self.layout[partition]: cursor for partition, cursor in stored.items()}
        self._writer.write(builder, Write(expected=expected, cursors=self._by_feed(offsets)))
        return offsets

    def write(self, fetch: Fetch) -> None:
        """Raises CursorMovedError unless the view is where the fetch began."""
        watermark = self._by_feed(self.end_offsets.watermark(fetch.end))
        if not watermark and fetch.begin == fetch.end:
            return
        builder, now = self._writer.begin(hurried=True), self._cluster.now()
        heartbeats, has_polled = {}, bool(watermark)
        for partition, records in fetch.records.items():
            if partition.topic == self._cluster.own_topic:
                watermark |= _take_envelopes(builder, partition, records, now)
                continue
            connector = self._connectors[partition]
            connector.take(builder, records, now)
            watermark |= connector.sent.stored(feeds.LATEST_SENT + self.layout[partition])
            if connector.heartbeat:
                heartbeats[feeds.heartbeat_feed(partition.topic)] = connector.heartbeat
        if heartbeats or (has_polled and self._heartbeats):
            watermark |= self._heartbeats_that_count(heartbeats)
        for partition, connector in self._connectors.items():
            feed = self.layout[partition]
            if connector.has_been_late and feed in watermark:
                watermark[feeds.source_feed(feed)] = connector.source_watermark(watermark[feed])
        builder.map()
        builder.gaps += _gaps_of_keyless_changes(builder)
        moved = {partition: end for partition, end in fetch.end.items() if end != fetch.begin[partition]}
        progress = Write(
            expected={**self._by_feed(fetch.begin)},
            cursors=self._by_feed(moved),
            watermark=watermark,
            partitions=self._partitions,
        )
        self._writer.write(builder, progress)

    def _heartbeats_that_count(self, new: dict[str, int]) -> dict[str, int]:
        """A topic's first counts at once, since it can only raise the lag."""
        state = self._writer.state()
        counted = {feed: at for feed, at in new.items() if feed not in state.watermark}
        if new:
            self._heartbeats.add(new)
        for confirmed in self._heartbeats.take_confirmed(kafka_watermark(state, self._cluster.config)):
            counted |= confirmed
        return counted

    def _by_feed(self, values: dict[Partition, int]) -> dict[str, int]:
        return {self.layout[partition]: value for partition, value in values.items()}

    def _gap(self, partition: Partition, start: int, cursors: Cursors) -> Gap | None:
        cursor = cursors.get(self.layout[partition])
        name = f"partition {partition.partition} of the topic {partition.topic}"
        known = {feed for feed in cursors if feed.startswith(feeds.topic_prefix(partition.topic))}
        if known and known.isdisjoint(self.layout.values()):
            return Gap(self._cluster.now(), f"{name} was deleted and made again")
        if cursor is not None and cursor > start:
            return Gap(
                self._cluster.now(),
                f"{name} has been cut back to before offset {cursor}, which had been read",
            )
        if start == 0:
            return None
        # What is gone was written before what is left, so a snapshot later than that has all of it.
        oldest, now = self._cluster.oldest_time(partition), self._cluster.now()
        time = min(oldest or now, now)
        return Gap(time, f"{name} no longer holds offsets {cursor or 0} to {start - 1}")


def _gaps_of_keyless_changes(builder: BatchBuilder) -> list[Gap]:
    """A minimal row image has no key, so the row that it may have paused goes on being served."""
    gaps = {}
    for event, reject in sorted(builder.unmapped, key=lambda pair: pair[0].time):
        if reject.id is None and NOT_IN_EVENT in reject.reason:
            reason = f"a change of {event.table} does not say which row it is for: {reject.reason}"
            gaps[event.database, event.table] = Gap(event.time, reason, event.database, event.table)
    return list(gaps.values())


def _take_envelopes(
    builder: BatchBuilder, partition: Partition, records: Sequence[Any], now: int
) -> dict[str, int]:
    """Returns the binlog reader's last heartbeat, and what comes with it."""
    watermark: dict[str, int] = {}
    for record in records:
        arrival, origin = now, f"{partition.topic}[{partition.partition}]@{record.offset}"
        try:
            envelope = decode_envelope(record.value or b"")
        except InputError as error:
            builder.reject(str(error), origin, arrival, record.value)
        else:
            builder.add(envelope, origin, arrival)
            if envelope.heartbeat:
                watermark |= {feeds.BINLOG: envelope.heartbeat} | envelope.progress
    return watermark
