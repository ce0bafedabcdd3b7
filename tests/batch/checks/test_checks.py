from collections import Counter
from itertools import product

import pytest

from adindex.batch.checks.limits import ChecksFailedError, run_checks
from adindex.core.config.builds import CheckSettings
from adindex.core.store.reports import Bids, Measures
from tests.support.paths import SAMPLES
from tests.support.shops import ad, keyword
from tests.support.site import Site

GOOGLE_ADS = SAMPLES / "accounts/google-ads"


@pytest.mark.parametrize(
    ("field", "served", "built", "passes"),
    [
        ("rows", {"ads": 100}, {"ads": 81}, True),
        ("rows", {"ads": 100}, {"ads": 80}, False),
        ("rows", {"ads": 100}, {}, False),
        ("rows", {"ads": 99}, {"ads": 0}, True),
        ("rows", {"ads": 100}, {"ads": 9_000}, True),
        ("servable_ads", 100, 80, False),
        ("servable_ads", 100, 149, True),
        ("servable_ads", 100, 150, False),
        ("bids", Bids(100, 10), Bids(100, 49), True),
        ("bids", Bids(100, 10), Bids(100, 50), False),
        ("bids", Bids(100, 10), Bids(100, 2), False),
        ("bids", Bids(100, 10), Bids(), False),
        ("bids", Bids(99, 10), Bids(99, 9_000), True),
        ("default_bids", Bids(100, 10), Bids(100, 50), False),
    ],
)
def test_each_limit_is_where_the_manual_says(field, served, built, passes):
    checks = run_checks(Measures(**{field: served}), Measures(**{field: built}), CheckSettings())
    assert all(check.passed for check in checks) == passes


def test_a_refused_build_changes_nothing_can_be_diffed_and_can_be_forced(shop):
    shop.snapshot("keywords", [keyword(n) for n in range(100)])
    shop.build()
    shop.snapshot("keywords", [keyword(0, 7), *(keyword(n) for n in range(1, 50))])
    with pytest.raises(
        ChecksFailedError, match=r"rows of keywords went from 100 to 50 \(-50.0%, limit -20%\)"
    ):
        shop.build()
    assert shop.store.versions() == [1]
    found = shop.diff("served", "refused").tables["keywords"]
    assert (found.added, found.removed, found.changed) == (0, 50, 1)
    assert (found.examples[0].before, found.examples[0].after) == (
        {"bid_micros": 1_000_000},
        {"bid_micros": 7},
    )
    assert shop.build(force=True).report.forced


def test_limits_can_be_configured(shop):
    shop.configure("[checks]\nmin_count = 2\nrows_fall = 0.5\nbid_factor = inf\n")
    shop.build()
    shop.snapshot("keywords", [keyword(1, 1), keyword(2, 1)])
    shop.build()
    shop.snapshot("keywords", [keyword(1, 1)])
    with pytest.raises(ChecksFailedError, match="limit -50%"):
        shop.build()


def test_both_sides_count_with_their_changes(shop):
    shop.snapshot("ads", [ad(n) for n in range(300)])
    shop.build()
    shop.change("ads", *({"id": n} for n in range(150)), op="d")
    checks = {check.name: check for check in shop.build().report.checks}
    assert (checks["servable ads"].served, checks["servable ads"].built) == (150, 150)


def test_an_ad_lacks_a_bid_only_if_none_of_those_that_its_kind_uses_is_above_zero(shop):
    kinds = ("search", "display", "any")
    cases = list(product(kinds, (None, 0, 5), ([], [None], [0], [5], [None, 0], [-1, 5])))
    shop.snapshot("campaigns", [{"id": kind, "advertiser_id": 1, "kind": kind} for kind in kinds])
    groups = [
        {"id": n, "campaign_id": case[0], "default_bid_micros": case[1]} for n, case in enumerate(cases)
    ]
    shop.snapshot("ad_groups", groups)
    shop.snapshot("ads", [ad(n, ad_group_id=n) for n in range(len(cases))])
    bids = [(n, bid, True) for n, case in enumerate(cases) for bid in case[2]]
    bids += [(n, bid, False) for n in range(len(cases)) for bid in (None, 9)]
    rows = [keyword(k, bid, ad_group_id=n, active=active) for k, (n, bid, active) in enumerate(bids)]
    shop.snapshot("keywords", rows)
    lacking = Counter()
    for kind, default, own in cases:
        used = [default if bid is None else bid for bid in own] * (kind != "display")
        used += [default] * (kind != "search")
        if not any(bid and bid > 0 for bid in used):
            lacking["it has no bid above zero" if used else "its ad group has no active keyword"] += 1
    assert {obstacle.reason: obstacle.ads for obstacle in shop.build().report.obstacles} == lacking


