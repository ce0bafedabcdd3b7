"""Settings for reading a snapshot's files."""

from adindex.core.config.section import Section


class FileSettings(Section, frozen=True, kw_only=True):
    snapshot: str | None = None
    """A file, a glob, a folder of partitions, or "mysql". With none, the table starts empty."""
    encoding: str = "utf-8"
