"""How fresh the view is known to be."""

import time

from adindex.core.config.settings import Config
from adindex.core.store.manifest import Manifest
from adindex.core.times import SECOND, Clock
from adindex.speed.view import feeds
from adindex.speed.view.interface import ViewState

CLOCK_SKEW = 5 * SECOND
"""A watermark that is further ahead than this was written by a wrong clock, and proves nothing."""


def watermark(state: ViewState, config: Config, read_at: int) -> int | None:
    """The last time at which the log up to `state.head` was known to hold every change of every feed.

    `read_at` is a time just before the state was read. None until each feed has caught up once, and while
    one is dated in the future.
    """
    topics = config.kafka.topics if config.kafka else []
    partitions = _partitions(state, config)
    if partitions is None:
        return None
    required = [*partitions, feeds.BINLOG] if config.reads_binlog else partitions
    if any(feed not in state.watermark for feed in required):
        return None
    # A connector, or a binlog reader that `up` does not start, counts from its first heartbeat.
    upstream = [feeds.heartbeat_feed(topic) for topic in topics]
    upstream += map(feeds.source_feed, partitions)
    if config.mysql and not topics:
        upstream.append(feeds.BINLOG)
    times = [read_at, *(state.watermark.get(feed, read_at) for feed in required + upstream)]
    return min(times) if max(times) <= read_at + CLOCK_SKEW else None


def served_watermark(state: ViewState, config: Config, read_at: int, built_from: int = 0) -> int | None:
    """What the lag counts from. What `jobs` finds in the binlog stands apart, as repairs wait for feeds.

    Where `jobs` is needed and has yet to report, nothing is known beyond the snapshots of `built_from`.
    """
    known = watermark(state, config, read_at)
    if known is None or config.mysql is None:
        return known
    found = [feeds.CASCADES, feeds.CONNECTOR] if config.watches_connector else [feeds.CASCADES]
    unreported = built_from if needs_jobs(state, config) else known
    return min(known, *(state.watermark.get(feed, unreported) for feed in found))


def needs_jobs(state: ViewState, config: Config) -> bool:
    """Whether rows may change with no sign in the feeds. Beside a connector, only `jobs` can tell."""
    unlogged_at = state.watermark.get(feeds.LATEST_UNLOGGED)
    return config.watches_connector or bool(unlogged_at and unlogged_at == state.watermark.get(feeds.BINLOG))


def oldest_snapshot(manifest: Manifest) -> int:
    times = (each.as_of or each.modified_at for cutoffs in manifest.cutoffs.values() for each in cutoffs)
    return min(filter(None, times), default=manifest.created_at)


class Lag:
    """The age of a follower's watermark. While that stands still the lag grows, whatever clocks do."""

    def __init__(self, config: Config, now: Clock, start: int, built_from: int = 0) -> None:
        self._config = config
        self._built_from = built_from
        self._now = now
        self._from_future: dict[str, int] = {}
        self._move_to(start, now(), steady_clock())

    @property
    def watermark(self) -> int:
        return self._last[0]

    def measure(self) -> int:
        """Every lookup asks, so this spares itself the calls of `steady_clock` and `max`."""
        watermark, by_steady_clock = self._last
        lag, steady_lag = self._now() - watermark, time.monotonic_ns() // 1_000 - by_steady_clock
        return lag if lag > steady_lag else steady_lag

    def update(self, state: ViewState, read_at: int, steady_at: int) -> bool:
        """Takes a state whose head has been reached, and says whether that has a watermark.

        `steady_at` is `read_at` by the steady clock, since the other may jump during the read.
        """
        known = served_watermark(state, self._config, read_at, self._built_from)
        if known is None:
            # Not `read_at`, as the read may have been slow. The times of changes may never move again.
            horizon = self._now() + CLOCK_SKEW
            ahead = ((feed, at) for feed, at in state.watermark.items() if at > horizon)
            self._from_future |= {feed: at for feed, at in ahead if not feed.startswith(feeds.LATEST_CHANGE)}
        # It may go back, as when a connector turns out to be in a backlog.
        elif known != self.watermark and self._from_future.items().isdisjoint(state.watermark.items()):
            self._move_to(known, read_at, steady_at)
        return known is not None

    def _move_to(self, watermark: int, at: int, steady_at: int) -> None:
        self._last = watermark, steady_at - max(at - watermark, 0)


def steady_clock() -> int:
    return time.monotonic_ns() // 1_000


def is_refilled(state: ViewState, config: Config, read_at: int) -> bool:
    """Whether the log up to `state.head` holds again all that it held when it was last lost."""
    # A loss takes the watermarks with it. So if a wrong clock has dated it, any that are there will do.
    lost_at = state.reset_at if state.reset_at <= read_at + CLOCK_SKEW else 1
    if config.kafka is None:
        return (watermark(state, config, read_at) or 0) >= lost_at
    # All of that came through Kafka. Waiting for a heartbeat too would let a database or a connector that
    # is down keep every other feed's pauses from being served.
    partitions = _partitions(state, config)
    if partitions is None:
        return not state.reset_at
    return all(state.watermark.get(feed, 0) >= lost_at for feed in partitions)


def kafka_watermark(state: ViewState, config: Config) -> int:
    """The log holds all that Kafka held at this time. 0 until every partition has been read once."""
    return min((state.watermark.get(feed, 0) for feed in _partitions(state, config) or []), default=0)


def _partitions(state: ViewState, config: Config) -> list[str] | None:
    """The feeds of every topic. None until a worker has looked for each."""
    topics = [feeds.OWN_TOPIC, *config.kafka.topics] if config.kafka else []
    if any(topic not in state.partitions for topic in topics):
        return None
    return [feed for topic in topics for feed in state.partitions[topic]]
