"""Faust's Kafka consumer, made to fetch from the offsets it is given and to hand over whole fetches.

Faust's own path costs about 90 µs a message, and commits a message whose agent raised. This module holds
all that we use of the private parts of Faust and aiokafka, which is why both are pinned.
"""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

import aiokafka
import uvloop
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest
from faust.transport.drivers import aiokafka as driver
from mode.utils.futures import maybe_set_exception, maybe_set_result

from adindex.core.errors import UnavailableError
from adindex.speed.kafka.cluster import Partition
from adindex.speed.kafka.fetch_writer import Fetch, Offsets

FAUST_LOG = logging.getLogger("faust.subclasses")
"""Else our subclasses would log Faust's every step as adindex's own."""

_IDLE_MILLISECONDS = 100
_STOP_SECONDS = 2
_PREFETCH_AFTER_SECONDS = 0.01
_FETCH_BYTES = 1 << 20
_LEAVE_AFTER_SECONDS = 300
"""A member whose step hangs for this long leaves its partitions to the others."""

# aiokafka has no option for this, and would have the broker make a deleted topic again with its defaults.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
# A parsed record has its offset, time, key and value. A ConsumerRecord costs more than the parsing.
PartitionRecords._consumer_record = lambda _self, _partition, record: record


class OffsetsLostError(UnavailableError):
    """The partitions were dealt out again, or Kafka does not hold an offset. Resume from the view."""


class _Thread(driver.AIOKafkaConsumerThread):
    """Its coroutines run on the thread that owns aiokafka's consumer."""

    logger = FAUST_LOG
    consumer: "WholeFetchConsumer"
    _committing: asyncio.Task[None] | None = None
    _fetching: asyncio.Task[None] | None = None

    def __init__(self, consumer: "WholeFetchConsumer") -> None:
        super().__init__(
            consumer, loop=consumer.loop, beacon=consumer.beacon, thread_loop=uvloop.new_event_loop()
        )
        self._close_thread_loop_on_stop = True
        self._is_called = threading.Event()

    async def call_thread(self, *call: Any, **options: Any) -> Any:
        self._is_called.set()
        return await super().call_thread(*call, **options)

    def start_fetch(self, offsets: Offsets) -> asyncio.Future[Fetch]:
        """Call it from Faust's loop. It spares the queue of `call_thread`, which costs as much as a fetch."""
        fetched: asyncio.Future[Fetch] = self.parent_loop.create_future()
        self.thread_loop.call_soon_threadsafe(self._begin_fetch, offsets, fetched)
        self._is_called.set()
        return fetched

    def _create_worker_consumer(self, transport: Any) -> Any:
        conf = self.app.conf
        return aiokafka.AIOKafkaConsumer(
            **self.consumer.client_options,
            group_id=conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            auto_offset_reset="none",  # Any other choice skips messages without a word.
            isolation_level="read_committed",
            fetch_max_bytes=2 * _FETCH_BYTES,
            max_partition_fetch_bytes=_FETCH_BYTES,
            session_timeout_ms=round(conf.broker_session_timeout * 1_000),
            heartbeat_interval_ms=round(conf.broker_heartbeat_interval * 1_000),
            max_poll_interval_ms=round(_LEAVE_AFTER_SECONDS * 1_000),
            metadata_max_age_ms=10_000,
        )

    async def on_start(self) -> None:
        await super().on_start()
        # Else, while a busy partition's records wait for us, it starts a long poll of only the quiet ones.
        self._ensure_consumer()._fetcher._prefetch_backoff = 10

    async def on_thread_stop(self) -> None:
        """While Kafka is down, aiokafka's own stop may hang, or raise with its connections open."""
        with contextlib.suppress(TimeoutError, KafkaError, asyncio.CancelledError):
            await asyncio.wait_for(super().on_thread_stop(), _STOP_SECONDS)
        for task in filter(None, [self._committing, self._fetching]):
            task.cancel()
        if self._consumer:
            await self._consumer._client.close()

    def close(self) -> None:
        """Left to `on_thread_stop`. Faust would do it from the other thread, which can crash uvloop."""

    def stay_in_group(self) -> None:
        """aiokafka leaves after a time with no fetch, and rejoins only at one, which needs partitions."""
        if self._consumer:
            self._consumer._subscription._last_fetch_ended = time.monotonic()

    def stands_by(self) -> bool:
        subscription = self._consumer and self._consumer._subscription.subscription
        assignment = subscription and subscription.assignment
        return bool(assignment and assignment.active and not assignment.tps)

    def group_error(self) -> BaseException | None:
        """aiokafka stops joining until a fetch has raised this, and with no partitions there is no fetch."""
        return getattr(self._consumer and self._consumer._coordinator, "_pending_exception", None)

    def seeks_coordinator(self) -> bool:
        coordinator = self._consumer and self._consumer._coordinator
        return bool(coordinator and coordinator._coordinator_lookup_lock.locked())

    def _begin_fetch(self, offsets: Offsets, fetched: asyncio.Future[Fetch]) -> None:
        self._fetching = self.thread_loop.create_task(self._deliver(offsets, fetched))

    async def _deliver(self, offsets: Offsets, fetched: asyncio.Future[Fetch]) -> None:
        try:
            fetch = await self._fetch(offsets)
        except asyncio.CancelledError:  # Else the agent would wait for ever.
            self.parent_loop.call_soon_threadsafe(maybe_set_exception, fetched, OffsetsLostError())
            raise
        except Exception as error:
            self.parent_loop.call_soon_threadsafe(maybe_set_exception, fetched, error)
            return
        self._is_called.clear()
        self.parent_loop.call_soon_threadsafe(maybe_set_result, fetched, fetch)
        # Else preparing the next request would take the interpreter away from the write of a small fetch.
        self._is_called.wait(_PREFETCH_AFTER_SECONDS)

    async def _fetch(self, offsets: Offsets) -> Fetch:
        consumer = self._ensure_consumer()
        assignment = consumer._subscription.subscription.assignment
        if assignment is None or not assignment.active or assignment.tps != offsets.keys():
            raise OffsetsLostError
        states = {partition: assignment.state_value(partition) for partition in offsets}
        for partition, state in states.items():
            if not state.has_valid_position or state.position != offsets[partition]:
                consumer.seek(TopicPartition(*partition), offsets[partition])
        try:
            records = await consumer.getmany(timeout_ms=_IDLE_MILLISECONDS)
        except (aiokafka.errors.OffsetOutOfRangeError, aiokafka.errors.NoOffsetForPartitionError):
            raise OffsetsLostError from None
        except KafkaError as error:
            raise UnavailableError(f"Cannot fetch from Kafka: {error}") from None
        if not assignment.active:  # The records would be from the group's offsets, not from ours.
            raise OffsetsLostError
        end = {partition: state.position for partition, state in states.items()}
        return Fetch(offsets, end, {Partition(*partition): found for partition, found in records.items()})

    async def start_commit(self, offsets: Offsets) -> None:
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._try_commit(offsets))

    async def _try_commit(self, offsets: Offsets) -> None:
        with contextlib.suppress(KafkaError):
            await self._ensure_consumer().commit({TopicPartition(*one): at for one, at in offsets.items()})


