"""The real protocol and application in this process, with endpoints whose cost is known."""

import asyncio
import gc
import http.client
import json
import socket
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress

import pytest
import uvloop

from adindex.core.config.serving import RouterConfig
from adindex.serving.http import bodies, connection_limits
from adindex.serving.http.access import Access, Right
from adindex.serving.http.app import Api, Direct
from adindex.serving.http.listener import bind
from adindex.serving.http.openapi import Operation
from adindex.serving.http.server import serve_http
from adindex.serving.http.time_slice import TimeSlice
from adindex.serving.metrics.shared_counters import SharedCounters, make_counters_file
from adindex.serving.metrics.worker_status import FollowerHealth, WorkerStatus
from tests.support.processes import eventually
from tests.support.site import in_background

MEGABYTE = 1 << 20


class Worker:
    def __init__(self, stack):
        self._stack = stack
        self.calls = 0
        self.released, self.all_at_once = threading.Event(), asyncio.Event()
        config = RouterConfig()
        listener = stack.enter_context(bind(config, "127.0.0.1", 0))
        listener.listen(512)
        self.address = listener.getsockname()
        counters = SharedCounters(stack.enter_context(make_counters_file(1)).fileno(), 0)
        answers = {"/echo": self._echo, "/large": self._large, "/slow": self._slow, "/held": self._held}
        answers |= {"/slow-task": self._slow_task, "/large-when-released": self._large_when_released}
        answers["/sliced"] = self._sliced
        operation = Operation("", Right.LOOKUP, str)
        direct = {path: Direct("other", answer, "", operation) for path, answer in answers.items()}
        direct["/v1/changes"] = direct["/echo"]
        app = Api(Access(config, "127.0.0.1"), counters, direct, lambda endpoints: None, "docs.html")
        status = WorkerStatus(lambda: FollowerHealth(True, 1, 0, 0, 0, None), counters)
        stack.enter_context(
            in_background(lambda stop: uvloop.run(serve_http(app, config.server, status, listener, stop)))
        )
        stack.callback(self.released.set)

    def connect(self, sent=b""):
        connection = self._stack.enter_context(socket.create_connection(self.address, timeout=60))
        connection.sendall(sent)
        return connection

    def _echo(self, body):
        return body

    async def _large(self, body):
        self.thread = threading.get_ident()
        self.calls += 1
        return bytes(16 * MEGABYTE)

    async def _large_when_released(self, body):
        self.loop = asyncio.get_running_loop()
        self.calls += 1
        await self.all_at_once.wait()
        return bytes(16 * MEGABYTE)

    def _slow(self, body):
        time.sleep(0.002)
        return body

    async def _slow_task(self, body):
        return self._slow(body)

    async def _sliced(self, body):
        for _ in range(5):
            self._slow(body)
            await TimeSlice().yield_to_others()
        return body

    async def _held(self, body):
        self.calls += 1
        while not self.released.is_set():
            await asyncio.sleep(0.01)
        return b"{}"


@pytest.fixture
def start(monkeypatch):
    monkeypatch.delenv("ADINDEX_LOOKUP_TOKEN", raising=False)
    with ExitStack() as stack:

        def start(**limits):
            for name, value in limits.items():
                monkeypatch.setattr(connection_limits, name, value)
            return Worker(stack)

        yield start


def request(path, body=b"{}"):
    return b"POST %b HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (path.encode(), len(body), body)


def read_answer(file):
    status = int(file.readline().split()[1])
    headers = http.client.parse_headers(file)
    return status, headers, file.read(int(headers["content-length"]))


def ask(connection, path, body=b"{}"):
    connection.sendall(request(path, body))
    return answer_on(connection)


def answer_on(connection):
    with connection.makefile("rb") as file:
        return read_answer(file)


def bytes_until_closed(connection):
    size = 0
    with suppress(ConnectionResetError):
        while piece := connection.recv(MEGABYTE):
            size += len(piece)
    return size


def test_a_deep_pipeline_is_answered_whole_and_in_order(start):
    connection = start().connect()
    sent = [b"%d" % number * (30_000 if number % 97 == 0 else 1) for number in range(3_000)]
    with (
        in_background(lambda stop: connection.sendall(b"".join(request("/echo", body) for body in sent))),
        connection.makefile("rb") as file,
    ):
        assert [read_answer(file)[2] for _ in sent] == sent


