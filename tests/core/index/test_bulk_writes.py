"""What is done only for many rows, or only for small numbers, gives what the general way does."""

import random

import numpy as np
import pyarrow as pa
import pytest

from adindex.core.config.tables import Mapping, TextRules
from adindex.core.index.index import Index
from adindex.core.index.layout import STORED
from adindex.core.index.structures import symbols
from adindex.core.index.structures.sorted_lists import Members, _in_order
from adindex.core.index.structures.symbols import all_symbols, intern, sorted_symbols
from adindex.core.index.write import records
from adindex.core.model.rows import row_schema
from adindex.core.model.tables import MATCH_TYPES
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


def test_a_trie_from_a_second_thread_is_the_same(monkeypatch):
    alone = written(keywords(1))
    monkeypatch.setattr(records, "_MANY_ROWS", 0)
    beside = written(keywords(1))
    for name in STORED:
        assert alone.filled(name).tobytes() == beside.filled(name).tobytes(), name


@pytest.mark.parametrize("worth_a_call", [1, 1_000], ids=["chunk by chunk", "joined"])
def test_rows_in_chunks_give_the_same_index(monkeypatch, worth_a_call):
    rows = keywords(3)
    whole = written(rows)
    monkeypatch.setattr(symbols, "_WORTH_A_CALL", worth_a_call)
    chunked = written(pa.concat_tables([rows[:7], rows[7:7], rows[7:200], rows[200:]]))
    for name in STORED:
        assert whole.filled(name).tobytes() == chunked.filled(name).tobytes(), name


def test_symbols_sort_by_all_their_bytes():
    chance, arrays = random.Random(5), written()
    ids = [chance.choice(["", "1234567"]) + "".join(chance.choices("\0a9é上", k=n % 6)) for n in range(900)]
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
