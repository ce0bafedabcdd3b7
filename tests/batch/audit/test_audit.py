"""The audit finds what no binlog shows, and nothing else."""

import itertools
import json

import pytest

from adindex.core.errors import InputError, RefusedError
from adindex.speed.sink import Sink
from tests.support.mysql import KEYWORD_COLUMNS
from tests.support.site import Site, in_background

UNLOGGED = "SET sql_log_bin = 0;"


def findings(report):
    return {(table.table, found.id): found.kind for table in report.tables for found in table.findings}


def test_a_cascaded_delete_and_unlogged_writes_are_found_and_stay_mended(mysql_built):
    mysql_built.sql(
        "ALTER TABLE ads ADD FOREIGN KEY (ad_group_id) REFERENCES ad_groups (id) ON DELETE CASCADE"
    )
    # MySQL 9.6 logs cascades, so there the binlog alone is enough.
    cascade = {("ads", "2"): "extra"} if mysql_built.sql("SELECT VERSION()")[0][0][:2] != "9." else {}
    with mysql_built.running("binlog"):
        mysql_built.sql("DELETE FROM ad_groups WHERE id = 2")
        mysql_built.sql(
            f"{UNLOGGED} UPDATE keywords SET bid = 5 WHERE id = 1; "
            "INSERT INTO keywords VALUES (3, 1, 'hat', 3)"
        )
        report = mysql_built.audit()
        assert findings(report) == {**cascade, ("keywords", "1"): "differing", ("keywords", "3"): "missing"}
        assert not report.ok
        assert not report.feeds_behind
        assert mysql_built.served_bids() == {1: 1, 2: 2}

        assert sum(table.repaired for table in mysql_built.audit(with_repair=True).tables) == 2 + len(cascade)
        mysql_built.merge()
        mysql_built.rollback(1)
        assert mysql_built.served_bids() == {1: 5, 2: 2, 3: 3}
        assert list(mysql_built.served("ads")) == ["1"]
        assert mysql_built.audit().ok

        mysql_built.sql(f"{UNLOGGED} UPDATE keywords SET bid = 6 WHERE id = 1")
        mysql_built.build()
        assert mysql_built.served_bids()[1] == 6, "a repair must not beat a later snapshot"


def test_a_status_that_nothing_reads_stops_a_build_but_not_an_audit(mysql_built):
    mysql_built.sql("ALTER TABLE ads ADD status VARCHAR(9) DEFAULT 'PAUSED'")
    assert findings(mysql_built.audit()) == {}
    with pytest.raises(InputError, match='"PAUSED" in the column `status`'):
        mysql_built.build()


def test_live_writes_raise_no_alarm(mysql_built):
    def write(stop):
        with mysql_built.connect() as connection:
            for turn in itertools.count(10):
                # The first row goes back and forth within a second, so only the log shows that it changed.
                connection.query(f"UPDATE keywords SET bid = {turn % 2 + 1} WHERE id = 1")
                connection.query(f"INSERT INTO keywords VALUES ({turn}, 1, 'hat', 1)")
                connection.query(f"DELETE FROM keywords WHERE id = {turn - 5} AND text = 'hat'")
                if stop.wait(0.005):
                    return

    with mysql_built.running("binlog"), in_background(write):
        reports = [mysql_built.audit() for _ in range(2)]

    assert [findings(report) for report in reports] == [{}, {}]
    assert any(table.changing for report in reports for table in report.tables)


@pytest.mark.parametrize("has_arrived", [True, False])
def test_a_repair_never_overwrites_a_newer_change(mysql_built, monkeypatch, has_arrived):
    repair = Sink.repair

    def change_and_then_repair(*arguments):
        mysql_built.sql("UPDATE keywords SET bid = 9 WHERE id = 1")
        if has_arrived:
            mysql_built.catch_up()
        return repair(*arguments)

    monkeypatch.setattr(Sink, "repair", change_and_then_repair)
    mysql_built.sql(f"{UNLOGGED} UPDATE keywords SET bid = 5")
    if has_arrived:
        with mysql_built.running("binlog"):
            mysql_built.audit(with_repair=True)
    else:
        mysql_built.configure(mysql="binlog = false")
        mysql_built.audit(with_repair=True)
        mysql_built.configure()
        mysql_built.read_binlog()

    assert mysql_built.served_bids() == {1: 9, 2: 5}


def test_a_table_built_from_a_file_is_compared_with_mysql(mysql_shop):
    (mysql_shop.folder / "keywords.csv").write_text(
        "id,ad_group_id,text,bid,exported\n1,1,dress,1.00,x\n2,2,shoe,7.50,x\n"
    )
    mysql_shop.sql("ALTER TABLE keywords ADD active BOOL DEFAULT 0")  # which the mapping does not read
    mysql_shop.set_table("keywords", f'snapshot = "keywords.csv"\n{KEYWORD_COLUMNS}')
    mysql_shop.configure(mysql="binlog = false")
    mysql_shop.build()

    [found] = mysql_shop.audit(with_repair=True).tables[-1].findings

    assert (found.id, found.source, found.served) == (
        "2",
        {"bid_micros": 2_000_000},
        {"bid_micros": 7_500_000},
    )
    assert mysql_shop.served_bids() == {1: 1, 2: 2}


@pytest.fixture
def files(tmp_path):
    site = Site(tmp_path)
    site.snapshot("campaigns", [{"id": 1, "advertiser_id": 1}], suffix="csv")
    site.snapshot("ad_groups", [{"id": 1, "campaign_id": 1}], suffix="csv")
    site.snapshot("ads", [{"id": 1, "ad_group_id": 1}, {"id": 2, "ad_group_id": 1}], suffix="csv")
    site.set_table("holds", "").build()
    return site


def test_the_command_compares_a_fresh_snapshot_and_fails_until_it_is_repaired(files):
    (files.folder / "ads.csv").write_text("id,ad_group_id\n1,1\n")

    failed = files.run("audit", "--json")
    assert failed.returncode == 1
    assert "--repair" in failed.stderr
    assert json.loads(failed.stdout)["tables"][-1]["findings"][0]["kind"] == "extra"
    repaired = files.run("audit", "--repair")
    assert repaired.returncode == 0
    assert "holds was not compared" in repaired.stdout
    assert "Rows repaired: 1." in repaired.stdout
    assert files.audit().ok


def test_a_wholesale_repair_is_refused(files):
    (files.folder / "ads.csv").write_text(
        "id,ad_group_id\n" + "".join(f"{key},1\n" for key in range(10, 2_000))
    )

    with pytest.raises(RefusedError, match="adindex build"):
        files.audit(with_repair=True)


def test_a_repair_outlives_a_sqlite_view_that_is_refilled_from_kafka(mysql_shop, kafka):
    mysql_shop.configure(f'[kafka]\nbrokers = "{kafka.address}"')
    mysql_shop.build()
    with mysql_shop.running("binlog"), mysql_shop.running("stream"):
        mysql_shop.sql(f"{UNLOGGED} UPDATE keywords SET bid = 5 WHERE id = 1")
        mysql_shop.audit(with_repair=True)
        mysql_shop.lose_sqlite_view()
        mysql_shop.catch_up()
        assert mysql_shop.served_bids()[1] == 5