def test_the_report_gives_each_reason_why_ads_cannot_be_shown(shop):
    def campaign(id_, **columns):
        usual = {"advertiser_id": 1, "active": True, "kind": "display", "starts_at": None, "ends_at": None}
        return {"id": id_, **usual, **columns}

    campaigns = [
        campaign(1),
        campaign(2, active=False),
        campaign(3, ends_at="2020-01-01"),
        campaign(4, starts_at="2999-01-01"),
        campaign(5, kind="search"),
        campaign(6, advertiser_id=2),
        *(campaign(n) for n in (7, 8, 9)),
    ]
    shop.snapshot("campaigns", campaigns)
    shop.snapshot("advertisers", [{"id": 1, "timezone": "Asia/Shanghai"}])
    shop.snapshot(
        "ad_groups", [{"id": n, "campaign_id": n, "default_bid_micros": n - 7 and 5} for n in range(1, 11)]
    )
    shop.snapshot("ads", [ad(n, ad_group_id=n) for n in range(1, 12)])
    shop.snapshot("scores", [{"id": 9, "quality": 0.0}])
    holds = [
        {"id": 1, "campaign_id": 8, "expires_at": None},
        {"id": 2, "campaign_id": 1, "expires_at": "2020-01-01"},
    ]
    shop.snapshot("holds", holds)
    manifest = shop.build()
    assert {obstacle.reason: (obstacle.ads, obstacle.example) for obstacle in manifest.report.obstacles} == {
        "its campaign is paused": (1, "2"),
        "its campaign or ad group has ended": (1, "3"),
        "its campaign or ad group has not started": (1, "4"),
        "its ad group has no active keyword": (1, "5"),
        "its advertiser is missing": (1, "6"),
        "it has no bid above zero": (1, "7"),
        "a hold stops it": (1, "8"),
        "its quality is not above zero": (1, "9"),
        "its campaign is missing": (1, "10"),
        "its ad group is missing": (1, "11"),
    }
    assert (manifest.measures.servable_ads, manifest.report.showable_ads) == (6, 1)
    orphaned = {table: report.orphaned for table, report in manifest.report.tables.items() if report.orphaned}
    assert orphaned == {"campaigns": 1, "ad_groups": 1, "ads": 1}


def test_each_usable_keyword_of_a_missing_group_is_an_orphan(tmp_path):
    site = Site(tmp_path, "max_rejected = 1.0")
    keywords = [("1", True, "a"), ("9", True, "b"), ("9", False, "c"), ("8", True, "d"), ("8", True, "!")]
    rows = [
        {"id": text, "ad_group_id": group, "active": active, "text": text, "match_type": "exact"}
        for group, active, text in keywords
    ]
    site.model_snapshots(
        {
            "campaigns": [{"id": "1", "advertiser_id": "1"}],
            "ad_groups": [{"id": "1", "campaign_id": "1"}],
            "ads": [{"id": "1", "ad_group_id": "1"}],
            "keywords": rows,
        }
    )
    report = site.build().report.tables["keywords"]
    assert (report.rejected, report.orphaned) == (1, 3)


@pytest.mark.skipif(not GOOGLE_ADS.is_dir(), reason="../shared/samples is absent")
def test_the_report_says_why_nothing_in_the_google_ads_account_can_be_served(tmp_path):
    site = Site(tmp_path)

    def add_table(table, file, columns):
        snapshot = GOOGLE_ADS / f"{file}_history_data.csv"
        site.set_table(table, f'snapshot = "{snapshot}"\nlatest_by = "updated_at"\ncolumns = {{ {columns} }}')

    active = "active = \"status = 'ENABLED'\""
    add_table("campaigns", "campaign", f'{active}, advertiser_id = "customer_id"')
    add_table("ad_groups", "ad_group", active)
    add_table("ads", "ad", active)
    add_table("keywords", "ad_group_criterion", 'text = "keyword_text", match_type = "keyword_match_type"')
    site.extend_table("keywords", 'where = "keyword_text is not null"')
    report = site.build().report
    assert report.showable_ads == 0
    assert [obstacle.reason for obstacle in report.obstacles] == ["its ad group is missing"]
    warnings = " ".join(report.warnings)
    assert "No row of campaigns is active" in warnings
    assert "1 of 1 rows of ad_groups name a parent that is missing" in warnings
    assert "There are no bids" in warnings


def test_a_build_that_multiplies_under_half_of_the_bids_is_refused(shop):
    def export(multiplied):
        return shop.snapshot(
            "keywords", [keyword(n, 1_000 * (100 if n < multiplied else 1)) for n in range(200)]
        )

    export(0).build()
    with pytest.raises(ChecksFailedError, match=r"moved less than 5x went from 200 to 110 \(-45.0%"):
        export(90).build()
    export(9).build()


@pytest.mark.parametrize(
    "active", [[], [False] * 90, [True] * 70], ids=["gone", "inactive", "a quarter gone"]
)
def test_a_build_that_loses_the_rows_of_a_small_guard_table_is_refused(shop, active):
    def export(active):
        rows = [keyword(n, active=each) for n, each in enumerate(active)]
        return shop.model_snapshots(
            {"negative_keywords": [row | {"id": str(row["id"]), "ad_group_id": "1"} for row in rows]}
        )

    export([True] * 90).build()
    with pytest.raises(ChecksFailedError, match=f"rows of negative_keywords went from 90 to {sum(active)}"):
        export(active).build()
    export([True] * 80).build()
