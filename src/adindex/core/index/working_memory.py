"""The arrays that each worker has for itself, and never stores: the overlay's postings, and a lookup's."""

from typing import Any

import numpy as np

from adindex.core.index.layout import record

# The numbers of a `Lookup` that the kernel reads, as `request[name]`. Each is i8 or f8, and 0 if absent.
LOOKUP_NUMBERS = {
    "limit": "i8",
    "max_per_item": "i8",
    "max_per_advertiser": "i8",
    "floor_micros": "i8",
    "min_relevance": "f8",
}

WORKING_MEMORY: dict[str, np.dtype[Any]] = {
    "overlay_codes": np.dtype("i8"),  # key << 32 | group
    "overlay_table": np.dtype("u4"),
    "overlay_postings": record(bound="f8", rank="i4", group="i4", node="i4"),
    "overlay_nodes": record(posting="i4", parent="i4", left="i4", right="i4"),
    "overlay_roots": np.dtype("i4"),  # by key
    "widening": np.dtype("f8"),  # one number, which score.py explains
    "shards": np.dtype("i8"),  # the addresses of the arrays that a lookup searches, beginning with these
    "timer": record(time_limit="i8", deadline="i8", work="i8"),  # one, which time_limit.py explains
    "request": record(  # one, which must begin with these numbers
        **LOOKUP_NUMBERS,
        at="i8",
        kind="i8",
        auction="i8",
        has_candidates="i8",
        optional_words="i8",  # The words that a keyword may have as optional are those from 1 to this.
        overflowed="?",  # Whether the lattice has outgrown its arrays.
        excludes_ads="?",  # Whether `ad_exclusions` has any mark of this lookup.
        mark="i8",  # counts the uses of `node_marks`
        serial="i8",  # counts lookups, so that the visits and counts below never need clearing
        # How much of the arrays with these names is in use.
        candidates="i8",
        edges="i8",
        spans="i8",
        matched="i8",
        negating="i8",
        queue="i8",
        covering_terms="i8",
        offers="i8",
        hits="i8",
        hit_doubles="i8",
        distinct_words="i8",
        words_needed="i8",  # to reach `min_relevance`
        # When the walk turns to the filter's index. See search.py.
        steps="i8",
        budget="i8",
        effort="i8",
        visits_in_a_row="i8",
        runner_up="f8",  # the score that sets the last hit's second price
    ),
    # The query's lattice. A pair of nodes is source << 31 | target.
    "edge_nodes": np.dtype("i8"),
    "edge_labels": np.dtype("i8"),
    "span_nodes": np.dtype("i8"),
    "span_labels": np.dtype("i8"),
    "node_marks": np.dtype("i8"),
    "walk_states": np.dtype("i8"),
    "query_labels": np.dtype("i8"),
    "matched": np.dtype("i8"),  # keys
    "matched_hints": np.dtype("u1"),  # see bids.py
    "negating": np.dtype("i8"),  # those of them that are matched without synonyms
    "next_labels": np.dtype("i8"),
    "user": np.dtype("i8"),  # an attribute set at 0
    "user_masks": np.dtype("i8"),  # see prechecks.py
    "user_facts": np.dtype("i8"),  # see eligibility.py
    "filter": np.dtype("i8"),  # a rule at 0
    "fields": np.dtype("u1"),  # a JSON object with the payload's wanted names, or nothing for all
    "covering_terms": np.dtype("i8"),  # a program for each of the query's distinct words
    "word_order": np.dtype("i8"),
    "term_keys": np.dtype("i8"),
    "candidates": record(start="i8", end="i8", hash="i8", relevance="f8"),
    "candidate_ids": np.dtype("u1"),
    "first_candidates": np.dtype("i4"),  # by level
    "next_candidates": np.dtype("i4"),
    "probes": record(string="i4", bucket="i4", symbol="i4", pending="i4"),  # see `find_many`
    "visits": record(group="i4", ad="i4", keyword="i4", start="i4", end="i4"),  # see scoring.py
    "excluded_items": np.dtype("i8"),
    "clock": record(offset="i8", latest="i8"),  # by zone
    "queue": record(bound="f8", tie="i8", place="i4", detail="i4"),
    "group_visits": np.dtype("i8"),
    "campaign_visits": record(judged="i8", opened="i8", passed="?", minute="i2", zone="i4"),
    "judged_hints": np.dtype("u1"),  # see eligibility.py
    "campaign_factors": record(serial="i8", factor="f8"),
    "item_visits": record(serial="i8", relevance="f8"),
    "ad_exclusions": np.dtype("i8"),
    "item_exclusions": np.dtype("i8"),
    "item_counts": record(serial="i8", count="i8"),
    "advertiser_counts": record(serial="i8", count="i8"),
    "offers": record(keyword="i4", bid="i8", relevance="f8"),  # for each ad that has been queued
    "hits": record(
        shard="i4",
        ad="i4",
        keyword="i4",
        advertiser="i4",
        bidder="i8",  # the same for one advertiser in every shard
        bid="i8",
        price="i8",
        relevance="f8",
        score="f8",
    ),
    "hit_doubles": np.dtype("f8"),  # each hit's quality, its score, and its relevance unless that is 1
    "answer": np.dtype("u1"),
    "python_objects": np.dtype("i8"),  # see ad_objects.py
    "made_texts": record(address="i8", object="i8"),
    # See recent_ads.py.
    "recent_ads": record(symbols="5i8", kept="i8", bid="i8", price="i8", quality="f8", score="f8"),
    "letter_pairs": np.dtype("i8"),  # see plain_query.py
}
