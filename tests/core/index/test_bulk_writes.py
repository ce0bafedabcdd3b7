"""What is done only for many rows, or only for small numbers, gives what the general way does."""

import random
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from adindex.core.config.tables import Mapping, TextRules
from adindex.core.index import builder
from adindex.core.index.builder import build_index
from adindex.core.index.files import Wear, map_files
from adindex.core.index.index import Index
from adindex.core.index.layout import STORED
from adindex.core.index.slot_order import in_slot_order
from adindex.core.index.structures import symbols
from adindex.core.index.structures.sorted_lists import Members, _in_order
from adindex.core.index.structures.symbols import all_symbols, find_all, intern, sorted_symbols
from adindex.core.index.write.keywords import (
    groups_of,
    match_types_of,
    matches_of,
    put_keywords,
    store_keywords,
)
from adindex.core.index.write.pieces import split_texts
from adindex.core.model.rows import row_schema
from adindex.core.model.tables import MATCH_TYPES, TABLES
from adindex.core.progress import no_progress
from adindex.core.store import checksums
from adindex.core.store.row_files import read_pieces
from adindex.core.store.store import seal
from tests.support.index_rows import as_tables

WORDS = ["red", "dress", "for", "10oz", "silk", "上海", "cart", "on", "bags"]


def keywords(seed):
    chance = random.Random(seed)
    rows = [
        {
            "id": str(number),
            "active": chance.random() < 0.9,
            "ad_group_id": str(chance.randrange(9)),
            "text": " ".join(chance.choices(WORDS, k=chance.randint(1, 3))),
            "match_type": chance.choice(MATCH_TYPES),
            "payload": chance.choice([None, '{"a":1}']),
            "deleted": False,
        }
        for number in range(300)
    ]
    return pa.Table.from_pylist(rows, row_schema("keywords"))


def written(*pieces):
    index = Index.empty(Mapping({}, TextRules(), None))
    for piece in pieces:
        index.write("keywords", piece)
        index.seal()
    return index.arrays


def built(folder, **tables):
    folder.mkdir(exist_ok=True)
    for table, rows in tables.items():
        pq.write_table(rows, folder / f"{table}.parquet")
    rows = {table: [folder / f"{table}.parquet"] for table in tables}
    return build_index(Mapping({}, TextRules(), None), 0, rows, folder / "index")


def shop():
    ids, rule = list(map(str, range(9))), '[{"city":{"in":["%s"]}}]'
    tables = as_tables(
        campaigns=[{"id": "c", "advertiser_id": "v", "kind": "any", "deleted": False}],
        ad_groups=[
            {"id": n, "campaign_id": "c", "default_bid_micros": 5, "targeting": rule % n, "deleted": False}
            for n in ids
        ],
        ads=[{"id": n, "ad_group_id": n, "payload": '{"a":1}', "deleted": False} for n in ids],
        negative_keywords=[
            {"id": n, "ad_group_id": n, "text": f"used {n}", "match_type": "phrase", "deleted": False}
            for n in ids
        ],
    )
    return tables | {"keywords": keywords(1)}


@pytest.mark.parametrize("piece", [40, 1_000])
def test_a_build_in_threads_stores_what_one_thread_writes_and_seals(tmp_path, monkeypatch, piece):
    monkeypatch.setattr(builder, "read_pieces", partial(read_pieces, size=piece))
    tables, alone = shop(), Index.empty(Mapping({}, TextRules(), None))
    arrays, first = alone.arrays, tables["keywords"].slice(0, piece)
    stored_first = store_keywords(arrays, first)  # Their texts come before any payload.
    for table in filter(tables.__contains__, builder._IN_ORDER):
        for start in range(0, len(tables[table]), piece):
            if (table, start) == ("keywords", 0):
                matches = matches_of(arrays, alone.reader, first, match_types_of(first))
                put_keywords(arrays, stored_first, groups_of(arrays, first), matches)
            else:
                alone.write(table, in_slot_order(arrays, table, tables[table].slice(start, piece)))
    alone.seal()
    stored, _ = map_files(built(tmp_path, **tables))
    for name in STORED:
        assert stored.filled(name).tobytes() == alone.arrays.filled(name).tobytes(), name


