"""Both clients, against a real server."""

import asyncio
import gc
import inspect
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import msgspec
import pytest

import adindex
from adindex.serving.embedded import AdIndex
from adindex.serving.protocol.arguments import HoldArguments, ListedArguments, LookupArguments, checked
from adindex.serving.protocol.messages import Hold, ListedLookup, Lookup
from tests.support.processes import ADMIN_TOKEN
from tests.support.shops import keyword_event

AT = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.fixture
def client(server):
    with adindex.Client(server.url, token=ADMIN_TOKEN, timeout=60) as client:
        yield client


def methods_of(kind):
    return {name for name in vars(kind) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("arguments", "kind", "positional"),
    [
        (LookupArguments, Lookup, {"query"}),
        (ListedArguments, ListedLookup, set()),
        (HoldArguments, Hold, {"id"}),
    ],
)
def test_the_typed_arguments_are_the_requests_fields(arguments, kind, positional):
    assert arguments.__annotations__.keys() == set(kind.__struct_fields__) - positional
    for name, annotation in arguments.__annotations__.items():
        default = getattr(checked(kind, {}), name)
        assert (type(None) in getattr(annotation, "__args__", ())) == (default is None), name


def test_the_clients_have_the_methods_of_the_index():
    assert methods_of(adindex.Client) == methods_of(adindex.AsyncClient) > methods_of(AdIndex)
    for name in methods_of(AdIndex):
        own, remote = (inspect.signature(getattr(kind, name)) for kind in (AdIndex, adindex.Client))
        assert own.parameters == remote.parameters


def test_the_clients_load_no_index():
    code = "import sys; from adindex import AsyncClient, Client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "numpy", "duckdb", "pyarrow", "fastapi"} & set(loaded.split())


def test_answers_are_those_of_the_index(server, client):
    when = {"at": AT, "after": client.send_changes([keyword_event(900_020, "by client")]).token}
    slots = [{"query": "red dress", "limit": 2, "distinct": "item", **when}] * 2
    calls = [
        lambda each: each.lookup("red dress", user={"age": 31}, auction="second_price", **when).ads,
        lambda each: each.lookup("by client", items={1: 0.5}, **when).ads,
        lambda each: [answer.ads for answer in each.lookups(slots)],
        lambda each: each.explain(1, "no such words", **when).reasons,
        lambda each: each.ad("../é ?#%41", **when).reasons,
        lambda each: each.ads(advertiser_id=1, limit=2, cursor="0", **when).ads,
    ]
    with adindex.open(server.folder / "adindex.toml") as index:
        for call in calls:
            assert call(client) == call(index) != []
        first, second = calls[2](index)
        assert not {ad.ad_id for ad in first} & {ad.ad_id for ad in second}


def test_the_asynchronous_client_reads_its_own_writes(server):
    async def shown(client, receipt):
        answers = await asyncio.gather(*(client.lookup("red dress", after=receipt.token) for _ in range(3)))
        return {"1" in [ad.ad_id for ad in answer.ads] for answer in answers}

    async def hold_and_lift():
        async with adindex.AsyncClient(server.url + "/", ADMIN_TOKEN, timeout=60) as client:
            held = await client.put_hold("..", ad_id=1, expires_at=AT.replace(year=2999))
            return await shown(client, held), await shown(client, await client.delete_hold(".."))

    assert asyncio.run(hold_and_lift()) == ({False}, {True})


def test_mistakes_are_input_errors(server, client):
    def write_with_a_wrong_token():
        with adindex.Client(server.url, "wrong", timeout=60) as stranger:
            stranger.delete_hold("h")

    for message, call in {
        "unknown field `limt`": lambda: client.lookup("a", limt=3),
        "not valid Unicode": lambda: client.ad("\ud800"),
        "`filter`": lambda: client.lookup(filter={"price": {"under": 3}}),
        "unknown field `campain_id`": lambda: client.put_hold("h", campain_id=1),
        "index 0": lambda: client.send_changes(msgspec.json.encode({"op": "u"})),
        "as JSON": lambda: client.send_changes({"op": object()}),
        "write or admin token": write_with_a_wrong_token,
        "no password": lambda: adindex.Client("http://user:secret@127.0.0.1"),
        "printable": lambda: adindex.Client(server.url, "two\nlines"),
    }.items():
        with pytest.raises(adindex.InputError, match=message):
            call()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_one_client_serves_threads_a_running_loop_and_a_forked_child(client):
    def leader(_=None):
        return client.lookup("red dress", limit=1).ads[0].ad_id

    async def inside_a_loop():
        return leader()

    with ThreadPoolExecutor(4) as threads:
        assert {*threads.map(leader, range(20)), asyncio.run(inside_a_loop())} == {"1"}
    child = multiprocessing.get_context("fork").Process(target=leader, daemon=True)
    gc.disable()  # The child must not close what other tests have left, whose threads it lacks.
    child.start()
    gc.enable()
    child.join(60)
    assert (child.exitcode, leader()) == (0, "1")
