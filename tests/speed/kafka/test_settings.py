import base64
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kafka.admin import KafkaAdminClient, UserScramCredentialUpsertion

from adindex.core.deployment import Deployment
from adindex.core.errors import InputError, UnavailableError
from adindex.speed.kafka.cluster import Cluster
from adindex.stack import KafkaServer
from adindex.stack.server import free_port
from tests.support.certificates import make_certificate
from tests.support.needs import needs_programs
from tests.support.shops import Shop, bid_event

LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ads="right";'
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
OAUTH = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ('brokers = "kafka://host"', "must be addresses"),
        ('brokers = "h:1"\ntopics = ["shop.*"]', "List each topic in full"),
        ('brokers = "h:1"\ntopics = ["t"]\nown_topic = "t"', "Take it out of `topics`"),
        ('brokers = "h:1"\npassword = "x"', "Set all three"),
        ('brokers = "h:1"\nsasl = "OAUTHBEARER"', "Set one of them"),
        ('brokers = "h:1"\ntoken_file = "t"', "need `sasl = "),
        ('brokers = "h:1"\nsasl = "OAUTHBEARER"\ntoken_url = "file:///t"', "must be a URL"),
        ('brokers = "h:1"\n[view]\nurl = "redis://h:1"\nsentinels = ["h:2"]', "no port"),
        ('brokers = "h:1"\nca_file = "ca.pem"', "tls = true"),
        ('brokers = "h:1"\ntls = true\nca_file = "ca.pem"', "Cannot load ca.pem"),
        ('brokers = "h:1"\n[view]\nurl = "localhost"', "must start with redis://"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_remedy(tmp_path, settings, remedy):
    with pytest.raises(InputError, match=remedy):
        Cluster(Deployment(Shop(tmp_path, f"[kafka]\n{settings}").config))


def test_each_store_has_a_topic_of_its_own(tmp_path):
    names = [
        Cluster(Deployment(Shop(tmp_path / store, '[kafka]\nbrokers = "h:1"').config)).own_topic
        for store in "aab"
    ]
    assert names[0] == names[1] != names[2]


def test_a_failed_connection_leaves_no_thread_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("adindex.speed.kafka.cluster.TIMEOUT_SECONDS", 0.2)
    cluster = Cluster(Deployment(Shop(tmp_path, f'[kafka]\nbrokers = "127.0.0.1:{free_port()}"').config))
    before = set(threading.enumerate())
    with pytest.raises(UnavailableError, match="Check that it is up"):
        cluster.layout()
    assert set(threading.enumerate()) <= before


def test_changes_pass_through_a_broker_that_wants_tls_and_a_login(tmp_path):
    make_certificate(tmp_path)
    (tmp_path / "broker.pem").write_text(
        (tmp_path / "key.pem").read_text() + (tmp_path / "cert.pem").read_text()
    )
    address = f"127.0.0.1:{free_port()}"
    with needs_programs():
        broker = KafkaServer(tmp_path / "kafka")
    broker.settings["listeners"] += f",SASL_SSL://{address}"
    broker.settings |= {
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(tmp_path / "broker.pem"),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": f'{OAUTH} unsecuredLoginStringClaim_sub="b";',
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": SCRAM,
        "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGIN,
    }
    settings = f'[kafka]\nbrokers = "{address}"\ntls = true\nsasl = "PLAIN"\nusername = "ads"\n'
    trust = 'ca_file = "cert.pem"\n'
    with broker:
        shop = Shop(tmp_path, settings + trust + 'password = "right"')
        shop.build()
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion("ads", "SCRAM-SHA-512", "other")]
            )
        with shop.open_feed() as by_plain:
            shop.configure(settings.replace("PLAIN", "SCRAM-SHA-512") + trust + 'password = "other"')
            with shop.running("stream"):
                shop.catch_up()
                by_plain.post(bid_event(1, 5))
                shop.stream(checkpoint="by SCRAM")
                shop.catch_up()
        assert shop.waiting_bids() == [("1", 5)]
        check_access_tokens(
            shop, f'[kafka]\nbrokers = "{address}"\ntls = true\n{trust}sasl = "OAUTHBEARER"\n'
        )
        wrong = [trust + 'password = "s3cret"', 'password = "right"']
        feeds = [shop.configure(settings + each).open_feed() for each in wrong]
        with ThreadPoolExecutor() as threads:
            for refusal in threads.map(refusal_of, feeds):
                assert "TLS and login" in refusal
                assert "s3cret" not in refusal


def refusal_of(feed):
    with feed as http_feed, pytest.raises(UnavailableError) as refusal:
        http_feed.post(bid_event(1, 6))
    return str(refusal.value)


def check_access_tokens(shop, settings):
    """Through each client: the admin client, the producer, Faust's consumer and the binlog reader's."""
    with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as endpoint:
        threading.Thread(target=endpoint.serve_forever, args=(0.05,), daemon=True).start()
        client = f'token_url = "http://127.0.0.1:{endpoint.server_port}/t"\nscope = "k"\nusername = "ads"\n'
        shop.configure(f'{settings}{client}password = "a:b"\nsasl_extensions = {{ pool = "p" }}')
        with shop.running("stream"):
            shop.stream(bid_event(2, 7), checkpoint="here")
            shop.catch_up()
        assert shop.waiting_bids() == [("1", 5), ("2", 7)]
        assert "status 401" in refusal_of(shop.configure(f'{settings}{client}password = "x"').open_feed())
        endpoint.shutdown()
    (shop.folder / "token").write_text(unsigned_token() + "\n")
    with shop.configure(f'{settings}token_file = "token"').open_sink() as sink:
        assert sink.last_checkpoint() == "here"


def unsigned_token():
    parts = [{"alg": "none"}, {"sub": "ads", "iat": time.time() - 5, "exp": time.time() + 3600}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        client = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        if (form, client) != (b"grant_type=client_credentials&scope=k", b"ads:a%3Ab"):
            self.send_error(401)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": unsigned_token(), "expires_in": "3600"}).encode())
