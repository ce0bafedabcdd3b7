"""A status that nothing reads must not let paused rows be served."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adindex.core.config.tables import Block
from adindex.core.errors import InputError
from adindex.importer.snapshot.pipeline import import_snapshots
from tests.support.mapping import config_of, imported_rows


def ads(column, *values):
    return [{"id": number, "ad_group_id": 5, column: value} for number, value in enumerate(values, 1)]


@pytest.mark.parametrize("saved", [list, pa.Table.from_pylist], ids=["CSV", "Parquet"])
@pytest.mark.parametrize(
    ("column", "on", "off"),
    [
        ("status", "ENABLED", "PAUSED"),
        ("Ad Status", "Enabled", "Removed"),
        ("state", "on", " archived"),
        ("isEnabled", True, False),
        ("is_active", 1, 0),
        ("enabled", 1.0, 0.0),
        ("deleted", "no", "yes"),
    ],
)
def test_a_row_that_is_plainly_off_is_not_taken_for_active(tmp_path, saved, column, on, off):
    with pytest.raises(InputError, match=f"tables.ads`: some rows have .* `{column}`.* `columns.active`"):
        imported_rows(tmp_path, "ads", saved(ads(column, on, off)))
    assert [row["active"] for row in imported_rows(tmp_path, "ads", saved(ads(column, on, None)))] == [
        True
    ] * 2


@pytest.mark.parametrize(
    ("block", "active"),
    [
        ({"columns": {"active": "status = 'ENABLED'"}}, [True, False]),
        ({"columns": {"active": "true"}}, [True, True]),
        ({"payload": ["status"]}, [True, True]),
        ({"where": "status = 'ENABLED'"}, [True]),
    ],
)
def test_a_mapping_that_decides_is_obeyed(tmp_path, block, active):
    rows = imported_rows(tmp_path, "ads", ads("status", "ENABLED", "PAUSED"), **block)
    assert [row["active"] for row in rows] == active


def test_a_guard_stays_in_force(tmp_path):
    rows = imported_rows(tmp_path, "holds", [{"id": 1, "ad_id": 5, "status": "REMOVED"}])
    assert [row["active"] for row in rows] == [True]


def test_a_column_that_cannot_be_read_is_left_alone(tmp_path):
    (tmp_path / "ads").mkdir()
    for number, status in enumerate(([1], 1)):
        rows = pa.table({"id": [number], "ad_group_id": [5], "status": [status]})
        pq.write_table(rows, tmp_path / "ads" / f"{number}.parquet")
    imported = import_snapshots(config_of(tmp_path, "ads", Block(snapshot="ads")), tmp_path / "out")
    assert pq.read_table(imported.rows["ads"])["active"].to_pylist() == [True, True]
