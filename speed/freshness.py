"""How fresh the view is known to be."""

from adindex.core.config.settings import Config
from adindex.speed import feeds
from adindex.speed.view import ViewState


def complete_at(state: ViewState, config: Config, read_at: int) -> int | None:
    """The last time at which the log up to `state.head` was known to hold every change of every feed.

    `read_at` is a time just before the state was read. None until each feed has caught up once.
    """
    topics = config.kafka.topics if config.kafka else []
    required = [feeds.BINLOG] if config.reads_binlog else []
    if config.kafka:
        for topic in (feeds.OWN_TOPIC, *topics):
            if topic not in state.partitions:
                return None
            required += state.partitions[topic]
    if any(feed not in state.complete_at for feed in required):
        return None
    # A connector, or a binlog reader that `up` does not start, counts from its first heartbeat.
    upstream = [feeds.heartbeat_feed(topic) for topic in topics]
    if config.mysql and not topics:
        upstream.append(feeds.BINLOG)
    return min([read_at, *(state.complete_at.get(feed, read_at) for feed in required + upstream)])
