"""Snapshots of every kind, each opened as one SQL expression."""

from adindex.importer.sources.opening import Snapshots
from adindex.importer.sources.parts import Snapshot

__all__ = ["Snapshot", "Snapshots"]
