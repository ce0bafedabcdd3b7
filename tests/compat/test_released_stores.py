"""What each release stored still opens, gives the answers that it gave, and can be worked on."""

import base64
import json
import tarfile
from pathlib import Path

import pytest
from redis import Redis

from adindex.speed.ingest.envelope import Envelope, decode_envelope
from adindex.speed.view.increments import events_in, read_increment
from tests.support.processes import ADMIN, eventually
from tests.support.site import Site, ads_of

RELEASES = sorted(Path(__file__).parent.glob("format-*"))
TABLES_IN_FORMAT = {"format-1": 10, "format-2": 11}


class Released(Site):
    def __init__(self, archive, folder):
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
        super().__init__(folder)
        self.recorded = self.read("recorded.json")

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def assert_answers(self, lookup):
        assert lookup(after=self.recorded["token"]) is not None
        for answer in self.recorded["answers"]:
            assert lookup(**answer["lookup"]) == answer["ads"], answer["lookup"]

    def assert_opens(self):
        with self.open_index() as index:
            self.assert_answers(lambda **fields: ads_of(index.lookup(**fields)))

    def output_of(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def as_bytes(value):
    if isinstance(value, list):
        return [as_bytes(part) for part in value]
    return base64.b64decode(value) if isinstance(value, str) else value


def restore_redis(address, keys):
    with Redis.from_url(address, protocol=2) as client:
        for key, dumped in keys.items():
            client.delete(key)
            for member in as_bytes(dumped["value"]):
                match dumped["type"]:
                    case "hash":
                        client.hset(key, *member)
                    case "stream":
                        client.xadd(key, dict(member[1]), member[0])
                    case "list":
                        client.rpush(key, member)
                    case "zset":
                        client.zadd(key, dict([member]))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def test_there_is_a_frozen_store_of_each_released_format():
    assert [release.name for release in RELEASES] == list(TABLES_IN_FORMAT)


@pytest.mark.parametrize("first", ["open", "merge", "rollback", "build"])
def test_a_store_with_a_sqlite_view_keeps_its_answers_whatever_is_done_first(release, tmp_path, first):
    store = Released(release / "sqlite.tar.xz", tmp_path)
    steps = {
        "open": ["verify"],
        "merge": ["merge"],
        "rollback": ["rollback", "1"],
        "build": ["build", "--as-of", store.recorded["as_of"]],
    }
    if first == "open":
        store.assert_opens()
    store.output_of(*steps[first])
    store.assert_opens()


def test_a_released_store_needs_no_snapshot_and_keeps_its_jobs_and_versions(release, tmp_path):
    store = Released(release / "sqlite.tar.xz", tmp_path)
    for snapshot in tmp_path.glob("*.parquet"):
        snapshot.unlink()
    with store.server("up") as server:
        server.wait_until_ready()
        store.assert_answers(lambda **fields: server.lookup(**fields)["ads"])
        jobs = server.http.get("/v1/jobs", headers=ADMIN).raise_for_status().json()
        assert [job["kind"] for job in jobs[-4:]] == ["merge", "rollback", "rebuild", "merge"]
        assert server.run_job("rollbacks", version=2)["state"] == "done"
    store.assert_opens()
    kinds = [version["kind"] for version in json.loads(store.output_of("versions", "--json"))]
    assert kinds[:5] == ["full", "merge", "full", "rollback", "merge"]


def test_a_store_with_a_redis_view_keeps_its_answers(release, tmp_path, kafka, redis, monkeypatch):
    monkeypatch.setenv("KAFKA", kafka.address)
    monkeypatch.setenv("REDIS", redis.address)
    store = Released(release / "redis.tar.xz", tmp_path)
    restore_redis(redis.address, store.read("redis.json"))
    with store.server("up") as server:
        server.wait_until_ready()
        store.assert_answers(lambda **fields: server.lookup(**fields)["ads"])
        rebuild = {"as_of": store.recorded["as_of"], "force": True}
        for kinds, options in (("merges", {}), ("rollbacks", {"version": 1}), ("rebuilds", rebuild)):
            job = server.run_job(kinds, **options)
            assert job["state"] == "done", job
            eventually(lambda job=job: server.lookup()["version"] == job["version"])
            store.assert_answers(lambda **fields: server.lookup(**fields)["ads"])


def test_the_messages_that_a_release_left_in_its_topic_are_still_read(release, tmp_path):
    messages = as_bytes(Released(release / "redis.tar.xz", tmp_path).read("kafka.json")["messages"])
    events = [event for message in messages for event in decode_envelope(message).events]
    assert len(events) == len(messages) > 100
    assert len({event.table for event in events}) == TABLES_IN_FORMAT[release.name]
    assert {event.position.server_id for event in events} == {1}


def test_a_repeat_of_any_change_that_a_release_took_changes_no_answer(release, tmp_path):
    store = Released(release / "sqlite.tar.xz", tmp_path)
    kept = store.store.current().history.increments
    events = [
        event
        for increment in kept
        for event in events_in(read_increment(store.store, increment), increment.reach.time)
    ]
    events.sort(key=lambda event: -event.position.offset)
    with store.open_sink() as sink:
        sink.send(Envelope(events=events))
    assert store.status().view.counters["repeats"] > 10
    store.assert_opens()
