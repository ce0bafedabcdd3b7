"""`adindex preview` shows source rows beside mapped rows, and writes nothing."""

import json

import pyarrow as pa
import pytest

from adindex.core.config.tables import Block
from adindex.importer.snapshot.preview import preview_table
from tests.support.mapping import config_of, write_snapshot
from tests.support.shops import NO_ADS
from tests.support.site_folder import SiteFolder


@pytest.fixture
def preview(tmp_path):
    row = {"ad_group_id": 1, "text": "red\x1b[2J dress", "match_type": "broad", "note": ""}
    prices = ["1.15", "x", *["2"] * 10, "n/a"]
    write_snapshot(
        tmp_path, [{"id": n, **row, "price": price, "deleted": n == 1} for n, price in enumerate(prices)]
    )
    site = SiteFolder(tmp_path)
    for table in NO_ADS:
        site.set_table(table, "")
    site.set_table("keywords", 'snapshot = "rows.csv"\nwhere = "not deleted"')
    site.extend_table("keywords", 'columns = { bid_micros = "price * 1000000" }')
    return lambda *arguments: site.run("preview", *arguments)


def test_it_shows_the_first_rows_and_later_rejects(preview, tmp_path):
    (block,) = json.loads(preview("keywords", "--limit", "2", "--json").stdout)
    assert (block["read"], block["left_out"], block["rejected"], block["unread"]) == (13, 1, 1, ["note"])
    kept, left_out, rejected = block["rows"]
    assert (kept["source"]["price"], kept["mapped"]["bid_micros"]) == ("1.15", 1_150_000)
    assert (left_out["mapped"], left_out["rejected"]) == (None, None)
    assert (rejected["number"], rejected["rejected"]) == (13, 'bid_micros: price "n/a" is not a number')
    assert sorted(path.name for path in tmp_path.iterdir()) == ["adindex.toml", "rows.csv"]


def test_its_table_keeps_advertisers_text_from_driving_the_terminal(preview):
    shown = preview("keywords").stdout
    assert "bid_micros=1150000" in shown and "REJECTED" in shown and "\x1b" not in shown


def test_an_unknown_table_gets_the_nearest(preview):
    result = preview("keyword")
    assert result.returncode == 1 and "Did you mean `keywords`?" in result.stderr


def test_it_shows_stored_flags_and_micros_as_text(tmp_path):
    rows = pa.table({"id": [1], "campaign_id": [2], "active": [True], "default_bid_micros": [30]})
    config = config_of(tmp_path, "ad_groups", Block(snapshot=write_snapshot(tmp_path, rows)))
    [block] = preview_table(config, "ad_groups", 1)
    assert block.rows[0].source == {
        "id": "1",
        "campaign_id": "2",
        "active": "true",
        "default_bid_micros": "30",
    }
