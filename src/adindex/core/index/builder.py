"""Makes the files of one shard's index."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from adindex.core.allocator import release_freed_memory
from adindex.core.config.tables import Mapping
from adindex.core.index.files import Wear, map_files, write_files
from adindex.core.index.index import Index
from adindex.core.index.keyword_writer import KeywordWriter, Read
from adindex.core.index.layout import SYMBOL_TABLES, Ints
from adindex.core.index.shard_filter import scores_of_known_ads, share_of_changes
from adindex.core.index.slot_order import in_slot_order
from adindex.core.index.write.arrow_columns import chosen_rows
from adindex.core.model.bundles import without_bundles
from adindex.core.model.tables import TABLES
from adindex.core.progress import Progress, no_progress
from adindex.core.store.manifest import parts_read_by
from adindex.core.store.row_files import Rows, forget_cached_rows, read_pieces
from adindex.core.store.table_rows import TableRows
from adindex.core.threads import one_ahead

# These share only the text reader with the trie. Targeting and negatives add keys to it.
_WRITTEN_BESIDE_TRIE = ("items", "ads", "holds", "scores", "keywords")
# Ads get their slots before any guard names them. Keywords are last, so the disk takes the ads meanwhile.
_LATE_TABLES = ("items", "ads", "criteria", "holds", "scores", "keywords")
_IN_ORDER = (*(table for table in TABLES if table not in _LATE_TABLES), *_LATE_TABLES)


class _Piece(NamedTuple):
    table: str
    usable: pa.Table
    read: int
    matches: Future[Ints] | None


def build_index(
    mapping: Mapping, shard: int, rows: Rows, folder: Path, progress: Progress = no_progress
) -> dict[str, Path]:
    index, wear = Index.empty(mapping), Wear(0)
    parts = {table: parts_read_by(rows[table], shard) for table in _IN_ORDER if table in rows}
    paths = write_files(index.arrays, wear, folder, {}, _build_in_steps(index, parts, wear, progress))
    progress("index", len(parts) + 1, len(parts) + 1)
    return paths


def _build_in_steps(index: Index, parts: Rows, wear: Wear, progress: Progress) -> Iterator[list[str]]:
    """Each step names arrays that are finished. The disk is slow, so it gets them as early as it can."""
    with ThreadPoolExecutor(1) as beside:
        keywords = KeywordWriter(index, beside)
        yield from _write_tables(index, parts, keywords, wear, progress)
        forget_cached_rows(chain.from_iterable(parts.values()))
        release_freed_memory()  # The system can then use it to cache the files.
        yield index.seal_symbols([name for name in SYMBOL_TABLES if name != "words"])
        keywords.finish()
    yield from index.seal_in_steps()


def _write_tables(
    index: Index, parts: Rows, keywords: KeywordWriter, wear: Wear, progress: Progress
) -> Iterator[list[str]]:
    for table, usable, count, matches in _pieces(parts, keywords):
        progress("index", list(parts).index(table), len(parts) + 1)
        if table == "scores" and index.mapping.shards > 1:
            usable = scores_of_known_ads(index, usable)
            count = len(usable)
        if matches:
            yield index.seal_ads()
            keywords.write(usable, matches)
        else:
            if TABLES[table].has_payload and usable["payload"].null_count < len(usable):
                keywords.wait_for_texts()
            index.write(table, in_slot_order(index.arrays, table, usable))
        wear.built_rows += count


def merge_index(
    mapping: Mapping,
    shard: int,
    previous: dict[str, Path],
    winners: dict[str, pa.Table],
    rows: Rows,
    folder: Path,
    progress: Progress = no_progress,
) -> dict[str, Path]:
    """Keeps the previous files that have not changed. `rows` has the winners in it already."""
    arrays, wear = map_files(previous)
    index = Index(mapping, arrays)
    scores = TableRows.of_files("scores", rows.get("scores", []))
    share = share_of_changes(index, shard, winners, scores.find)
    if not (count := sum(map(len, share.values()))):
        return previous
    wear.merged_rows += count
    if wear.merged_rows > wear.built_rows:
        return build_index(mapping, shard, rows, folder, progress)
    progress("index", 0, 1)
    for table, changed in share.items():
        index.write(table, changed)
    paths = previous | write_files(arrays, wear, folder, previous, index.seal_in_steps())
    progress("index", 1, 1)
    return paths


def _pieces(parts: Rows, keywords: KeywordWriter) -> Iterator[_Piece]:
    """One thread reads the next piece while the last is written, and another puts keywords in the trie."""
    tables = {table: _read_table(table, paths) for table, paths in parts.items()}
    if "keywords" in tables:
        tables["keywords"] = keywords.store_first(tables["keywords"])

    def read(table: str) -> Iterator[_Piece]:
        for usable, count in tables[table]:
            yield _Piece(table, usable, count, keywords.match(usable) if table == "keywords" else None)

    # Nothing is read ahead from one of these groups of tables into the next.
    for _, group in groupby(tables, _WRITTEN_BESIDE_TRIE.__contains__):
        pieces = {table: read(table) for table in group}
        if "keywords" in pieces:  # The trie takes longest, so its first piece is begun at once.
            pieces["keywords"] = chain(list(islice(pieces["keywords"], 1)), pieces["keywords"])
        yield from one_ahead(chain.from_iterable(pieces.values()))


def _read_table(table: str, paths: list[Path]) -> Iterator[Read]:
    # Tombstones and rejected rows are as good as absent, except the guards that stop their owners.
    # Those may share an id, so they have to be written together.
    stopping = []
    for path in paths:
        for rows in read_pieces(path, use_threads=False):
            count, unusable = len(rows), pc.or_(pc.is_valid(rows["rejected"]), rows["deleted"])
            if pc.any(unusable).as_py():
                if pc.any(stops := pc.and_(unusable, rows["active"])).as_py():
                    stopping.append(rows.filter(stops))
                rows = chosen_rows(rows, pc.invert(unusable))
            yield without_bundles(rows), count
    if stopping:
        yield pa.concat_tables(stopping), 0
