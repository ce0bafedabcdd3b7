"""No peer is measured until it has returned the same ads as adindex.

The same means equal lists of ad id, keyword id and bid, in order. There is no tolerance.
"""

from typing import Any

from adindex.serving.embedded import AdIndex
from benchmarks.peers.documents import Hit
from benchmarks.workload import Lookups


class MismatchError(Exception):
    pass


def check_agreement(index: AdIndex, peer: Any, lookups: Lookups) -> None:
    compared = 0
    for lookup in lookups:
        ours = [
            Hit(int(ad.ad_id), int(ad.keyword_id or 0), ad.bid_micros) for ad in index.lookup(**lookup).ads
        ]
        if (theirs := peer.lookup(**lookup)) != ours:
            raise MismatchError(f"The answers to {lookup} differ.\nadindex: {ours}\n{peer.name}: {theirs}")
        compared += len(ours)
    if not compared:
        raise MismatchError(f"No lookup found an ad, so nothing was compared with {peer.name}.")
