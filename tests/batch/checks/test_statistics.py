"""A build's statistics, beside a plain walk from each ad up to its advertiser."""

import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from adindex.batch.checks import living_rows
from adindex.batch.checks.statistics import Statistics
from adindex.core.model.rows import row_schema
from adindex.core.model.shards import split_rows
from adindex.core.model.tables import CAMPAIGN_KINDS, TABLES
from adindex.core.store.row_files import read_pieces, row_writer
from adindex.core.times import to_micros

NOW = datetime(2027, 3, 1, 12, tzinfo=UTC)
ZONES = [None, None, "Asia/Shanghai", "America/Denver"]
TIMES = [
    *(
        f"{NOW + timedelta(hours=hours, microseconds=micros):%Y-%m-%dT%H:%M:%S.%f}{mark}"
        for hours in (-7, 0, 8)
        for micros in (0, 1)
        for mark in ("", "Z")
    ),
    "0001-01-01T00:00:00.000000",
    "9999-12-31T23:59:59.999999Z",
]
SIZES = {"advertisers": 4, "campaigns": 8, "items": 6, "ad_groups": 30, "ads": 80, "keywords": 50}
SIZES |= {"scores": 90, "holds": 8, "negative_keywords": 9, "criteria": 9}
OPTIONAL = ("advertisers", "items", "keywords", "scores", "holds")
NOUNS = {"ads": "the ad", "items": "its item", "ad_groups": "its ad group"}
NOUNS |= {"campaigns": "its campaign", "advertisers": "its advertiser"}


def random_row(rng, table, number):
    model, rejected = TABLES[table], rng.random() < 0.08
    choices = {"zone": ZONES, "campaign_kind": CAMPAIGN_KINDS, "money": [None, 0, -1, 5, 7]}
    choices |= dict.fromkeys(("start", "end"), [None] * 20 + TIMES)
    choices |= {"flag": [None, False, False, True], "number": [0.0, -1.0, *[0.5] * 9]}
    row = {each.name: rng.choice(choices.get(each.kind, [None])) for each in model.columns}
    owner = rng.choice(model.owners or [None])
    for column, parent in model.parents.items():
        is_set = column == owner if owner else rng.random() > 0.5 * (rejected or column == "item_id")
        row[column] = str(rng.randrange(SIZES[parent] + 1)) if is_set else None
    deleted = rng.random() < 0.05
    active = rng.random() < 0.9 and not deleted and not (rejected and not owner)
    return row | {
        "id": str(number),
        "active": active,
        "deleted": deleted,
        "rejected": "x" if rejected else None,
    }


def random_tables(rng):
    names = [table for table in SIZES if table not in OPTIONAL or rng.random() < 0.8]
    sizes = {table: SIZES[table] * (rng.random() < 0.95) for table in names}
    return {table: [random_row(rng, table, n) for n in range(size)] for table, size in sizes.items()}


def write(tables, shards, folder):
    rows = defaultdict(list)
    for table, listed in tables.items():
        for part in split_rows(table, pa.Table.from_pylist(listed, row_schema(table)), shards):
            rows[table].append(folder / f"{table}-{len(rows[table])}")
            with row_writer(rows[table][-1], table) as writer:
                writer.write_table(part)
    return dict(rows)


def is_past(time, zone):
    """None if there is no time, or no zone to read it in."""
    if time and (zone := "UTC" if time.endswith("Z") else zone):
        return datetime.fromisoformat(time.rstrip("Z")) <= NOW.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
    return None


def lineage_of(ad, living):
    """The rows that are there, and the reasons of those that are not or that are off."""
    found, reasons = {"ads": ad}, []
    for table in NOUNS:
        if row := found.get(table):
            if row["rejected"] or not row["active"]:
                reasons.append(f"{NOUNS[table]} is {'rejected' if row['rejected'] else 'paused'}")
            for column, parent in TABLES[table].parents.items():
                found[parent] = living.get(parent, {}).get(row[column])
                is_needed = row[column] if parent == "items" else not row["rejected"]
                if is_needed and not found[parent] and (parent in living or parent != "advertisers"):
                    reasons.append(f"{NOUNS[parent]} is missing")
    return [found.get(table) or {} for table in ("ad_groups", "campaigns", "advertisers")], reasons


