"""The speed layer on real Kafka, Redis and MariaDB: CPU for an event, and the delay until a lookup."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
from kafka import KafkaAdminClient

from adindex.core.config.loading import load_config
from adindex.core.deployment import Deployment
from adindex.speed.view.factory import open_view
from adindex.stack import Stack
from benchmarks import stream_load as load
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Findings
from benchmarks.last_release import NO_RELEASE, VERSION, released_environment

Environment = dict[str, str]

_PATIENCE_SECONDS = 180
_TABLES = """
[tables.campaigns]
snapshot = "mysql"
[tables.ad_groups]
snapshot = "mysql"
[tables.ads]
snapshot = "mysql"
[tables.keywords]
snapshot = "mysql"
columns = { active = "status = 'ENABLED'", bid_micros = "bid * 1000000" }
"""


def stream(bench: Bench) -> Findings:
    """The stream's CPU for a connector's event, beside an idle Faust agent and the last release."""
    events = max(bench.options.keywords // 10, 20_000)
    with Stack(bench.new_path()) as stack:
        _make_shop(stack, load.KEYWORDS)
        file = _deploy(stack, bench.new_path(), dict(os.environ), "backlog")
        load.fill_topic(stack.kafka.address, "backlog", events)
        baseline = [sys.executable, "-m", "benchmarks.stream_baseline", stack.kafka.address, "backlog"]
        plain = float(subprocess.run([*baseline, str(events // 4)], check=True, capture_output=True).stdout)
        worker, redis = _seconds_per_event(stack, file, dict(os.environ), events)
        if released := released_environment(bench):
            file = _deploy(stack, bench.new_path(), released, "older")
            load.fill_topic(stack.kafka.address, "older", events)
            before, redis_before = _seconds_per_event(stack, file, released, events)
            for name, now, then in (
                ("", worker, before),
                (" with Redis's", worker + redis, before + redis_before),
            ):
                yield Figure(f"CPU for an event{name}", now * 1e6, "µs", VERSION, then * 1e6, at_most=1)
    for name, seconds in (("from Kafka to Redis", worker), ("with Redis's own", worker + redis)):
        yield Figure(
            f"CPU for an event, {name}", seconds * 1e6, "µs", "plain Faust", 1e6 / plain, times_less=4
        )


def delay(bench: Bench) -> Findings:
    """From MySQL's commit or Kafka's acknowledgement to a lookup, at 2,000 changes a second."""
    if not (released := released_environment(bench)):
        yield NO_RELEASE
        return
    with Stack(bench.new_path()) as stack:
        _make_shop(stack, load.KEYWORDS)
        # The first round only warms the broker's JVM, which would else favour whichever side came later.
        _, ours, before = (
            _follow(stack, bench.new_path(), code, "mysql")[0]
            for code in (dict(os.environ), dict(os.environ), released)
        )
        by_kafka, _ = _follow(stack, bench.new_path(), dict(os.environ), "kafka")
    for rank in (50, 99):
        own, theirs = (float(np.percentile(each, rank)) * 1_000 for each in (ours, before))
        yield Figure(f"p{rank} from MySQL's commit", own, "ms", VERSION, theirs, at_most=0.5)
    p50, p99 = np.percentile(by_kafka, [50, 99]) * 1_000
    yield f"From Kafka's acknowledgement of a connector's event: p50 {p50:.0f} ms, p99 {p99:.0f} ms"


def binlog(bench: Bench) -> Findings:
    """The binlog reader on one UPDATE of a fifth of --keywords rows, with a pause behind it."""
    if not (released := released_environment(bench)):
        yield NO_RELEASE
        return
    rows = bench.options.keywords // 5
    with Stack(bench.new_path()) as stack:
        _make_shop(stack, rows)
        ([wait], cpu), ([wait_before], cpu_before) = (
            _follow(stack, bench.new_path(), code, "bulk") for code in (dict(os.environ), released)
        )
    yield Figure("The reader's CPU for a row", cpu / rows * 1e6, "µs", VERSION, cpu_before / rows * 1e6, 4)
    yield Figure(f"The wait of a change behind {rows:,} rows", wait, "s", VERSION, wait_before)


def _seconds_per_event(stack: Stack, file: Path, code: Environment, events: int) -> tuple[float, float]:
    """Of the stream's CPU, and of Redis's."""
    with (
        _role("stream", file, code) as role,
        closing(open_view(Deployment(load_config(file)))) as view,
    ):

        def sample_at(count: int) -> np.ndarray:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while (written := view.counters().get("changes", 0)) < count:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the stream wrote only {written} events")
                time.sleep(0.01)
            return np.array([written, _cpu(role), _cpu(psutil.Process(stack.redis.pid))])

        started = sample_at(1)
        written, worker, redis = sample_at(events) - started
        if rejects := view.rejects(1):
            raise AssertionError(f"the stream rejected its input: {rejects}")
    return float(worker / written), float(redis / written)


def _follow(stack: Stack, folder: Path, code: Environment, road: str) -> tuple[list[float], float]:
    """The delays in seconds of what stream_watcher.py sends, and the CPU of the role that reads it first."""
    topic = "live" if road == "kafka" else None
    with stack.mysql.connect(load.DATABASE) as connection:
        connection.query(f"UPDATE keywords SET bid = 0 WHERE id = {load.PROBE}")
    file = _deploy(stack, folder, code, topic)
    address = stack.kafka.address if topic else stack.mysql.address
    command = [sys.executable, "-m", "benchmarks.stream_watcher", file, road, address]
    with ExitStack() as running:
        reader = running.enter_context(_role("stream", file, code))
        if topic:
            # The lag of a connector's database is unknown until `jobs` watches its binlog.
            running.enter_context(_role("jobs", file, code))
        else:
            reader = running.enter_context(_role("binlog", file, code))
        watcher = running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, env=code))
        watcher.stdout.readline()
        started = _cpu(reader)
        return json.loads(watcher.stdout.readline()), _cpu(reader) - started


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def _make_shop(stack: Stack, keywords: int) -> None:
    statements = [
        f"CREATE DATABASE {load.DATABASE}",
        f"USE {load.DATABASE}",
        "CREATE TABLE campaigns (id INT PRIMARY KEY) SELECT 1 AS id, 1 AS advertiser_id",
        "CREATE TABLE ad_groups (id INT PRIMARY KEY) "
        f"SELECT seq AS id, 1 AS campaign_id FROM seq_0_to_{load.GROUPS}",
        "CREATE TABLE ads (id INT PRIMARY KEY) SELECT id, id AS ad_group_id FROM ad_groups",
        "CREATE TABLE keywords (id BIGINT PRIMARY KEY, ad_group_id BIGINT, text VARCHAR(200), "
        "match_type VARCHAR(10), status VARCHAR(10), bid DOUBLE)",
    ]
    rows = [tuple(load.keyword(keyword_id, 0).values()) for keyword_id in range(keywords)]
    with stack.mysql.connect() as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        cursor.executemany("INSERT INTO keywords VALUES (%s, %s, %s, %s, %s, %s)", rows)


def _deploy(stack: Stack, folder: Path, code: Environment, topic: str | None) -> Path:
    """A built index that follows a connector's topic, or else the binlog."""
    if topic:
        with KafkaAdminClient(bootstrap_servers=stack.kafka.address) as admin:
            admin.create_topics([topic], wait_for_metadata=True)
    folder.mkdir()
    file = folder / "adindex.toml"
    file.write_text(
        f'[mysql]\nurl = "{stack.mysql.address}/{load.DATABASE}"\n'
        f'[kafka]\nbrokers = "{stack.kafka.address}"\ntopics = {[topic] if topic else []}\n'
        f'[view]\nurl = "{stack.redis.address}"\n{_TABLES}'
    )
    subprocess.run(_command("build", file), env=code, capture_output=True, check=True)
    return file


@contextmanager
def _role(name: str, file: Path, code: Environment) -> Iterator[psutil.Process]:
    with subprocess.Popen(_command(name, file), env=code | {"ADINDEX_LOG_LEVEL": "warning"}) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def _command(name: str, file: Path) -> list[str]:
    return [sys.executable, "-m", "adindex", name, "--config", str(file)]
