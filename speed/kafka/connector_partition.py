"""Reads a connector's records in one partition, and keeps track of how far behind the connector is."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import sub
from typing import Any

from adindex.core.errors import InputError
from adindex.core.model.events import NO_ROW, Event, Gap
from adindex.core.times import MILLISECOND, SECOND
from adindex.speed.formats import Message, parse_message
from adindex.speed.formats.avro import AvroDecoder
from adindex.speed.formats.debezium import read_row_changes
from adindex.speed.formats.message import table_of_topic
from adindex.speed.ingest.batch_builder import BatchBuilder
from adindex.speed.ingest.wrong_times import LONGEST_LEAD, is_possible
from adindex.speed.kafka.cluster import Partition
from adindex.speed.view.tally import Tally

_TOMBSTONES = (None, b"null", b'{"schema":null,"payload":null}')
_RECORDS_IN_CACHE = 256
"""So many stay in the processor's cache through all the passes over them."""
_HEARTBEAT_TABLES = ("heartbeat", "heartbeats")
# A binlog cuts times to whole seconds, so a shorter delay tells nothing.
_LEAST_DELAY = 2 * SECOND
_LONGEST_SILENCE_IN_BACKLOG = 15 * SECOND


class ConnectorPartition:
    def __init__(self, partition: Partition, format: str, avro: AvroDecoder | None) -> None:
        self.heartbeat: int | None = None
        """The last among the records last taken."""
        self.has_been_late = False
        self.sent = Tally()
        self._partition = partition
        self._place = f"{partition.topic}[{partition.partition}]@"
        self._format = "debezium" if avro else format
        self._avro = avro
        self._deleted_key: bytes | None = None
        self._reached = self._in_backlog_until = 0

    def take(self, builder: BatchBuilder, records: Sequence[Any], now: int) -> None:
        self.heartbeat = None
        if self._format != "debezium" or self._avro:
            self._take_each(builder, records, now)
            return
        for start in range(0, len(records), _RECORDS_IN_CACHE):
            self._take_debeziums(builder, records[start : start + _RECORDS_IN_CACHE], now)

    def source_watermark(self, kafka_watermark: int) -> int:
        """How far the connector had read at a time up to which this partition has been taken.

        After a late change it is no further than that change, whatever its heartbeats say, until it sends
        a timely one or has long had nothing more to send.
        """
        in_backlog = kafka_watermark < self._in_backlog_until
        return min(self._reached, kafka_watermark) if in_backlog else kafka_watermark

    def _take_debeziums(self, builder: BatchBuilder, records: Sequence[Any], now: int) -> None:
        events = read_row_changes(
            [record.value for record in records],
            lambda database, table: builder.rules.keeps(database, table) and not _is_heartbeat_table(table),
        )
        end = 0
        for are_read, run in groupby(events, bool):
            changes: list[Any] = list(run)
            own = records[end : (end := end + len(changes))]
            if not (are_read and self._take_at_once(builder, own, changes, now)):
                self._take_each(builder, own, now)

    def _take_at_once(
        self, builder: BatchBuilder, records: Sequence[Any], events: list[Event], now: int
    ) -> bool:
        """Does as `_take_each` would with records of one kept event each, unless a time needs correcting."""
        arrivals = [(record.timestamp or 0) * MILLISECOND for record in records]
        times = [event.time for event in events]
        delays = list(map(sub, arrivals, times))
        if min(delays) < -LONGEST_LEAD or not all(
            is_possible(time, now) for time in (min(arrivals), max(arrivals), min(times))
        ):
            return False
        self._deleted_key = records[-1].key if events[-1].after == NO_ROW else None
        self.has_been_late |= max(delays) > _LEAST_DELAY
        self._note_progress(events[-1], arrivals[-1], now)
        for second, alike in groupby([time // SECOND for time in times]):
            self.sent.add(second * SECOND, len(list(alike)))
        builder.add_events(events, [f"{self._place}{record.offset}" for record in records])
        return True

    def _take_each(self, builder: BatchBuilder, records: Sequence[Any], now: int) -> None:
        # An event that names no table is rejected, not ignored, unless its topic names one that is read.
        topic = self._partition.topic if builder.rules.keeps(*table_of_topic(self._partition.topic)) else ""
        for record in records:
            # The record's own time, so that a refill makes the same changes of it.
            arrival = (record.timestamp or 0) * MILLISECOND
            arrival = arrival if is_possible(arrival, now) else now
            origin = f"{self._place}{record.offset}"
            if record.value in _TOMBSTONES:
                message = self._read_tombstone(builder, record.key, origin, arrival)
            else:
                message = self._read(record.value, topic, arrival)
                builder.correct_times(message, origin, arrival)
                if message.events:
                    last = message.events[-1]
                    self._deleted_key = record.key if last.after == NO_ROW else None
                    self._note_progress(last, arrival, now)
            for event in message.events:
                self.sent.add(event.time, builder.rules.keeps(event.database, event.table))
            builder.add(message, origin, arrival)
            for index, reason in message.errors:
                shown = f"event {index}: {reason}" if index else reason
                builder.reject(shown, origin, arrival, record.value or record.key)
            if message.heartbeat:
                self.heartbeat = message.heartbeat
            elif not (message.events or message.gaps or message.notes or message.errors):
                builder.counts["empty"] += 1

    def _note_progress(self, event: Event, arrival: int, now: int) -> None:
        if _is_heartbeat_table(event.table):
            self.heartbeat = event.time  # Unlike the connector's own, this one has waited in the binlog.
        delay = arrival - event.time
        self._reached, self._in_backlog_until = event.time, 0
        if delay > _LEAST_DELAY:
            self._in_backlog_until = min(arrival, now) + min(delay, _LONGEST_SILENCE_IN_BACKLOG)
            self.has_been_late = True

    def _read(self, value: bytes | None, topic: str, arrival: int) -> Message:
        try:
            value = self._as_json(value, "value")
        except InputError as error:
            return Message(errors=[(0, str(error))])
        return parse_message(value, self._format, arrival, topic=topic)

    def _as_json(self, part: bytes | None, name: str) -> bytes | None:
        """Raises UnavailableError while the schema registry is down, so that the fetch is made again."""
        return self._avro.to_json(part, f"{self._partition.topic}-{name}") if self._avro else part

    def _read_tombstone(self, builder: BatchBuilder, key: bytes | None, origin: str, arrival: int) -> Message:
        if key == self._deleted_key:
            return Message()  # The delete before it has said more.
        with suppress(InputError):
            key = self._as_json(key, "key")
        message = parse_message(None, self._format, arrival, key, topic=self._partition.topic)
        mapper = builder.rules.mapper
        for event in message.events:
            if mapper.reads(event.database, event.table) and not mapper.map([event]):
                reason = f"a row of {event.table} was deleted, and the key of {origin} does not give its id"
                return Message(gaps=[Gap(arrival, reason, event.database, event.table)])
        return message


def _is_heartbeat_table(table: str) -> bool:
    return table.lower().rpartition("_")[2] in _HEARTBEAT_TABLES