class WholeFetchConsumer(driver.Consumer):
    """Faust's fetcher calls `step` over and over, and no message takes Faust's own path."""

    logger = FAUST_LOG
    client_options: dict[str, Any]
    step: Callable[[], Awaitable[None]]
    _thread: _Thread

    def partitions(self) -> set[Partition]:
        return {Partition(*partition) for partition in self.assignment()}

    def stands_by(self) -> bool:
        """Whether it is in the group, and the other members have all the partitions."""
        return self._thread.stands_by()

    def group_error(self) -> BaseException | None:
        return self._thread.group_error()

    def seeks_coordinator(self) -> bool:
        """aiokafka asks the brokers for the group's coordinator until there is one, and raises nothing."""
        return self._thread.seeks_coordinator()

    async def fetch(self, offsets: Offsets) -> Fetch:
        """Waits briefly if there is nothing to fetch. Raises OffsetsLostError."""
        return await self._thread.start_fetch(offsets)

    async def show_offsets(self, offsets: Offsets) -> None:
        """Commits them to the group for the sake of lag tools. Nothing resumes from there."""
        await self._thread.call_thread(self._thread.start_commit, offsets)

    async def getmany(self, timeout: float) -> AsyncIterator[Any]:
        self._thread.stay_in_group()
        await self.step()
        return
        yield

    async def seek_to_committed(self) -> dict[Any, int]:
        return {}

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust's watchdog follows acks, of which there are none."""

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self)
