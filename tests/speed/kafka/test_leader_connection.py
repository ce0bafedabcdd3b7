"""The binlog reader's own connection: requests that come late or slowly, and logins that expire."""

import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from kafka.errors import InvalidProducerEpochError

from adindex.core.errors import UnavailableError
from adindex.speed.ingest.envelope import Envelope, decode_envelope
from adindex.speed.kafka import leader_connection
from adindex.speed.kafka.cluster import Partition
from adindex.speed.kafka.leader_connection import LeaderConnection, Producer
from adindex.stack import KafkaServer
from adindex.stack.server import free_port
from tests.support.needs import needs_programs
from tests.support.processes import eventually
from tests.support.shops import Shop

LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ads="right";'


@pytest.mark.chaos
def test_a_request_that_timed_out_takes_no_row_back_when_it_arrives_after_all(
    mysql_spare, kafka, monkeypatch
):
    """After a reset, changes have no positions by which the stream could tell that they are repeats."""
    site, late, append = mysql_spare, [], LeaderConnection.append

    def time_out_once(self, value, *rest):
        if late or not decode_envelope(value).events:
            return append(self, value, *rest)
        late.append((self, value, *rest, self.close))
        self.close = lambda: None
        raise TimeoutError

    monkeypatch.setattr(LeaderConnection, "append", time_out_once)
    site.configure(f'[kafka]\nbrokers = "{kafka.address}"').build()
    with site.running("stream"):
        site.read_binlog()
        site.sql("RESET MASTER" if site.mysql.is_mariadb else "RESET BINARY LOGS AND GTIDS")
        with site.running("binlog"):
            site.catch_up()
            site.sql("UPDATE keywords SET bid = 3")
            eventually(lambda: late)
            site.sql(";".join(f"UPDATE keywords SET bid = {bid} WHERE id = 1" for bid in range(4, 21)))
            site.sql("DELETE FROM keywords WHERE id = 2")
            site.catch_up()
            *request, close = late[0]
            with suppress(InvalidProducerEpochError):
                append(*request)
            close()
            site.catch_up()
    assert site.served_bids() == {1: 20}


def test_a_reader_that_was_replaced_sends_no_more(kafka, tmp_path):
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"')
    shop.build()
    with closing(shop.open_send_queue()) as former:
        former.last_checkpoint()
        former.send(Envelope(checkpoint="before"))
        former.flush()
        for _ in range(2):  # The first successor ends before it sends anything.
            with shop.open_send_queue() as successor:
                assert successor.last_checkpoint() == "before"
        former.send(Envelope(checkpoint="after"))
        with pytest.raises(UnavailableError, match="InvalidProducerEpoch"):
            former.flush()


@pytest.mark.parametrize("appended", [0, 1], ids=["a new producer's first request", "its second"])
def test_a_late_request_neither_takes_the_checkpoint_back_nor_hides_a_producer(
    kafka, tmp_path, monkeypatch, appended
):
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{kafka.address}"')
    shop.build()
    late, append = [], LeaderConnection.append

    def time_out(self, value, headers, producer):
        if not headers or producer.sequence < appended:
            return append(self, value, headers, producer)
        late.append(((self, value, headers, producer), self.close))
        self.close = lambda: None
        raise TimeoutError

    def write(queue, checkpoint):
        queue.send(Envelope(checkpoint=checkpoint))
        queue.flush()

    with closing(shop.open_send_queue()) as first, monkeypatch.context() as patched:
        assert first.last_checkpoint() is None
        patched.setattr(LeaderConnection, "append", time_out)
        with pytest.raises(UnavailableError):
            write(first, "late")
    with closing(shop.open_send_queue()) as second, closing(shop.open_send_queue()) as third:
        assert second.last_checkpoint() is None
        write(second, "newer")
        [(request, close)] = late
        with suppress(InvalidProducerEpochError):
            append(*request)
        close()
        assert third.last_checkpoint() == "newer"
        with pytest.raises(UnavailableError, match="InvalidProducerEpoch"):
            write(second, "replaced")


def test_a_message_may_take_longer_than_the_timeout_for_as_long_as_it_moves(monkeypatch):
    monkeypatch.setattr(leader_connection, "TIMEOUT_SECONDS", 1)
    partition, offset = Partition("t", 0), 7

    def answer_slowly(listener):
        with listener.accept()[0] as connection, connection.makefile("rb") as requests:
            size = int.from_bytes(requests.read(4))
            number = requests.read(8)[4:]
            for start in range(8, size, 1 << 20):
                requests.read(min(size - start, 1 << 20))
                time.sleep(0.05)
            reply = number + struct.pack(">ihsiihq", 1, 1, b"t", 1, 0, 0, offset)
            connection.sendall(len(reply).to_bytes(4) + reply)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(30)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 18)
        answered = thread.submit(answer_slowly, listener)
        cluster = SimpleNamespace(
            kafka_python_options={"client_id": "c"}, leader_of=lambda _: listener.getsockname()
        )
        with closing(LeaderConnection(cluster, partition)) as leader:
            assert leader.append(bytes(50 << 20), [], Producer(1, 0)) == offset
        answered.result()


@pytest.mark.chaos
def test_the_reader_logs_in_again_before_its_session_ends(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with needs_programs():
        broker = KafkaServer(tmp_path / "kafka")
    broker.settings["listeners"] += f",LOGIN://{address}"
    broker.settings |= {
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,LOGIN:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.login.plain.sasl.jaas.config": LOGIN,
        "connections.max.reauth.ms": "2000",
    }
    login = 'sasl = "PLAIN"\nusername = "ads"\npassword = "right"'
    shop = Shop(tmp_path, f'[kafka]\nbrokers = "{address}"\n{login}')
    shop.build()
    with broker, shop.open_send_queue() as send_queue, shop.open_sink() as sink:
        send_queue.last_checkpoint()
        for number, pause in enumerate([*[0.1] * 50, 2.5, 0]):
            send_queue.send(Envelope(checkpoint=str(number)))
            send_queue.flush()
            time.sleep(pause)
        assert sink.last_checkpoint() == "51"
