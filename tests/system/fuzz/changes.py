"""A message takes the road from a feed to an answer. An exception on it would stop every server."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from adindex.core.config.loading import load_config
from adindex.core.index.index import Index
from adindex.core.store.cutoff import winners
from adindex.core.store.manifest import Cutoff
from adindex.importer.mapping.event_mapper import Mapper
from adindex.importer.snapshot.pipeline import import_snapshots
from adindex.serving.explain import examine
from adindex.serving.protocol.messages import Question
from adindex.serving.search.changed_rows import ChangedRows
from adindex.serving.search.searcher import Searcher
from adindex.speed.formats import FORMATS, parse_message
from adindex.speed.ingest.wrong_times import is_possible
from adindex.speed.view.batch import changes_of, decode_batch, encode_batch, map_events
from tests.support.events import event
from tests.support.site_folder import SiteFolder

NOW = 1_800_000_000_000_000
_DELIVERY = {
    "targeting": '{"age": {"min": 18}}',
    "schedule": '[{"from": "00:00", "to": "24:00"}]',
    "starts_at": "2020-01-01",
    "ends_at": "2090-01-01T00:00:00Z",
}
_ROWS = {
    "advertisers": {"timezone": "Asia/Shanghai"},
    "campaigns": {"advertiser_id": "1", "kind": "search", **_DELIVERY},
    "ad_groups": {"campaign_id": "1", "default_bid_micros": 5, "requires": '["age"]'},
    "items": {"attributes": '{"size": ["m"]}', "title": "Dress"},
    "keywords": {"ad_group_id": "1", "text": "red dress", "match_type": "broad", "bid_micros": 7},
    "negative_keywords": {"ad_group_id": "1", "text": "free", "match_type": "phrase"},
    "criteria": {"ad_group_id": "1", "attribute": "age", "value": "31", "negative": False},
    "scores": {"quality": 1.5},
    "holds": {"ad_id": "1", "reason": "budget", "expires_at": "2020-01-01"},
}
# Ads come from three sources: with a column of each type, from a text file, and with no types at all.
_TYPED = {
    "id": "1",
    "ad_group_id": "1",
    "item_id": "1",
    "attributes": {"size": "m"},
    "price": Decimal("1.25"),
    "stock": 3,
    "weight": 0.5,
    "fresh": True,
    "born": date(2027, 1, 4),
    "seen": datetime(2027, 1, 4),
    "sold": datetime(2027, 1, 4, tzinfo=UTC),
    "opens": time(9),
    "image": b"AAAA",
    "tags": ["a"],
    "extra": "{}",
}
_ADS = f"""
[[tables.ads]]
snapshot = "typed.parquet"
source = "typed"
types = {{ extra = "json", item_id = "json" }}
payload = {json.dumps(list(_TYPED)[4:])}

[[tables.ads]]
snapshot = "sheet.csv"
source = "sheet"
payload = ["stock", "weight"]

