"""Counts a version's rows, servable ads and bids."""

import numpy as np
import pyarrow.compute as pc

from adindex.batch.checks.bids import BID_COLUMNS, count_bids, summarize_bids
from adindex.batch.checks.living_rows import Ids, count_orphans, living_pieces, living_rows
from adindex.batch.checks.obstacles import AdCounter, AdCounts, KeywordBids
from adindex.core.store.reports import Measures
from adindex.core.store.row_files import Rows
from adindex.core.store.table_rows import TableRows


class Statistics:
    def __init__(self, rows: Rows, timezone: str | None, now: int) -> None:
        self._rows, self._timezone, self._now = rows, timezone, now
        self._orphaned_keywords: dict[int, int] = {}
        """By part."""

    def measures(self, servable_ads: int | None = None) -> Measures:
        """`servable_ads` spares a count to the caller who has it."""
        usable, rejected = dict.fromkeys(self._rows, 0), dict.fromkeys(self._rows, 0)
        for table in self._rows:
            for rows in living_pieces(self._rows, table, ["rejected"]):
                usable[table] += rows["rejected"].null_count
                rejected[table] += len(rows) - rows["rejected"].null_count
        bids = {
            table: count_bids(TableRows.of_files(table, self._rows.get(table, []))) for table in BID_COLUMNS
        }
        if servable_ads is None:
            servable_ads = AdCounter(self._rows, self._timezone, self._now).count().servable
        return Measures(
            rows=usable,
            rejected=rejected,
            servable_ads=servable_ads,
            bids=summarize_bids(bids.values()),
            keyword_bids=summarize_bids([bids["keywords"]]),
            default_bids=summarize_bids([bids["ad_groups"]]),
            measured_at=self._now,
        )

    def count_ads(self) -> AdCounts:
        return AdCounter(self._rows, self._timezone, self._now).count(self._keyword_bids)

    def orphans(self, table: str) -> int:
        if table == "keywords" and self._orphaned_keywords:
            return sum(self._orphaned_keywords.values())
        return count_orphans(self._rows, table)

    def has_active(self, table: str) -> bool:
        return any(pc.any(rows["active"]).as_py() for rows in living_pieces(self._rows, table, ["active"]))

    def has_bids(self) -> bool:
        return any(
            (pc.max(rows[column]).as_py() or 0) > 0
            for table, column in sorted(BID_COLUMNS.items())  # The smaller table first.
            for rows in living_pieces(self._rows, table, [column])
        )

    def _keyword_bids(self, number: int) -> KeywordBids:
        """Keywords are the largest table, so their orphans are counted in the same pass."""
        groups = Ids(living_rows(self._rows, "ad_groups", ["id"], number)["id"])
        # A group has a flag for paused keywords, then those of KeywordBids. The last is any missing group.
        flags, orphans = np.zeros((len(groups) + 1, 4), np.bool_), 0
        columns = ["ad_group_id", "active", "bid_micros", "rejected"]
        for rows in living_pieces(self._rows, "keywords", columns, number):
            places, bids = groups.places_of(rows["ad_group_id"]), rows["bid_micros"]
            if (is_missing := places < 0).any():
                orphans += rows["rejected"].filter(is_missing).null_count
            flag = np.asarray(bids.is_valid()).view(np.uint8) + np.uint8(1)
            flag += np.asarray(pc.less_equal(bids, 0).fill_null(False))
            flag *= np.asarray(rows["active"])
            places *= 4
            places += flag
            flags.reshape(-1)[places] = True
        self._orphaned_keywords[number] = orphans
        return KeywordBids(*flags[:-1, 1:].T)