@pytest.mark.parametrize("left_out", ["", "criteria", "keywords"])
def test_an_array_that_a_step_calls_finished_never_changes(tmp_path, monkeypatch, left_out):
    monkeypatch.setattr(builder, "read_pieces", partial(read_pieces, size=40))
    tables = shop() | as_tables(
        advertisers=[{"id": "v", "timezone": "UTC", "deleted": False}],
        items=[{"id": "i", "search_text": "blue sofa", "attributes": '{"size":["9"]}', "deleted": False}],
        negative_lists=[{"id": "l", "campaign_id": "new", "negative_list_id": "l", "deleted": False}],
        criteria=[{"id": "c", "ad_id": "new", "attribute": "age", "value": "7", "deleted": False}],
        holds=[{"id": "h", "ad_id": "newer", "deleted": False}],
        scores=[{"id": "newest", "quality": 2.0, "deleted": False}],
        ad_groups=[
            {"id": "1", "campaign_id": "c", "default_bid_micros": 5, "auto_match": True, "deleted": False}
        ],
        ads=[{"id": "1", "ad_group_id": "1", "item_id": "i", "deleted": False}],
    )
    bids = pa.array([number << 30 for number in range(300)])
    tables["keywords"] = tables["keywords"].set_column(5, "bid_micros", bids)
    assert tables.keys() == TABLES.keys()
    parts = {table: [tmp_path / table] for table in builder._IN_ORDER if table != left_out}
    for table, [path] in parts.items():
        pq.write_table(tables[table], path)
    index, finished = Index.empty(Mapping({}, TextRules(), None)), {}
    for names in builder._build_in_steps(index, parts, Wear(0), no_progress):
        for name in names:
            finished.setdefault(name, index.arrays.filled(name).tobytes())
    assert len(finished) == len(STORED) - 2
    for name, content in finished.items():
        assert index.arrays.filled(name).tobytes() == content, name


def test_a_failed_sync_fails_the_build(tmp_path, monkeypatch):
    def fail(path):
        if path.name == "postings":
            raise OSError("No space left on device")

    monkeypatch.setattr(checksums, "sync", fail)
    with pytest.raises(OSError, match="No space"):
        built(tmp_path, **shop())


def test_a_keyword_that_was_never_active_takes_no_slot_text_or_word():
    rows = keywords(4)
    paused = as_tables(
        keywords=[
            {
                "id": "p",
                "active": False,
                "ad_group_id": "g",
                "text": "sofa",
                "match_type": "exact",
                "payload": "{}",
                "bid_micros": 1 << 40,
            }
        ]
    )["keywords"]
    mixed, active = written(pa.concat_tables([paused, rows])), written(rows.filter(rows["active"]))
    assert mixed.used == active.used
    assert not any(mixed.keywords[0].tolist()) and not mixed.keyword_payloads[0]


def test_checksums_from_memory_are_those_of_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_PIECE_BYTES", 1_000)
    paths = built(tmp_path, **shop()).values()
    assert {isinstance(path, checksums.SealedPath) for path in paths} == {True, False}
    assert seal(paths) == {path: checksums.describe(path) for path in paths}


def test_texts_split_as_python_splits_their_bytes():
    chance = random.Random(6)
    texts = [
        "".join(chance.choices("abcdefgé\0\x1f\xa0  \t\r\n", k=chance.randrange(30))) for _ in range(3_000)
    ]
    texts += [None, " ".join(map(str, range(9_000))), "a", "a b"]
    pieces, chosen, starts = split_texts(pa.chunked_array([texts[:1_500], [], texts[1_500:]], pa.string()))
    found = [[pieces[place].encode() for place in chosen[start:end]] for start, end in pairwise(starts)]
    assert found == [(text or "").encode().split() for text in texts]
    assert len(pieces) == len(set(pieces))


