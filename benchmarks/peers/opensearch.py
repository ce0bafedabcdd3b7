"""OpenSearch: one shard and one segment, sorted by rank, collapsed by ad.

It loads over a connection for each core, with refreshes off and the translog not synced. A search is all
filters, counts no total, reads doc values and no source, and has its answer cut by `filter_path`. The
request cache is off and the filter cache stays on. The source is kept, since an update needs it.
"""

import itertools
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.client import Client, HttpError
from benchmarks.measuring import megabytes_on_disk, seconds_of
from benchmarks.peers.documents import TERM_FIELDS, Hit, filters
from benchmarks.peers.opensearch_server import OpenSearchServer

_DOCUMENTS_AT_ONCE = 10_000
_DEFINITION = {
    "settings": {
        "number_of_shards": 1,
        "number_of_replicas": 0,
        "refresh_interval": -1,
        "translog": {"durability": "async", "flush_threshold_size": "4gb"},
        "sort": {"field": "rank", "order": "asc"},
        "requests.cache.enable": False,
    },
    "mappings": {
        "dynamic": "strict",
        "properties": {
            **{field: {"type": "keyword", "doc_values": False} for field in (*TERM_FIELDS, "advertiser_id")},
            **{field: {"type": "long", "index": False} for field in Hit._fields},
            "rank": {"type": "long"},
        },
    },
}


class OpenSearch:
    name = "OpenSearch"

    def __init__(self, server: OpenSearchServer, client: Client, index: str = "ads") -> None:
        self.server, self._client, self._index = server, client, index
        self.search_path = f"/{index}/_search?filter_path=hits.hits.fields"

    def build(self, documents: Path) -> None:
        self._ask("PUT", "", _DEFINITION)
        with documents.open("rb") as lines:
            bodies = list(iter(lambda: _bulk_body(itertools.islice(lines, _DOCUMENTS_AT_ONCE)), b""))
        self.build_seconds = seconds_of(self._load, bodies)
        self.merge_seconds = seconds_of(self._ask, "POST", "/_forcemerge?max_num_segments=1")
        self._ask("POST", "/_refresh")
        self._ask("POST", "/_flush")
        totals = self._ask("GET", "/_stats/docs,segments")["_all"]["primaries"]
        self.documents, self.segments = totals["docs"]["count"], totals["segments"]["count"]
        (segment_folder,) = self.server.folder.glob("data/nodes/0/indices/*/0/index")
        self.megabytes, _ = megabytes_on_disk(segment_folder)

    def lookup(self, **lookup: Any) -> list[Hit]:
        answer = self._client.ask("POST", self.search_path, search_body(**lookup))
        hits = answer.get("hits", {}).get("hits", [])
        return [Hit(*(hit["fields"][field][0] for field in Hit._fields)) for hit in hits]

    @contextmanager
    def copy(self) -> Iterator["OpenSearch"]:
        """One that may be changed."""
        self._ask("PUT", "/_settings", {"blocks.write": True})
        settings = {"index.blocks.write": None, "index.number_of_replicas": 0}
        self._ask("POST", "/_clone/copy?wait_for_active_shards=1", {"settings": settings})
        try:
            yield OpenSearch(self.server, self._client, "copy")
        finally:
            self._client.ask("DELETE", "/copy")

    def pause_by_update(self, advertiser_id: str) -> None:
        """Changes the key of each document, so that nothing matches it until the change is undone."""
        self._change("update", advertiser_id, script="ctx._source.key = 'paused ' + ctx._source.key")

    def pause_by_delete(self, advertiser_id: str) -> None:
        self._change("delete", advertiser_id)

    def _change(self, verb: str, advertiser_id: str, **body: str) -> None:
        path = f"/_{verb}_by_query?refresh=true&scroll_size={_DOCUMENTS_AT_ONCE}"
        self._ask("POST", path, {"query": {"term": {"advertiser_id": advertiser_id}}, **body})

    def _load(self, bodies: list[bytes]) -> None:
        with ThreadPoolExecutor(os.cpu_count()) as senders:
            list(senders.map(self._send_bulk, bodies))
        self._ask("POST", "/_refresh")
        self._ask("POST", "/_flush")

    def _send_bulk(self, body: bytes) -> None:
        with Client(self.server.port) as client:
            errors = client.send("POST", f"/{self._index}/_bulk?filter_path=items.*.error", body)
        if json.loads(errors):
            raise HttpError(f"OpenSearch refused documents: {errors[:1_000].decode(errors='replace')}")

    def _ask(self, method: str, path: str, body: Any = None) -> Any:
        return self._client.ask(method, f"/{self._index}{path}", body)


def search_body(query: str | None = None, *, user: dict[str, Any], limit: int) -> dict[str, Any]:
    needed, barred = filters(query, user)
    clauses = [{"terms": {field: terms}} for field, terms in needed.items()]
    return {
        "size": limit,
        "query": {"bool": {"filter": clauses, "must_not": {"terms": {"barred": barred}}}},
        "sort": ["rank"],
        "collapse": {"field": "ad_id"},
        "track_total_hits": False,
        "stored_fields": "_none_",
        "docvalue_fields": Hit._fields,
    }


def _bulk_body(documents: Iterator[bytes]) -> bytes:
    return b"".join(b'{"index":{}}\n' + document for document in documents)
