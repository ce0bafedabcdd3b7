"""The shards of one version that this process serves, searched as one index."""

from collections.abc import Callable

import pyarrow as pa

from adindex.core.index.files import map_files
from adindex.core.index.index import Index
from adindex.core.index.shard_filter import share_of_changes
from adindex.core.store.manifest import Manifest
from adindex.core.store.store import Store
from adindex.serving.search.searcher import NO_TIME_LIMIT, Searcher


class ShardSet:
    def __init__(self, store: Store, manifest: Manifest, only: int | None, max_lookup_time: int) -> None:
        nanoseconds = min(max_lookup_time * 1_000, NO_TIME_LIMIT)
        self._searchers = {}
        for shard, files in enumerate(manifest.index):
            if only in (None, shard):
                arrays, _ = map_files({name: store.path(file) for name, file in files.items()})
                self._searchers[shard] = Searcher(Index(manifest.mapping, arrays), nanoseconds)
                self._searchers[shard].warm()
        first, *others = self._searchers.values()
        for other in others:
            first.include(other)
        self.arrays = first.index.arrays
        """Those that hold the last search's hits."""
        self.time_of, self.search, self.find_hits = first.time_of, first.search, first.find_hits
        self.ads_of_hits, self.json_of_hits = first.answers.to_objects, first.answers.to_json

    def all_arrays(self) -> list[object]:
        return [
            each.index.arrays[name] for each in self._searchers.values() for name in each.index.arrays.used
        ]

    def prepare(
        self, changed: dict[str, pa.Table], scores_of: Callable[[list[str]], pa.Table]
    ) -> dict[int, dict[str, pa.Table]]:
        """Each shard's share of some changes. It may read files, and lookups may go on meanwhile."""
        return {
            shard: share_of_changes(each.index, shard, changed, scores_of)
            for shard, each in self._searchers.items()
        }

    def overlay(self, shares: dict[int, dict[str, pa.Table]]) -> None:
        for shard, rows in shares.items():
            self._searchers[shard].overlay(rows)
