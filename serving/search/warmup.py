"""Runs all the compiled code once, so that no lookup or change waits for Numba."""

import threading
from functools import cache

import pyarrow as pa

from adindex.core.config.tables import Mapping, TextRules
from adindex.core.index.index import Index
from adindex.core.index.jit.precompile import precompile, precompile_beside
from adindex.core.model.rows import row_schema
from adindex.serving.protocol.messages import Lookup
from adindex.serving.search.kernel.ad_objects import make_ads
from adindex.serving.search.kernel.candidates import read_candidates
from adindex.serving.search.kernel.json_writer import write_json
from adindex.serving.search.kernel.plain_query import encode_plain_query
from adindex.serving.search.kernel.plain_user import encode_plain_user
from adindex.serving.search.kernel.recent_ads import keep_ads, recall_ads
from adindex.serving.search.kernel.search import search
from adindex.serving.search.searcher import Searcher

_LOCK = threading.Lock()


def warm_up() -> None:
    """Compiles at the first call on a machine, and later only loads the cached code."""
    with _LOCK:
        _warm_up()


@cache
def _warm_up() -> None:
    precompile_beside(search, _compile_all_but_search)  # The two take about as long.
    searcher = _compile_all_but_search()
    searcher.search(Lookup(query="dress", user={"age": 30}), 0)
    searcher.search(Lookup(items=["1"]), 0)


def _compile_all_but_search() -> Searcher:
    for function in (
        encode_plain_query,
        encode_plain_user,
        read_candidates,
        write_json,
        make_ads,
        recall_ads,
        keep_ads,
    ):
        precompile(function)
    searcher = Searcher(Index.empty(Mapping({}, TextRules(), None)))
    for text in ("silk dress", "dress"):
        rows: dict[str, dict[str, object]] = {
            "campaigns": {"advertiser_id": "1", "kind": "search", "targeting": '[{"age":{"min":18.0}}]'},
            "ad_groups": {"campaign_id": "1", "default_bid_micros": 1},
            "ads": {"ad_group_id": "1"},
            "keywords": {"ad_group_id": "1", "text": text, "match_type": "broad"},
        }
        searcher.overlay(
            {
                table: pa.Table.from_pylist([{"id": "1", "active": True, **row}], row_schema(table))
                for table, row in rows.items()
            }
        )
    return searcher
