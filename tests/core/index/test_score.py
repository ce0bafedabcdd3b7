"""The early stop is exact only while the postings' bounds are at least every `score`."""

import json
import math
from itertools import product

import numpy as np
import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from adindex.core.config.tables import Mapping, TextRules
from adindex.core.index.index import Index
from adindex.core.index.jit import compiled
from adindex.core.index.packing import NO_BID
from adindex.core.index.score import ad_bound, adjusted_bid, bid_of, quality_of, score, upper_bound
from adindex.core.index.structures.keyword_fields import keyword_bid
from adindex.core.index.structures.symbols import all_symbols
from adindex.core.model.adjustments import canonical_adjustments
from adindex.core.model.rows import row_schema
from adindex.core.model.tables import MAX_MICROS, MAX_QUALITY

IDS = st.sampled_from("ab")
BIDS = st.none() | st.integers(0, 3) | st.integers(0, MAX_MICROS)
FACTORS = st.lists(st.sampled_from([0.5, 1.3, 1.5, 10]) | st.floats(0, 10), max_size=2)
COLUMNS = {
    "campaigns": {"advertiser_id": IDS, "kind": st.just("any"), "factors": FACTORS},
    "ad_groups": {
        "campaign_id": IDS,
        "default_bid_micros": BIDS,
        "factors": FACTORS,
        "auto_match": st.booleans(),
    },
    "items": {"search_text": st.sampled_from(["red", "silk"])},
    "ads": {"ad_group_id": IDS, "item_id": IDS},
    "keywords": {
        "ad_group_id": IDS,
        "text": st.just("a"),
        "match_type": st.just("exact"),
        "bid_micros": BIDS,
    },
    "scores": {"quality": st.floats(0, 2) | st.floats(0, MAX_QUALITY)},
}
CHANGES = st.one_of(
    st.tuples(
        st.just(table),
        st.fixed_dictionaries({"id": IDS, "active": st.sampled_from([True, True, True, False]), **columns}),
    )
    for table, columns in COLUMNS.items()
)
# A bid of one micro doubles when its factor rises by half.
ROUNDED_UP = [
    ("ad_groups", {"id": "a", "active": True, "campaign_id": "a", "default_bid_micros": 1}),
    ("ads", {"id": "a", "active": True, "ad_group_id": "a"}),
    ("campaigns", {"id": "a", "active": True, "advertiser_id": "a", "factors": [1.5]}),
]


@compiled
def score_and_bound(arrays, ad, keyword, factors, out):
    """Relevance is at most 1."""
    group = arrays.ad_groups[arrays.ads[ad]["group"]]
    bid = adjusted_bid(bid_of(arrays, group, keyword), factors[0], factors[1])
    own_bid = keyword_bid(arrays, keyword) if keyword else NO_BID
    bound = upper_bound(group, own_bid)
    # The ad's own bound must hold too, both as an item's posting has it and as a candidate does.
    unadjusted = bid_of(arrays, group, keyword)
    least_bid = unadjusted if keyword else min(unadjusted, group["posted_bid"])
    tightest = min(bound, ad_bound(group, arrays.ads[ad], least_bid))
    out[0], out[1] = score(bid, quality_of(arrays.ads[ad]), 1.0), tightest


def products(factors):
    """What each choice of passing adjustments gives."""
    return [math.prod(chosen, start=1.0) for chosen in product(*((1.0, each) for each in factors))]


def scores_and_bounds(arrays, factors):
    """For each ad in a group, with no keyword and with each of the group's, and for every user."""
    campaign_ids, group_ids = (
        all_symbols(arrays, name).to_pylist() for name in ("campaign_ids", "ad_group_ids")
    )
    for ad in np.flatnonzero(arrays.filled("ads")["group"]).tolist():
        group, item = arrays.ads[ad]["group"], arrays.items[arrays.ads[ad]["item"]]
        campaign = arrays.ad_groups[group]["campaign"]
        widening = arrays.widening[0] if arrays.campaigns[campaign]["outgrown"] else 1
        for keyword, *passing in product(
            [0, *np.flatnonzero(arrays.filled("keywords")["group"] == group).tolist()],
            products(factors.get(("campaigns", campaign_ids[campaign]), [])),
            products(factors.get(("ad_groups", group_ids[group]), [])),
        ):
            score_and_bound(arrays, ad, keyword, np.array(passing), out := np.empty(2))
            found, bound = out.tolist()
            yield "widened" if widening > 1 else "group", found, bound * widening
            if not keyword and item["terms"] and arrays.ad_groups[group]["auto_match"]:
                yield "item", found, item["posted_bound"] * widening


def test_no_score_passes_its_bound_in_an_overlay_or_a_version():
    positive = []

    def check_all(index, factors):
        for kind, found, bound in scores_and_bounds(index.arrays, factors):
            assert found <= bound, kind
            positive.extend([kind] * (found > 0))

    @settings(max_examples=100, derandomize=True, deadline=None)
    @given(st.lists(CHANGES, min_size=15, max_size=30))
    @example(ROUNDED_UP)
    def check(changes):
        index, factors = Index.empty(Mapping({}, TextRules(), None)), {}
        for step, (table, row) in enumerate(changes):
            listed = factors[table, row["id"]] = row.get("factors", [])
            text = canonical_adjustments(json.dumps([{"when": {}, "factor": each} for each in listed]))
            index.overlay({table: pa.Table.from_pylist([row | {"bid_adjustments": text}], row_schema(table))})
            check_all(index, factors)
            if step % 10 == 9:
                index.seal()
                check_all(index, factors)

    check()
    assert min(map(positive.count, ("group", "widened", "item"))) > 50, "too few ads scored to prove anything"
