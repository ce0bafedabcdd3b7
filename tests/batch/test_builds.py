import shutil
import threading

import msgspec
import pyarrow.parquet as pq
import pytest

from adindex.batch.checks import review
from adindex.batch.checks.statistics import Statistics
from adindex.batch.pending_version import PendingVersion
from adindex.core.errors import InputError, RefusedError
from adindex.core.model.events import NO_ROW, Event
from adindex.core.times import DAY, HOUR, MINUTE, now
from adindex.importer.snapshot import staging
from adindex.importer.snapshot.pipeline import import_snapshots
from adindex.speed.view.increments import events_in, read_increment
from tests.support.shops import Shop, keyword


def test_a_merge_takes_the_waiting_changes_and_shares_the_rest(shop):
    first = shop.build()
    assert shop.merge() is None
    shop.change("keywords", keyword(1, 5), keyword(3, 7))
    shop.change("keywords", {"id": 2}, op="d")
    second = shop.merge()
    assert (second.version, second.kind, second.changes) == (2, "merge", 3)
    assert shop.bids() == {"1": 5, "3": 7}
    assert second.measures.bids.median_micros == 6
    assert second.base_rows["ads"] == first.base_rows["ads"]
    assert set(second.index_files()) & set(first.index_files())
    assert shop.merge() is None


