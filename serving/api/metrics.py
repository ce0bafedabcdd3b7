"""Prometheus metrics. They are read when scraped, from the board, the store, the view and the job queue."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from adindex.batch.jobs import Jobs, Kind, State
from adindex.batch.status import Status, status
from adindex.core.config.settings import Config
from adindex.core.errors import AdindexError
from adindex.core.times import SECOND, now
from adindex.serving.api.board import BUCKETS, ROUTES, STATUS_CLASSES, Board
from adindex.serving.api.lanes import Lane

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

_STATUS_SECONDS = 3
_VIEW_COUNTERS = {
    "changes": "Events written to the view.",
    "repeats": "Events dropped as sure repeats.",
    "rejects": "Messages and events that could not be read or mapped.",
    "ignored": "Events for tables that are not configured.",
    "gaps": "Gaps recorded in the changes.",
}


def render(metrics: Iterable[Metric]) -> bytes:
    class Given(Collector):
        def collect(self) -> Iterable[Metric]:
            return metrics

    registry = CollectorRegistry()
    registry.register(Given())
    return generate_latest(registry)


def server_metrics(board: Board) -> Iterator[Metric]:
    """Of all the workers of one server."""
    yield CounterMetricFamily("adindex_lookups", "Lookups answered, alone or in lists.", board.lookups())
    yield CounterMetricFamily("adindex_empty_lookups", "Lookups that found no ad.", board.empty_lookups())
    requests = CounterMetricFamily("adindex_requests", "HTTP requests answered.", labels=["route", "status"])
    seconds = HistogramMetricFamily("adindex_request_seconds", "Time to answer.", labels=["route"])
    for route in ROUTES:
        counts = board.requests(route)
        for status_class, count in zip(STATUS_CLASSES, counts.by_status_class, strict=True):
            requests.add_metric([route, f"{status_class}xx"], count)
        buckets = zip([*map(str, BUCKETS), "+Inf"], itertools.accumulate(counts.by_bucket), strict=True)
        seconds.add_metric([route], list(buckets), counts.seconds)
    yield from (requests, seconds)

    workers = {str(number): gauges for number, gauges in enumerate(board.gauges())}
    ready = {number: each.alive and each.ready for number, each in workers.items()}
    yield _gauges("worker_ready", "1 if it is alive and answers lookups.", "worker", ready)
    for name, field, meaning in (
        ("worker_troubled", "troubled", "1 if it cannot follow the store or the view."),
        ("worker_version", "version", "The version that it serves."),
        ("lag_seconds", "lag_seconds", "How long ago it was last known to have every change."),
        ("overlay_rows", "overlay_rows", "Changed rows that it holds over its version."),
    ):
        values = {number: getattr(each, field) for number, each in workers.items() if ready[number]}
        yield _gauges(name, meaning, "worker", values)
    cpu = CounterMetricFamily("adindex_worker_cpu_seconds", "CPU time since it started.", labels=["worker"])
    for number, each in workers.items():
        cpu.add_metric([number], each.cpu_seconds)
    yield cpu


async def deployment_metrics(config: Config, lane: Lane) -> list[Metric]:
    """The same from every role. Gives up in time for the scrape, which matters most when something hangs."""
    try:
        async with asyncio.timeout(_STATUS_SECONDS):
            metrics = await lane.run(lambda: [*_status_metrics(status(config)), *_job_metrics(config)])
    except (AdindexError, OSError, TimeoutError):
        metrics = []
    return [*metrics, GaugeMetricFamily("adindex_status_up", "1 if the status came in time.", bool(metrics))]


def _status_metrics(found: Status) -> Iterator[Metric]:
    view = found.view
    has_view = found.kind is not None and view.problem is None
    for name, meaning, value in (
        ("version", "The current version.", found.version),
        ("version_age_seconds", "Time since it was published.", found.age_seconds),
        ("servable_ads", "Its ads that are active and not held.", found.servable_ads),
        ("median_bid_micros", "Its median bid.", found.median_bid_micros),
        ("rebuild_needed", "1 while a gap is open.", found.rebuild_needed),
        ("open_gaps", "Gaps that no snapshot is newer than.", len(found.gaps)),
        ("jobs_runner_up", "1 if an `adindex jobs` is alive.", found.jobs_running),
        ("view_up", "1 if the view can be read.", has_view),
        ("changes_waiting", "Changes not yet merged.", view.changes_waiting if has_view else None),
    ):
        if value is not None:
            yield GaugeMetricFamily(f"adindex_{name}", meaning, value)
    yield _gauges("rows", "The current version's rows.", "table", found.rows)
    yield _gauges("rejected_rows", "The current version's rejected rows.", "table", found.rejected)
    lags = {feed: max(0, now() - time) / SECOND for feed, time in view.complete_at.items()}
    yield _gauges("feed_lag_seconds", "How long ago the view last had all of a feed.", "feed", lags)
    if has_view:
        for name, meaning in _VIEW_COUNTERS.items():
            yield CounterMetricFamily(f"adindex_{name}", meaning, view.counters.get(name, 0))


def _job_metrics(config: Config) -> Iterator[Metric]:
    newest_first = Jobs(config).recent()
    counts = Counter((job.kind, job.state) for job in newest_first)
    jobs = GaugeMetricFamily("adindex_jobs", "Jobs in the queue and its history.", labels=["kind", "state"])
    for labels in itertools.product(get_args(Kind), get_args(State)):
        jobs.add_metric(labels, counts[labels])
    yield jobs
    last = {job.kind: job.state != "done" for job in reversed(newest_first) if job.is_finished}
    yield _gauges("last_job_failed", "1 if the last job to end failed or was refused.", "kind", last)


def _gauges(name: str, meaning: str, label: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"adindex_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
