"""Fixtures for the whole suite, and the order in which it runs."""

import gc

import pytest
from hypothesis.internal.conjecture import providers

from adindex.stack import KafkaServer, MysqlServer, RedisServer
from tests.support import needs
from tests.support.mysql import MysqlShop, own_server
from tests.support.s3 import S3Server
from tests.support.shops import Shop

# So that no worker is left alone with a long file at the end.
_SLOW_FIRST = ("tests/batch/engines/", "tests/system/", "tests/speed/", "tests/serving/", "tests/batch/")
# Tests that share one of these go to one worker, so that it is started once. Others go file by file.
_COSTLY_FIXTURES = ("cluster", "demo_server")


def pytest_addoption(parser):
    parser.addoption("--no-servers", action="store_true", help="skip each test that starts or uses a server")


def pytest_configure(config):
    needs.servers_allowed = not config.getoption("--no-servers")
    # Even with a seed, Hypothesis mixes in literals from whichever of our modules happen to be loaded.
    assert callable(providers._get_local_constants)
    providers._get_local_constants = providers.Constants


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def rank(item):
        return [*map(item.nodeid.startswith, _SLOW_FIRST), True].index(True)

    items.sort(key=rank)
    for item in items:
        shared = (name for name in _COSTLY_FIXTURES if name in item.fixturenames)
        item.add_marker(pytest.mark.xdist_group(next(shared, item.module.__name__)))


def pytest_collection_finish():
    # Searching the loaded libraries for cycles, again and again, would take a twentieth of the run's CPU.
    gc.freeze()
    gc.set_threshold(50_000)


def _run(kind, tmp_path_factory):
    """A real server is started when a test first asks for it, and is shared by the whole run."""
    with needs.needs_programs():
        server = kind(tmp_path_factory.mktemp(kind.name))
        server.start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    yield from _run(KafkaServer, tmp_path_factory)


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    yield from _run(RedisServer, tmp_path_factory)


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    yield from _run(MysqlServer, tmp_path_factory)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    yield from _run(S3Server, tmp_path_factory)


@pytest.fixture(scope="session")
def spare_mariadb(tmp_path_factory):
    """For tests that purge, reset or kill, which would harm others' use of the shared server."""
    yield from _run(MysqlServer, tmp_path_factory)


@pytest.fixture(scope="session", params=["mariadb", pytest.param("mysql", marks=pytest.mark.chaos)])
def mariadb_or_mysql(request, tmp_path_factory):
    if request.param == "mariadb":
        yield request.getfixturevalue("spare_mariadb")
    else:
        with own_server(tmp_path_factory.mktemp("mysql"), "mysql") as server:
            yield server


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def mysql_shop(mariadb, tmp_path):
    return MysqlShop(tmp_path, mariadb)


@pytest.fixture
def mysql_built(mysql_shop):
    mysql_shop.build()
    return mysql_shop


@pytest.fixture
def mysql_spare(spare_mariadb, tmp_path):
    return MysqlShop(tmp_path, spare_mariadb)