def test_rows_that_are_too_many_for_memory_give_the_same_version(shop, monkeypatch):
    rows = [keyword(n, n % 7, active=n % 5 > 0, ad_group_id=1 + n % 9 // 8) for n in range(1_080)]
    reads, parquet_file = [], pq.ParquetFile
    monkeypatch.setattr(
        pq, "ParquetFile", lambda path, **given: reads.append(path) or parquet_file(path, **given)
    )

    def build(site):
        site.snapshot("keywords", [*rows, keyword(1_080, text="!")])
        reads.clear()
        built = site.build()
        counts = {table: (each.rejected, each.orphaned) for table, each in built.report.tables.items()}
        measures = msgspec.structs.replace(built.measures, measured_at=0)
        return built.index, measures, counts, built.report.showable_ads

    def has_read_rows():
        return any("/work/" in str(path) and str(path).endswith("keywords.parquet") for path in reads)

    def count_after_indexing(*given):
        assert indexed.wait(60)
        return Statistics(*given)

    indexed, update_index = threading.Event(), PendingVersion.update_index
    monkeypatch.setattr(PendingVersion, "update_index", lambda *given: update_index(*given) or indexed.set())
    monkeypatch.setattr(review, "Statistics", count_after_indexing)
    from_memory = build(shop)
    assert not has_read_rows() and from_memory[2]["keywords"] == (1, 120)
    monkeypatch.setattr(staging, "_MOST_CACHED_BYTES", 1_000)
    assert build(Shop(shop.folder.with_name("other"))) == from_memory
    assert has_read_rows()


def test_rows_in_memory_keep_none_of_the_source_batch(shop, monkeypatch):
    """Else a long column that only `where` reads would stay in memory too."""
    source_texts, read_kept = [], staging.read_kept

    def noting_texts(reader):
        for batch in read_kept(reader):
            source_texts.append(batch.rows["id"].chunk(0).buffers()[2])
            yield batch

    monkeypatch.setattr(staging, "read_kept", noting_texts)
    shop.snapshot("keywords", [keyword(f"k{n}") for n in range(200)])
    cached = import_snapshots(shop.config, shop.folder / "rows").rows["keywords"].rows
    assert cached["id"].to_pylist() == [f"k{n}" for n in range(200)]
    assert cached["id"].chunk(0).buffers()[2].address not in {each.address for each in source_texts}


def test_only_a_build_can_make_the_first_version(shop):
    for publish in (shop.merge, shop.rollback):
        with pytest.raises(InputError, match="adindex build"):
            publish()


@pytest.mark.parametrize("merged", [False, True])
def test_a_rebuild_keeps_changes_from_the_cutoff_on_and_prefers_the_snapshot_before_it(shop, merged):
    shop.snapshot("keywords", [keyword(n) for n in (1, 2, 3, 4)])
    shop.build()
    as_of = now() - HOUR
    shop.change("keywords", keyword(1, 11), at=as_of - 2 * HOUR)
    shop.change("keywords", keyword(2, 22), keyword(3, 30), at=as_of - 30 * MINUTE)
    shop.change("keywords", {"id": 4}, op="d")
    if merged:
        shop.merge()
    shop.change("keywords", keyword(3, 33), at=as_of - 2 * HOUR)  # It waited for a lock.
    if merged:
        shop.merge()
    shop.build(as_of=as_of)
    assert shop.bids() == {"1": 1_000_000, "2": 22, "3": 33}


def test_two_sources_of_a_table_are_replayed_in_the_order_of_arrival(shop):
    shop.extend_table("keywords", 'source = ["old", "new"]')
    shop.build()
    shop.change("old", keyword(1, 1))
    shop.change("new", keyword(1, 2), keyword(2, 3))
    shop.change("old", keyword(2, 4))
    shop.merge()
    shop.build()
    assert shop.bids() == {"1": 2, "2": 4}


def test_a_future_as_of_is_refused(shop):
    with pytest.raises(InputError, match="in the future"):
        shop.build(as_of=now() + HOUR)


def test_a_build_with_a_mended_mapping_reads_rejected_changes_again(shop):
    shop.build()
    row = b'{"id": 1, "ad_group_id": 1, "text": "a", "match_type": "WIDE", "bid_micros": 9, "active": true}'
    shop.log([Event(None, "keywords", NO_ROW, msgspec.Raw(row), now())])
    shop.merge()
    assert shop.rows("keywords")["1"]["rejected"]
    shop.extend_table("keywords", "columns.match_type = \"replace(match_type, 'WIDE', 'broad')\"")
    shop.build()
    assert shop.rows("keywords")["1"]["rejected"] is None
    assert shop.bids()["1"] == 9


def test_a_rollback_restores_data_and_mapping_and_keeps_every_later_change(shop):
    shop.snapshot("keywords", [keyword(n) for n in (1, 2, 3, 4)])
    shop.build()
    shop.snapshot("keywords", [keyword(n, 5) for n in (1, 2, 3, 4)], 'columns.bid_micros = "bid_micros * 2"')
    shop.change("keywords", keyword(1, 11))
    shop.build()
    shop.change("keywords", {"id": 2}, op="d")
    shop.merge()
    shop.change("keywords", keyword(3, 33))
    assert shop.bids() == {"1": 22, "3": 10, "4": 10}
    restored = shop.rollback()
    assert (restored.kind, restored.restored) == ("rollback", 1)
    assert shop.bids() == {"1": 11, "3": 33, "4": 1_000_000}


def test_the_default_rollback_passes_over_builds_that_were_rolled_back(shop):
    shop.build()
    shop.build()
    shop.build()
    assert shop.rollback().restored == 2
    shop.build()
    assert [shop.rollback().restored for _ in range(2)] == [2, 1]
    assert [summary.version for summary in shop.versions() if summary.rolled_back] == [2, 3, 4, 5, 6]
    with pytest.raises(InputError, match="No earlier full build"):
        shop.rollback()


def test_a_snapshot_older_than_a_tables_ignored_changes_is_refused(shop):
    shop.build()
    shop.change("scores", {"id": 1, "quality": 0.5}, at=now() - HOUR)
    shop.snapshot("scores", [{"id": 1, "quality": 2.0}])
    for as_of in (None, now() - DAY):
        with pytest.raises(RefusedError, match="were ignored"):
            shop.build(as_of=as_of, force=True)
    assert shop.build(as_of=now() - 30 * MINUTE).gaps == []


def test_a_rollback_to_a_mapping_whose_changes_were_ignored_opens_a_gap(shop):
    shop.snapshot("scores", [{"id": 1, "quality": 2.0}])
    shop.build()
    shop.set_table("scores")
    shop.build()
    shop.change("scores", {"id": 1, "quality": 0.5})
    assert [gap.table for gap in shop.rollback().gaps] == ["scores"]


def test_a_column_is_renamed_with_no_ad_going_dark(shop):
    def renamed(id_, bid):
        row = keyword(id_, cpc=bid)
        del row["bid_micros"]
        return row

    def bid_served():
        with shop.open_index() as index:
            return [found.bid_micros for found in index.lookup("word1").ads]

    shop.build()
    both_names = """
        optional = ["bid_micros", "cpc"]
        types = { bid_micros = "bigint", cpc = "bigint" }
        columns.bid_micros = "coalesce(cpc, bid_micros)"
    """
    shop.extend_table("keywords", both_names)
    shop.build()
    shop.change("keywords", keyword(1, 2))
    assert bid_served() == [2]
    shop.change("keywords", renamed(1, 3))
    assert bid_served() == [3]
    shop.snapshot("keywords", [renamed(1, 3), renamed(2, 1_000_000)], both_names)
    changes = shop.build().report.schema_changes
    assert changes == ["keywords: column cpc added (BIGINT)", "keywords: column bid_micros dropped"]
    assert bid_served() == [3]


def test_a_new_store_does_not_inherit_the_log_of_a_deleted_one(shop):
    shop.build()
    shop.change("keywords", keyword(1, 5))
    shutil.rmtree(shop.config.store_path / "versions")
    assert shop.build().cut.mark.position == 0
    assert shop.bids()["1"] == 1_000_000


@pytest.mark.parametrize("value", [b'"\xff"', b"[" * 20_000 + b"]" * 20_000], ids=["not UTF-8", "deep"])
def test_a_row_that_cannot_be_read_stops_no_merge_or_rebuild(shop, value):
    shop.build()
    junk = Event(None, "keywords", NO_ROW, msgspec.Raw(b'{"id": 9, "note": %b}' % value), now())
    shop.log([junk])
    shop.change("keywords", keyword(1, 5))
    [increment] = shop.merge().history.increments
    assert events_in(read_increment(shop.store, increment), now())[0] == junk
    shop.build()
    assert shop.bids()["1"] == 5
