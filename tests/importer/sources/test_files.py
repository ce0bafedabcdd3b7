from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from adindex.core.errors import InputError
from adindex.core.times import format_time


@pytest.fixture
def parquet(save):
    return lambda name, **columns: pq.write_table(pa.table(columns), save(name))


def test_parquet_and_orc_keep_their_types(read, save):
    table = pa.table({"id": [2**63 - 1], "price": pa.array([Decimal("1.15")], pa.decimal128(10, 2))})
    pq.write_table(table, save("k.parquet"))
    orc.write_table(table, save("k.orc"))
    for name in ("k.parquet", "k.orc"):
        result = read(name)
        assert result.snapshot.columns == {"id": "BIGINT", "price": "DECIMAL(10,2)"}
        assert result.rows == [{"id": 2**63 - 1, "price": Decimal("1.15"), "__origin": name}]
        assert not result.snapshot.untyped
        assert result.snapshot.as_of is None


def test_folders_and_globs_leave_out_hidden_files(read, parquet, save):
    parquet("k/a.parquet", id=[1])
    parquet("k/more/b.parquet", id=[2])
    parquet("k/_temporary/c.parquet", id=[3])
    save("k/.a.parquet.crc")
    assert read("k").column("__origin") == ["k/a.parquet", "k/more/b.parquet"]
    assert read("k/*.parquet").column("id") == [1]
    assert read("k/**/*.parquet").column("id") == [1, 2]


@pytest.mark.parametrize("name", ["__origin", "__ORIGIN"])
def test_a_column_cannot_pass_for_the_name_of_its_file(read, parquet, name):
    parquet("k/a.parquet", id=[1], **{name: ["elsewhere"]})
    parquet("k/b.parquet", id=[2], **{name: ["elsewhere"]})
    assert read("k/a.parquet").rows == [{"id": 1, "__origin": "k/a.parquet"}]
    assert read("k").rows == [{"id": 1, "__origin": "k/a.parquet"}, {"id": 2, "__origin": "k/b.parquet"}]


def test_brackets_and_quotes_in_a_name_are_not_a_pattern(read, parquet):
    parquet("it's [1]/k.parquet", id=[1])
    parquet("it's 1/k.parquet", id=[2])
    assert read("it's [1]/k.parquet").column("id") == [1]
    assert read("it's [1]/*.parquet").column("id") == [1]


def test_a_file_without_a_column_that_is_read_is_refused_unless_it_is_optional(read, parquet):
    parquet("k/a.parquet", id=[1], bid_micros=[5], note=["unread"])
    parquet("k/b.parquet", ID=[2])
    with pytest.raises(
        InputError, match=r"k/a\.parquet has the column `bid_micros`, and k/b\.parquet does not"
    ):
        read("k")
    assert read("k", optional=["bid_micros"]).column("bid_micros") == [5, None]


def test_columns_are_joined_by_name_and_never_through_a_double(read, parquet, save):
    save("c/a.csv", "id,text\n1,red\n")
    save("c/b.csv", "TEXT;ID\nblue;2\n")
    assert read("c").column("text") == ["red", "blue"]
    parquet("k/a.parquet", id=[2**53 + 1])
    parquet("k/b.parquet", id=pa.array([7], pa.int32()))
    assert read("k").column("id") == [2**53 + 1, 7]
    parquet("k/c.parquet", id=[8.0])
    with pytest.raises(InputError, match=r"`id` is .* but DOUBLE in k/c\.parquet"):
        read("k")


