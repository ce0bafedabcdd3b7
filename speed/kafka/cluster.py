"""Reaches the brokers, and finds out what they hold."""

import logging
import ssl
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, TopicPartition
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource

from adindex.core.config.settings import Config
from adindex.core.deployment import Deployment
from adindex.core.errors import InputError, UnavailableError
from adindex.core.times import MILLISECOND
from adindex.speed.kafka.oauth import AccessTokens, AsyncAccessTokens
from adindex.speed.view import feeds

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
MAX_MESSAGE_BYTES = 64 << 20
"""On our own topic, where one request or transaction is one message, so that it arrives whole."""

# Compaction would drop changes, and a broker's default may ask for it.
_OWN_TOPIC_CONFIGS = {"max.message.bytes": str(MAX_MESSAGE_BYTES), "cleanup.policy": "delete"}
_LATEST, _EARLIEST, _FIRST_WITH_A_TIME = -1, -2, 0


class Partition(NamedTuple):
    """Equal to the like pairs of kafka-python and aiokafka."""

    topic: str
    partition: int


Layout = dict[Partition, str]
"""The partitions that exist, each with the name of its feed."""


class Cluster:
    """Connects on first use, and again after a failure. Safe to share between threads."""

    def __init__(self, deployment: Deployment) -> None:
        config = deployment.config
        if config.kafka is None:
            raise InputError("There is no Kafka to read. Add [kafka] to the configuration.")
        # These log every failed attempt of an outage, which each role reports once.
        for library in ("aiokafka", "faust", "kafka", "mode"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        self.config = config
        self.settings = config.kafka
        self.now = deployment.now
        self.own_topic = config.kafka.own_topic or f"adindex-{deployment.id}"
        self._client_options = _client_options(config)
        self._tokens = (
            AccessTokens(config.kafka, config.folder) if config.kafka.sasl == "OAUTHBEARER" else None
        )
        self._configured_topic_id: str | None = None
        self._admin: Any = None
        self._lock = threading.RLock()

    @property
    def aiokafka_options(self) -> dict[str, Any]:
        tokens = self._tokens and AsyncAccessTokens(self._tokens)
        return self._client_options | {"sasl_oauth_token_provider": tokens}

    @property
    def kafka_python_options(self) -> dict[str, Any]:
        return self._client_options | {"sasl_oauth_token_provider": self._tokens}

    def layout(self, topics: Iterable[str] = ()) -> Layout:
        """Of those topics and our own, which is made if it is missing."""
        with self._admin_client() as admin:
            described = {topic["name"]: topic for topic in admin.describe_topics([self.own_topic, *topics])}
            if not _exists(described[self.own_topic]):
                self._make_own_topic(admin)
                described[self.own_topic] = admin.describe_topics([self.own_topic])[0]
            if (topic_id := str(described[self.own_topic].get("topic_id"))) != self._configured_topic_id:
                self._configure_own_topic(admin)
                self._configured_topic_id = topic_id
            return {
                Partition(name, index): feeds.partition_feed(name, str(topic.get("topic_id")), index)
                for name, topic in described.items()
                if _exists(topic)
                for index in (partition["partition_index"] for partition in topic["partitions"])
            }

    def leader_of(self, partition: Partition) -> tuple[str, int]:
        """The broker's host and port."""
        with self._admin_client() as admin:
            [topic] = admin.describe_topics([partition.topic])
            found = topic["partitions"] if _exists(topic) else []
            leaders = [each["leader_id"] for each in found if each["partition_index"] == partition.partition]
            for broker in admin.describe_cluster()["brokers"]:
                if broker["broker_id"] in leaders:
                    return broker["host"], broker["port"]
            raise kafka_errors.LeaderNotAvailableError(partition.topic)

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {partition: found.offset for partition, found in self._offsets(partitions, _LATEST).items()}

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {partition: found.offset for partition, found in self._offsets(partitions, _EARLIEST).items()}

    def oldest_time(self, partition: Partition) -> int | None:
        """When the oldest message was written. None if there is none."""
        milliseconds: int = self._offsets([partition], _FIRST_WITH_A_TIME)[partition].timestamp
        return milliseconds * MILLISECOND if milliseconds > 0 else None

    def close(self) -> None:
        with self._lock:
            if self._admin is not None:
                self._admin.close()
                self._admin = None

    def connect(self, client: Any, **options: Any) -> Any:
        """Makes one of kafka-python's clients."""
        timeouts = {"bootstrap_timeout_ms": TIMEOUT_SECONDS * 500, "reconnect_backoff_max_ms": 1_000}
        if self._tokens:
            self._tokens.token()  # The client would report only that it could not connect.
        # A client that fails to connect leaves its thread and sockets behind, and an outage makes many.
        with ExitStack() as on_failure:

            def make_network(**settings: Any) -> Any:
                return on_failure.enter_context(closing(client.DEFAULT_CONFIG["kafka_client"](**settings)))

            connected = client(**self.kafka_python_options, **timeouts, **options, kafka_client=make_network)
            on_failure.pop_all()
            return connected

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (kafka_errors.KafkaError, OSError) as error:
            raise UnavailableError(
                f"Cannot use Kafka at {', '.join(self.settings.addresses)}: {str(error).rstrip('.')}. "
                "Check that it is up, and the addresses, TLS and login under [kafka]."
            ) from None

    def _offsets(self, partitions: Iterable[Partition], which: int) -> dict[Partition, Any]:
        with self._admin_client() as admin:
            found = admin.list_partition_offsets({TopicPartition(*one): which for one in partitions})
        return {Partition(*partition): offset for partition, offset in found.items()}

    def _make_own_topic(self, admin: Any) -> None:
        try:
            admin.create_topics({self.own_topic: {"num_partitions": 1, "configs": _OWN_TOPIC_CONFIGS}})
        except kafka_errors.TopicAlreadyExistsError:
            pass  # Another role was quicker.
        except (kafka_errors.AuthorizationError, kafka_errors.PolicyViolationError) as error:
            raise UnavailableError(
                f"Kafka does not let adindex make its topic {self.own_topic} ({type(error).__name__}). "
                "Make one with a single partition, and name it as `kafka.own_topic`."
            ) from None
        admin.wait_for_topics([self.own_topic])

    def _configure_own_topic(self, admin: Any) -> None:
        """A broker makes a topic with its defaults for any client that names it. What someone chose stays."""
        topic = ConfigResource("topic", self.own_topic, list(_OWN_TOPIC_CONFIGS))
        found = admin.describe_configs([topic], config_filter="all")["topic"][self.own_topic]
        topic.configs = {
            name: _OWN_TOPIC_CONFIGS[name]
            for name, config in found.items()
            if config["config_source"] != "DYNAMIC_TOPIC_CONFIG"
            and config["value"] != _OWN_TOPIC_CONFIGS[name]
        }
        if topic.configs:
            outcome = admin.alter_configs([topic], raise_on_unknown=False)["topic"][self.own_topic]
            if outcome != "OK":
                facts = {"topic": self.own_topic, "settings": topic.configs, "problem": outcome}
                log.warning("adindex's own topic lacks these settings. Give them to it.", extra=facts)

    @contextmanager
    def _admin_client(self) -> Iterator[Any]:
        with self.explaining_failures():
            # In an outage each caller's turn takes seconds, and a queue of them must not add those up.
            if not self._lock.acquire(timeout=TIMEOUT_SECONDS):
                raise kafka_errors.KafkaTimeoutError("no answer")
            try:
                self._admin = self._admin or self.connect(KafkaAdminClient)
                yield self._admin
            except kafka_errors.KafkaError:
                self.close()
                raise
            finally:
                self._lock.release()


def _exists(topic: dict[str, Any]) -> bool:
    """Any other failure is raised: a topic that we may not see must not pass for an empty one."""
    error = kafka_errors.for_code(topic["error_code"])
    if error not in (kafka_errors.NoError, kafka_errors.UnknownTopicOrPartitionError):
        raise error(topic["name"])
    return error is kafka_errors.NoError


def _client_options(config: Config) -> dict[str, Any]:
    """Those that kafka-python and aiokafka spell alike."""
    assert config.kafka
    settings = config.kafka
    transport = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": settings.addresses,
        "client_id": "adindex",
        "request_timeout_ms": TIMEOUT_SECONDS * 1_000,
        "security_protocol": f"SASL_{transport}" if settings.sasl else transport,
    }
    if settings.sasl:
        options["sasl_mechanism"] = settings.sasl
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = settings.password
    if settings.tls:
        files = (settings.ca_file, settings.cert_file, settings.key_file)
        authorities, certificate, key = (config.folder / file if file else None for file in files)
        try:
            options["ssl_context"] = ssl.create_default_context(cafile=authorities)
            if certificate:
                options["ssl_context"].load_cert_chain(certificate, key)
        except OSError as error:
            raise InputError(
                f"Cannot load {', '.join(filter(None, files))} for Kafka: {error.strerror}. "
                "Name PEM files, relative to the configuration."
            ) from None
    return options
