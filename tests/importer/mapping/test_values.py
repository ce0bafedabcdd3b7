"""Each kind of value means the same by either road, and a bad one rejects only its row."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adindex.importer.mapping.event_mapper import Mapper
from adindex.importer.mapping.expressions.coercion import prepare_for
from adindex.importer.mapping.values.casts import cast_column
from adindex.importer.mapping.values.column import Column, made_of
from adindex.importer.mapping.values.column_parsers import read_kind
from adindex.importer.mapping.values.digits import spell_integers
from adindex.importer.mapping.values.keywords import read_keywords
from adindex.importer.mapping.values.payload import write_values
from adindex.importer.mapping.values.source_types import declared_type
from tests.support.events import update
from tests.support.mapping import by_id, changes_of, imported_rows, mapped_row, run_import

KEYWORD = {"id": 1, "ad_group_id": 2, "text": "dress", "match_type": "BROAD"}
CAMPAIGN = {"id": 1, "advertiser_id": 2}
PRICED = {"bid_micros": "price * 1000000"}


def one_row(row, **columns):
    return pa.table({**{name: [value] for name, value in row.items()}, **columns})


@pytest.mark.parametrize(
    ("price", "micros"),
    [
        (pa.array([1.15]), 1_150_000),
        (pa.array([22.2], pa.float32()), 22_200_000),
        (pa.array([0.0000025]), 3),
        (pa.array([1.0000005]), 1_000_001),
        (pa.array([5000], pa.int32()), 5_000_000_000),
        (pa.array([Decimal("0.0000005")]), 1),
        (pa.array([Decimal("-0.0000005")]), -1),
        (pa.array([Decimal("0.00000049")]), 0),
        (pa.array([Decimal("12345678.123456")], pa.decimal128(18, 6)), 12_345_678_123_456),
        (pa.array(["1.15"]), 1_150_000),
    ],
)
def test_money_is_rounded_half_away_from_zero(tmp_path, price, micros):
    (row,) = imported_rows(tmp_path, "keywords", one_row(KEYWORD, price=price), columns=PRICED)
    assert (row["bid_micros"], row["rejected"]) == (micros, None)


def test_a_doubles_noise_is_no_loss_to_a_decimal_but_a_real_digit_is(tmp_path):
    prices = [1.1 + 2.2, 0.7 + 0.1, 3.301, 12345678901234.562]
    rows = [{"id": n, "campaign_id": 1, "price": price} for n, price in enumerate(prices)]
    block = {"types": {"price": "decimal(20,2)"}, "columns": {"default_bid_micros": "price * 10"}}
    stored = imported_rows(tmp_path, "ad_groups", pa.Table.from_pylist(rows), **block)
    for found in (stored, [mapped_row("ad_groups", row, **block) for row in rows]):
        assert [row["default_bid_micros"] for row in found] == [33, 8, None, None]
        assert all("more than 2 decimals" in row["rejected"] for row in found[2:])


def test_a_widened_float_fits_a_declared_decimal():
    block = {"types": {"price": "decimal(10,2)"}, "columns": {"default_bid_micros": "price * 1000000"}}
    row = mapped_row("ad_groups", {"id": 1, "campaign_id": 1, "price": 1.149999976158142}, **block)
    assert row["default_bid_micros"] == 1_150_000


def test_a_float_that_debezium_widened_gives_the_price_that_was_typed():
    assert (
        mapped_row("keywords", {**KEYWORD, "price": 22.200000762939453}, columns=PRICED)["bid_micros"]
        == 22_200_000
    )


@pytest.mark.parametrize(
    ("given_id", "kept"),
    [
        (pa.array([7]), "7"),
        (pa.array([7.0]), "7"),
        (pa.array([Decimal("7.00")]), "7"),
        (pa.array([Decimal("700")]), "700"),
        (pa.array(["007"]), "007"),
        (pa.array(["12e45"]), "12e45"),
        (pa.array([b"k7"]), "k7"),
        (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
    ],
)
def test_ids_are_opaque_text(tmp_path, given_id, kept):
    assert [row["id"] for row in imported_rows(tmp_path, "advertisers", pa.table({"id": given_id}))] == [kept]


@pytest.mark.parametrize(
    ("given_id", "kept"), [(7, "7"), ("7", "7"), (7.0, "7"), ("007", "007"), (10**20, str(10**20))]
)
def test_an_events_id_is_opaque_text_too(given_id, kept):
    assert mapped_row("advertisers", {"id": given_id})["id"] == kept


@pytest.mark.parametrize(
    ("parent", "reason"),
    [(2.0**53, "too large"), (7.5, "fraction"), ("1.23457E+19", "lost digits"), (" ", "empty")],
)
def test_a_damaged_id_is_rejected_and_not_guessed(tmp_path, parent, reason):
    (row,) = imported_rows(tmp_path, "ads", one_row({"id": 1, "ad_group_id": parent}))
    assert row["rejected"].startswith("ad_group_id: ") and reason in row["rejected"]
    assert (row["ad_group_id"], row["active"]) == (None, False)


@pytest.mark.parametrize(
    ("written", "starts", "ends"),
    [
        ("2027-01-04", "2027-01-04T00:00:00.000000", "2027-01-05T00:00:00.000000"),
        (date(2027, 1, 31), "2027-01-31T00:00:00.000000", "2027-02-01T00:00:00.000000"),
        (date.max, "9999-12-31T00:00:00.000000", "9999-12-31T23:59:59.999999"),
        ("2027-01-04 0:00:00", "2027-01-04T00:00:00.000000", None),
        ("2027/1/4 9:30 PM", "2027-01-04T21:30:00.000000", None),
        ("2027-01-04T09:30:00.5+08:00", "2027-01-04T01:30:00.500000Z", None),
        ("9999-12-31T23:59:59-05:00", "9999-12-31T23:59:59.999999Z", None),
        (datetime(2027, 1, 4, 9), "2027-01-04T09:00:00.000000", None),
        (datetime(2027, 1, 4, 9, tzinfo=UTC), "2027-01-04T09:00:00.000000Z", None),
        ("0000-00-00 00:00:00", None, None),
    ],
)
def test_times_keep_their_zone_or_lack_of_one(tmp_path, written, starts, ends):
    (row,) = imported_rows(
        tmp_path, "campaigns", one_row({**CAMPAIGN, "starts_at": written, "ends_at": written})
    )
    assert (row["starts_at"], row["ends_at"], row["rejected"]) == (starts, ends or starts, None)


@pytest.mark.parametrize(
    ("column", "value", "named"),
    [
        ("ends_at", "01/02/2027", "date_format"),
        ("ends_at", "2027-02-30", "is not a time"),
        ("ends_at", 1798761600000, "`types`"),
        ("timezone", "Mars/Olympus", "IANA"),
        ("timezone", "../../x", "IANA"),
        ("kind", "video", "search, display"),
        ("active", "PAUSED", "true or false"),
        ("active", 2, "true or false"),
        ("targeting", '{"age": {"over": 3}}', "not_in"),
        ("schedule", "[{", "not valid JSON"),
    ],
)
def test_a_bad_value_is_named_with_its_column_and_remedy(column, value, named):
    row = mapped_row("campaigns", {**CAMPAIGN, column: value})
    assert row["rejected"].startswith(f"{column}: {json.dumps(str(value))}") and named in row["rejected"]
    assert (row["id"], row["advertiser_id"], row["active"]) == ("1", "2", False)


def test_a_decimal_comma_names_its_setting():
    rejected = mapped_row("keywords", {**KEYWORD, "price": "1,50"}, columns=PRICED)["rejected"]
    assert rejected.startswith('bid_micros: price "1,50" is not a number') and "decimal_comma" in rejected


@pytest.mark.parametrize("quality", [float("nan"), float("inf"), 1e101])
def test_a_quality_that_cannot_rank_is_rejected(tmp_path, quality):
    (row,) = imported_rows(tmp_path, "scores", one_row({"id": 1, "quality": quality}))
    assert row["rejected"].startswith("quality: ") and not row["active"]


def test_nested_targeting_equals_its_text_and_its_event(tmp_path):
    rules = [{"city": ["Beijing"]}, {"age": {"min": 18}}, None]
    table = pa.table({"id": [0, 1, 2], "advertiser_id": [1] * 3, "targeting": rules})
    expected = {"0": '[{"city":{"in":["beijing"]}}]', "1": '[{"age":{"min":18.0}}]', "2": None}
    assert by_id(imported_rows(tmp_path, "campaigns", table), "targeting") == expected
    mapper = Mapper(run_import(tmp_path, "campaigns", table).mapping)
    for spell in (json.dumps, lambda rule: rule):
        events = [
            update("campaigns", {**CAMPAIGN, "id": n, "targeting": spell(rule)})
            for n, rule in enumerate(rules)
        ]
        assert by_id(changes_of(mapper, events), "targeting") == expected


@pytest.mark.parametrize(
    ("text", "stated", "expected"),
    [
        ("[red dress]", None, ("red dress", "exact")),
        ('"red dress"', "", ("red dress", "phrase")),
        ("+red +dress", None, ("red dress", "broad")),
        ("[red dress]", "Exact", ("red dress", "exact")),
        ('27" tv 32"', "broad", ('27" tv 32"', "broad")),
        ("c++ +44", "exact", ("c++ +44", "exact")),
        ("[-]", "term", ("[-]", "term")),
        ("红" * 80, "broad", ("红" * 80, "broad")),
    ],
)
def test_keyword_notation_gives_the_match_type(text, stated, expected):
    row = mapped_row("keywords", {**KEYWORD, "text": text, "match_type": stated})
    assert (row["text"], row["match_type"], row["rejected"]) == (*expected, None)


@pytest.mark.parametrize(
    ("text", "stated", "reason"),
    [
        ("[red dress]", "broad", "is written as exact, but match_type is broad"),
        ("-cheap", "broad", "negative_keywords"),
        ("dress", None, "default_match_type"),
        ("!!!", "broad", "has no words"),
        ("a " * 21, "broad", "more than 20 words"),
        ("红" * 81, "broad", "more than 20 words"),
        ("a" * 201, "term", "more than 200 characters"),
    ],
)
def test_a_keyword_that_cannot_be_used_says_why(text, stated, reason):
    assert reason in mapped_row("keywords", {**KEYWORD, "text": text, "match_type": stated})["rejected"]


def test_a_list_in_notation_needs_no_match_type_column(tmp_path):
    texts = ["-[a b]", '"c"', "-d"]
    rows = [{"id": n, "campaign_id": 1, "text": text} for n, text in enumerate(texts)]
    found = imported_rows(tmp_path, "negative_keywords", rows, default_match_type="broad")
    assert by_id(found, "text", "match_type") == {
        "0": ("a b", "exact"),
        "1": ("c", "phrase"),
        "2": ("d", "broad"),
    }


@pytest.mark.parametrize(
    ("change", "active", "rejected"),
    [
        ({"active": None}, True, False),
        ({"match_type": "fuzzy"}, True, True),
        ({"active": "maybe"}, True, True),
        ({"match_type": "fuzzy", "active": False}, False, True),
        ({"text": "?!"}, False, True),
        ({"text": None}, False, True),
        ({"text": "a " * 30}, True, True),
    ],
)
def test_a_doubtful_negative_stays_in_force_unless_it_has_no_words(change, active, rejected):
    row = mapped_row("negative_keywords", {**KEYWORD, "campaign_id": 3, **change})
    assert (row["active"], bool(row["rejected"])) == (active, rejected)
    assert (row["ad_group_id"], row["campaign_id"]) == ("2", None)


def test_nulls_hold_delivery_back():
    assert mapped_row("keywords", {**KEYWORD, "active": None})["active"] is False
    criterion = mapped_row(
        "criteria", {"id": 1, "ad_id": 2, "attribute": "age", "value": 31.0, "negative": None}
    )
    assert (criterion["negative"], criterion["value"], criterion["active"]) == (False, "31", True)
    assert "no owner" in mapped_row("holds", {"id": 1, "ad_id": None})["rejected"]


def test_a_rejected_hold_does_not_expire():
    row = mapped_row("holds", {"id": 1, "ad_id": 2, "active": "?", "expires_at": "2020-01-01"})
    assert (row["active"], row["expires_at"]) == (True, None)


def test_a_text_files_payload_has_numbers_only_where_nothing_is_lost(tmp_path):
    row = {
        "id": 1,
        "ad_group_id": 1,
        "price": "9.50",
        "zip": "01234",
        "sku": "1" * 20,
        "new": "true",
        "t": 'a"\\',
    }
    payload = ["price", "zip", "sku", "new", "t"]
    imported = run_import(tmp_path, "ads", [row], payload=payload)
    (snapshot,) = imported_rows(tmp_path, "ads", [row], payload=payload)
    (event,) = changes_of(Mapper(imported.mapping), [update("ads", {**row, "price": 9.5, "new": 1})])
    assert snapshot["payload"] == event["payload"]
    assert json.loads(event["payload"]) == {
        "price": 9.5,
        "zip": "01234",
        "sku": "1" * 20,
        "new": True,
        "t": 'a"\\',
    }


@pytest.mark.parametrize("as_saved", [list, pa.Table.from_pylist], ids=["csv", "parquet"])
def test_a_payload_column_with_no_values_yet_is_as_the_event_gave_it(tmp_path, as_saved):
    imported = run_import(tmp_path, "items", as_saved([{"id": 1, "price": None}]), payload=["price"])
    assert pq.read_table(imported.rows["items"])["payload"].to_pylist() == ['{"price":null}']
    (change,) = changes_of(Mapper(imported.mapping), [update("items", {"id": 1, "price": 5.5})])
    assert change["payload"] == '{"price":5.5}'


def test_with_no_snapshot_a_payload_is_as_the_event_gave_it():
    payload = {"price": 9.5, "code": "007", "sizes": ["m"], "gone": None, "new": False}
    row = mapped_row("items", {"id": 1, **payload}, payload=list(payload))
    assert json.loads(row["payload"]) == payload


def read_as_keywords(texts):
    broad = Column(pa.repeat("broad", len(texts)))
    return read_keywords(Column(texts), broad, None, negative=False).texts


BULK_READERS = [
    *(lambda texts, kind=kind: read_kind(kind, texts, "text") for kind in ("id", "text", "money", "number")),
    lambda texts: read_kind("money", texts, "double"),
    lambda texts: read_kind("id", texts, "decimal"),
    lambda texts: cast_column(texts, declared_type("decimal(10,2)")),
    lambda texts: cast_column(texts, declared_type("bigint")),
    lambda texts: write_values(texts, "text", None),
    lambda texts: prepare_for("order", texts),
    read_as_keywords,
]
CELLS = st.one_of(
    st.from_regex(r"-?[0-9]{1,20}(\.[0-9]{0,3}(5|49999|50001)?)?(E\+19)?", fullmatch=True),
    st.text(' a1红é.,-+[]"\\\n\u00a0\u3000\u200b', max_size=45),
    st.from_regex(
        r"20[0-9]{2}-0[1-3]-[0-3][019][ T]0[0-9]:00:00(\.[0-9]{1,7})?(Z|\+00|\+08:00)?", fullmatch=True
    ),
    st.none(),
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(CELLS)
def test_a_large_batch_is_read_like_a_small_one(cell):
    for read in BULK_READERS:
        small, large = (read(pa.array([cell] * size, pa.string())) for size in (1, 200))
        assert small.values[0] == large.values[-1]
        assert (small.faults and small.faults[0]) == (large.faults and large.faults[-1])


def test_each_keyword_of_a_mixed_batch_is_read_as_it_is_alone():
    cells = ["red dress", None, " red", "  ", "", "[red]", "-red", "a-b", "红色", "!", "a " * 16, "a " * 21]
    cells += ["dress " * 19 + "x", "é" * 33, "a" * 201, "red +dress"]
    large = read_as_keywords(pa.array(cells * 10, pa.string()))
    for place, cell in enumerate(cells):
        alone = read_as_keywords(pa.array([cell], pa.string()))
        assert large.values[place] == alone.values[0], cell
        assert large.faults[place].as_py() == (alone.faults and alone.faults[0].as_py()), cell


def test_integers_of_every_length_are_spelled_as_python_spells_them():
    edges = [0, 2**63 - 1, *(10**power + step for power in range(1, 19) for step in (-1, 0, 1))]
    for values in (edges, [0], [9] * 5, [*edges, -1], [*edges, None]):
        spelled = spell_integers(pa.array([7, *values])[1:])
        spelled.validate(full=True)
        assert spelled.to_pylist() == [None if each is None else str(each) for each in values]


@given(st.lists(st.one_of(st.none(), st.text("abé\0", max_size=3)), min_size=1), st.integers(0, 3))
@settings(max_examples=100, derandomize=True, deadline=None)
def test_texts_are_told_apart_by_their_bytes(texts, skipped):
    found = made_of(pa.array(["é"] * skipped + texts + ["é"])[skipped:-1], b"ab").to_pylist()
    assert found == [None if each is None else set(each) <= set("ab") for each in texts]
