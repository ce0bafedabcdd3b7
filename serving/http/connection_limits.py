"""Bounds what connections can take from a worker: its memory, its descriptors and its time."""

import asyncio
import resource
import time
from collections.abc import Awaitable, Callable

from adindex.serving.http.bodies import MEGABYTE, SMALL_BODY
from adindex.serving.http.exchange import HttpRequest, Reply
from adindex.serving.http.http11 import Http11
from adindex.serving.http.load_shedding import RETRY_AFTER_SECONDS, LoadShedder
from adindex.serving.http.request_queue import RequestQueue
from adindex.serving.http.time_slice import QUEUE_AGAIN

# Longer than the idle time of common proxies and client pools, so that they close first and lose no request.
KEEP_ALIVE_SECONDS = 120
SILENT_SECONDS = 30
MAX_CONNECTIONS = 10_000
MAX_BACKLOG_BYTES = 256 * MEGABYTE

_CHECKS_IN_A_SILENCE = 5
# The parser cannot be stopped, and makes objects of every request that it is given. So it gets a little.
_PIECE_BYTES = 4_096
_PARSED_REQUEST_BYTES = 1_000
# A pause or a hold saves money, and a probe that failed would have a busy server replaced.
_NEVER_SHED = ("/v1/changes", "/v1/holds/", "/v1/events", "/healthz", "/readyz", "/metrics")


class ConnectionLimits:
    """What the connections of one worker share."""

    def __init__(self, shedder: LoadShedder) -> None:
        self.shedder = shedder
        self.queue = RequestQueue(shedder)
        self.connections: set[LimitedProtocol] = set()
        self.tasks: set[asyncio.Task[None]] = set()
        """Of the requests whose answers have to wait for something."""
        # The rest of the descriptors are for the index, the view, and a router's own connections.
        self.max_connections = min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        self.unanswered: dict[LimitedProtocol, None] = {}
        """The connections that have not had an answer yet, oldest first."""
        self._backlogs: dict[LimitedProtocol, int] = {}
        self._backlog_bytes = 0

    def set_backlog(self, connection: "LimitedProtocol", size: int) -> None:
        """Past the limit, drops the connections that have been stuck for longest."""
        self._backlog_bytes += size - self._backlogs.pop(connection, 0)
        if size:
            self._backlogs[connection] = size
        while self._backlog_bytes > MAX_BACKLOG_BYTES:
            stuck = next(iter(self._backlogs))
            self._backlog_bytes -= self._backlogs.pop(stuck)
            stuck.transport.abort()


