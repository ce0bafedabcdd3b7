"""The Faust app: its fetcher hands each whole fetch to an agent, which writes it with its offsets."""

import asyncio
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterable
from typing import Any, Protocol

import faust
from faust.app.base import BootStrategy
from mode.utils.futures import maybe_set_exception

from adindex.core.errors import AdindexError, UnavailableError
from adindex.core.logs import OutageLog
from adindex.speed.kafka.cluster import Cluster, Layout, Partition
from adindex.speed.kafka.consumer import FAUST_LOG, OffsetsLostError, WholeFetchConsumer
from adindex.speed.kafka.end_offsets import EndOffsetPoller
from adindex.speed.kafka.fetch_writer import Fetch, Offsets
from adindex.speed.view.interface import CursorMovedError

_RETRY_SECONDS = 0.25
_COMMIT_SECONDS = 2
_STOP_SECONDS = 3
# How long a killed worker's partitions wait. Brokers allow no less by default.
_SESSION_SECONDS = 6
_STALLED_SECONDS = 60
"""A consumer that has neither fetched, stood by nor met an error for this long is replaced."""


class Destination(Protocol):
    """Where fetches go, together with their offsets: the view for changes, and the warehouse for events."""

    layout: Layout
    end_offsets: EndOffsetPoller

    def resume(self, partitions: Iterable[Partition]) -> Offsets: ...
    def write(self, fetch: Fetch) -> None: ...


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False


class _App(faust.App):
    BootStrategy = _ConsumeOnly
    logger = FAUST_LOG


class Worker:
    """One member of the group, for as long as the topics stay as they are."""

    def __init__(self, cluster: Cluster, fetch_writer: Destination, outages: OutageLog) -> None:
        self._cluster = cluster
        self._fetch_writer = fetch_writer
        self._outages = outages
        self._offsets: Offsets = {}
        """Where the view is believed to be. The view itself checks that at every write."""
        self._commit_due = 0.0
        self._stepped_at = time.monotonic()

    async def run(self, stop: threading.Event) -> None:
        """Returns when stopped or stalled, or if the topics change. An outage raises UnavailableError."""
        ended = threading.Event()
        with tempfile.TemporaryDirectory(prefix="adindex-faust-") as folder:
            app = self._make_app(folder)
            starting = asyncio.create_task(app.start())
            polling = asyncio.create_task(asyncio.to_thread(self._fetch_writer.end_offsets.run, ended))
            try:
                while not (stop.is_set() or polling.done()):
                    crash = app.crash_reason or (starting.done() and starting.exception())
                    if cause := crash or self._consumer.group_error():
                        raise UnavailableError(f"The Kafka consumer stopped: {cause!r}")
                    if time.monotonic() - self._stepped_at > _STALLED_SECONDS:
                        if self._consumer.seeks_coordinator():
                            raise UnavailableError("Kafka has no coordinator for the consumer group.")
                        # This is no sign of an outage. If the brokers are down, the next worker finds that.
                        self._outages.log(
                            UnavailableError("The Kafka consumer has stalled, and is replaced.")
                        )
                        return
                    await asyncio.wait([polling], timeout=0.1)
                if polling.done():
                    polling.result()
            finally:
                ended.set()
                starting.cancel()
                await asyncio.wait([asyncio.create_task(app.stop())], timeout=_STOP_SECONDS)

    def _make_app(self, folder: str) -> Any:
        app: Any = _App(
            self._cluster.settings.group or self._cluster.own_topic,
            broker=[f"kafka://{address}" for address in self._cluster.settings.addresses],
            loop=asyncio.get_running_loop(),
            datadir=folder,
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            value_serializer="raw",
            broker_session_timeout=_SESSION_SECONDS,
            broker_heartbeat_interval=0.5,
        )
        app.transport.Consumer = WholeFetchConsumer
        self._consumer: WholeFetchConsumer = app.consumer
        self._consumer.client_options = self._cluster.aiokafka_options
        self._consumer.step = self._step
        self._fetches = app.channel(maxsize=1)
        app.agent(self._fetches, name="write_fetches")(self._write_fetches)
        topics = {partition.topic for partition in self._fetch_writer.layout}
        app.agent(app.topic(*topics, acks=False), name="subscription")(_hold_subscription)
        return app

    async def _step(self) -> None:
        """Fetches once the last fetch is written, so batches are small when idle and grow under load."""
        try:
            offsets, self._offsets = self._offsets, {}
            if not offsets:
                offsets = await self._resume()
            fetch = await self._consumer.fetch(offsets)
            await self._hand_over(fetch)
            self._offsets = fetch.end
        except (OffsetsLostError, CursorMovedError):
            if self._consumer.stands_by():
                self._end_step()
            await asyncio.sleep(_RETRY_SECONDS / 5)
        except Exception as error:
            # Whatever went wrong, nothing is skipped: the next step resumes from the view.
            self._end_step(error)
            await asyncio.sleep(_RETRY_SECONDS if isinstance(error, AdindexError) else 10 * _RETRY_SECONDS)
        else:
            self._end_step()
            if time.monotonic() >= self._commit_due:
                self._commit_due = time.monotonic() + _COMMIT_SECONDS
                await self._consumer.show_offsets(fetch.end)

    def _end_step(self, error: Exception | None = None) -> None:
        self._stepped_at = time.monotonic()
        if error:
            self._outages.report(error)
        else:
            self._outages.clear()

    async def _resume(self) -> Offsets:
        partitions = self._consumer.partitions()
        if not (partitions and self._consumer.flow_active and partitions <= self._fetch_writer.layout.keys()):
            raise OffsetsLostError
        return await asyncio.to_thread(self._fetch_writer.resume, partitions)

    async def _hand_over(self, fetch: Fetch) -> None:
        loop = asyncio.get_running_loop()
        written: asyncio.Future[None] = loop.create_future()
        await self._fetches.put((fetch, written))
        # Faust empties its channels when partitions are dealt out again, and no answer would then come.
        giving_up = loop.call_later(_RETRY_SECONDS, maybe_set_exception, written, OffsetsLostError())
        try:
            await written
        finally:
            giving_up.cancel()

    async def _write_fetches(self, stream: AsyncIterator[tuple[Fetch, asyncio.Future[None]]]) -> None:
        """A write holds up this loop, which has nothing else to do: the heartbeats have their own thread."""
        async for fetch, written in stream:
            if written.done():  # The partitions were dealt out again.
                continue
            try:
                self._fetch_writer.write(fetch)
            except Exception as error:
                written.set_exception(error)
            else:
                written.set_result(None)


async def _hold_subscription(stream: AsyncIterator[bytes]) -> None:
    """Faust subscribes only to topics that have an agent."""
    async for _ in stream:
        raise AssertionError("a message bypassed WholeFetchConsumer")
