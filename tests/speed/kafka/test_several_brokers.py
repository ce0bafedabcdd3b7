"""The binlog reader on three brokers, while its topic's leader changes."""

import os
import secrets
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest
from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import UnknownBrokerIdError

from adindex.stack import Server
from tests.support.kafka import broker_cluster
from tests.support.mysql import FROM_MYSQL
from tests.support.needs import needs_programs
from tests.support.processes import eventually
from tests.support.site import in_background

pytestmark = pytest.mark.chaos


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    """By id."""
    with ExitStack() as running:
        with needs_programs():
            started = list(broker_cluster(tmp_path_factory.mktemp("brokers"), "abc").values())
        for broker in started:
            running.callback(broker.kill)
        with ThreadPoolExecutor(len(started)) as threads:
            list(threads.map(Server.start, started))
        yield dict(enumerate(started, 1))


class OwnTopic:
    """It is led by broker 1 at first. Broker 3 is never harmed."""

    def __init__(self, brokers):
        self.name, self._brokers = secrets.token_hex(4), brokers
        with self._admin() as admin:
            eventually(lambda: len(admin.describe_cluster()["brokers"]) == 3)
            admin.create_topics({self.name: {"assignments": {0: [1, 2, 3]}}}, wait_for_metadata=True)
        self.move_to(1)

    def settings(self, *bootstrap):
        addresses = ",".join(self._brokers[number].address for number in bootstrap)
        return f'[kafka]\nbrokers = "{addresses}"\nown_topic = "{self.name}"'

    def move_to(self, leader):
        def is_led():
            # A broker that has just thawed may be named as the controller, and then be fenced for a moment.
            with suppress(UnknownBrokerIdError), self._admin() as admin:
                admin.alter_partition_reassignments({TopicPartition(self.name, 0): [leader, 3 - leader, 3]})
                admin.elect_leaders(0, {self.name: [0]}, raise_errors=False)
                [partition] = admin.describe_topics([self.name])[0]["partitions"]
                return (partition["leader_id"], len(partition["isr_nodes"])) == (leader, 3)
            return False

        eventually(is_led)

    def _admin(self):
        return KafkaAdminClient(bootstrap_servers=self._brokers[3].address)


@pytest.fixture
def topic(brokers):
    return OwnTopic(brokers)


@contextmanager
def killed(*brokers):
    for broker in brokers:
        broker.kill()
    try:
        yield
    finally:
        for broker in brokers:
            broker.start()


@contextmanager
def frozen(broker):
    os.kill(broker.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(broker.pid, signal.SIGCONT)


@contextmanager
def raising_bids(site):
    """Every bid must reach the view once and in order."""
    bids = []

    def raise_bids(stop):
        with closing(site.connect()) as connection:
            while not stop.wait(0.02):
                bids.append(len(bids) + 10)
                connection.query(f"UPDATE keywords SET bid = {bids[-1]}")

    site.build()
    with site.running("stream"), site.running("binlog"):
        with in_background(raise_bids):
            site.catch_up()
            yield
            site.catch_up()
        site.catch_up()
    assert site.waiting_bids() == [(key, bid * 1_000_000) for bid in bids for key in "12"]
    assert (len(site.waiting_events()), site.gaps()) == (2 * len(bids), [])


def test_the_reader_follows_a_leader_that_it_was_not_told_of(mysql_shop, topic):
    with raising_bids(mysql_shop.configure(topic.settings(3))):
        for leader in (2, 1, 2, 1):
            topic.move_to(leader)
            mysql_shop.catch_up()


@pytest.mark.parametrize("harmed", [killed, frozen])
def test_the_reader_starts_without_the_first_address(mysql_shop, brokers, topic, harmed):
    with harmed(brokers[1]), raising_bids(mysql_shop.configure(topic.settings(1, 2, 3))):
        pass


@pytest.mark.parametrize("harmed", [killed, frozen])
@pytest.mark.parametrize("number", [1, 2], ids=["leader", "follower"])
def test_the_reader_goes_on_without_one_broker(mysql_shop, brokers, topic, harmed, number):
    with raising_bids(mysql_shop.configure(topic.settings(1, 2, 3))):
        with harmed(brokers[number]):
            mysql_shop.catch_up()
        topic.move_to(number)


def test_the_reader_waits_out_the_loss_of_most_brokers(mysql_shop, brokers, topic, caplog):
    with raising_bids(mysql_shop.configure(topic.settings(1, 2, 3))), killed(brokers[1], brokers[2]):
        eventually(lambda: caplog.text.count("The binlog is not being read") > 1)


def test_a_message_beyond_the_followers_fetch_size_is_replicated(mysql_shop, topic):
    site = mysql_shop
    site.sql("ALTER TABLE ads ADD title LONGTEXT")
    site.configure(topic.settings(3)).set_table("ads", f'{FROM_MYSQL}\npayload = ["title"]').build()
    rows = (str((key, 1, secrets.token_urlsafe(30_000))) for key in range(3, 203))
    site.sql(f"INSERT INTO ads VALUES {','.join(rows)}")
    with site.running("stream"):
        site.read_binlog()
    assert [batch.size for batch in site.waiting_batches()] == [200]
