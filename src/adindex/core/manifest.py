"""What a version says about itself."""

from typing import Literal

import msgspec

from adindex.core.config.tables import Mapping
from adindex.core.events import Gap, Position

FORMAT = 1

Cursors = dict[str, int]
"""How far each feed (a Kafka partition, a binlog, the changes endpoint) has been read."""


class Mark(msgspec.Struct, frozen=True):
    """A place in the view's log.

    The nonce is drawn anew for each batch, so a view that was emptied or restored never shows an old
    mark again, even once it has grown past that position.
    """

    position: int
    nonce: str


class Cut(msgspec.Struct, frozen=True):
    """How much of the view a version holds."""

    mark: Mark
    cursors: Cursors
    complete_at: int
    """The last time at which the view was known to hold every change of its feeds."""


class Cutoff(msgspec.Struct, frozen=True):
    """From where changes beat one source's snapshot. With no `time`, they always do."""

    as_of: int | None = None
    time: int | None = None
    position: Position | None = None


class StoredFile(msgspec.Struct, frozen=True):
    sha256: str
    size: int


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    version: int
    kind: Literal["full", "merge", "rollback"]
    created_at: int
    mapping: Mapping
    cutoffs: dict[str, list[Cutoff]]
    """By table, one for each of its blocks."""
    cut: Cut
    gaps: list[Gap]
    """Those that no snapshot of this version is newer than."""
    rows: dict[str, StoredFile]
    """A Parquet file of `row_schema` for each configured table."""
    index: dict[str, StoredFile]
