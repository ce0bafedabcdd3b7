"""An import on the executors. Rows cross Spark as Arrow's own bytes, so its types never touch a value.

Mapped rows are shuffled into *buckets* by their own id, which brings an id's rows together and spreads
any advertiser evenly. Deduplicated rows are shuffled again, into the parts that the shards read.

The rows in a bundle have other ids than the bundle. Where another block could give the same ids, those rows
are written out and shuffled into buckets once more.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from adindex.batch.engines.spark.task import TaskAttempt
from adindex.core.config.settings import Config
from adindex.core.model.rows import row_schema
from adindex.core.model.shards import split_rows
from adindex.core.store.row_files import read_pieces, row_writer
from adindex.importer.snapshot.block_reader import ROWS_AT_ONCE, BlockReader
from adindex.importer.snapshot.deduplication import deduplicate, written_out
from adindex.importer.snapshot.staging import NOTES, Kept, read_kept, stage_kept
from adindex.importer.sources.column_usage import Usage
from adindex.importer.sources.files.formats import Converted, SourceFile
from adindex.importer.sources.files.reader import convert_files
from adindex.importer.sources.splits import Split


@dataclass(frozen=True)
class ImportPlan:
    config: Config
    order_types: dict[str, list[str | None]]
    """By table, for each of its blocks."""
    buckets: list[str]
    """The table of each task that deduplicates."""
    parts: list[str]
    """The table of each task that writes a part."""

    def bucket_tasks(self, table: str) -> list[int]:
        return [task for task, name in enumerate(self.buckets) if name == table]

    def part_tasks(self, table: str) -> list[int]:
        return [task for task, name in enumerate(self.parts) if name == table]

    def written_out_early(self, table: str) -> list[int]:
        """The blocks whose bundles go through `write_out_bundles`."""
        blocks = self.config.tables[table]
        return [number for number, block in enumerate(blocks) if block.split and len(blocks) > 1]


class Reading(NamedTuple):
    table: str
    block: int
    piece: Split


class KeptShare(NamedTuple):
    """A bucket's share of a `Kept`."""

    block: int
    rows: bytes
    notes: bytes
    read: int


@dataclass(frozen=True)
class Counts:
    """By block. They travel with the rows, since an accumulator would count a retried task twice."""

    read: Counter[int] = field(default_factory=Counter)
    kept: Counter[int] = field(default_factory=Counter)


class Findings(NamedTuple):
    """What a bucket tells the task that writes its table's common part."""

    counts: Counts
    rejects: list[bytes]


class WrittenPart(NamedTuple):
    rows: Path
    rejects: Path | None
    counts: Counts


def without_secrets(config: Config) -> Config:
    """Only what reading and mapping rows needs, so that a new section stays behind by itself."""
    tables = {table: [block.without_secrets() for block in blocks] for table, blocks in config.tables.items()}
    allowed = ("file", "timezone", "shards", "max_rejected", "memory_limit", "text")
    return Config(tables=tables, **{name: getattr(config, name) for name in allowed})


def convert(attempt: TaskAttempt[tuple[Config, Usage]], files: Iterable[SourceFile]) -> list[Converted]:
    config, usage = attempt.shared
    with attempt.database(config) as connection:
        return convert_files(list(files), usage, attempt.results, connection)


def map_pieces(
    attempt: TaskAttempt[ImportPlan], shares: Iterable[list[Reading]]
) -> Iterator[tuple[int, KeptShare]]:
    plan = attempt.shared
    with attempt.database(plan.config) as connection:
        for table, block, piece in (reading for share in shares for reading in share):
            reader = BlockReader(plan.config, table, block, piece.open(connection), connection)
            yield from _to_buckets(attempt, table, block, read_kept(reader))


def write_out_bundles(
    attempt: TaskAttempt[ImportPlan], inputs: Iterable[KeptShare]
) -> Iterator[tuple[int, KeptShare]]:
    plan, shares = attempt.shared, list(inputs)
    table = plan.buckets[attempt.task]
    blocks = plan.written_out_early(table)
    yield from ((attempt.task, share) for share in shares if share.block not in blocks)
    for block in blocks:
        staged = stage_kept(
            table, block, plan.order_types[table][block], _joined(shares, block), attempt.scratch
        )
        count = Kept(row_schema(table).empty_table(), NOTES.empty_table(), staged.read)
        with attempt.database(plan.config) as connection:
            yield from _to_buckets(
                attempt, table, block, chain([count], written_out(table, staged, connection))
            )


