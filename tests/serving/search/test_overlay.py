"""The index alone, through far more changes than a whole deployment has time for."""

import json
import random

import msgspec
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from adindex.core.index.files import Wear, map_files, write_files
from adindex.core.index.index import Index
from adindex.core.model.rows import row_schema
from adindex.core.model.tables import TABLES
from adindex.core.store.cutoff import winners
from adindex.core.store.manifest import Cutoff
from adindex.importer.mapping.event_mapper import Mapper
from adindex.importer.snapshot.pipeline import import_snapshots
from adindex.serving.protocol.messages import Lookup
from adindex.serving.search.searcher import Searcher
from adindex.speed.formats import parse_message
from adindex.speed.view.batch import map_events
from tests.support.events import event
from tests.support.random_world import RandomWorld
from tests.support.random_world.rows import for_reference
from tests.support.random_world.values import SIZES, SYNONYMS
from tests.support.reference import Reference
from tests.support.reference_words import Words
from tests.support.site import Site


def make_mapper(folder):
    config = (
        Site(folder, f"[text]\nsynonyms = {SYNONYMS}").model_snapshots({table: [] for table in SIZES}).config
    )
    return Mapper(import_snapshots(config, folder).mapping)


def mapped(mapper, changes):
    events = parse_message(json.dumps([event(*change) for change in changes]).encode(), "debezium", 0).events
    return {
        table: winners(table, rows, [Cutoff()], lambda ids, table=table: row_schema(table).empty_table())
        for table, rows in map_events(events, mapper).items()
    }


def stored_and_mapped_again(index, folder):
    arrays, _ = map_files(write_files(index.arrays, Wear(0), folder, {}, index.seal_in_steps()))
    return Searcher(Index(index.mapping, arrays))


def names_its_owner(table, row):
    """Who inherits a guard with no owner is the cutoff rule's business, and not the index's."""
    return row is None or not TABLES[table].owners or any(row[owner] for owner in TABLES[table].owners)


def test_version_plus_overlay_equals_the_reference(tmp_path_factory):
    mapper = make_mapper(tmp_path_factory.mktemp("mapping"))
    words, sizes = Words(SYNONYMS), []

    @settings(max_examples=15, derandomize=True, deadline=None, phases=[Phase.generate])
    @given(seed=st.integers(0, 2**32), scale=st.sampled_from([2, 4, 6]))
    def check(seed, scale):
        world = RandomWorld(random.Random(seed), scale)
        present = {table: {} for table in SIZES}
        changes = [(table, row["id"], row) for table, rows in world.tables().items() for row in rows]
        searcher = Searcher(Index.empty(mapper.mapping))
        for _ in range(12):
            changes = [change for change in changes if names_its_owner(change[0], change[2])]
            for table, row_id, row in changes:
                present[table].pop(row_id, None)
                present[table] |= {row_id: row} if row else {}
            searcher.overlay(mapped(mapper, changes))
            if world.chance(0.3):
                searcher = stored_and_mapped_again(searcher.index, tmp_path_factory.mktemp("index"))
            reference = Reference(
                {t: [for_reference(t, row) for row in rows.values()] for t, rows in present.items()},
                words=words,
            )
            for _ in range(25):
                fields = world.lookup()
                lookup = msgspec.convert(fields, Lookup)
                ads = msgspec.to_builtins(searcher.search(lookup, searcher.time_of(lookup)))
                assert ads == reference.lookup(**fields), fields
                sizes.append(len(ads))
            changes = [world.change(present) for _ in range(world.random.choice([1, 10, 40]) * scale)]

    check()
    assert sum(size > 1 for size in sizes) > len(sizes) / 5, "the worlds show too few ads to prove anything"


def test_a_keyword_matches_as_its_last_change_says_whichever_column_that_changed(tmp_path):
    mapper = make_mapper(tmp_path)
    searcher = Searcher(Index.empty(mapper.mapping))
    parents = {
        "advertisers": {},
        "campaigns": {"advertiser_id": "1"},
        "ad_groups": {"campaign_id": "1"},
        "ads": {"ad_group_id": "1"},
    }

    def write(table, row):
        blank = dict.fromkeys(column.name for column in TABLES[table].columns)
        searcher.overlay(mapped(mapper, [(table, "1", blank | {"id": "1", "active": True} | row)]))

    for table, row in parents.items():
        write(table, row)
    keyword = {"ad_group_id": "1", "text": "red dress", "match_type": "exact", "bid_micros": 5}
    queries = ["red dress", "dress red", "blue dress"]
    for change, bids in [
        ({}, [[5], [], []]),
        ({"bid_micros": 9}, [[9], [], []]),
        ({"bid_micros": 2**31 - 1}, [[2**31 - 1], [], []]),
        ({"bid_micros": 2**31}, [[2**31], [], []]),
        ({"bid_micros": 10**15}, [[10**15], [], []]),
        ({"match_type": "broad", "bid_micros": 9}, [[9], [9], []]),
        ({"active": False}, [[], [], []]),
        ({"active": True}, [[9], [9], []]),
        ({"text": "blue dress"}, [[], [], [9]]),
    ]:
        keyword |= change
        write("keywords", keyword)
        assert [[ad.bid_micros for ad in searcher.search(Lookup(query=each), 0)] for each in queries] == bids
