"""Snapshots: one row for each id, and an account of the rest."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adindex.core.config.tables import Block
from adindex.core.errors import InputError
from adindex.core.model.rows import FEW_ROWS, row_schema
from adindex.core.model.tables import MAX_MICROS
from adindex.importer.snapshot.block_reader import BlockReader
from adindex.importer.snapshot.pipeline import import_snapshots
from tests.support.mapping import by_id, config_of, imported_rows, run_import, write_snapshot


def ads(*rows):
    return [dict(zip(("id", "ad_group_id", "at", "deleted"), row, strict=False)) for row in rows]


def test_equal_rows_count_once_and_differing_ones_are_rejected(tmp_path):
    imported = run_import(tmp_path, "ads", ads((1, 5, "x"), (1, 5, "y"), (2, 5, ""), (2, 6, ""), ("", 5, "")))
    rows = pq.read_table(imported.rows["ads"])
    assert rows.schema == row_schema("ads") and len(rows) == 2
    assert by_id(rows.to_pylist(), "active", "ad_group_id") == {"1": (True, "5"), "2": (False, None)}
    rejects = by_id(pq.read_table(imported.rejects).to_pylist(), "table", "reason", "origin")
    assert rejects[None] == ("ads", "id: it is empty", "rows.csv") and "latest_by" in rejects["2"][1]
    (report,) = imported.snapshots["ads"]
    assert (report.read, report.rejected, report.files) == (5, 2, ["rows.csv"])


@pytest.mark.parametrize("ids", [(1, 2, 2, 3), (8, 9, 10, 9), (1, 2, 1, 2), (1, 2, 3, None)])
def test_an_id_that_breaks_a_rising_order_is_noticed_across_batches(tmp_path, monkeypatch, ids):
    monkeypatch.setattr(BlockReader.batches, "__defaults__", (2,))
    rows = pa.table({"id": ids, "ad_group_id": [5] * len(ids)})
    found = sorted(int(row["id"]) for row in imported_rows(tmp_path, "ads", rows))
    assert found == sorted(set(ids) - {None})


def test_a_history_gives_each_ids_newest_row_before_where(tmp_path):
    history = ads(
        (1, "new", "2027-01-04 10:00:00", 0),
        (1, "old", "2027-01-04 9:00:00", 0),
        (2, "old", "2027-01-04", 0),
        (2, "new", "2027-01-05", 1),
        (3, "", "2027-01-04", 1),
        (3, "old", "2027-01-05T08:00:00+08:00", 0),
        (3, "new", "2027-01-05T01:00:00Z", 0),
        (4, "old", "", 0),
        (4, "new", "2027-01-04", 0),
        (5, "new", "", 0),
        (6, "new", "2027-01-04", 0),
        (6, "new", "2027-01-04", 0),
        (7, "a", "2027-01-04", 1),
        (7, "b", "2027-01-04", 1),
        (8, "", "2027-01-04", 1),
    )
    rows = imported_rows(tmp_path, "ads", history, latest_by="at", where="not deleted")
    assert sorted((row["id"], row["ad_group_id"], row["rejected"]) for row in rows) == [
        (each, "new", None) for each in "13456"
    ]


@pytest.mark.parametrize(
    ("second", "reason"),
    [((1, 6, "10", 0), "tie"), ((1, 5, "10", 1), "tie"), ((1, 5, "soon", 1), "is not a time")],
)
def test_a_history_whose_newest_row_is_in_doubt_is_rejected(tmp_path, second, reason):
    (row,) = imported_rows(tmp_path, "ads", ads((1, 5, "10", 0), second), latest_by="at", where="not deleted")
    assert reason in row["rejected"] and not row["active"]


def test_a_history_may_be_ordered_by_several_columns(tmp_path):
    history = ads((1, "old", "2027-01-04", 9), (1, "new", "2027-01-04", 10), (1, "older", "2027-01-03", 11))
    (row,) = imported_rows(tmp_path, "ads", history, latest_by='("at", deleted)')
    assert row["ad_group_id"] == "new"


def test_guards_in_doubt_stop_every_owner_that_they_name(tmp_path):
    holds = [{"id": hold, "ad_id": ad} for hold, ad in [(1, 5), (1, 6), (1, 6), ("", 7), ("", 8)]]
    rows = imported_rows(tmp_path, "holds", holds)
    assert sorted((row["id"], row["ad_id"]) for row in rows) == [("", "7"), ("", "8"), ("1", "5"), ("1", "6")]
    assert all(row["active"] and row["rejected"] for row in rows)


def test_several_sources_feed_one_table(tmp_path):
    cities = write_snapshot(tmp_path, [{"id": 1, "unit": 5, "city": "Lhasa"}], "cities")
    ages = write_snapshot(tmp_path, pa.table({"id": [1, 2], "unit": [5, 6], "age": [30, 40]}), "ages")

    def criteria(prefixed):
        blocks = [
            Block(
                snapshot=file,
                columns={
                    "id": f"'{name}:' || id" if prefixed else "id",
                    "ad_group_id": "unit",
                    "attribute": f"'{name}'",
                    "value": name,
                },
            )
            for name, file in [("city", cities), ("age", ages)]
        ]
        imported = import_snapshots(config_of(tmp_path, "criteria", *blocks, Block()), tmp_path / "out")
        assert [report.read for report in imported.snapshots["criteria"]] == [1, 2, 0]
        return pq.read_table(imported.rows["criteria"]).to_pylist()

    assert by_id(criteria(True), "value") == {"city:1": "Lhasa", "age:1": "30", "age:2": "40"}
    assert "several sources" in by_id(criteria(False), "rejected")["1"]


def test_a_table_with_no_snapshot_starts_empty(tmp_path):
    imported = import_snapshots(config_of(tmp_path, "holds", Block()), tmp_path / "out")
    assert pq.read_table(imported.rows["holds"]) == row_schema("holds").empty_table()
    assert imported.snapshots["holds"][0].as_of is None
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["holds.parquet", "rejects.parquet"]


def test_an_optional_column_may_be_missing(tmp_path):
    columns = {"default_bid_micros": "coalesce(cpc, price) * 1000000"}
    rows = [{"id": 1, "campaign_id": 1, "price": "2.5"}]
    (row,) = imported_rows(tmp_path, "ad_groups", rows, columns=columns, optional=["cpc"])
    assert row["default_bid_micros"] == 2_500_000


def test_declared_types_apply_to_the_snapshot_without_loss(tmp_path):
    rows = pa.table({"id": ["007", "8"], "campaign_id": ["1", "1.5"], "ends_at": [86_400_000] * 2})
    types = {"id": "bigint", "campaign_id": "bigint", "ends_at": "datetime(3)"}
    found = by_id(imported_rows(tmp_path, "ad_groups", rows, types=types), "ends_at", "rejected")
    assert found["7"] == ("1970-01-02T00:00:00.000000", None) and "not a whole number" in found["8"][1]


def test_too_many_rejects_fail_with_the_commonest_reasons(tmp_path):
    scores = [{"id": n, "quality": quality} for n, quality in enumerate(["1"] * 7 + ["x", "y", ""])]
    file = write_snapshot(tmp_path, scores)
    with pytest.raises(InputError) as caught:
        import_snapshots(
            config_of(tmp_path, "scores", Block(snapshot=file), max_rejected=0.29), tmp_path / "out"
        )
    assert str(caught.value).splitlines()[:3] == [
        "3 of 10 rows of scores are rejected, which is more than max_rejected = 0.29. The commonest reasons:",
        '  2 like id 7 in rows.csv: quality: "x" is not a number',
        "  1 like id 9 in rows.csv: quality: it is empty",
    ]
    lenient = config_of(tmp_path, "scores", Block(snapshot=file, max_rejected=0.3), max_rejected=0)
    assert import_snapshots(lenient, tmp_path / "out").snapshots["scores"][0].rejected == 3


def test_a_history_larger_than_the_memory_limit_spills(tmp_path):
    size = 600_000
    numbers = np.arange(size)
    titles = pa.array(numbers).cast(pa.string())
    history = pa.table(
        {"id": numbers % (size // 2), "ad_group_id": numbers, "title": pa.compute.utf8_lpad(titles, 300)}
    )
    block = Block(snapshot=write_snapshot(tmp_path, history), latest_by="ad_group_id", payload=["title"])
    imported = import_snapshots(config_of(tmp_path, "ads", block, memory_limit="150MB"), tmp_path / "out")
    groups = pq.read_table(imported.rows["ads"], columns=["ad_group_id"])[0].cast(pa.int64()).to_numpy()
    assert np.array_equal(np.sort(groups), numbers[size // 2 :])


@pytest.mark.parametrize(("limit", "message"), [("lots", "is not a size"), ("100kB", "does not fit")])
def test_a_useless_memory_limit_is_named(tmp_path, limit, message):
    block = Block(snapshot=write_snapshot(tmp_path, pa.table({"id": np.arange(100_000)})))
    with pytest.raises(InputError, match=message):
        import_snapshots(config_of(tmp_path, "advertisers", block, memory_limit=limit), tmp_path / "out")


@pytest.mark.parametrize("extreme", [MAX_MICROS, MAX_MICROS + 1, -MAX_MICROS - 1, -(1 << 63)])
@pytest.mark.parametrize(
    "settings", [{}, {"payload": ["active", "bid_micros"]}, {"where": "bid_micros IS DISTINCT FROM 7"}]
)
def test_stored_flags_and_micros_map_as_their_text_does(tmp_path, extreme, settings):
    size = 2 * FEW_ROWS
    given = {
        "id": range(size),
        "ad_group_id": [1] * size,
        "text": ["[dress]"] * size,
        "active": [(True, False, None)[n % 3] for n in range(size)],
        "bid_micros": [None, -5, 0, extreme, *range(4, size)],
    }
    stored = imported_rows(tmp_path, "keywords", pa.table(given), **settings)
    # A column whose type is declared is read through its text.
    types = {"active": "BOOLEAN", "bid_micros": "BIGINT"}
    assert stored == imported_rows(tmp_path, "keywords", pa.table(given), types=types, **settings)
    bids = [row["bid_micros"] for row in stored[:4]]
    assert bids == [None, -5, 0, extreme if extreme == MAX_MICROS else None]


def test_rejected_qualities_keep_their_reasons_by_which_a_rolled_back_snapshot_is_known(tmp_path):
    usable = [None, -0.5, 0.0, 1e100, 5e-324, *(1 / n for n in range(4, 2 * FEW_ROWS))]
    qualities = [-math.nan, math.nan, -math.inf, 1e101, math.inf, -1e101, *usable]
    rows = imported_rows(tmp_path, "scores", pa.table({"id": range(len(qualities)), "quality": qualities}))
    assert [row["rejected"] for row in rows[:4]] == [
        'quality: "-nan" is not a number',
        'quality: "nan" is not a number',
        'quality: "-inf" is not a number',
        'quality: "1e+101" is more than 1e+100',
    ]
    assert [row["quality"] for row in rows] == [None] * 6 + usable
