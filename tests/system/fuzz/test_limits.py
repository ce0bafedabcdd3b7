"""Input past a limit, or made to swell, costs a server little. Work that swelled would time out or fail."""

import gzip
import http.client
import json
import socket
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.events import event
from tests.support.processes import ADMIN, Server, eventually
from tests.support.responses import problem
from tests.support.site import Site
from tests.system.fuzz.values import nested

MEGABYTE = 1 << 20
SPARE_MEMORY = 256 * MEGABYTE
PILED_ACCENTS = "a" + "\u0301" * 250_000 + "\u0316" * 250_000

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process's memory")


def keyword(text):
    return event("keywords", "k", {"ad_group_id": "g", "text": text, "match_type": "broad"})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    tables = {
        "campaigns": [{"id": "c", "advertiser_id": "v"}],
        "ad_groups": [{"id": "g", "campaign_id": "c", "default_bid_micros": 5}],
        "ads": [{"id": "a", "ad_group_id": "g"}],
        "keywords": [],
    }
    Site(folder).model_snapshots(tables).build()
    with Server(folder, "serve", "--workers", "1") as running:
        running.wait_until_ready()
        running.lookup(after=running.change(keyword("dress")))
        process = psutil.Process(running.process.pid)
        cap = process.memory_info().data + SPARE_MEMORY
        process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        yield running


@pytest.fixture
def post(server):
    def post(path, body, **headers):
        content = json.dumps(body, ensure_ascii=False).encode() if isinstance(body, dict | list) else body
        return server.http.post(f"/v1/{path}", content=content, headers=ADMIN | headers)

    yield post
    assert server.lookup(query="dress")["ads"]


def words(count):
    return " ".join(f"w{number}" for number in range(count))


@pytest.mark.parametrize(
    ("make", "limit", "far_past"),
    [
        (lambda size: {"query": "a" * size}, 1_000, 1_000_000),
        (lambda size: {"query": words(size)}, 64, 200),
        (lambda size: {"query": "红" * size}, 256, 1_000),
        (lambda size: {"limit": size}, 10_000, 10**18),
        (lambda size: {"terms": [1] * size}, 10_000, 300_000),
        (lambda size: {"exclude_ads": [1] * size}, 10_000, 300_000),
        (lambda size: {"user": {"a": [1] * size}}, 10_000, 300_000),
        (lambda size: {"user": dict.fromkeys(range(size), 1)}, 10_000, 80_000),
        (lambda size: {"user": {"a" * size: [1] * 10_000}}, 200, 900_000),
        (lambda size: {"filter": {"a": list(range(size))}}, 10_000, 100_000),
        (lambda size: {"filter": [{"a": 1}] * size}, 10_000, 50_000),
    ],
    ids=["query", "words", "unspaced", "limit", "terms", "excluded", "user", "names", "name", "filter", "or"],
)
def test_a_lookup_is_answered_up_to_each_limit_and_refused_past_it(post, make, limit, far_past):
    assert post("lookup", make(limit)).status_code == 200
    problem(post("lookup", make(limit + 1)), 422)
    problem(post("lookup", make(far_past)), 422)


@pytest.mark.parametrize(
    ("make", "limit", "far_past"),
    [(lambda size: "dress".ljust(size, "!"), 200, 8_000_000), (lambda size: "dress " * size, 20, 2_000_000)],
    ids=["characters", "words"],
)
def test_a_keyword_is_taken_up_to_each_limit_and_refused_past_it(post, make, limit, far_past):
    assert post("changes", keyword(make(limit))).status_code == 200
    assert "more than" in problem(post("changes", keyword(make(limit + 1))), 422)
    assert "more than" in problem(post("changes", keyword(make(far_past))), 422)


