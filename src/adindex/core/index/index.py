"""An index that can be edited."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa

from adindex.core.config.tables import Mapping
from adindex.core.index.arrays import Arrays
from adindex.core.index.layout import RECORDS_OF, STORED, SYMBOL_PARTS, SYMBOL_TABLES
from adindex.core.index.packing import EVERYONE
from adindex.core.index.structures.int_table import fit_codes, intern_codes
from adindex.core.index.structures.pair_filter import shrink_pairs
from adindex.core.index.structures.symbols import fit_symbols, intern
from adindex.core.index.write.overlay_postings import post_touched
from adindex.core.index.write.postings import all_postings, rank_all_ads, rank_new_ads, store_postings
from adindex.core.index.write.records import RecordWriter
from adindex.core.model.bundles import without_bundles
from adindex.core.model.tables import TABLES
from adindex.core.text.reader import TextReader


class Index:
    """Not safe between threads: a lookup must not run during an edit."""

    def __init__(self, mapping: Mapping, arrays: Arrays) -> None:
        self.mapping = mapping
        self.arrays = arrays
        self.reader = TextReader(mapping.text)
        self._implied_tables = [
            name for name in TABLES if TABLES[name].implied and name not in mapping.tables
        ]
        for name in ("overlay_codes", "overlay_postings", "overlay_nodes"):
            arrays.extend_to(name, 1)
        arrays.extend_to("overlay_roots", arrays.used["key_codes"])
        arrays.replace("widening", np.ones(1))

    @classmethod
    def empty(cls, mapping: Mapping) -> Self:
        arrays = Arrays()
        # Place 0 of each of these stands for none.
        for name in (
            *(f"{name}.ends" for name in SYMBOL_TABLES),
            *RECORDS_OF.values(),
            "programs",
            "key_codes",
            "large_bid_codes",
        ):
            arrays.extend_to(name, 1)
        intern_codes(arrays, "key", np.arange(1, EVERYONE + 1))
        arrays.extend_to("key_steps", EVERYONE + 1)
        index = cls(mapping, arrays)
        intern(arrays, "words", index.reader.optional_stems)  # The kernel knows them by their low numbers.
        index.seal()
        return index

    def write(self, table: str, rows: pa.Table) -> None:
        """Takes rows without posting them. Lookups are wrong until the index is sealed."""
        self._write([(table, rows)])

    def seal(self) -> None:
        """Posts everything afresh, and readies the arrays for being stored."""
        deque(self.seal_in_steps(), 0)

    def seal_in_steps(self) -> Iterator[list[str]]:
        """The same. Each step names arrays that will not change any more, which can be written meanwhile."""
        arrays = self.arrays
        yield ["keywords", "entries"]
        yield self.seal_ads()
        yield self.seal_symbols(SYMBOL_TABLES)
        postings = all_postings(arrays)
        yield ["campaigns", "ad_groups", "prechecks", "items", "key_codes", "key_steps"]
        fit_codes(arrays, "key", None)
        fit_codes(arrays, "large_bid", None)
        shrink_pairs(arrays)
        arrays.extend_to("overlay_roots", arrays.used["key_codes"])
        yield [name for name in STORED if not name.startswith("posting")]
        store_postings(arrays, postings)

    def seal_ads(self) -> list[str]:
        """One of those steps, which may come early. Only keywords may be written after it."""
        rank_all_ads(self.arrays)
        return ["ads", "ads_by_id", "programs", "guards"]

    def seal_symbols(self, names: Collection[str]) -> list[str]:
        """Another, for symbols that will get no more strings."""
        for name in names:
            if name != "texts":
                fit_symbols(self.arrays, name, None)
        return [f"{name}.{part}" for name in names for part in SYMBOL_PARTS]

    def overlay(self, rows: dict[str, pa.Table]) -> None:
        """Upserts rows into a sealed index, at a cost that follows their number and not the index's size."""
        known_ads = self.arrays.used["ads"]
        writer = self._write(rows.items())
        if self.arrays.used["ads"] > known_ads:
            rank_new_ads(self.arrays, known_ads, self.arrays.used["ads"])
        post_touched(self.arrays, writer.touched)

    def _write(self, tables: Iterable[tuple[str, pa.Table]]) -> RecordWriter:
        known = {table: self.arrays.used[table] for table in self._implied_tables}
        writer = RecordWriter(self.arrays, self.reader)
        for table, rows in tables:
            if len(own := without_bundles(rows)):
                writer.write(table, own)
        for table, count in known.items():
            self.arrays.filled(table)["active"][count:] = True
        return writer
