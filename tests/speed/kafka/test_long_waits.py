"""aiokafka leaves its group after five minutes with no fetch. Here those minutes are one second."""

import asyncio
import threading
import time

import pytest
from aiokafka import AIOKafkaClient
from aiokafka.consumer.group_coordinator import CoordinatorGroupRebalance
from aiokafka.errors import GroupCoordinatorNotAvailableError, UnknownError

from adindex.analytics.collector.kafka import KafkaCollector
from adindex.analytics.warehouse.arrivals import Arrivals
from adindex.core import liveness
from adindex.core.errors import UnavailableError
from adindex.core.times import now
from adindex.speed.kafka import consumer, faust_app
from adindex.speed.kafka.fetch_writer import FetchWriter
from adindex.stack import RedisServer
from tests.support.kafka import stream_settings
from tests.support.needs import needs_programs
from tests.support.processes import eventually
from tests.support.shops import Shop, bid_event
from tests.support.site import in_background

WAIT_SECONDS = 2


def is_stream_stuck():
    return "reading of Kafka" in liveness.stuck_loops()


@pytest.fixture
def short_minutes(monkeypatch):
    monkeypatch.setattr(consumer, "_LEAVE_AFTER_SECONDS", 1)


@pytest.mark.parametrize(
    "seconds", [WAIT_SECONDS, pytest.param(330, marks=[pytest.mark.chaos, pytest.mark.timeout(600)])]
)
def test_the_stream_moves_on_after_a_long_wait_for_redis(kafka, tmp_path, request, seconds):
    if seconds == WAIT_SECONDS:
        request.getfixturevalue("short_minutes")
    with needs_programs(), RedisServer(tmp_path / "redis") as redis:
        shop = Shop(tmp_path, stream_settings(kafka, redis))
        shop.build()
        with shop.running("stream"):
            shop.catch_up()
            redis.kill()
            shop.post(bid_event(1, 5))
            time.sleep(seconds)
            assert not is_stream_stuck()
            redis.start()
            shop.catch_up()
        assert shop.waiting_bids() == [("1", 5)]


def test_a_stream_whose_write_hangs_is_stuck_and_rejoins_afterwards(
    kafka, tmp_path, monkeypatch, short_minutes
):
    monkeypatch.setattr(liveness, "STUCK_SECONDS", WAIT_SECONDS)
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"')
    shop.build()
    may_write, write = threading.Event(), FetchWriter.write
    monkeypatch.setattr(FetchWriter, "write", lambda *arguments: may_write.wait(120) and write(*arguments))
    may_write.set()
    with shop.running("stream"):
        shop.catch_up()
        may_write.clear()
        shop.post(bid_event(1, 5))
        eventually(is_stream_stuck)
        may_write.set()
        shop.catch_up()
        eventually(lambda: not is_stream_stuck())
    assert shop.waiting_bids() == [("1", 5)]


@pytest.mark.parametrize(
    ("error", "stalled_seconds", "problem"),
    [(UnknownError, 600, "stopped: UnknownError"), (RuntimeError, 5, "has stalled")],
    ids=["Kafka refuses", "the client's task dies"],
)
def test_a_stream_that_fails_to_join_its_group_says_so_and_tries_again(
    kafka, tmp_path, monkeypatch, caplog, error, stalled_seconds, problem
):
    monkeypatch.setattr(faust_app, "_STALLED_SECONDS", stalled_seconds)
    errors, join = [error()], CoordinatorGroupRebalance.perform_group_join

    async def join_but_fail_once(self):
        if errors:
            raise errors.pop()
        monkeypatch.setattr(faust_app, "_STALLED_SECONDS", 600)
        return await join(self)

    monkeypatch.setattr(CoordinatorGroupRebalance, "perform_group_join", join_but_fail_once)
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"')
    shop.build()
    shop.post(bid_event(1, 5))
    with shop.running("stream"):
        shop.catch_up()
    assert shop.waiting_bids() == [("1", 5)] and not errors
    assert any(problem in getattr(record, "problem", "") for record in caplog.records)


def test_a_stream_whose_every_consumer_stalls_is_stuck(kafka, tmp_path, monkeypatch):
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"')
    shop.build()
    monkeypatch.setattr(liveness, "STUCK_SECONDS", 6)
    monkeypatch.setattr(faust_app, "_STALLED_SECONDS", 0.5)
    monkeypatch.setattr(faust_app.Worker, "_step", lambda _: asyncio.sleep(0.1))
    with shop.running("stream"):
        eventually(is_stream_stuck)


def test_a_rebalance_during_a_stop_closes_the_client_on_its_own_thread(kafka, tmp_path, monkeypatch):
    """From any other thread, that can crash uvloop."""
    on_own_thread, close, stop = [], AIOKafkaClient.close, faust_app._App.stop

    async def note_and_close(client):
        on_own_thread.append(client._loop is asyncio.get_running_loop())
        await close(client)

    async def rebalance_and_stop(app):
        app._on_rebalance_when_stopped()
        await stop(app)

    monkeypatch.setattr(AIOKafkaClient, "close", note_and_close)
    monkeypatch.setattr(faust_app._App, "stop", rebalance_and_stop)
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"')
    shop.build()
    with shop.running("stream"):
        shop.catch_up()
    assert set(on_own_thread) == {True}


def test_a_stream_that_waits_for_its_groups_coordinator_is_not_stuck(kafka, tmp_path, monkeypatch, caplog):
    async def find_none(*_):
        raise GroupCoordinatorNotAvailableError

    def waits():
        return sum("no coordinator" in getattr(record, "problem", "") for record in caplog.records)

    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"')
    shop.build()
    advances, advance = [], liveness.WatchedLoop.advance
    monkeypatch.setattr(
        liveness.WatchedLoop, "advance", lambda loop: advances.append(waits()) or advance(loop)
    )
    monkeypatch.setattr(faust_app, "_STALLED_SECONDS", 2)
    monkeypatch.setattr(AIOKafkaClient, "coordinator_lookup", find_none)
    with shop.running("stream"):
        eventually(lambda: any(advances))


def test_the_collector_of_events_moves_on_after_a_long_wait(kafka, tmp_path, monkeypatch, short_minutes):
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"\n[events]')
    shop.build()
    refusals, cursors = [], Arrivals.cursors

    def cursors_after_an_outage(self):
        refusals.append(time.monotonic())
        if refusals[-1] - refusals[0] < WAIT_SECONDS:
            raise UnavailableError("The store is down.")
        return cursors(self)

    monkeypatch.setattr(Arrivals, "cursors", cursors_after_an_outage)
    collector, asked = KafkaCollector(shop.deployment), now()
    with in_background(collector.run):
        eventually(lambda: collector.arrived_to > asked)


@pytest.mark.chaos
def test_a_stream_that_stands_by_is_not_stuck_and_takes_over(kafka, tmp_path, monkeypatch, short_minutes):
    monkeypatch.setattr(liveness, "STUCK_SECONDS", WAIT_SECONDS)
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"')
    shop.build()
    with shop.running("stream"):
        with shop.running("stream"):
            shop.catch_up()
            time.sleep(WAIT_SECONDS + 0.5)
            eventually(lambda: not is_stream_stuck())
        shop.catch_up()
