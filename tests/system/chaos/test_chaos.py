"""A short run of what `make chaos` does at length, and proof that its judges can fail."""

import pytest

from adindex.stack import RedisServer
from tests.support.needs import needs_programs
from tests.support.processes import eventually
from tests.system.chaos import faults
from tests.system.chaos.faults import Fault
from tests.system.chaos.scenarios import Scenario
from tests.system.chaos.site import ChaosSite
from tests.system.chaos.soak import is_flat
from tests.system.chaos.transactions import WORDS, lookup_of
from tests.system.chaos.watcher import Watcher


def publish_until_one_succeeds(site, target, seconds):
    """On a slow machine, the later faults may make all three decline."""
    eventually(lambda: faults.publish_at_once(site, target, seconds) or site.store.current_version() > 1)


FAULTS = [
    Fault(faults.empty, "redis", 0, pause=1),
    Fault(faults.freeze, "binlog", 3, pause=0.5),
    Fault(faults.publish_at_once, "store", 1),
    Fault(publish_until_one_succeeds, "store", 0, pause=3),
    Fault(faults.restore, "redis", 2, pause=1),
    Fault(faults.kill, "stream", 1, pause=1),
    Fault(faults.freeze, "serve", 1),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, kafka, mariadb):
    folder = tmp_path_factory.mktemp("chaos")
    with needs_programs():
        redis = RedisServer(folder / "redis")
    servers = {"kafka": kafka, "redis": redis, "mysql": mariadb}
    with redis, ChaosSite(folder, servers, 1, Scenario(("binlog", "stream", "serve"), settings="")) as site:
        yield site


@pytest.mark.chaos
def test_every_answer_is_right_through_overlapping_faults(site):
    faults.inflict(site, FAULTS)
    site.check()
    assert site.problems == []
    assert len(site.watchers[0].versions) > 1


@pytest.mark.chaos
def test_a_wrong_answer_a_step_back_and_a_false_lag_are_noticed(site):
    watcher = Watcher(site.roles["serve"], site.transactions, None, seed=1)
    lookup = lookup_of(WORDS)
    first, second = (site.transactions.reference_at(clock).lookup(**lookup) for clock in (1, 2))

    def problems(ads, asked_at=0):
        return " ".join(watcher.judge(lookup, {"ads": ads, "lag_ms": 0}, asked_at))

    assert problems(second) == ""
    assert "is not that of transaction 2" in problems(second[1:])
    assert "stepped back" in problems(first)
    assert "lacks the older transaction 2" in problems(first, site.transactions.committed_at[2] + 1)


def test_the_soak_tells_a_leak_from_a_sawtooth():
    assert is_flat("size", [100 + sample % 50 for sample in range(600)])
    assert not is_flat("size", [100 + sample for sample in range(600)])
    assert not is_flat("memory", [200_000 + 50 * sample for sample in range(600)])
