"""Reads text, integers and flags with Arrow, which gives what DuckDB does in little over half the time."""

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from adindex.core.errors import InputError
from adindex.importer.mapping.values.column import MANY_ROWS, constant
from adindex.importer.sources.snapshot import ORIGIN, Part, Snapshot

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_STORED_AS = {
    "VARCHAR": (pa.string(), pa.large_string()),
    "BOOLEAN": (pa.bool_(),),
    **dict.fromkeys(_INTEGERS, (pa.int64(), pa.int32(), pa.int16(), pa.int8())),
}
"""The first of each is what it is read as."""
# Writers differ over the others. Arrow cannot read some of the deltas that DuckDB writes, for one.
_ENCODINGS = {"PLAIN", "RLE", "BIT_PACKED", "PLAIN_DICTIONARY", "RLE_DICTIONARY"}
_CODECS = {"UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD"}


def are_plain(snapshot: Snapshot, names: Collection[str]) -> bool:
    """Whether every file holds these columns just as `snapshot.sql` gives them."""
    if not names or not snapshot.parts or not snapshot.respelled.keys().isdisjoint(names):
        return False
    for part in snapshot.parts:
        try:
            metadata = pq.read_metadata(part.parquet)
            schema = metadata.schema.to_arrow_schema()
        except (pa.ArrowException, OSError):
            return False
        types = dict(zip(schema.names, schema.types, strict=True))
        # DuckDB renames columns that differ only in letter case, and joins small files into large batches.
        if len(set(map(str.lower, schema.names))) < len(schema) or metadata.num_rows < MANY_ROWS:
            return False
        if any(types.get(name) not in _STORED_AS.get(snapshot.columns[name], ()) for name in names):
            return False
        if not _is_commonly_encoded(metadata, names):
            return False
    return True


def _is_commonly_encoded(metadata: pq.FileMetaData, names: Collection[str]) -> bool:
    places = [place for place, leaf in enumerate(metadata.schema) if leaf.path in names]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(place) for group in groups for place in places)
    return all(chunk.compression in _CODECS and _ENCODINGS.issuperset(chunk.encodings) for chunk in chunks)


def read_plain(snapshot: Snapshot, names: Collection[str], size: int) -> Iterator[pa.RecordBatch]:
    """Those columns and `__origin`, if they `are_plain`."""
    types = {name: _STORED_AS[snapshot.columns[name]][0] for name in names}
    for part in snapshot.parts:
        for batch in _read_part(part, list(names), size):
            origins = pa.DictionaryArray.from_arrays(constant(0, pa.int32(), len(batch)), [part.origin])
            columns = {name: batch[name].cast(kind) for name, kind in types.items()}
            yield pa.record_batch(columns | {ORIGIN: origins})


def _read_part(part: Part, names: list[str], size: int) -> Iterator[pa.RecordBatch]:
    try:
        with pq.ParquetFile(part.parquet, pre_buffer=False, buffer_size=1 << 20) as file:
            for batch in file.iter_batches(size, columns=names, use_threads=False):
                batch.validate(full=True)  # Arrow takes it on trust that text is UTF-8.
                yield batch
    except (pa.ArrowException, OSError) as error:
        reason = str(error).partition("\n")[0].rstrip(". ")
        raise InputError(f"{part.origin} cannot be read as parquet: {reason}. Export it again.") from None
