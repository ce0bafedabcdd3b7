"""Awkward cases, each beside the ordinary one. Lookups are timed in process, taking turns.

A case falls off a cliff if it costs over ten times the ordinary one: for each ad returned or each word
of the query, where it asks for that much more.
"""

import csv
import statistics
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import adindex
from adindex.serving.embedded import AdIndex
from adindex.serving.protocol.messages import MAX_LIMIT, MAX_QUERY_WORDS
from benchmarks.bench import RUNS, Bench
from benchmarks.changes import event
from benchmarks.figures import Figure, Findings
from benchmarks.marketplace import CENT, MATCH_TYPES, MODIFIERS, NOUNS, WORDS, Marketplace
from benchmarks.measuring import ROUNDS, in_process, micros_per_lookup, seconds_of
from benchmarks.sites import start_up_seconds
from benchmarks.workload import Lookups, Workload, with_column

_CLIFF = 10
ORDINARY = "an ordinary lookup"
_GROUP_KEYWORDS, _GROUP_ADS, _GROUP_ID = 20_000, 1_000, 2_000_000_000
_WANDS = Path(__file__).resolve().parents[2] / "shared/samples/queries/wands/query.csv"


def large_limit(bench: Bench) -> Findings:
    """`limit` 10,000."""
    for kind, per_round in (("search", 100), ("display", 20)):
        ordinary = bench.workload.lookups(kind)[: (ROUNDS + 1) * per_round]
        large = [lookup | {"limit": MAX_LIMIT} for lookup in ordinary]
        ours, usual = _beside_ordinary(bench, bench.index, large, kind)
        ads, usual_ads = _mean_ads(bench.index, large), _mean_ads(bench.index, ordinary)
        measure = f"{kind.title()} lookup with limit {MAX_LIMIT:,}"
        yield f"{measure}: {ours:,.0f} µs for {ads:,.0f} ads on average."
        yield Figure(f"{measure}, for each ad", ours / ads, "µs", ORDINARY, usual / usual_ads, at_most=_CLIFF)


def long_lookups(bench: Bench) -> Lookups:
    market = Marketplace(seed=4)

    def query() -> str:
        drawn = np.column_stack([NOUNS + market.skewed(MODIFIERS, 200), market.skewed(NOUNS, 200)])
        return " ".join(list(dict.fromkeys(WORDS[word] for word in drawn.flat))[:MAX_QUERY_WORDS])

    return [each | {"query": query()} for each in bench.workload.lookups("search")[:600]]


def long_query(bench: Bench) -> Findings:
    """A query of 64 popular words."""
    ours, usual = _beside_ordinary(bench, bench.index, long_lookups(bench))
    usual /= statistics.mean(len(lookup["query"].split()) for lookup in bench.workload.lookups("search"))
    measure = f"A query of {MAX_QUERY_WORDS} words"
    yield f"{measure}: {ours:,.0f} µs."
    yield Figure(f"{measure}, for each word", ours / MAX_QUERY_WORDS, "µs", ORDINARY, usual, at_most=_CLIFF)


def large_group(bench: Bench) -> Findings:
    """An ad group with 20,000 keywords and 1,000 ads, which outbids the rest."""
    site, (events, texts) = bench.copy_of_site(), _large_group()
    lookups = [
        each | {"query": text}
        for each, text in zip(bench.workload.lookups("search"), texts[:1_800], strict=False)
    ]
    measure = f"Lookup that meets a group of {_GROUP_KEYWORDS:,} keywords and {_GROUP_ADS:,} ads"
    with adindex.open(site.file) as index:
        site.submit_and_wait(events, index)
        ours, usual = _beside_ordinary(bench, index, lookups)
    yield Figure(f"{measure}, waiting", ours, "µs", ORDINARY, usual, at_most=_CLIFF)
    site.run("merge")
    with adindex.open(site.file) as index:
        ours, usual = _beside_ordinary(bench, index, lookups)
        yield Figure(f"{measure}, merged", ours, "µs", ORDINARY, usual, at_most=_CLIFF)

        def raise_score(ad_id: int, quality: float) -> float:
            return (
                seconds_of(site.submit_and_wait, [event("scores", {"id": ad_id, "quality": quality})], index)
                * 1e3
            )

        runs = [(raise_score(_GROUP_ID + turn, 2 + turn), raise_score(1 + turn, 2)) for turn in range(ROUNDS)]
    ours, usual = np.median(runs, axis=0).tolist()
    yield Figure(
        "Raising a score in that group, until visible", ours, "ms", "in another", usual, at_most=_CLIFF
    )


def same_bid(bench: Bench) -> Findings:
    """Every keyword and group with one and the same bid, and no scores, so that all ads tie."""
    keywords, groups = bench.workload.table("keywords"), bench.workload.table("ad_groups")
    workload = bench.workload.variant(
        bench.new_path(),
        keywords=with_column(keywords, "bid_micros", np.full(len(keywords), 50 * CENT)),
        ad_groups=with_column(groups, "default_bid_micros", np.full(len(groups), 50 * CENT)),
        scores=bench.workload.table("scores").slice(0, 0),
    )
    site, seconds = bench.build(workload)
    yield Figure(
        "Full build when all ads tie", seconds, "s", "an ordinary build", bench.first_build[1], at_most=_CLIFF
    )
    with adindex.open(site.file) as index:
        for kind in ("search", "display"):
            ours, usual = _beside_ordinary(bench, index, workload.lookups(kind)[:3_000], kind)
            yield Figure(
                f"{kind.title()} lookup when all ads tie", ours, "µs", ORDINARY, usual, at_most=_CLIFF
            )


