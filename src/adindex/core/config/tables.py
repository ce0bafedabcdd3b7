"""Settings that decide what a source row means. Each version keeps its own copy."""

import hashlib

import msgspec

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
    max_rejected: float | None = None


class MappedBlock(msgspec.Struct, frozen=True):
    block: Block
    schema: dict[str, str] | None
    """The snapshot's columns and their types, or None if there is no snapshot."""


class Mapping(msgspec.Struct, frozen=True):
    tables: dict[str, list[MappedBlock]]
    text: TextRules
    timezone: str | None

    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="deterministic")).hexdigest()[:16]
