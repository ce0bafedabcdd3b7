"""Settings that decide what a source row means. Each version keeps its own copy."""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from adindex.core.config.files import FileSettings
from adindex.core.config.section import Section


class TextRules(Section, frozen=True, kw_only=True):
    plurals: bool = True
    ignored_words: tuple[str, ...] = ("an", "the", "for", "of", "and", "with", "in", "on", "to")


class Block(FileSettings, frozen=True, kw_only=True):
    """One source of a table: `[tables.ads]`, or one `[[tables.criteria]]`."""

    source: str | list[str] | None = None
    where: str | None = None
    latest_by: str | None = None
    types: dict[str, str] = {}
    optional: list[str] = []
    columns: dict[str, str] = {}
    payload: list[str] = []
    overlap: str | None = None
    max_rejected: Annotated[float, Meta(ge=0, le=1)] | None = None
    default_match_type: Literal["exact", "phrase", "broad", "term"] | None = None
    """For text that has neither a stated match type nor notation that gives one."""
    debezium_decimals: Literal["base64", "string"] | None = None
    """How to read a decimal such as "1234", which is valid both ways, from a message with no schema."""
    canal_timezone: str | None = None
    """The zone of Canal's JVM, in which it writes TIMESTAMP columns without saying so."""


class MappedBlock(msgspec.Struct, frozen=True):
    block: Block
    schema: dict[str, str] | None
    """The snapshot's columns and their types, or None if there is no snapshot."""
    sniffed: dict[str, str] | None = None
    """Set for a text file, whose columns are all VARCHAR: what its payload columns were found to hold."""


class Mapping(msgspec.Struct, frozen=True):
    tables: dict[str, list[MappedBlock]]
    text: TextRules
    timezone: str | None
    shards: int = 1

    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="deterministic")).hexdigest()[:16]
