"""`snapshot = "https://..."`."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import msgspec
from pyarrow import fs

from adindex.core.config.http import HttpSettings, public_url
from adindex.core.config.tables import Block, FileFormat
from adindex.core.errors import AdindexError, InputError
from adindex.importer.database import Connection
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.formats import SourceFile, format_of
from adindex.importer.sources.files.reader import convert_files, read_files
from adindex.importer.sources.snapshot import NO_ROWS, Snapshot
from adindex.importer.sources.source import Source
from adindex.importer.tuning.history import ReadSettings, Shape

_READERS, _PAGE_ROWS = 4, 100


class HttpSource(Source):
    def open(self, name: str, usage: Usage, scratch: Path, connection: Connection) -> Snapshot:
        started, copy, shown = time.monotonic(), scratch / "download", public_url(name)
        file_format = _file_format(name, usage.block)
        asyncio.run(self._fetch(name, usage.block, copy, is_file=file_format is not None))
        if not file_format:
            if not copy.stat().st_size:
                return NO_ROWS
            usage = replace(usage, block=msgspec.structs.replace(usage.block, encoding="utf-8"))
        file = SourceFile(fs.LocalFileSystem(), copy, shown, file_format or "jsonl", copy.stat().st_size)
        # Never on Spark, whose executors have neither the copy nor any need of the block's secrets.
        snapshot = read_files([file], usage, scratch, connection, convert_files)
        if file_format:
            self._record(shown, f"{file_format} by http", ReadSettings(), snapshot, started)
        return snapshot

    async def _fetch(self, name: str, block: Block, target: Path, *, is_file: bool) -> None:
        from yarl import URL

        from adindex.importer.sources.http.client import Client, link_from
        from adindex.importer.sources.http.paging import Api

        url, http = link_from(URL(), name), block.http or HttpSettings()
        async with Client(url, http) as client:
            if is_file:
                return await client.download(url, target)
            # A size that the URL gives is the user's own choice.
            resizable = http.size_parameter and (block.batch_rows or http.size_parameter not in url.query)
            numbered = http.paging in ("page", "offset")
            default = ReadSettings(_READERS if numbered else 0, _PAGE_ROWS if resizable else 0)
            started, api = time.monotonic(), Api(client, url, http)
            kind = "numbered pages" if numbered else "linked pages"
            # Only the first page shows the shape. A good guess saves asking for that page twice.
            guess = self._tuner.known_shape(public_url(name)) or self._tuner.usual_shape(kind)
            size = guessed = self._tuner.choose(block, guess, default).batch_rows
            untuned = self._tuner.choose(block, None, default).batch_rows
            try:
                first = await api.first_page(size)
            except AdindexError:  # A size that suits other APIs may be more than this one can give.
                if size == untuned:
                    raise
                first, size = await api.first_page(untuned), untuned
            shape = _shape(kind, first.rows)
            settings = self._tuner.choose(block, shape, default)
            if first.rows and settings.batch_rows not in (size, guessed):
                with suppress(AdindexError):
                    first, size = await api.first_page(settings.batch_rows), settings.batch_rows
            rows = 0
            with target.open("wb") as lines:
                async for page in api.pages(first, settings.readers):
                    lines.write(page.lines())
                    rows += len(page.rows)
        if not rows and first.rows_path and http.rows is None:  # The empty list may be one of errors.
            raise InputError(
                f"it gave no rows. If `{first.rows_path}` is their list, set `http.rows` to that."
            )
        used = ReadSettings(settings.readers, size)
        return self._tuner.record(public_url(name), shape, used, rows, time.monotonic() - started)


def _file_format(url: str, block: Block) -> FileFormat | None:
    """None for an API."""
    path = PurePosixPath(urlsplit(url).path)
    if block.http and (block.http.paging or block.http.rows is not None):
        return None
    return block.file_format or (None if path.suffix.lower() == ".json" else format_of(path))


def _shape(kind: str, rows: list[msgspec.Raw]) -> Shape:
    first = msgspec.json.decode(rows[0]) if rows else None
    return Shape(kind, sum(map(len, rows)) // max(len(rows), 1), len(first) if isinstance(first, dict) else 0)