def test_answers_that_are_ready_at_once_stay_behind_one_that_waits(start):
    worker = start()
    connection = worker.connect(request("/echo", b"1") + request("/held") + request("/echo", b"3"))
    eventually(lambda: worker.calls)
    connection.sendall(b"GET /nowhere HTTP/1.1\r\n\r\n" + request("/echo", b"5"))
    assert ask(worker.connect(), "/echo")[0] == 200
    worker.released.set()
    with connection.makefile("rb") as file:
        answers = [read_answer(file) for _ in range(5)]
    assert [body if status == 200 else status for status, _, body in answers] == [
        b"1",
        b"{}",
        b"3",
        404,
        b"5",
    ]


def test_a_body_is_the_same_however_it_is_sent(start):
    connection = start().connect()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    head = b"POST /%65cho?ignored HTTP/1.1\r\ntransfer-encoding: chunked\r\n"
    # A trailer is no header, of this request or of the next.
    chunks = b"1\r\n[\r\n2\r\n1]\r\n0\r\norigin: http://another.example\r\n\r\n"
    with connection.makefile("rb") as file:
        connection.sendall(head + b"\r\n" + chunks)
        assert read_answer(file)[2] == b"[1]"
        for byte in request("/echo", b"[1]"):
            connection.sendall(bytes([byte]))
        assert read_answer(file)[2] == b"[1]"
        connection.sendall(head + b"Expect: 100-Continue\r\nconnection: close\r\n\r\n")
        assert file.readline() + file.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(chunks)
        _, headers, body = read_answer(file)
        assert (headers["connection"], body, file.read()) == ("close", b"[1]", b"")


def test_the_answer_to_head_has_no_body_and_a_refused_body_is_skipped(start):
    refused = request("/echo", bytes(MEGABYTE + 1))
    connection = start().connect(b"HEAD /echo HTTP/1.1\r\n\r\n" + refused + request("/echo"))
    with connection.makefile("rb") as file:
        assert b" 405 " in file.readline() and http.client.parse_headers(file)["date"]
        assert [read_answer(file)[0] for _ in range(2)] == [413, 200]


@pytest.mark.parametrize("head", [b"HTTP/1.1\r\nconnection: close", b"HTTP/1.0"])
def test_a_client_that_will_not_reuse_its_connection_can_finish_a_refused_body_and_read_why(start, head):
    connection = start().connect(b"POST /echo %b\r\ncontent-length: %d\r\n\r\n" % (head, 32 * MEGABYTE))
    connection.sendall(bytes(32 * MEGABYTE))
    assert (answer_on(connection)[0], connection.recv(1)) == (413, b"")


def test_a_refusal_in_place_of_100_continue_ends_the_connection(start):
    """Else the client's next request would be taken for the body that it never sent."""
    head = b"POST /echo HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: %d\r\n\r\n" % (2 * MEGABYTE)
    connection = start().connect(head)
    status, headers, _ = answer_on(connection)
    assert (status, headers["connection"]) == (413, "close")
    assert connection.recv(1) == b""


def test_no_answer_is_made_while_the_last_one_waits_to_be_read(start):
    worker = start()
    connection, other = worker.connect(request("/large") * 5), worker.connect()
    eventually(lambda: worker.calls)
    for _ in range(20):
        ask(other, "/echo")
    assert worker.calls == 1
    with connection.makefile("rb") as file:
        assert [len(read_answer(file)[2]) for _ in range(5)] == [16 * MEGABYTE] * 5


def test_past_the_limit_on_unread_answers_the_oldest_is_dropped(start):
    worker = start(MAX_BACKLOG_BYTES=17 * MEGABYTE)
    first = worker.connect(request("/large"))
    eventually(lambda: worker.calls == 1)
    second = worker.connect(request("/large"))
    eventually(lambda: worker.calls == 2)
    ask(worker.connect(), "/echo")
    assert bytes_until_closed(first) < 16 * MEGABYTE == len(answer_on(second)[2])


def test_answers_that_tasks_finish_at_once_share_a_limit(start):
    worker = start()
    crowd = [worker.connect(request("/large-when-released")) for _ in range(9)]
    eventually(lambda: worker.calls == 9)
    worker.loop.call_soon_threadsafe(worker.all_at_once.set)
    assert Counter(answer_on(each)[0] for each in crowd) == {200: 8, 503: 1}


