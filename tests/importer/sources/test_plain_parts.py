"""Arrow and the compiled readers, which only large files get, give what DuckDB and Python do."""

import json
from collections import Counter
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adindex.core.config.settings import Config
from adindex.core.config.tables import Block
from adindex.core.errors import InputError
from adindex.importer.database import connect, literal
from adindex.importer.mapping.values import column_parsers
from adindex.importer.snapshot import block_reader
from adindex.importer.snapshot.block_reader import BlockReader
from adindex.importer.sources import Snapshots, plain_parts

ROWS = 240
RULES = ['{"City": ["b", "A", 7]}', '{"age": {"min": 1.5}}', '{"a": 1, "A": 2}', "{", "", None]


def groups(first=0, **columns):
    usual = {
        "id": list(range(first, first + ROWS)),
        "active": [True, False, None] * (ROWS // 3),
        "campaign_id": [-7, 0, None, 2**63 - 1] * (ROWS // 4),
        "default_bid_micros": [5, None, 10**16] * (ROWS // 3),
        "targeting": RULES * (ROWS // len(RULES)),
        "value": ["é\0", "", None, '"'] * (ROWS // 4),
    }
    return pa.table(usual | columns)


def one_file(folder):
    pq.write_table(groups(), folder / "a", 70)


def files_of_several_widths(folder):
    pq.write_table(groups(id=pa.array(range(ROWS), pa.int16())), folder / "a")
    pq.write_table(groups(10**12, value=pa.array(["x"] * ROWS, pa.large_string())), folder / "b")


def narrow_integers(folder):
    small = pa.array(range(-100, ROWS - 100), pa.int32())
    pq.write_table(groups(default_bid_micros=small, value=small), folder / "a")


def a_folder_named_like_a_stored_column(folder):
    (folder / "value=other").mkdir()
    pq.write_table(groups(), folder / "value=other/a")


def a_column_in_a_folders_name(folder):
    (folder / "value=other").mkdir()
    pq.write_table(groups().drop_columns("value"), folder / "value=other/a")


def names_that_differ_in_case(folder):
    pq.write_table(groups(VALUE=["upper"] * ROWS), folder / "a")


def files_that_spell_a_name_differently(folder):
    pq.write_table(groups(), folder / "a")
    pq.write_table(groups(ROWS).rename_columns({"value": "Value"}), folder / "b")


def doubles(folder):
    pq.write_table(groups(value=[1e21] * ROWS), folder / "a")


def deltas_that_arrow_cannot_read(folder):
    hashes = "(hash(n) % 4294967296)::BIGINT - 2147483648"
    rows = f"SELECT n AS id, 1 AS campaign_id, ({hashes})::INTEGER AS value FROM range({ROWS}) AS numbers(n)"
    with connect() as connection:
        connection.sql(f"COPY ({rows}) TO {literal(str(folder / 'a'))} (FORMAT parquet, PARQUET_VERSION V2)")


def respelled_text(folder):
    (folder / "a.csv").write_text(
        "id;campaign_id;default_bid_micros;value\n" + "".join(f"{n};1;1.200,5;x\n" for n in range(ROWS))
    )


@contextmanager
def opened(folder, monkeypatch, many_rows):
    for module in (plain_parts, block_reader, column_parsers):
        monkeypatch.setattr(module, "MANY_ROWS", many_rows)
    file_format = "csv" if (folder / "groups/a.csv").exists() else "parquet"
    block = Block(snapshot="groups", file_format=file_format, payload=["value"])
    config = Config(file=str(folder / "adindex.toml"), tables={"ad_groups": [block]})
    with Snapshots(config, folder / "work") as snapshots, connect() as connection:
        yield BlockReader.open(config, "ad_groups", 0, snapshots, connection)


def rows_of(reader):
    return Counter(
        json.dumps(pair)
        for source, mapped in reader.batches(150)
        for pair in zip(source.to_pylist(), mapped.rows.to_pylist(), strict=True)
    )


@pytest.mark.parametrize(
    ("write", "is_plain"),
    [
        (one_file, True),
        (files_of_several_widths, True),
        (narrow_integers, True),
        (a_folder_named_like_a_stored_column, True),
        (a_column_in_a_folders_name, False),
        (names_that_differ_in_case, False),
        (files_that_spell_a_name_differently, False),
        (doubles, False),
        (deltas_that_arrow_cannot_read, False),
        (respelled_text, False),
    ],
)
def test_a_large_file_gives_the_rows_that_a_small_one_would(tmp_path, monkeypatch, write, is_plain):
    (tmp_path / "groups").mkdir()
    write(tmp_path / "groups")
    with opened(tmp_path, monkeypatch, 10**9) as reader:
        small = rows_of(reader)
    with opened(tmp_path, monkeypatch, 50) as reader:
        assert reader.reads_with_arrow == is_plain
        assert rows_of(reader) == small
    assert small.total() >= ROWS


@pytest.mark.parametrize("damage", ["text", "page"])
def test_a_damaged_file_is_named(tmp_path, monkeypatch, damage):
    (tmp_path / "groups").mkdir()
    file = tmp_path / "groups/a"
    table = groups(value=["spoiled"] * ROWS)
    pq.write_table(table, file, compression="none", write_statistics=False)
    content = file.read_bytes()
    spoiled = content.replace(b"spoiled", b"spoil\xff\xfe")
    file.write_bytes(spoiled if damage == "text" else content[:4] + b"\xff" * 40 + content[44:])
    with opened(tmp_path, monkeypatch, 50) as reader, pytest.raises(InputError, match="a cannot be read as"):
        rows_of(reader)