def test_symbols_are_numbered_as_they_first_come_in_calls_of_any_size():
    chance, arrays, known = random.Random(7), written(), {"": 0}
    for size in (3_000, 5, 2_000, 1, 20_000):
        ids, asked = ([str(chance.randrange(9_000) or "") for _ in range(size)] for _ in range(2))
        assert intern(arrays, "ad_ids", ids).tolist() == [known.setdefault(n, len(known)) for n in ids]
        assert find_all(arrays, "ad_ids", asked).tolist() == [known.get(n, 0) for n in asked]


@pytest.mark.parametrize("worth_a_call", [1, 1_000], ids=["chunk by chunk", "joined"])
def test_rows_in_chunks_give_the_same_index(monkeypatch, worth_a_call):
    rows = keywords(3)
    whole = written(rows)
    monkeypatch.setattr(symbols, "_WORTH_A_CALL", worth_a_call)
    chunked = written(pa.concat_tables([rows[:7], rows[7:7], rows[7:200], rows[200:]]))
    for name in STORED:
        assert whole.filled(name).tobytes() == chunked.filled(name).tobytes(), name


@pytest.mark.parametrize(
    ("starts", "letters"), [(["", "1234567"], "\0a9é上"), ([""], "a9")], ids=["long", "short"]
)
def test_symbols_sort_by_all_their_bytes(starts, letters):
    chance, arrays = random.Random(5), written()
    ids = [chance.choice(starts) + "".join(chance.choices(letters, k=n % 6)) for n in range(900)]
    intern(arrays, "ad_ids", ids)
    in_order = all_symbols(arrays, "ad_ids").take(sorted_symbols(arrays, "ad_ids")).to_pylist()
    assert in_order == sorted(set(ids), key=str.encode)


def test_each_posting_list_is_best_first():
    rng, ids = random.Random(4), list(map(str, range(400)))
    tables = as_tables(
        campaigns=[{"id": "c", "advertiser_id": "v", "kind": "search"}],
        ad_groups=[{"id": n, "campaign_id": "c", "default_bid_micros": rng.randint(1, 9)} for n in ids],
        ads=[{"id": n, "ad_group_id": n} for n in ids],
        keywords=[{"id": n, "ad_group_id": n, "text": rng.choice(WORDS), "match_type": "exact"} for n in ids],
    )
    index = Index.empty(Mapping({}, TextRules(), None))
    for table, rows in tables.items():
        index.write(table, rows)
    index.seal()
    lists = np.split(index.arrays.postings, index.arrays.posting_starts[1:-1])
    assert sum(map(len, lists)) == 2 * len(ids)  # Under its keyword, and in its campaign's list.
    for postings in lists:
        assert postings.tolist() == sorted(postings.tolist(), key=lambda each: (-each[0], each[1]))


def test_a_text_is_stored_once_however_often_its_row_is_written():
    once, thrice = (all_symbols(written(*[keywords(2)] * times), "texts").to_pylist() for times in (1, 3))
    assert once == thrice and len(once) == len(set(once))


@pytest.mark.parametrize(
    ("high", "low", "owner"), [(0, 9, 3), (20, 21, 22), (20, 22, 22), (31, 32, 5), (32, 3, 3)]
)
def test_members_sort_by_owner_and_entry_whatever_their_widths(high, low, owner):
    chance = np.random.default_rng(3)
    entries = chance.integers(0, 1 << high, 500) << 32 | chance.integers(0, 1 << low, 500)
    owners = chance.integers(0, 1 << owner, 500)
    expected = sorted(pair for pair in zip(owners, entries, strict=True) if pair[0])
    assert list(zip(*_in_order(Members(owners, entries)), strict=True)) == expected
