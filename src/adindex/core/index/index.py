"""An index that can be edited."""

from collections.abc import Iterable
from concurrent.futures import Future
from typing import Self

import numpy as np
import pyarrow as pa

from adindex.core.config.tables import Mapping
from adindex.core.index.arrays import Arrays
from adindex.core.index.layout import RECORDS_OF, SYMBOL_TABLES, Ints
from adindex.core.index.packing import EVERYONE
from adindex.core.index.structures.int_table import fit_codes, intern_codes
from adindex.core.index.structures.pair_filter import shrink_pairs
from adindex.core.index.structures.symbols import fit_symbols, intern
from adindex.core.index.write.overlay_postings import post_touched
from adindex.core.index.write.postings import post_everything, rank_all_ads, rank_new_ads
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

    def write(self, table: str, rows: pa.Table, matches: Future[Ints] | None = None) -> None:
        """Takes rows without posting them. Lookups are wrong until the index is sealed."""
        self._write([(table, rows)], matches)

    def seal(self) -> None:
        """Posts everything afresh, and readies the arrays for being stored."""
        rank_all_ads(self.arrays)
        post_everything(self.arrays)
        fit_codes(self.arrays, "key", None)
        fit_codes(self.arrays, "large_bid", None)
        shrink_pairs(self.arrays)
        for name in SYMBOL_TABLES:
            if name != "texts":
                fit_symbols(self.arrays, name, None)
        self.arrays.extend_to("overlay_roots", self.arrays.used["key_codes"])

    def overlay(self, rows: dict[str, pa.Table]) -> None:
        """Upserts rows into a sealed index, at a cost that follows their number and not the index's size."""
        known_ads = self.arrays.used["ads"]
        writer = self._write(rows.items())
        if self.arrays.used["ads"] > known_ads:
            rank_new_ads(self.arrays, known_ads, self.arrays.used["ads"])
        post_touched(self.arrays, writer.touched)

    def _write(
        self, tables: Iterable[tuple[str, pa.Table]], matches: Future[Ints] | None = None
    ) -> RecordWriter:
        known = {table: self.arrays.used[table] for table in self._implied_tables}
        writer = RecordWriter(self.arrays, self.reader, matches)
        for table, rows in tables:
            if len(own := without_bundles(rows)):
                writer.write(table, own)
        for table, count in known.items():
            self.arrays.filled(table)["active"][count:] = True
        return writer
