"""Settings for reading a snapshot's files."""

import codecs
from typing import Annotated, Literal

from msgspec import Meta

from adindex.core.config.section import Section

FileFormat = Literal["parquet", "orc", "csv", "tsv", "jsonl"]


class FileSettings(Section, frozen=True, kw_only=True):
    snapshot: str | None = None
    """A file, a glob, a folder of partitions, or "mysql". With none, the table starts empty."""
    file_format: FileFormat | None = None
    """For files whose names do not tell."""
    partition_key: str | None = None
    """The key that dates each partition, if it is not a usual one. With "", all partitions are read."""
    encoding: str = "utf-8"
    delimiter: Annotated[str, Meta(max_length=1, pattern=r'[^"\r\n]')] | None = None
    quote: Literal['"', "'", ""] = '"'
    skip_rows: Annotated[int, Meta(ge=0)] | None = None
    """The lines above the header."""
    header: list[str] | None = None
    """The names of the columns, for files that have no header."""
    null_text: str = "\\N"
    decimal_comma: bool | None = None
    date_format: str | None = None
    """How a day is spelled, such as "%d/%m/%Y". A time of day may follow it."""

    def __post_init__(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise ValueError(
                f'unknown `encoding` {self.encoding!r}. Write it like "gbk", "cp1252" or "utf-16"'
            ) from None