@pytest.mark.parametrize(("path", "limit"), [("lookup", MEGABYTE), ("changes", 32 * MEGABYTE)])
def test_a_body_larger_than_the_spare_memory_is_not_kept(post, path, limit):
    assert post(path, (b"{}" if path == "lookup" else b"[]").ljust(limit)).status_code == 200
    problem(post(path, b"{}".ljust(limit + 1)), 413)
    problem(post(path, (b" " * MEGABYTE for _ in range(SPARE_MEMORY // MEGABYTE + 1))), 413)


@pytest.mark.parametrize("path", ["lookup", "lookups", "explain", "changes"])
def test_a_body_is_neither_inflated_nor_followed_down(post, path):
    bomb = gzip.compress(b" " * MEGABYTE) * 500
    problem(post(path, bomb, **{"content-encoding": "gzip"}), 422)
    problem(post(path, nested(500_000)), 422)


def raw_request(path, body):
    return b"POST /v1/%b HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (path, len(body), body)


@pytest.mark.parametrize(
    "one", [b"GET /v1/jobs HTTP/1.1\r\n\r\n", raw_request(b"lookup", b"{}")], ids=["jobs", "lookup"]
)
def test_clients_that_pipeline_and_never_read_cost_little(server, post, one):
    requests = one * (MEGABYTE // len(one))
    process, address = psutil.Process(server.process.pid), ("127.0.0.1", server.http.base_url.port)
    before = process.memory_info().rss
    with ExitStack() as opened:
        for _ in range(4):
            connection = opened.enter_context(socket.create_connection(address, timeout=0.5))
            with suppress(TimeoutError):
                for _ in range(50):
                    connection.sendall(requests)
        assert post("lookup", {}).status_code == 200
        assert process.memory_info().rss - before < 20 * MEGABYTE


def read_answers(connection, count):
    """The status and the `Retry-After` of each."""
    with connection.makefile("rb") as file:
        for _ in range(count):
            status, headers = file.readline().split()[1], http.client.parse_headers(file)
            file.read(int(headers["content-length"]))
            yield status, headers["retry-after"]


def test_a_busy_crowd_is_shed_beside_a_silent_one(server, post):
    process, address = psutil.Process(server.process.pid), ("127.0.0.1", server.http.base_url.port)
    # A filter is slow to read, so that one turn of the crowd is far longer than `max_queue_time`.
    asked = raw_request(b"lookups", json.dumps([{"filter": {"a": n}} for n in range(25)]).encode())
    with ExitStack() as opened:
        crowd = [opened.enter_context(socket.create_connection(address, timeout=120)) for _ in range(400)]
        # The server accepts one connection in each turn, so a crowd that it had not accepted would not queue.
        assert opened.enter_context(server.client()).get("/healthz").status_code == 200
        for silent in crowd[200:]:
            silent.sendall(raw_request(b"lookup", bytes(60_000))[:-1])
        process.suspend()
        try:
            for busy in crowd[:200]:
                busy.sendall(asked * 20)
        finally:
            process.resume()
        # Any one of the newer connections may keep finding spare room, but most of them cannot.
        answers = (answer for busy in reversed(crowd[100:200]) for answer in read_answers(busy, 20))
        assert next((answer for answer in answers if answer[0] != b"200"), None) == (b"503", "1")
        assert post("changes", keyword("dress")).status_code == 200
    eventually(lambda: post("lookup", {}).status_code == 200)


def test_a_body_of_too_many_values_or_events_is_refused(post):
    assert "JSON values" in problem(post("changes", b"[%b1]" % (b"1," * 6_000_000)), 422)
    rows = b'{"type": "DELETE", "table": "ads", "data": [%b{"id": 1}]}' % (b'{"id": 1},' * 750_000)
    assert "750,000 events" in problem(post("changes?format=canal", rows), 422)


def test_a_misspelt_table_is_refused(post):
    assert "`keywords`?" in problem(post("changes", keyword("a") | {"source": {"table": "keywrods"}}), 422)


def test_an_array_of_junk_is_refused_without_describing_it_all(post):
    assert "index 0" in problem(post("changes", b"[%b1]" % (b"1," * 2_000_000)), 422)


@pytest.mark.parametrize(
    "value", ["1" * 1_000_000 + "x", PILED_ACCENTS, "\x1c1"], ids=["digits", "accents", "separator"]
)
def test_a_value_that_is_hard_to_read_is_answered(post, value):
    assert post("lookup", {"user": {"a": value}}).status_code == 200
    assert post("lookup", {"filter": {"a": [value]}}).status_code == 200


def test_text_that_is_hard_to_read_does_not_hold_up_changes(post):
    problem(post("changes", keyword(PILED_ACCENTS)), 422)
    assert post("changes", {"ddl": "\n" * 1_000_000 + "create table t (a int)"}).status_code == 200
    canal = {"type": "INSERT", "table": "t", "data": [], "mysqlType": {"a": "enum(" + "\\'" * 500_000}}
    assert post("changes?format=canal", canal).status_code == 200


def test_long_queries_are_not_remembered(server, post):
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    for number in range(80):
        problem(post("lookup", {"query": f"{number}" + "㍿" * 990}), 422)
    assert process.memory_info().rss - before < 12 * MEGABYTE


@pytest.mark.parametrize("size", [101, 200_000])
def test_a_list_of_more_than_100_lookups_is_refused(post, size):
    assert len(post("lookups", [{}] * 100).json()) == 100
    assert post("lookups", [{}] * size).status_code == 422


def test_the_largest_body_of_changes_is_applied_under_a_cap(server):
    one = json.dumps(keyword("skirt") | {"after": keyword("skirt")["after"] | {"id": "s"}}).encode() + b","
    count = 32 * MEGABYTE // len(one) - 1
    with Server(server.folder, "serve", "--workers", "1") as own:
        own.wait_until_ready().lookup(after=own.change(keyword("dress")))
        process = psutil.Process(own.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 3 * SPARE_MEMORY,) * 2)
        receipt = own.http.post("/v1/changes", content=b"[%bnull]" % (one * count), headers=ADMIN).json()
        assert receipt["accepted"] == count
        lookup = {"query": "skirt", "after": receipt["token"]}
        assert eventually(lambda: own.http.post("/v1/lookup", json=lookup).json().get("ads"))
