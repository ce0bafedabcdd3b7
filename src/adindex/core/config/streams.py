"""Settings for Kafka and the view."""

from typing import Literal

from adindex.core.config.section import Section


class ViewSettings(Section, frozen=True, kw_only=True):
    url: str


class KafkaSettings(Section, frozen=True, kw_only=True):
    brokers: str | list[str]
    topics: list[str] = []
    format: Literal["debezium", "canal", "maxwell"] = "debezium"
