"""The other programs that a scenario needs, on loopback."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from adindex.stack import MysqlServer, RedisServer, Server
from tests.support.kafka import broker_cluster
from tests.support.s3 import Relay, S3Server, variables

# The scenarios share the cores. With shorter times, a starved quorum elects for ever, and admits no broker.
_PATIENT_QUORUM = {
    "broker.heartbeat.interval.ms": 3_000,
    "broker.session.timeout.ms": 9_000,
    "controller.quorum.fetch.timeout.ms": 6_000,
    "controller.quorum.election.timeout.ms": 3_000,
    "controller.quorum.request.timeout.ms": 6_000,
}


class _QuietRelay(Relay):
    def handle_error(self, request, client_address):
        """Its clients are killed in the middle of their requests."""


@contextmanager
def running_servers(folder, scenario):
    """By name. With a store in S3, every client is sent to the one named "relay"."""
    servers = {"redis": RedisServer(folder / "redis"), "mysql": MysqlServer(folder / "mysql")}
    brokers = broker_cluster(folder, scenario.brokers)
    for broker in brokers.values() if len(brokers) > 1 else ():
        broker.settings |= _PATIENT_QUORUM
    servers |= brokers
    if scenario.in_s3:
        servers["s3"] = S3Server(folder / "s3")
    with ExitStack() as running:
        for server in servers.values():
            running.callback(server.kill)
        with ThreadPoolExecutor(len(servers)) as threads:
            list(threads.map(Server.start, servers.values()))
        if scenario.in_s3:
            servers["relay"] = running.enter_context(_QuietRelay(servers["s3"]))
            running.callback(servers["relay"].shutdown)
            os.environ.update(variables(servers["relay"].address))
        yield servers
