"""The hints that narrow a group's keywords never hide the one that bids most."""

import random

from adindex.core.config.tables import Mapping, TextRules
from adindex.core.index.index import Index
from adindex.serving.protocol.messages import Lookup
from adindex.serving.search.searcher import Searcher
from tests.support.index_rows import as_tables
from tests.support.reference import Reference

# More than there are hints, so that they must share.
TERMS = [f"term{number}" for number in range(1_500)]
SIZES = [1, 2, 10, 61, 62, 63, 64, 65, len(TERMS)]


def test_a_group_of_any_size_shows_its_best_match():
    rng, ids = random.Random(1), list(map(str, SIZES))
    own = {group: rng.sample(TERMS, int(group)) for group in ids}
    tables = {
        "campaigns": [{"id": "c", "advertiser_id": "v", "kind": "search"}],
        "ad_groups": [{"id": group, "campaign_id": "c"} for group in ids],
        "ads": [{"id": group, "ad_group_id": group} for group in ids],
        "keywords": [
            {"id": f"{group} {term}", "ad_group_id": group, "text": term, "match_type": "term"}
            | {"bid_micros": rng.randint(1, 5)}
            for group, terms in own.items()
            for term in terms
        ],
    }
    searcher, reference = Searcher(Index.empty(Mapping({}, TextRules(), None))), Reference(tables)
    searcher.overlay(as_tables(**tables))
    # Each keyword of the groups near the limit is asked for, and the hints' serial wraps round.
    for turn in range(300):
        terms = [each[turn % len(each)] for each in own.values()] + rng.sample(TERMS, rng.choice([0, 30]))
        found = [(ad.ad_id, ad.keyword_id) for ad in searcher.search(Lookup(terms=terms), 0)]
        assert found == [(ad["ad_id"], ad["keyword_id"]) for ad in reference.lookup(terms=terms)]
        assert len(found) == len(SIZES)