class LimitedProtocol(Http11):
    """Takes requests no faster than the client takes answers, sheds load, and closes when silent."""

    def __init__(
        self, limits: ConnectionLimits, respond: Callable[[HttpRequest], Reply | Awaitable[Reply]]
    ) -> None:
        super().__init__()
        self._limits = limits
        self._respond = respond
        self._loop = asyncio.get_running_loop()
        self._unparsed = b""
        self._is_answering = self._is_resting = self._reading_paused = self._writing_paused = False
        self._opened_at = time.monotonic()
        self._impatient_until = 0.0
        self._received = self._answered = 0
        self._silent_checks = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport, limits = transport, self._limits
        self._check_later((0, 0, 0))
        limits.connections.add(self)
        limits.unanswered[self] = None
        if len(limits.connections) > limits.max_connections:
            # Silent connections must not keep a client out.
            oldest = next(each for each in limits.unanswered if not each.requests)
            del limits.unanswered[oldest]
            oldest.refuse(503, "This worker has too many connections. Try again shortly.")

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()
        self._limits.connections.discard(self)
        self._limits.unanswered.pop(self, None)
        self._limits.set_backlog(self, 0)
        self._unparsed = b""
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if len(data) > _PIECE_BYTES or self.requests or self._reading_paused:
            self._unparsed += data
            self._go_on()
        else:
            self.parse(data)
            if self.requests:
                self._queue()

    def pause_writing(self) -> None:
        self._writing_paused = True
        self._go_on()

    def resume_writing(self) -> None:
        self._writing_paused = False
        self._go_on()

    def close_when_answered(self) -> None:
        if self.requests:
            self.requests[-1].keep_alive = False
        else:
            self.transport.close()

    def _queue(self) -> None:
        self._is_answering = True
        self._limits.queue.add(self)

    def answer(self, is_busy: bool) -> Reply | None:
        if self.transport.is_closing():
            return None
        request = self.requests[0]
        if is_busy and not request.path.startswith(_NEVER_SHED):
            request.is_shed = not self._is_admitted()
        reply = self._respond(request)
        if isinstance(reply, tuple):
            return reply
        task = self._loop.create_task(self._finish_later(reply))
        self._limits.tasks.add(task)
        task.add_done_callback(self._limits.tasks.discard)
        return None

    async def _finish_later(self, waiting: Awaitable[Reply]) -> None:
        QUEUE_AGAIN.set(self._queue_again)
        self.finish(await waiting)

    def _queue_again(self) -> None:
        self._limits.queue.add_unfinished(self._opened_at)

    def finish(self, reply: Reply) -> None:
        if self.transport.is_closing():
            return
        self.send(reply)
        self._is_answering = False
        if not self._answered:
            self._limits.unanswered.pop(self, None)
        self._answered += 1
        if self.requests or self._reading_paused:
            self._go_on()

    def ask_for_body(self, request: HttpRequest) -> None:
        super().ask_for_body(request)
        if self._reading_paused:
            self._go_on()

    def _is_admitted(self) -> bool:
        now = time.monotonic()
        is_impatient = now < self._impatient_until
        if self._limits.shedder.admits(self._opened_at, is_impatient):
            self._impatient_until = 0
            return True
        self._impatient_until = now + RETRY_AFTER_SECONDS
        # A client that asks again at once would fill the queue with requests to refuse.
        if is_impatient and not self._is_resting:
            self._is_resting = True
            self._loop.call_later(RETRY_AFTER_SECONDS, self._end_rest)
            self._go_on()
        return False

    def _end_rest(self) -> None:
        self._is_resting = False
        # A request that is there already was sent before its time.
        self._impatient_until = time.monotonic() + RETRY_AFTER_SECONDS / 2
        self._go_on()

    def _go_on(self) -> None:
        if self.transport.is_closing():
            return
        if not self._writing_paused and not self._is_resting:
            self._parse_until_one_waits()
            if self.transport.is_closing():
                return
            if self.requests and not self._is_answering:
                self._queue()
        backlog = 0
        if self._unparsed or self._writing_paused:
            requests = len(self._unparsed) + _PARSED_REQUEST_BYTES * len(self.requests)
            backlog = requests + self.transport.get_write_buffer_size()
        self._limits.set_backlog(self, backlog)
        # A body that no one has read yet must not pile up.
        is_unread = bool(self.requests) and self.requests[0].unread > SMALL_BODY
        is_full = bool(self._unparsed) or self._writing_paused or self._is_resting or is_unread
        if is_full != self._reading_paused and not self.transport.is_closing():
            self._reading_paused = is_full
            (self.transport.pause_reading if is_full else self.transport.resume_reading)()

    def _parse_until_one_waits(self) -> None:
        data, start = self._unparsed, 0
        while start < len(data) and len(self.requests) <= 1 and not self.transport.is_closing():
            self.parse(data[start : start + _PIECE_BYTES])
            start += _PIECE_BYTES
        self._unparsed = data[start:]
        if self.requests and start:
            self.requests[0].wake_reader()

    def _check_later(self, progress: tuple[int, int, int]) -> None:
        seconds = SILENT_SECONDS / _CHECKS_IN_A_SILENCE
        self._check = self._loop.call_later(seconds, self._close_if_silent, progress)

    def _close_if_silent(self, earlier: tuple[int, int, int]) -> None:
        """A byte now and then is no progress, or it would keep the connection for ever."""
        unsent = self.transport.get_write_buffer_size()
        progress = (self._answered, self._received // _PIECE_BYTES, unsent)
        request = self.requests[0] if self.requests else None
        is_servers_turn = request is not None and request.is_complete and not unsent
        self._silent_checks = 0 if progress != earlier or is_servers_turn else self._silent_checks + 1
        is_idle = self._answered and not unsent and not (request or self.arriving or self.head_bytes)
        seconds = KEEP_ALIVE_SECONDS if is_idle else SILENT_SECONDS
        self._check_later(progress)
        if self._silent_checks < _CHECKS_IN_A_SILENCE * seconds / SILENT_SECONDS:
            return
        if unsent:
            self.transport.abort()
        elif request or self.head_bytes:
            self.refuse(408, f"The request did not arrive within {SILENT_SECONDS} s.")
        else:
            self.transport.close()
