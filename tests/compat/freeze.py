"""Freezes what a release stores: `python -m tests.compat.freeze tests/compat/format-N`.

Run it with that release installed. It uses only commands and the HTTP API, and writes one archive for a
deployment with a SQLite view and one for a deployment with Kafka and Redis, each with its answers.
"""

import base64
import json
import os
import random
import sys
import tarfile
import tempfile
from pathlib import Path

import redis
from kafka import KafkaConsumer, TopicPartition

from adindex.core.times import HOUR, MINUTE, format_time, now
from adindex.stack import KafkaServer, RedisServer
from tests.support.events import event
from tests.support.random_world import RandomWorld
from tests.support.random_world.rows import for_reference
from tests.support.site_folder import SiteFolder

SETTINGS = 'max_rejected = 1\ntimezone = "Europe/Paris"\nshards = 2\nmerge_every = "1000d"\n'
STREAMS = '[kafka]\nbrokers = "${KAFKA}"\n[view]\nurl = "${REDIS}"\n'
# Words that any release reads alike, so that better word rules do not change the answers.
WORDS = ["red", "Red", "dress", "dresses", "silk", "the", "lamp", "lamps"]


class Recorder:
    def __init__(self, folder, settings, variables):
        self.folder, self.variables = folder, variables
        self.site = SiteFolder(folder, settings)
        self.world = RandomWorld(random.Random(1), words=WORDS)
        self.as_of = now() - 3 * HOUR
        self.binlog_position = 4

    def record(self):
        self.write_snapshots()
        built = self.site.run("build", "--as-of", format_time(self.as_of), **self.variables)
        assert built.returncode == 0, built.stderr
        with self.site.server("up", **self.variables) as server:
            server.wait_until_ready()
            self.change(server)
            self.run_job(server, "merges")
            self.change(server)
            self.write_snapshots()
            self.run_job(server, "rebuilds", as_of=format_time(self.as_of), force=True)
            self.change(server)
            self.run_job(server, "rollbacks")
            self.change(server)
            self.run_job(server, "merges")
            token = self.change(server)
            while server.lookup(after=token)["version"] != 5:
                pass
            lookups = [self.world.lookup() for _ in range(120)]
            answers = [{"lookup": each, "ads": server.lookup(**each)["ads"]} for each in lookups]
        # The snapshots of the build that is served, so that a rebuild gives the same answers.
        self.site.model_snapshots(self.first_tables)
        for log in self.folder.glob("server-*.log"):
            log.unlink()
        # The archive is committed, so it must not name a folder of this machine.
        registration = self.folder / ".adindex/registration.json"
        registration.write_text(registration.read_text().replace(str(self.folder), "/shop"))
        recorded = {"as_of": format_time(self.as_of), "token": token, "answers": answers}
        (self.folder / "recorded.json").write_text(json.dumps(recorded))

    def write_snapshots(self):
        tables = self.world.tables()
        self.first_tables = getattr(self, "first_tables", tables)
        self.site.model_snapshots(tables)

    def change(self, server):
        """Edits or deletes three rows of each table, from a binlog and with a column that nothing maps."""
        for table in [*self.world.sizes] * 3:
            row_id = self.world.some_id(table)
            row = None if self.world.chance(0.15) else self.world.row(table, row_id) | {"iban": "DE02"}
            if row and for_reference(table, row)["rejected"]:
                continue
            self.binlog_position += 100
            change = event(table, row_id, row, self.as_of + MINUTE + self.binlog_position * 10_000)
            change["source"] |= {"server_id": 1, "file": "binlog.000001", "pos": self.binlog_position}
            token = server.change([change])
        server.lookup(after=token)
        return token

    def run_job(self, server, kinds, **options):
        job = server.run_job(kinds, **options)
        assert job["state"] == "done", job


def as_text(value):
    """JSON has no bytes."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [as_text(part) for part in value]
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def dump_redis(address):
    """Plain values, since not every Redis can restore what another has dumped."""
    client = redis.Redis.from_url(address, protocol=2)
    readers = {
        "hash": client.hgetall,
        "stream": client.xrange,
        "list": lambda key: client.lrange(key, 0, -1),
        "zset": lambda key: client.zrange(key, 0, -1, withscores=True),
    }
    kinds = {key.decode(): client.type(key).decode() for key in client.scan_iter()}
    return {key: {"type": kind, "value": as_text(readers[kind](key))} for key, kind in kinds.items()}


def dump_kafka(address):
    consumer = KafkaConsumer(bootstrap_servers=address, enable_auto_commit=False)
    (topic,) = (name for name in consumer.topics() if name.startswith("adindex-"))
    partition, messages = TopicPartition(topic, 0), []
    consumer.assign([partition])
    consumer.seek_to_beginning()
    while consumer.position(partition) < consumer.end_offsets([partition])[partition]:
        messages += [record.value for record in consumer.poll(200).get(partition, [])]
    consumer.close()
    return {"topic": topic, "messages": as_text(messages)}


def archive(folder, path):
    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(path, "w:xz") as tar:
        tar.add(folder, ".", filter=anonymous)


def main(target):
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        local, shared = Path(scratch, "sqlite"), Path(scratch, "redis")
        Recorder(local, SETTINGS, {}).record()
        archive(local, target / "sqlite.tar.xz")
        broker, server = KafkaServer(Path(scratch, "broker")), RedisServer(Path(scratch, "server"))
        try:
            broker.start()
            server.start()
            variables = {"KAFKA": broker.address, "REDIS": server.address}
            os.environ.update(variables)
            Recorder(shared, SETTINGS + STREAMS, variables).record()
            (shared / "redis.json").write_text(json.dumps(dump_redis(server.address)))
            (shared / "kafka.json").write_text(json.dumps(dump_kafka(broker.address)))
        finally:
            broker.kill()
            server.kill()
        archive(shared, target / "redis.tar.xz")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
