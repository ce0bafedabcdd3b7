"""Counts a version's rows, servable ads and bids, and finds why ads cannot be shown."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb

from adindex.batch.checks.bids import BID_COLUMNS, count_bids, summarize_bids
from adindex.batch.checks.queries import connect, define_tables
from adindex.core.deployment import Deployment
from adindex.core.model.tables import TABLES
from adindex.core.store.reports import Measures, Obstacle
from adindex.core.store.row_files import Rows
from adindex.core.store.table_rows import TableRows
from adindex.core.times import read_zone, to_datetime

# Each ad group, and each ad, with what stands above it. A `*_state` is null for a row that is missing.
_PATHS = """
    CREATE VIEW group_paths AS
    SELECT g.id AS ad_group_id, g.campaign_id, c.advertiser_id, state(g.active, g.rejected) AS group_state,
        campaign_state, advertiser_state, kind, g.default_bid_micros, clock,
        coalesce(g.auto_match, false) AS auto_match,
        c.ended OR has_passed(g.ends_at, clock) AS ended,
        c.unstarted OR is_to_come(g.starts_at, clock) AS unstarted
    FROM ad_groups g LEFT JOIN (
        SELECT c.id, advertiser_id, kind, clock, state(c.active, c.rejected) AS campaign_state,
            {advertiser_state} AS advertiser_state,
            has_passed(ends_at, clock) AS ended, is_to_come(starts_at, clock) AS unstarted
        FROM campaigns c LEFT JOIN advertisers v ON v.id = c.advertiser_id
        JOIN clocks ON clocks.zone = coalesce(c.timezone, v.timezone, '')
    ) c ON c.id = g.campaign_id;

    CREATE VIEW ad_paths AS
    SELECT ads.id AS ad_id, ads.item_id, ads.ad_group_id, state(ads.active, ads.rejected) AS ad_state,
        if(ads.item_id IS NULL, 'on', state(i.active, i.rejected)) AS item_state
    FROM ads LEFT JOIN items i ON i.id = ads.item_id;

    CREATE VIEW paths AS FROM ad_paths LEFT JOIN group_paths USING (ad_group_id)
"""
_AD_LEVELS = {"ad_state": "the ad", "item_state": "its item"}
_GROUP_LEVELS = {
    "group_state": "its ad group",
    "campaign_state": "its campaign",
    "advertiser_state": "its advertiser",
}
_DEFAULT_BID, _OWN_BID, _ZERO_BID = 1, 2, 4
_HELD = "ad_id IN (FROM held)"


def _all_on(levels: dict[str, str]) -> str:
    return " AND ".join(f"{level} = 'on'" for level in levels)


def _stopped(levels: dict[str, str]) -> dict[str, str]:
    return {
        f"{noun} is {word}": f"{level} = '{state}'"
        for word, state in (("rejected", "rejected"), ("paused", "off"))
        for level, noun in levels.items()
    }


# These are tested once for all the ads of a group.
_GROUP_OBSTACLES = {
    "its campaign is missing": "campaign_state IS NULL AND group_state <> 'rejected'",
    "its advertiser is missing": "advertiser_state IS NULL AND campaign_state <> 'rejected'",
    **_stopped(_GROUP_LEVELS),
    "its campaign or ad group has ended": "ended",
    "its campaign or ad group has not started": "unstarted",
    "its ad group has no active keyword": "kind = 'search' AND NOT auto_match AND coalesce(bids, 0) = 0",
    "it has no bid above zero": f"""CASE
        WHEN kind = 'display' OR auto_match THEN coalesce(default_bid_micros, 0) <= 0
        WHEN kind = 'any' THEN coalesce(bids, 0) & {_OWN_BID} = 0 AND coalesce(default_bid_micros, 0) <= 0
        WHEN kind = 'search' THEN bids <> 0 AND bids & {_OWN_BID} = 0
            AND (bids & {_DEFAULT_BID} = 0 OR coalesce(default_bid_micros, 0) <= 0) END""",
}
_AD_OBSTACLES = {
    "its item is missing": "item_state IS NULL",
    "its ad group is missing": "group_bits IS NULL AND ad_state <> 'rejected'",
    **_stopped(_AD_LEVELS),
    "a hold stops it": _HELD,
    "it is matched automatically and has no item": "needs_item AND item_id IS NULL",
    "its quality is not above zero": "ad_id IN (SELECT id FROM scores WHERE active AND quality <= 0)",
}
_AD_IS_ON = f"{_all_on(_AD_LEVELS)} AND NOT {_HELD}"
# All that a review needs of the largest table, in one pass. `bids` has a bit for each kind that is active.
_KEYWORD_GROUPS = f"""
    CREATE TABLE IF NOT EXISTS keyword_groups AS
    SELECT ad_group_id, count(*) - count(rejected) AS usable, bit_or(CASE
        WHEN NOT active THEN 0
        WHEN bid_micros IS NULL THEN {_DEFAULT_BID}
        WHEN bid_micros > 0 THEN {_OWN_BID}
        ELSE {_ZERO_BID} END) AS bids
    FROM keywords GROUP BY ad_group_id
