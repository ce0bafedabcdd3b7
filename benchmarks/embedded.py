"""Lookups in this process, beside Tantivy.

The measure is wall time on one thread, from a lookup's fields to its result objects: reading the query and
the user, or making Tantivy's query from them, counts too.
"""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import adindex
from benchmarks.bench import CHECKED_SEARCH, Bench
from benchmarks.figures import Figure, Findings
from benchmarks.marketplace import GENDERS
from benchmarks.measuring import in_process, micros_per_lookup
from benchmarks.peers.agreement import check_agreement
from benchmarks.peers.documents import write_documents
from benchmarks.peers.tantivy import Tantivy
from benchmarks.workload import with_column

_TIMES_FASTER = 30
# Cities, interests, bands of age and genders.
_CITIES = 25
_SHAPE = (_CITIES, 20, 10, 2)
_AUDIENCES = math.prod(_SHAPE)


def search(bench: Bench) -> Findings:
    """A search lookup in process, beside Tantivy."""
    yield from _beside_tantivy(bench, "search", per_round=1_000)


def display(bench: Bench) -> Findings:
    """A display lookup in process, beside Tantivy."""
    yield from _beside_tantivy(bench, "display", per_round=150)


def narrow(bench: Bench) -> Findings:
    """A display lookup for which 1 ad in 10,000 qualifies, beside Tantivy."""
    if bench.tantivy:
        yield from _narrow(bench, "one rare interest", _rare_interest)
        yield from _narrow(bench, "four common attributes", _common_attributes)


def _beside_tantivy(bench: Bench, kind: str, per_round: int) -> Findings:
    if peer := bench.tantivy:
        contenders = [in_process(bench.index), in_process(peer)]
        ours, theirs = micros_per_lookup(contenders, bench.workload.lookups(kind), per_round)
        yield Figure(f"{kind.title()} lookup in process", ours, "µs", peer.name, theirs, _TIMES_FASTER)


def _narrow(bench: Bench, how: str, audience: Callable[[int], dict[str, Any]]) -> Findings:
    """Each ad group aims at one of 10,000 audiences, and each user is in one. There are no keywords."""
    rng = np.random.default_rng(3)
    groups, campaigns = bench.workload.table("ad_groups"), bench.workload.table("campaigns")
    # A campaign holds the city, as in the marketplace, so its groups' audiences must share that city.
    cities = groups["campaign_id"].to_numpy() % _CITIES
    numbers = rng.integers(0, _AUDIENCES // _CITIES, len(groups)) * _CITIES + cities
    campaign_rules = [_rule(audience(number % _CITIES), {"city"}) for number in campaigns["id"].to_pylist()]
    group_rules = [_rule(audience(number), {"gender", "age", "interest"}) for number in numbers.tolist()]
    workload = bench.workload.variant(
        bench.new_path(),
        campaigns=with_column(campaigns, "targeting", campaign_rules),
        ad_groups=with_column(groups, "targeting", group_rules),
        keywords=bench.workload.table("keywords").slice(0, 0),
    )
    lookups = [{"user": audience(number), "limit": 20} for number in rng.permutation(_AUDIENCES).tolist()]
    peer = Tantivy(bench.new_path())
    peer.build(write_documents(workload, bench.new_path()))
    with adindex.open(bench.build(workload)[0].file) as index:
        check_agreement(index, peer, lookups[-CHECKED_SEARCH:])
        ours, theirs = micros_per_lookup([in_process(index), in_process(peer)], lookups, per_round=500)
    yield Figure(f"Display lookup, 1 ad in 10,000 by {how}", ours, "µs", peer.name, theirs, _TIMES_FASTER)


def _rare_interest(number: int) -> dict[str, Any]:
    return {"interest": f"interest{number}"}


def _common_attributes(number: int) -> dict[str, Any]:
    city, interest, age, gender = np.unravel_index(number, _SHAPE, order="F")
    return {
        "city": f"city{city}",
        "interest": f"interest{interest}",
        "age": 20 + 5 * int(age),
        "gender": GENDERS[gender],
    }


def _rule(user: dict[str, Any], attributes: set[str]) -> str:
    """Targeting that admits only users like this one, as far as these attributes go."""
    return json.dumps(
        {
            name: {"min": value, "max": value + 4} if name == "age" else [value]
            for name, value in user.items()
            if name in attributes
        }
    )
