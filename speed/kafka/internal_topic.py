"""Our own topic, to which the endpoint and the binlog reader write."""

import threading
import time
from contextlib import closing
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka import errors as kafka_errors

from adindex.core.deployment import Deployment
from adindex.speed.ingest.envelope import Envelope, TooLargeError, encode_envelope
from adindex.speed.kafka.cluster import MAX_MESSAGE_BYTES, TIMEOUT_SECONDS, Cluster, Partition
from adindex.speed.kafka.leader_connection import LeaderConnection

_CHECKPOINT = "checkpoint"
_TOO_LARGE = (kafka_errors.MessageSizeTooLargeError, kafka_errors.RecordListTooLargeError)


class InternalTopic:
    """Safe to share between threads."""

    def __init__(self, deployment: Deployment, cluster: Cluster | None = None) -> None:
        self._cluster = cluster or Cluster(deployment)
        self._partition = Partition(self._cluster.own_topic, 0)
        self._producer: Any = None
        self._lock = threading.Lock()

    def feed(self) -> str:
        """Makes the topic if it is missing. The name changes when the topic is made again."""
        return self._cluster.layout()[self._partition]

    def send(self, envelope: Envelope) -> int:
        """Returns the cursor that follows the envelope, once every in-sync replica has it."""
        headers = [(_CHECKPOINT, envelope.checkpoint.encode())] if envelope.checkpoint else []
        return self.send_value(encode_envelope(envelope), headers)

    def send_value(self, value: bytes, headers: list[tuple[str, bytes]] | None = None) -> int:
        with self._cluster.explaining_failures():
            producer = self._connected()
            try:
                sent = producer.send(self._partition.topic, value, headers=headers, partition=0)
                return int(sent.get(timeout=2 * TIMEOUT_SECONDS).offset) + 1
            except _TOO_LARGE:
                self._discard(producer)  # Its next message would be out of sequence.
                raise self._too_large(value) from None
            except kafka_errors.KafkaError:
                self._discard(producer)  # Else it might deliver the envelope later, after newer ones.
                raise

    def last_checkpoint(self) -> str | None:
        """Looks back from the end, ever further, past whatever the endpoint has written since."""
        self.feed()
        start = self._cluster.starts([self._partition])[self._partition]
        end = self._cluster.ends([self._partition])[self._partition]
        options = {"enable_auto_commit": False, "auto_offset_reset": "none", "fetch_max_wait_ms": 10}
        with (
            self._cluster.explaining_failures(),
            closing(
                self._cluster.connect(KafkaConsumer, allow_auto_create_topics=False, **options)
            ) as consumer,
        ):
            span = 8
            while end > start:
                first = max(start, end - span)
                if checkpoint := self._last_checkpoint_within(consumer, first, end):
                    return checkpoint
                end, span = first, span * 4
        return None

    def close(self) -> None:
        self._discard(self._producer)
        self._cluster.close()

    def _too_large(self, value: bytes) -> TooLargeError:
        return TooLargeError(
            f"These changes take {len(value):,} bytes, more than the topic {self._partition.topic} "
            "allows in one message. Send fewer at once, or raise its max.message.bytes."
        )

    def _last_checkpoint_within(self, consumer: Any, first: int, end: int) -> str | None:
        partition = TopicPartition(*self._partition)
        consumer.assign([partition])
        consumer.seek(partition, first)
        checkpoint, heard_at = None, time.monotonic()
        while consumer.position(partition) < end:
            for record in consumer.poll(timeout_ms=200).get(partition, []):
                checkpoint, heard_at = dict(record.headers).get(_CHECKPOINT, checkpoint), time.monotonic()
            if time.monotonic() - heard_at > TIMEOUT_SECONDS:
                raise kafka_errors.KafkaTimeoutError(f"no answer from {partition.topic}")
        return checkpoint.decode() if checkpoint else None

    def _connected(self) -> Any:
        with self._lock:
            self._producer = self._producer or self._cluster.connect(
                KafkaProducer,
                acks="all",
                enable_idempotence=True,
                allow_auto_create_topics=False,
                max_request_size=MAX_MESSAGE_BYTES,
                max_block_ms=TIMEOUT_SECONDS * 1_000,
                delivery_timeout_ms=TIMEOUT_SECONDS * 1_500,
                metrics_enabled=False,
            )
            return self._producer

    def _discard(self, producer: Any) -> None:
        with self._lock:
            if producer is not None and producer is self._producer:
                self._producer = None
                abandon(producer)


class CheckpointedTopic(InternalTopic):
    """For one thread that resumes from `last_checkpoint` after any failure, and so needs no retries."""

    _leader: LeaderConnection | None = None

    def send_value(self, value: bytes, headers: list[tuple[str, bytes]] | None = None) -> int:
        if self._leader and time.monotonic() >= self._leader.expires_at:
            self._disconnect()
        with self._cluster.explaining_failures():
            try:
                self._leader = self._leader or LeaderConnection(self._cluster, self._partition)
                return self._leader.append(value, headers or []) + 1
            except _TOO_LARGE:
                raise self._too_large(value) from None
            except BaseException:
                self._disconnect()
                raise

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _disconnect(self) -> None:
        if self._leader:
            self._leader.close()
        self._leader = None


def abandon(producer: Any) -> None:
    """Closes a producer at once, and fails whatever it has yet to deliver."""
    try:
        producer.close(timeout=0)
    except kafka_errors.KafkaTimeoutError:  # With messages waiting, it gives up before it stops its thread.
        producer._sender.force_close()