def bid_obstacles(ad, group, kind, living):
    keywords = living.get("keywords", {}).values()
    own = [each["bid_micros"] for each in keywords if each["active"] and each["ad_group_id"] == group["id"]]
    default, is_automatic = group["default_bid_micros"], group["auto_match"]
    used = [] if kind == "display" or is_automatic else [default if bid is None else bid for bid in own]
    used += [default] if kind != "search" or is_automatic else []
    if kind == "search" and is_automatic and not ad["item_id"]:
        yield "it is matched automatically and has no item"
    if (kind or is_automatic) and not any(bid and bid > 0 for bid in used):
        yield "it has no bid above zero" if used else "its ad group has no active keyword"


def obstacles_of(ad, living, timezone):
    """Those that make it unservable, and the others."""
    (group, campaign, advertiser), stopping = lineage_of(ad, living)
    zone = campaign and (campaign["timezone"] or advertiser.get("timezone") or timezone or "UTC")
    owners = campaign | group | ad | {"ad_id": ad["id"]}
    for hold in living.get("holds", {}).values():
        owns = any(hold[name] and hold[name] == owners.get(name) for name in TABLES["holds"].owners)
        if owns and hold["active"] and not is_past(hold["expires_at"], zone):
            stopping.append("a hold stops it")
    others = list(bid_obstacles(ad, group, campaign.get("kind"), living)) if group else []
    if any(is_past(row.get("ends_at"), zone) for row in (group, campaign)):
        others.append("its campaign or ad group has ended")
    if any(is_past(row.get("starts_at"), zone) is False for row in (group, campaign)):
        others.append("its campaign or ad group has not started")
    if (score := living.get("scores", {}).get(ad["id"])) and score["active"] and score["quality"] <= 0:
        others.append("its quality is not above zero")
    return stopping, others


def is_orphan(table, row, living):
    return not row["rejected"] and any(
        row[column] and row[column] not in living.get(parent, ())
        for column, parent in TABLES[table].parents.items()
        if parent in living or parent != "advertisers"
    )


@pytest.mark.parametrize(("shards", "is_compiled"), [(1, True), (3, False)])
def test_statistics_equal_those_of_a_plain_walk(tmp_path, monkeypatch, shards, is_compiled):
    monkeypatch.setattr(living_rows, "read_pieces", partial(read_pieces, size=30))
    if is_compiled:
        monkeypatch.setattr(living_rows, "_WORTH_COMPILED_CODE", 0)
    seen = set()
    for seed in range(40):
        rng = random.Random(seed)
        tables, timezone = random_tables(rng), rng.choice(ZONES)
        living = {
            name: {row["id"]: row for row in rows if not row["deleted"]} for name, rows in tables.items()
        }
        met = {ad_id: obstacles_of(ad, living, timezone) for ad_id, ad in living["ads"].items()}
        stopped = defaultdict(set)
        for ad_id, (stopping, others) in met.items():
            for reason in stopping + others:
                stopped[reason].add(ad_id)
        seen |= stopped.keys()

        statistics = Statistics(write(tables, shards, tmp_path), timezone, to_micros(NOW))
        measures, counts = statistics.measures(), statistics.count_ads()
        assert {each.reason: (each.ads, each.example) for each in counts.obstacles} == {
            reason: (len(ads), min(ads)) for reason, ads in stopped.items()
        }, seed
        assert measures.servable_ads == counts.servable == sum(not each[0] for each in met.values()), seed
        assert counts.showable == sum(not any(each) for each in met.values()), seed
        for table, rows in living.items():
            rejected = sum(bool(row["rejected"]) for row in rows.values())
            assert (measures.rows[table], measures.rejected[table]) == (len(rows) - rejected, rejected)
            assert statistics.orphans(table) == sum(is_orphan(table, row, living) for row in rows.values())
            assert statistics.has_active(table) == any(row["active"] for row in rows.values())
    assert len(seen) == 21


def test_each_parent_is_read_once_however_many_pieces_name_it(tmp_path, monkeypatch):
    read = Counter()

    def counting(path, *options):
        read[path.name] += 1
        return read_pieces(path, *options, size=10)

    monkeypatch.setattr(living_rows, "read_pieces", counting)
    ads = [{"id": str(n), "ad_group_id": str(n), "deleted": False} for n in range(100)]
    scores = [{"id": str(n), "deleted": False} for n in range(103)]
    assert Statistics(write({"ads": ads, "scores": scores}, 2, tmp_path), None, 0).orphans("scores") == 3
    assert [read[f"ads-{number}"] for number in range(3)] == [1, 1, 1]
