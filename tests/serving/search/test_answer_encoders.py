"""Both forms of an answer say the same, and the JSON is complete."""

import json
import random

import msgspec
import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from adindex.core.config.tables import Mapping, TextRules
from adindex.core.index.index import Index
from adindex.core.model.rows import row_schema
from adindex.core.model.tables import MAX_MICROS, MAX_QUALITY
from adindex.serving.protocol.messages import Lookup
from adindex.serving.search.searcher import Searcher
from tests.support.index_rows import as_tables

TABLES_OF_AN_AD = ("campaigns", "ad_groups", "items", "ads", "scores")
TEXTS = st.text('a"\\,:{}[]\n上', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers(-9, 999) | TEXTS,
    lambda parts: st.lists(parts, max_size=2) | st.dictionaries(TEXTS, parts, max_size=2),
    max_leaves=4,
)
NAMES = st.sampled_from(["a", "ab", 'a"', "", "b\\"])
PAYLOADS = st.lists(st.none() | st.dictionaries(NAMES, VALUES), min_size=5, max_size=5)


def json_of(searcher, lookup):
    return searcher.answers.to_json(searcher.find_hits(lookup, 0))


def searcher_of(payloads, bid, quality):
    campaign, group, keyword, item, ad = (
        payload if payload is None else msgspec.json.encode(payload).decode() for payload in payloads
    )
    tables = {
        "campaigns": [{"advertiser_id": "1", "kind": "search", "payload": campaign}],
        "ad_groups": [{"campaign_id": "1", "default_bid_micros": bid, "payload": group}],
        "keywords": [{"ad_group_id": "1", "text": "dress", "match_type": "broad", "payload": keyword}],
        "items": [{"payload": item}, {"id": "2"}],
        "ads": [
            {"ad_group_id": "1", "item_id": "1", "payload": ad},
            {"id": "2", "ad_group_id": "1", "item_id": "2"},
        ],
        "scores": [{"quality": quality}],
    }
    searcher = Searcher(Index.empty(Mapping({}, TextRules(), None)))
    searcher.overlay(
        {
            table: pa.Table.from_pylist(
                [{"id": "1", "active": True} | row for row in rows], row_schema(table)
            )
            for table, rows in tables.items()
        }
    )
    return searcher


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    PAYLOADS,
    st.none() | st.lists(NAMES),
    st.integers(1, MAX_MICROS),
    st.floats(0, MAX_QUALITY, exclude_min=True),
    st.just(1.0) | st.floats(0, 1, exclude_min=True),
    st.sampled_from([None, "second_price"]),
)
@example(
    [{"a": "long, long", "ab": 1, "": 2}, {"ab": "longer", "a": 1, "b": 3}, None, {}, {"a": 2}],
    None,
    1,
    0.1 + 0.2,
    1.0,
    None,
)
def test_the_json_is_what_encoding_the_objects_would_give(payloads, fields, bid, quality, relevance, auction):
    def laid_over(layers):
        members = (member for layer in layers for member in (layer or {}).items())
        return {name: value for name, value in members if fields is None or name in fields}

    searcher = searcher_of(payloads, bid, quality)
    lookup = Lookup(query="dress", items={"1": relevance, "2": 1.0}, fields=fields, auction=auction)
    ads = searcher.search(lookup, 0)
    assert {each.ad_id: (each.payload, each.quality, each.relevance, each.score) for each in ads} == {
        "1": (laid_over(payloads), quality, relevance, bid * quality * relevance),
        "2": (laid_over(payloads[:3]), 1.0, 1.0, float(bid)),
    }
    assert json_of(searcher, lookup) == msgspec.json.encode(ads)


def test_an_ad_that_keeps_winning_display_follows_every_change_and_shares_nothing_that_can_change():
    rng, searcher = random.Random(1), Searcher(Index.empty(Mapping({}, TextRules(), None)))
    ids = ["one", "two", "thré"]

    def row(table, row_id):
        value = rng.choice([None, 1, 2, "上", "x" * 2_000, [1], {"a": 1}] if rng.random() < 0.2 else range(9))
        payload = {"payload": json.dumps({table: value}, ensure_ascii=False, separators=(",", ":"))}
        return {"id": row_id, "active": True} | {
            "campaigns": {"advertiser_id": rng.choice(ids), "kind": "display"} | payload,
            "ad_groups": {"campaign_id": rng.choice(ids), "default_bid_micros": rng.randint(1, 9)} | payload,
            "items": payload,
            "ads": {"ad_group_id": rng.choice(ids), "item_id": rng.choice([*ids, None])} | payload,
            "scores": {"quality": rng.uniform(0.5, 2)},
        }[table]

    rows = {(table, each): row(table, each) for table in TABLES_OF_AN_AD for each in ids}
    searcher.overlay(as_tables(**{table: [rows[table, each] for each in ids] for table in TABLES_OF_AN_AD}))
    copies = 0
    for _ in range(400):
        table, row_id = key = rng.choice(list(rows))
        # One column at a time, since a change of any other would hide that one is overlooked.
        column, value = rng.choice(list(row(table, row_id).items())[2:])
        rows[key] |= {column: value}
        searcher.overlay(as_tables(**{table: [rows[key]]}))
        earlier = None
        for fields in (None, None, None, None, ["ads"]):
            lookup = Lookup(limit=2, fields=fields, auction=rng.choice([None, "second_price"]))
            ads = searcher.search(lookup, 0)
            assert msgspec.json.encode(ads) == json_of(searcher, lookup)
            copies, earlier = copies + (ads[0].advertiser_id is earlier), ads[0].advertiser_id
            for ad in ads:
                for value in ad.payload.values():
                    if isinstance(value, list | dict):
                        value.clear()
                ad.payload.clear()
                ad.ad_id = ad.ticket = "changed"
    assert copies > 200


def test_an_ad_that_keeps_winning_display_takes_the_score_that_reranking_gave_it():
    searcher = searcher_of([None] * 5, 7, 1.0)
    searcher.overlay(as_tables(campaigns=[{"id": "1", "advertiser_id": "1", "kind": "display"}]))
    for score in (7.0, 7.0, 7.0, 0.25, 7.0):
        count = searcher.find_hits(Lookup(limit=1), 0)
        searcher.index.arrays.hits["score"][0] = score
        assert [ad.score for ad in searcher.answers.to_objects(count)] == [score]


def test_no_hits_are_an_empty_array():
    assert json.loads(json_of(searcher_of([None] * 5, 1, 1.0), Lookup(query="skirt"))) == []