def deduplicate_bucket(
    attempt: TaskAttempt[ImportPlan], inputs: Iterable[KeptShare]
) -> Iterator[tuple[int, bytes | Findings]]:
    plan, shares = attempt.shared, list(inputs)
    table, rows = plan.buckets[attempt.task], attempt.scratch / "deduplicated.parquet"
    staged = [
        stage_kept(table, block, order_type, _joined(shares, block), attempt.scratch)
        for block, order_type in enumerate(plan.order_types[table])
    ]
    for block in plan.written_out_early(table):
        staged[block].order_type, staged[block].has_bundles = None, False
    with attempt.database(plan.config) as connection:
        deduplicated = deduplicate(table, staged, rows, connection)
    tasks = plan.part_tasks(table)
    counts = Counts(
        Counter({block: each.read for block, each in enumerate(staged)}), Counter(deduplicated.kept)
    )
    rejects = read_pieces(deduplicated.rejects) if deduplicated.rejects else ()
    yield tasks[0], Findings(counts, list(map(_encode, rejects)))
    for piece in read_pieces(rows):
        for task, part in zip(tasks, split_rows(table, piece, plan.config.shards), strict=True):
            for start in range(0, len(part), ROWS_AT_ONCE):
                yield task, _encode(part.slice(start, ROWS_AT_ONCE))


def write_part(attempt: TaskAttempt[ImportPlan], inputs: Iterable[bytes | Findings]) -> list[WrittenPart]:
    rows, counts, rejects = attempt.results / "rows.parquet", Counts(), []
    with row_writer(rows, attempt.shared.parts[attempt.task]) as writer:
        for arrived in inputs:
            if isinstance(arrived, bytes):
                writer.write_table(_decode(arrived))
            else:
                counts.read.update(arrived.counts.read)
                counts.kept.update(arrived.counts.kept)
                rejects += arrived.rejects
    return [WrittenPart(rows, _write_rejects(rejects, attempt.results / "rejects.parquet"), counts)]


def _to_buckets(
    attempt: TaskAttempt[ImportPlan], table: str, block: int, batches: Iterable[Kept]
) -> Iterator[tuple[int, KeptShare]]:
    tasks = attempt.shared.bucket_tasks(table)
    for kept in batches:
        for bucket, (rows, notes, read) in _split_by_id(kept, len(tasks), attempt.task % len(tasks)):
            yield tasks[bucket], KeptShare(block, _encode(rows), _encode(notes), read)


def _split_by_id(kept: Kept, buckets: int, spare: int) -> Iterator[tuple[int, Kept]]:
    """The `spare` bucket takes the count of rows read, and the rows with no id, which meet no other."""
    ids = kept.rows["id"].cast(pa.binary()).to_pylist()
    hashes = np.array([spare if row_id is None else zlib.crc32(row_id) for row_id in ids], np.int64)
    numbers = hashes % buckets
    places = np.split(
        np.argsort(numbers, kind="stable"), np.bincount(numbers, minlength=buckets).cumsum()[:-1]
    )
    for bucket, chosen in enumerate(places):
        if len(chosen) or bucket == spare:
            yield (
                bucket,
                Kept(kept.rows.take(chosen), kept.notes.take(chosen), kept.read if bucket == spare else 0),
            )


def _joined(shares: list[KeptShare], block: int) -> Iterator[Kept]:
    if own := [share for share in shares if share.block == block]:
        rows = pa.concat_tables(_decode(share.rows) for share in own)
        notes = pa.concat_tables(_decode(share.notes) for share in own)
        yield Kept(rows, notes, sum(share.read for share in own))


def _write_rejects(encoded: list[bytes], path: Path) -> Path | None:
    if not encoded:
        return None
    # DuckDB marks a column as never null in some buckets and not in others.
    schema = pa.schema(column.with_nullable(True) for column in _decode(encoded[0]).schema)
    with pq.ParquetWriter(path, schema) as writer:
        for rejects in encoded:
            writer.write_table(_decode(rejects).cast(schema))
    return path


def _encode(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue())


def _decode(encoded: bytes) -> pa.Table:
    return pa.ipc.open_stream(encoded).read_all()