def test_a_client_that_leaves_in_the_middle_of_a_pipeline_logs_nothing(start, caplog):
    gc.collect()  # What other tests have left may log as it is collected, on any thread.
    caplog.clear()
    worker = start()
    connection = worker.connect(request("/large") + request("/held") * 3)
    eventually(lambda: worker.calls)
    connection.close()
    assert ask(worker.connect(), "/echo")[0] == 200
    assert not [record for record in caplog.records if record.thread == worker.thread]


def test_silent_connections_are_closed_and_one_that_awaits_its_answer_is_not(start):
    worker = start(SILENT_SECONDS=1, KEEP_ALIVE_SECONDS=2)
    waiting, unread = worker.connect(request("/held")), worker.connect(request("/large"))
    idle = worker.connect(request("/echo"))
    assert answer_on(idle)[0] == 200
    mute, half_head, half_body = (worker.connect(request("/echo")[:end]) for end in (0, 20, -1))
    assert [answer_on(each)[0] for each in (half_head, half_body)] == [408, 408]
    assert [bytes_until_closed(each) for each in (mute, idle)] == [0, 0]
    assert bytes_until_closed(unread) < 16 * MEGABYTE
    worker.released.set()
    assert answer_on(waiting)[0] == 200


def test_a_byte_now_and_then_does_not_keep_a_connection(start):
    connection = start(SILENT_SECONDS=0.3).connect(b"POST /echo HTTP/1.1\r\nendless: ")
    with pytest.raises(ConnectionError):
        eventually(lambda: connection.sendall(b"x"), 60)


def test_silent_connections_make_way_for_a_new_one(start):
    worker = start(MAX_CONNECTIONS=4)
    working = worker.connect()
    ask(working, "/echo")
    oldest, *_ = (worker.connect() for _ in range(3))
    assert ask(worker.connect(), "/echo")[0] == ask(working, "/echo")[0] == 200
    status, headers, _ = answer_on(oldest)
    assert (status, headers["retry-after"]) == (503, "1")


def test_large_bodies_share_a_limit_and_small_ones_are_always_taken(start, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BODIES_HELD", 2 * MEGABYTE)
    worker, large = start(), bytes(MEGABYTE)
    held = [worker.connect(request("/held", large)) for _ in range(2)]
    eventually(lambda: worker.calls == 2)
    connection = worker.connect()
    assert [ask(connection, "/echo", body)[0] for body in (large, b"{}")] == [503, 200]
    worker.released.set()
    assert [answer_on(each)[0] for each in held] == [200, 200]
    eventually(lambda: ask(connection, "/echo", large)[0] == 200)


@pytest.mark.parametrize("slow", ["/slow", "/slow-task"])
def test_a_burst_is_answered_and_a_standing_queue_is_shed(start, slow):
    worker = start()
    crowd = [worker.connect() for _ in range(150)]
    writers = [worker.connect() for _ in range(3)]

    def all_at_once():
        for each in crowd:
            each.sendall(request(slow))
        for each in writers:
            each.sendall(request("/v1/changes"))
        assert {answer_on(each)[0] for each in writers} == {200}
        return [answer_on(each) for each in crowd]

    assert Counter(status for status, _, _ in all_at_once()) == {200: 150}
    answers = eventually(lambda: (found := all_at_once()) and 503 in (each[0] for each in found) and found)
    assert {status for status, _, _ in answers} == {200, 503}
    _, headers, body = next(each for each in answers if each[0] == 503)
    assert headers["retry-after"] == "1" and "overloaded" in json.loads(body)["detail"]
    assert {ask(each, "/echo")[0] for each in crowd[:3]} == {200}


def test_requests_that_take_many_slices_are_shed_too(start):
    worker = start()
    crowd = [worker.connect() for _ in range(100)]
    assert ask(crowd[-1], "/echo")[0] == 200
    for each in crowd:
        each.sendall(request("/sliced") * 3)
    statuses = []
    for each in crowd:
        with each.makefile("rb") as file:
            statuses.append({read_answer(file)[0] for _ in range(3)})
    assert statuses[:3] == [{200}] * 3
    assert statuses.count({200, 503}) > len(crowd) // 4