[[tables.ads]]
source = "untyped"
where = "stock > 0"
columns = {{ id = "'u' || id" }}
payload = ["extra"]
"""
_AD_ROWS = {
    "typed": msgspec.to_builtins(_TYPED) | {"item_id": '"1"'},
    "sheet": {"id": 2, "ad_group_id": 1, "stock": 3, "weight": 0.5},
    "untyped": {"id": 3, "ad_group_id": 1, "stock": 3, "extra": {"a": 1}, "attributes": {"size": "m"}},
}
EVENTS = [
    *(event(table, "1", row) for table, row in _ROWS.items()),
    *({"op": "u", "source": {"table": source}, "after": row} for source, row in _AD_ROWS.items()),
]
_QUESTION = Question(query="red dress", user={"age": 31}, limit=1_000, ad_id="1")


class Road:
    def __init__(self, folder):
        file = SiteFolder(folder, _ADS).model_snapshots({table: [] for table in _ROWS}).file
        pq.write_table(pa.Table.from_pylist([_TYPED]), folder / "typed.parquet")
        (folder / "sheet.csv").write_text("id,ad_group_id,stock,weight\n2,1,3,0.5\n")
        (folder / "rows").mkdir()
        self.mapper = Mapper(import_snapshots(load_config(file), folder / "rows").mapping)
        self._searcher = Searcher(Index.empty(self.mapper.mapping))
        self._rows = ChangedRows({})
        self._sound = self._winners(parse_message(json.dumps(EVENTS).encode(), "debezium", NOW).events)
        self._rows = self._rows.with_rows(self._sound)
        self._searcher.overlay(self._sound)
        assert len(self._searcher.search(_QUESTION, NOW)) == len(_AD_ROWS)

    def check(self, data):
        for format in FORMATS:
            self.follow(parse_message(data, format, NOW).events)
        self.follow(parse_message(None, "debezium", NOW, key=data).events)

    def follow(self, events):
        """Gives the rows that the events made, having served them and then taken them back."""
        if not events or not (changed := self._winners(events)):
            return {}
        self._searcher.overlay(changed)
        try:
            msgspec.json.encode(self._searcher.search(_QUESTION, NOW))
            msgspec.json.encode(examine(_QUESTION, NOW, self._rows.with_rows(changed), self.mapper.mapping))
        finally:
            self._searcher.overlay({table: _deleted(rows) for table, rows in changed.items()})
            self._searcher.overlay({table: self._sound[table] for table in changed})
        return changed

    def _winners(self, events):
        for each in events:  # As in the stream. By HTTP, an impossible time is refused.
            each.time = each.time if is_possible(each.time, NOW) else NOW
        batch = encode_batch(events, map_events(events, self.mapper), self.mapper.fingerprint, [], {})
        return {
            table: winners(table, changes, [Cutoff()], partial(self._rows.present, table))
            for table, changes in changes_of([decode_batch(batch)], self.mapper).items()
        }


def _deleted(rows):
    tombstones = [{"id": row_id, "active": False, "deleted": True} for row_id in set(rows["id"].to_pylist())]
    return pa.Table.from_pylist(tombstones, rows.schema)


def seeds():
    row = _AD_ROWS["typed"]
    names = {"born": "Date", "seen": "MicroTimestamp", "sold": "ZonedTimestamp", "opens": "MicroTime"}
    fields = [
        *({"field": field, "name": f"io.debezium.time.{name}"} for field, name in names.items()),
        {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "stock", "name": "io.debezium.data.Bits"},
        {"field": "weight", "type": "float"},
    ]
    counted = row | {"born": 20_000, "seen": NOW, "opens": 9, "price": "fQ==", "stock": "Aw=="}
    source = {"db": "ads", "table": "typed", "ts_ms": 1, "server_id": 1, "file": "bin.000001", "pos": 4}
    types = {"sold": "datetime", "image": "blob", "stock": "enum('1','2')", "extra": "set('{}')"}
    canal = {"table": "typed", "es": 1, "mysqlType": types, "data": [row | {"stock": "1"}]}
    documents = [
        *EVENTS,
        {
            "schema": {"fields": [{"field": "after", "fields": fields}]},
            "payload": {"op": "u", "source": source, "before": {"id": "9"}, "after": counted},
        },
        {"schema": {"name": "shop.ads.holds.Key", "fields": [{"field": "id"}]}, "payload": {"id": 1}},
        [event("criteria", "1", None), None, {"ts_ms": 1}, {"op": "t", "source": source}],
        {"ddl": "/* a */ TRUNCATE TABLE `ads`.`typed`", "databaseName": "ads", "source": source},
        {"type": "UPDATE", "old": [{"id": "9"}], **canal},
        {"type": "QUERY", "isDdl": False, "sql": "insert into typed values (1)"},
        {"type": "update", "table": "typed", "ts": 1, "position": "bin.1:4", "data": row, "old": {"id": 9}},
    ]
    return [json.dumps(document).encode() for document in documents]