def start_up(bench: Bench) -> Findings:
    """From the start of `adindex serve` until it is ready."""
    runs = [(start_up_seconds(bench.site), start_up_seconds(bench.tiny_site)) for _ in range(RUNS)]
    ours, tiny = np.median(runs, axis=0).tolist()
    yield Figure("Start-up", ours, "s", "with a tiny index", tiny, at_most=_CLIFF)


def wands_case(bench: Bench) -> tuple[Workload, Lookups] | None:
    """None if the queries are not at hand."""
    if not _WANDS.exists():
        return None
    with _WANDS.open(encoding="utf-8") as lines:
        queries = [row["query"] for row in csv.DictReader(lines, delimiter="\t")]
    tables = {name: bench.workload.table(name) for name in ("keywords", "negative_keywords")}
    redrawn = {
        name: with_column(rows, "text", _drawn_from(queries, len(rows))) for name, rows in tables.items()
    }
    # Each round has every query, for other users.
    lookups = [
        each | {"query": query}
        for each, query in zip(bench.workload.lookups("search"), queries * (ROUNDS + 1), strict=False)
    ]
    return bench.workload.variant(bench.new_path(), **redrawn), lookups


def wands(bench: Bench) -> Findings:
    """The real queries of Wayfair's WANDS, against keywords drawn from their words."""
    if not (case := wands_case(bench)):
        yield f"Skipped: WANDS's queries are not at {_WANDS}."
        return
    workload, lookups = case
    queries = [lookup["query"] for lookup in lookups[: len(lookups) // (ROUNDS + 1)]]
    with adindex.open(bench.build(workload)[0].file) as index:
        ours, usual = _beside_ordinary(bench, index, lookups)
        yield Figure(f"{len(queries)} real queries", ours, "µs", ORDINARY, usual, at_most=_CLIFF)
        each = np.median(
            np.reshape([in_process(index)([lookup]) for lookup in lookups], (-1, len(queries))), axis=0
        )
        yield Figure(
            f"The slowest, {queries[each.argmax()]!r}", float(each.max()) * 1e6, "µs", ORDINARY, usual
        )
        yield f"They return {_mean_ads(index, lookups):.1f} ads on average."


def _beside_ordinary(bench: Bench, index: AdIndex, lookups: Lookups, kind: str = "search") -> list[float]:
    """Microseconds for one of these lookups on this index, and for a standard one on the standard index."""
    pairs = list(zip(lookups, bench.workload.lookups(kind), strict=False))
    contenders = [
        lambda turn: in_process(index)([awkward for awkward, _ in turn]),
        lambda turn: in_process(bench.index)([ordinary for _, ordinary in turn]),
    ]
    return micros_per_lookup(contenders, pairs, len(pairs) // (ROUNDS + 1))


def _mean_ads(index: AdIndex, lookups: Lookups) -> float:
    return statistics.mean(len(index.lookup(**lookup).ads) for lookup in lookups)


def _large_group() -> tuple[list[dict], list[str]]:
    """The events that make it, and its keywords' texts."""
    market = Marketplace(seed=5)
    texts = market.phrases(market.skewed(NOUNS, _GROUP_KEYWORDS), [0.12, 0.53, 0.28, 0.07]).to_pylist()
    row = {"id": _GROUP_ID, "active": True}
    events = [
        event("campaigns", row | {"advertiser_id": 1, "kind": "search", "targeting": None}),
        event("ad_groups", row | {"campaign_id": _GROUP_ID, "default_bid_micros": CENT, "targeting": None}),
    ]
    for number in range(_GROUP_ADS):
        child = {"id": _GROUP_ID + number, "active": True, "ad_group_id": _GROUP_ID}
        events.append(event("ads", child | {"title": texts[number]}))
        events.append(event("scores", {"id": child["id"], "quality": market.rng.uniform(0.3, 1.7)}))
    for number, (text, bid) in enumerate(zip(texts, market.bids(len(texts)).tolist(), strict=True)):
        child = {"id": _GROUP_ID + number, "active": True, "ad_group_id": _GROUP_ID}
        keyword = {"text": text, "match_type": MATCH_TYPES[number % 3], "bid_micros": bid * 20}
        events.append(event("keywords", child | keyword))
    return events, texts


def _drawn_from(queries: list[str], size: int) -> pa.Array:
    """Runs of one to three words of a query. Half get any other word in front."""
    rng, split = np.random.default_rng(6), [query.split() for query in queries]
    words = pa.array([word for query in split for word in query if word.isalnum()])
    runs = pa.array(
        run
        for query in split
        for length in (1, 2, 3)
        for start in range(len(query) - length + 1)
        if (run := " ".join(query[start : start + length]))[0].isalnum()
    )
    fronts = words.take(pa.array(rng.integers(0, len(words), size), mask=rng.random(size) < 0.5))
    return pc.binary_join_element_wise(
        fronts, runs.take(rng.integers(0, len(runs), size)), " ", null_handling="skip"
    )
