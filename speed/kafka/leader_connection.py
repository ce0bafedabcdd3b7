"""Appends to one partition over a blocking socket, in a tenth of the CPU that kafka-python's producer takes.

It never sends a message twice. After a failure only the partition can tell whether the message is there.
"""

import socket
import struct
import time
from contextlib import ExitStack
from typing import Any, NamedTuple

from aiokafka.record.default_records import DefaultRecordBatchBuilder
from kafka import errors as kafka_errors
from kafka.net.sasl import get_sasl_mechanism

from adindex.speed.kafka.cluster import MAX_MESSAGE_BYTES, TIMEOUT_SECONDS, Cluster, Partition

# Each request's key and version. Every broker since Kafka 2.2 takes these.
_PRODUCE, _SASL_HANDSHAKE, _INIT_PRODUCER_ID, _SASL_AUTHENTICATE = (0, 7), (17, 1), (22, 1), (36, 1)
_ALL_IN_SYNC, _NONE = -1, -1
_SHARE_OF_SESSION = 0.8
_RETRY_SECONDS = 0.05
_BYTES_AT_ONCE = 1 << 18


class Producer(NamedTuple):
    """Once a partition has a message with a later epoch of an id, it refuses the earlier epochs."""

    id: int
    epoch: int
    sequence: int = 0
    """Of its next message."""


class LeaderConnection:
    """Raises KafkaError or OSError, after which it must be closed."""

    def __init__(self, cluster: Cluster, partition: Partition) -> None:
        self.expires_at = float("inf")
        """By the steady clock. The broker may end the login's session soon after."""
        options = cluster.kafka_python_options
        self._client_id, self._requests = _text(options["client_id"]), 0
        self._topic = _text(partition.topic)
        self._destination = struct.pack(">hhii", _NONE, _ALL_IN_SYNC, TIMEOUT_SECONDS * 1_000, 1)
        self._destination += self._topic + struct.pack(">ii", 1, partition.partition)
        host, port = cluster.leader_of(partition)
        with ExitStack() as on_failure:
            self._socket = on_failure.enter_context(
                socket.create_connection((host, port), 1.5 * TIMEOUT_SECONDS)
            )
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if context := options.get("ssl_context"):
                self._socket = on_failure.enter_context(
                    context.wrap_socket(self._socket, server_hostname=host)
                )
            self._replies = on_failure.enter_context(self._socket.makefile("rb"))
            if "sasl_mechanism" in options:
                self._log_in(host, options)
            self.close = on_failure.pop_all().close

    def new_producer(self) -> Producer:
        request, deadline = struct.pack(">hi", _NONE, _NONE), time.monotonic() + TIMEOUT_SECONDS
        while True:
            code, *producer = struct.unpack_from(">hqh", self._ask(_INIT_PRODUCER_ID, request), 4)
            # A broker fetches its first block of ids only when it is asked for one.
            if code != kafka_errors.CoordinatorLoadInProgressError.errno or time.monotonic() > deadline:
                _check(code)
                return Producer(*producer)
            time.sleep(_RETRY_SECONDS)

    def append(self, value: bytes, headers: list[tuple[str, bytes]], producer: Producer) -> int:
        """Returns the message's offset, once every in-sync replica has it."""
        batch = DefaultRecordBatchBuilder(2, 0, False, *producer, MAX_MESSAGE_BYTES)
        batch.append(0, None, None, value, headers)
        if batch.size() > MAX_MESSAGE_BYTES:
            raise kafka_errors.MessageSizeTooLargeError
        reply = self._ask(_PRODUCE, self._destination + _sized(batch.build()))
        # After the count of topics, the topic, the count of partitions and the partition.
        code, offset = struct.unpack_from(">hq", reply, 12 + len(self._topic))
        _check(code)
        return int(offset)

    def _log_in(self, host: str, options: dict[str, Any]) -> None:
        started, name = time.monotonic(), options["sasl_mechanism"]
        _check(int.from_bytes(self._ask(_SASL_HANDSHAKE, _text(name))[:2], signed=True))
        mechanism = get_sasl_mechanism(name)(host=host, **options)
        while not mechanism.is_done():
            reply = self._ask(_SASL_AUTHENTICATE, _sized(mechanism.auth_bytes()))
            code, message_size = struct.unpack_from(">hh", reply)
            _check(code)
            mechanism.receive(reply[8 + max(message_size, 0) : -8])
            if milliseconds := int.from_bytes(reply[-8:]):
                self.expires_at = started + _SHARE_OF_SESSION * milliseconds / 1_000
        if not mechanism.is_authenticated():
            raise kafka_errors.SaslAuthenticationFailedError(name)

    def _ask(self, kind: tuple[int, int], body: bytes) -> bytes:
        self._requests = (self._requests + 1) % 2**31
        request = memoryview(_sized(struct.pack(">hhi", *kind, self._requests) + self._client_id + body))
        while request:  # `sendall` has one timeout for the whole, which a slow link could never meet.
            request = request[self._socket.send(request[:_BYTES_AT_ONCE]) :]
        head = self._replies.read(8)
        size = int.from_bytes(head[:4]) - 4
        if head[4:] != self._requests.to_bytes(4) or len(reply := self._replies.read(size)) < size:
            raise kafka_errors.KafkaConnectionError("the broker closed the connection")
        return reply


def _check(code: int) -> None:
    if code:
        raise kafka_errors.for_code(code)


def _text(text: str) -> bytes:
    return len(text.encode()).to_bytes(2) + text.encode()


def _sized(content: bytes) -> bytes:
    return len(content).to_bytes(4) + content
