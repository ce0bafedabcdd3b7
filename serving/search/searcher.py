"""Lookups on one or more shards: runs the kernel between the encoders of the request and of the answer."""

from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from time import time_ns
from typing import cast

import numpy as np
import pyarrow as pa

from adindex.core.errors import InputError
from adindex.core.index.files import touch_pages
from adindex.core.index.index import Index
from adindex.core.index.jit.precompile import precompile
from adindex.core.index.write.item_bounds import LEVELS
from adindex.core.index.write.prechecks import USER_MASKS
from adindex.core.times import MINUTE, now, read_zone, to_micros
from adindex.serving.protocol.messages import MAX_LIMIT, MAX_VALUES, Ad, Lookup, too_slow
from adindex.serving.search.answer_encoders import AnswerEncoders
from adindex.serving.search.clock import ZoneClocks
from adindex.serving.search.kernel.bids import MATCHED_HINTS
from adindex.serving.search.kernel.candidates import FOLLOWED_AT_ONCE
from adindex.serving.search.kernel.eligibility import JUDGED_HINTS, USER_FACTS
from adindex.serving.search.kernel.lattice import MAX_EDGES, MAX_SPANS
from adindex.serving.search.kernel.posting_lists import WIDENED_IN_A_ROW
from adindex.serving.search.kernel.search import search
from adindex.serving.search.kernel.time_limit import OUT_OF_TIME
from adindex.serving.search.request_encoder import RequestEncoder

# Two anchors for each of a user's values, and the terms.
_MAX_REPEATED_KEYS = 3 * MAX_VALUES
NO_TIME_LIMIT = 1 << 60


class Searcher:
    """Not safe between threads: lookups share working memory, and must not run during an overlay.

    That memory is sized by the limits on `Lookup`, so msgspec must have validated all but `items`.
    """

    def __init__(self, index: Index, nanoseconds: int = NO_TIME_LIMIT) -> None:
        """A lookup may use that much processor time."""
        self.index = index
        self._nanoseconds = nanoseconds
        self._arrays = index.arrays
        self._address = index.arrays.address
        self._requests = RequestEncoder(index)
        self.answers = AnswerEncoders(index.arrays)
        self._arrays.reserve("timer", 1)
        self._clocks = ZoneClocks(index)
        self._shards, self._clocks_of_all = [self._arrays], [self._clocks]
        self._arrays.replace("shards", np.array([self._arrays.address]))
        self._size_working_memory()

    def include(self, other: "Searcher") -> None:
        """Has every lookup search another shard too. That one's searcher is then only for overlays."""
        self._shards.append(other._arrays)
        self._clocks_of_all.append(other._clocks)
        self._requests.include(other._arrays)
        self._arrays.replace("shards", np.array([shard.address for shard in self._shards]))
        other._arrays.replace("timer", self._arrays["timer"])

    def warm(self) -> None:
        """Does now what the first lookups would otherwise wait for."""
        touch_pages(self._arrays)
        for name in ("group_visits", "campaign_visits"):
            self._arrays[name].view(np.uint8).fill(0)
        self.search(Lookup(), now())

    def overlay(self, rows: dict[str, pa.Table]) -> None:
        self.index.overlay(rows)
        self._clocks.notice_new_zones()
        self._size_working_memory()

    def search(self, lookup: Lookup, at: int) -> list[Ad]:
        return self.answers.to_objects(self.find_hits(lookup, at))

    def time_of(self, lookup: Lookup) -> int:
        at: datetime | None = lookup.at
        if at is None:
            return now()
        if not 1900 <= at.year < 9999:
            raise InputError(f"`at` is in the year {at.year}; it must be from 1900 to 9998.")
        return to_micros(
            at if at.tzinfo else at.replace(tzinfo=read_zone(self.index.mapping.timezone or "UTC"))
        )

    def find_hits(self, lookup: Lookup, at: int | None = None) -> int:
        """By default, `at` is the lookup's own time."""
        if at is None:
            at = time_ns() // 1_000 if lookup.at is None else self.time_of(lookup)
        strings, terms = self._requests.encode(lookup)
        minute = at // MINUTE
        for clocks in self._clocks_of_all:
            if minute != clocks.minute:
                clocks.set_minute(minute)
        if lookup.limit > MAX_LIMIT:  # as a top-k merge may ask
            self._reserve_hits(sum(shard.used["ads"] for shard in self._shards))
        count = self._search(self._address, lookup, strings, terms, at, self._nanoseconds)
        if count == OUT_OF_TIME:
            raise too_slow()
        return count

    @cached_property
    def _search(self) -> Callable[..., int]:
        """Not at once, so that the rest can be compiled beside it."""
        return cast(Callable[..., int], precompile(search))

    def _reserve_hits(self, count: int) -> None:
        self._arrays.reserve("hits", count)
        self._arrays.reserve("hit_doubles", 3 * count)

    def _size_working_memory(self) -> None:
        """Sizes the working memory for the worst lookup. Pages that none touches cost nothing."""
        used = self._arrays.used
        keys = used["key_codes"] + _MAX_REPEATED_KEYS
        for name, size in {
            **dict.fromkeys(("edge_nodes", "edge_labels"), MAX_EDGES),
            **dict.fromkeys(("span_nodes", "span_labels", "query_labels", "walk_states"), MAX_SPANS),
            "node_marks": 2 * MAX_EDGES,
            "matched": keys,
            "matched_hints": MATCHED_HINTS,
            "negating": keys,
            "next_labels": 2 * keys,
            "user": 1 + 2 * MAX_VALUES,
            "queue": 2 * keys + used["overlay_nodes"] + used["ads"],
            "user_masks": USER_MASKS,
            "user_facts": USER_FACTS,
            **dict.fromkeys(("candidates", "next_candidates"), MAX_VALUES),
            "first_candidates": LEVELS,
            "probes": FOLLOWED_AT_ONCE,
            "visits": used["ads"] + WIDENED_IN_A_ROW,
            "offers": used["ads"],
            "group_visits": used["ad_groups"],
            "campaign_visits": used["campaigns"],
            "judged_hints": JUDGED_HINTS,
            "campaign_factors": used["campaigns"],
            "item_visits": used["items"],
            "ad_exclusions": used["ads"],
            "item_exclusions": used["items"],
            "item_counts": used["items"],
            "advertiser_counts": used["advertisers"],
        }.items():
            self._arrays.reserve(name, size)
        self._reserve_hits(MAX_LIMIT)