"""


class AdCounts(NamedTuple):
    servable: int
    showable: int
    """Nothing stands in their way."""
    obstacles: list[Obstacle]


class Statistics:
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, rows: Rows, timezone: str | None, now: int
    ) -> None:
        self._connection = connection
        self._rows, self._now = rows, now
        define_tables(connection, rows)
        self._define_clocks(timezone, now)
        connection.execute(
            "CREATE MACRO state(active, rejected) AS CASE WHEN rejected IS NOT NULL THEN 'rejected' "
            "WHEN active THEN 'on' WHEN NOT active THEN 'off' END"
        )
        advertiser_state = "state(v.active, v.rejected)" if "advertisers" in rows else "'on'"
        connection.execute(_PATHS.format(advertiser_state=advertiser_state))
        held = [
            f"SELECT paths.ad_id FROM paths JOIN holds ON holds.{owner} = paths.{owner} "
            "WHERE holds.active AND NOT has_passed(expires_at, clock)"
            for owner in TABLES["holds"].owners
            if "holds" in rows
        ]
        connection.execute(f"CREATE VIEW held AS {' UNION ALL '.join(held) or 'SELECT id FROM holds'}")

    def measures(self, servable_ads: int | None = None) -> Measures:
        """`servable_ads` spares a count to the caller who has it."""
        counts = {table: self._row(f"SELECT count(*), count(rejected) FROM {table}") for table in self._rows}
        bids = {
            table: count_bids(TableRows.of_files(table, self._rows.get(table, []))) for table in BID_COLUMNS
        }
        return Measures(
            rows={table: rows - rejected for table, (rows, rejected) in counts.items()},
            rejected={table: rejected for table, (_, rejected) in counts.items()},
            servable_ads=self.servable_ads() if servable_ads is None else servable_ads,
            bids=summarize_bids(bids.values()),
            keyword_bids=summarize_bids([bids["keywords"]]),
            default_bids=summarize_bids([bids["ad_groups"]]),
            measured_at=self._now,
        )

    def servable_ads(self) -> int:
        return int(self._row(f"SELECT count(*) FROM paths WHERE {_AD_IS_ON} AND {_all_on(_GROUP_LEVELS)}")[0])

    def count_ads(self) -> AdCounts:
        self._connection.execute(_KEYWORD_GROUPS)
        kinds_of_ad = self._connection.execute(f"""
            SELECT count(*), count(*) FILTER ({_AD_IS_ON} AND group_is_on), min(ad_id),
                {_as_bits(_AD_OBSTACLES)} + (coalesce(group_bits, 0) << {len(_AD_OBSTACLES)})
            FROM ad_paths LEFT JOIN (
                SELECT ad_group_id, {_as_bits(_GROUP_OBSTACLES)} AS group_bits,
                    {_all_on(_GROUP_LEVELS)} AS group_is_on, kind = 'search' AND auto_match AS needs_item
                FROM group_paths LEFT JOIN keyword_groups USING (ad_group_id)
            ) USING (ad_group_id) GROUP BY ALL
        """).fetchall()
        obstacles = []
        for bit, reason in enumerate(_AD_OBSTACLES | _GROUP_OBSTACLES):
            if stopped := {example: ads for ads, _, example, met in kinds_of_ad if met >> bit & 1}:
                obstacles.append(Obstacle(reason, sum(stopped.values()), min(stopped)))
        showable = sum(ads for ads, _, _, met in kinds_of_ad if not met)
        servable = sum(kind[1] for kind in kinds_of_ad)
        return AdCounts(servable, showable, sorted(obstacles, key=lambda obstacle: -obstacle.ads))

    def orphans(self, table: str) -> int:
        """How many of a table's rows name a row that is not there."""
        parents = {
            column: parent
            for column, parent in TABLES[table].parents.items()
            if parent in self._rows or not TABLES[parent].implied
        }
        missing = [f"{column} NOT IN (SELECT id FROM {parent})" for column, parent in parents.items()]
        present = [
            f"({column} IS NOT NULL AND {test})" for column, test in zip(parents, missing, strict=True)
        ]
        test = " OR ".join(present) or "false"
        if table == "keywords":
            self._connection.execute(_KEYWORD_GROUPS)
            return int(self._row(f"SELECT coalesce(sum(usable), 0) FROM keyword_groups WHERE {test}")[0])
        return int(self._row(f"SELECT count(*) FROM {table} WHERE rejected IS NULL AND ({test})")[0])

    def has_active(self, table: str) -> bool:
        return bool(self._row(f"SELECT EXISTS (FROM {table} WHERE active)")[0])

    def has_bids(self) -> bool:
        keywords = "EXISTS (FROM keywords WHERE bid_micros > 0)"
        return bool(
            self._row(f"SELECT {keywords} OR EXISTS (FROM ad_groups WHERE default_bid_micros > 0)")[0]
        )

    def _define_clocks(self, timezone: str | None, now: int) -> None:
        """The present in each zone, spelled as rows spell their times, so that text comparison will do."""
        moment = to_datetime(now)

        def clock(zone: str | None) -> str:
            return f"{moment.astimezone(read_zone(zone or 'UTC')):%Y-%m-%dT%H:%M:%S.%f}"

        execute = self._connection.execute
        found = execute("SELECT timezone FROM campaigns UNION SELECT timezone FROM advertisers").fetchall()
        zones = ["", *(zone for (zone,) in found if zone)]
        clocks = [clock(zone or timezone) for zone in zones]
        execute("CREATE TABLE clocks AS SELECT unnest($1) AS zone, unnest($2) AS clock", [zones, clocks])
        present = f"if(ends_with(moment, 'Z'), '{clock('UTC')}Z', clock)"
        execute(f"CREATE MACRO has_passed(moment, clock) AS coalesce(moment <= {present}, false)")
        execute(f"CREATE MACRO is_to_come(moment, clock) AS coalesce(moment > {present}, false)")

    def _row(self, query: str) -> tuple[Any, ...]:
        return self._connection.execute(query).fetchall()[0]


def _as_bits(obstacles: dict[str, str]) -> str:
    return " + ".join(f"if({test}, {1 << bit}, 0)" for bit, test in enumerate(obstacles.values()))


@contextmanager
def open_statistics(
    deployment: Deployment, rows: Rows, timezone: str | None, now: int | None = None
) -> Iterator[Statistics]:
    with connect(deployment) as connection:
        # It runs beside the indexing, and fewer threads need less memory.
        connection.execute(f"SET threads = {max((os.cpu_count() or 1) // 2, 1)}")
        yield Statistics(connection, rows, timezone, now or deployment.now())


def measure(deployment: Deployment, rows: Rows, timezone: str | None) -> Measures:
    with open_statistics(deployment, rows, timezone) as statistics:
        return statistics.measures()
