"""A status that nothing reads must not let paused rows be served."""

import pyarrow as pa
import pytest

from adindex.core.errors import InputError
from tests.support.mapping import imported_rows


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
        ({"where": "status = 'ENABLED'"}, [True]),
    ],
)
def test_a_mapping_that_decides_is_obeyed(tmp_path, block, active):
    rows = imported_rows(tmp_path, "ads", ads("status", "ENABLED", "PAUSED"), **block)
    assert [row["active"] for row in rows] == active


def test_a_guard_stays_in_force(tmp_path):
    rows = imported_rows(tmp_path, "holds", [{"id": 1, "ad_id": 5, "status": "REMOVED"}])
    assert [row["active"] for row in rows] == [True]