@pytest.mark.parametrize(
    ("files", "snapshot", "message"),
    [
        ([], "k.csv", "k.csv does not exist"),
        (["k/_SUCCESS"], "k", "holds no data file"),
        (["k/a.csv"], "k/*.parquet", "holds no data file"),
        (["k/a.csv", "k/b.parquet"], "k", "mixes formats"),
        (["k/000000_0"], "k", "Set `file_format`"),
        (["k.parquet"], "k.parquet", "k.parquet cannot be read as parquet"),
        (["k.orc"], "k.orc", "k.orc cannot be read as orc"),
        (["k/a.parquet", "k/.hoodie/hoodie.properties"], "k", "a Hudi table"),
        (["k/dt=latest/a.csv"], "k", "dt=latest is not a date"),
        (["k/dt=2026-02-30/a.csv"], "k", "is not a date"),
        (["k/dt=2026-12-29/a.csv", "k/dt=2026-12-30/_SUCCESS"], "k", "no partition that holds data has"),
        (["k/dt=20261229/a.csv", "k/dt=20261229/_SUCCESS", "k/dt=20261230/_SUCCESS"], "k", "and no data"),
        (["k/r=eu/dt=2026-12-29/a.csv", "k/r=us/dt=2026-12-30/a.csv"], "k", "r=eu has no partition"),
        (["k/biz=2026-12-29/a.csv", "k/biz=2026-12-30/a.csv"], "k", 'Set partition_key = "biz"'),
    ],
)
def test_a_wrong_snapshot_is_named(read, save, files, snapshot, message):
    for name in files:
        save(name, "id\n1\n")
    with pytest.raises(InputError, match=f"The snapshot of keywords: .*{message}"):
        read(snapshot)


@pytest.mark.parametrize("url", ["mysql://ads:hunter2@127.0.0.1/ads", "s3://key:hunter2@bucket/k"])
def test_a_url_with_a_password_is_refused_without_repeating_it(read, url):
    with pytest.raises(InputError) as refusal:
        read(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("older", "newer", "as_of"),
    [
        ("dt=2026-12-09", "dt=2026-12-30", "2026-12-29T16:00:00Z"),
        ("ds=20261229", "ds=20261230", "2026-12-29T16:00:00Z"),
        ("dt=2026-12-30/hour=9", "dt=2026-12-30/hour=10", "2026-12-30T02:00:00Z"),
        ("ds=20261229/hh=23", "ds=20261230/hh=01", "2026-12-29T17:00:00Z"),
        ("pt=2026123008", "pt=2026123009", "2026-12-30T01:00:00Z"),
        ("dt=2026-12-30 08%3A00%3A00", "dt=2026-12-30 09%3A30%3A00", "2026-12-30T01:30:00Z"),
        ("year=2026/month=9/day=30", "year=2026/month=12/day=1", "2026-11-30T16:00:00Z"),
    ],
)
def test_the_newest_partition_is_read_as_of_its_start(read, parquet, older, newer, as_of):
    parquet(f"k/{older}/a.parquet", id=[1])
    parquet(f"k/{newer}/a.parquet", id=[2])
    for snapshot in ("k", "k/**/*.parquet", f"k/{newer}"):
        result = read(snapshot, timezone="Asia/Shanghai")
        assert (result.column("id"), format_time(result.snapshot.as_of)) == ([2], as_of)


def test_with_no_timezone_a_partition_starts_in_the_earliest_zone(read, parquet):
    parquet("k/dt=2026-12-30/a.parquet", id=[1])
    assert format_time(read("k").snapshot.as_of) == "2026-12-29T10:00:00Z"


def test_once_any_partition_is_marked_only_marked_ones_count(read, parquet, save):
    for day in (28, 29, 30):
        parquet(f"k/dt=2026-12-{day}/region=eu/a.parquet", id=[day])
        parquet(f"k/dt=2026-12-{day}/region=us/a.parquet", id=[-day])
    save("k/_SUCCESS")
    assert read("k").column("id") == [30, -30]
    save("k/dt=2026-12-29/_SUCCESS")
    save("k/dt=2026-12-30/region=eu/_SUCCESS")
    assert read("k").column("id") == read("k/dt=*/*/*.parquet").column("id") == [29, -29]
    save("k/dt=2026-12-30/region=us/_SUCCESS")
    assert read("k").column("region") == ["eu", "us"]


def test_partition_key_names_the_date_or_takes_every_partition(read, parquet):
    parquet("k/biz=2026-12-29/a.parquet", id=[1])
    parquet("k/biz=2026-12-30/a.parquet", id=[2])
    assert read("k", partition_key="biz").column("id") == [2]
    whole = read("k", partition_key="")
    assert (whole.column("id"), whole.snapshot.as_of) == ([1, 2], None)
    with pytest.raises(InputError, match="no partition named bizz="):
        read("k", partition_key="bizz")
