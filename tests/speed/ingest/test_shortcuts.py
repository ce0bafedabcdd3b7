"""The paths for usual messages and rows give exactly what the general ones do."""

import json
import random
from types import SimpleNamespace

from adindex.core.config.settings import Config
from adindex.core.config.tables import Block
from adindex.core.times import HOUR, MILLISECOND, now
from adindex.importer.mapping import event_values
from adindex.importer.mapping.evaluator import Evaluator
from adindex.importer.mapping.event_rows import EventRowMapper
from adindex.importer.mapping.values import column, keywords
from adindex.speed.ingest.batch_builder import BatchBuilder, Rules
from adindex.speed.ingest.kept_columns import KeptColumns
from adindex.speed.kafka import connector_partition
from adindex.speed.kafka.cluster import Partition
from tests.support.mapping import mapper_of

NOW = now()
BLOCK = Block(columns={"active": "status = 'ON'", "bid_micros": "bid * 1000000", "text": "trim(text)"})
SCHEMA = {"id": "BIGINT", "ad_group_id": "BIGINT", "text": "VARCHAR", "status": "VARCHAR", "bid": "DOUBLE"}
ODD_COLUMNS = {
    "id": [None, 99, "7", 1.5],
    "ID": [3],
    "secret": ["x"],
    'a"b': [1],
    "bid": [None, "high", 2, 1e300, -0.5, []],
    "status": [None, "", 1],
    "text": [None, "[exact] ", "-no ", ""],
}
ODD_SOURCES = {
    "table": [None, "", "orders", "keywords_heartbeat"],
    "db": [None, "other"],
    "ts_ms": [None, 0, -5, 1, 2**62, (NOW + HOUR) // MILLISECOND, (NOW - HOUR) // MILLISECOND],
    "snapshot": ["true", True, False, None],
    "server_id": [None, 0, -1],
    "file": [None, "", "binlog", "binlog.000002", "binlog.-1", "binlog.99999999999"],
    "pos": [None, 0],
    "connector": [None, "postgresql", "mariadb"],
}
ODD_EVENTS = {"op": [None, "r", "t", "x"], "before": [None, {}, 3], "after": [None, {}, []], "ddl": ["x"]}
ODD_VALUES = [None, b"null", b"", b"[]", b"{", b'{"ts_ms": 1}']


def random_records(choose, oddness):
    def spoiled(fields, odd):
        if choose.random() < oddness:
            name = choose.choice(list(odd))
            fields = fields | {name: choose.choice(odd[name])}
        return dict(list(fields.items())[choose.random() < oddness / 3 :])

    for offset in range(60):
        row = {"id": choose.randrange(9), "ad_group_id": 1, "text": "red ", "match_type": "broad"}
        before, after = (
            spoiled(
                row | {"status": choose.choice(["ON", "OFF"]), "bid": choose.randrange(9) / 4}, ODD_COLUMNS
            )
            for _ in range(2)
        )
        sent = NOW // MILLISECOND + 100 * offset
        source = {"connector": "mysql", "db": "shop", "table": "keywords", "ts_ms": sent, "snapshot": "false"}
        source = spoiled(source | {"server_id": 1, "file": "binlog.000001", "pos": 4 + offset}, ODD_SOURCES)
        event = {"op": choose.choice("uuucd"), "before": before, "after": after, "source": source}
        event = spoiled(event, ODD_EVENTS)
        value = json.dumps({"schema": None, "payload": event} if choose.random() < 0.2 else event).encode()
        record = {"offset": offset, "key": b'{"id": %d}' % row["id"], "value": value, "timestamp": sent}
        odd = {"value": ODD_VALUES, "timestamp": [None, -1, sent + 9_000, sent + 10**9]}
        yield SimpleNamespace(**record | spoiled(record, odd))


def outcomes():
    mapper = mapper_of("keywords", BLOCK, schema=SCHEMA)
    config = Config(file="adindex.toml", tables={"keywords": [BLOCK]})
    rules = Rules(config, None, mapper, KeptColumns(mapper.mapping, [("keywords", BLOCK)]))
    for seed in range(120):
        builder = BatchBuilder(rules)
        connector = connector_partition.ConnectorPartition(Partition("a.shop.keywords", 0), "debezium", None)
        connector.take(builder, list(random_records(random.Random(seed), (0, 0.004, 0.1)[seed % 3])), NOW)
        builder.map()
        changes = {table: rows.to_pylist() for table, rows in builder.changes.items()}
        yield vars(builder) | {"rules": None, "changes": changes} | vars(connector)


def test_whole_batches_give_what_one_event_at_a_time_gives(monkeypatch):
    quick = list(outcomes())
    make_evaluator = Evaluator.__init__
    monkeypatch.setattr(connector_partition, "read_row_changes", lambda texts, _: [None] * len(texts))
    for module in (column, event_values, keywords):
        monkeypatch.setattr(module, "FEW_ROWS", 0)
    monkeypatch.setattr(Rules, "keeps_whole", lambda *_: False)
    monkeypatch.setattr(EventRowMapper, "_like_images", lambda *_: None)
    monkeypatch.setattr(Evaluator, "__init__", lambda *given: make_evaluator(*given[:-1], for_events=False))
    for found, expected in zip(quick, outcomes(), strict=True):
        assert found == expected
