"""The faults. Each breaks one target, keeps it so for some seconds, and then lets it run again."""

import math
import random
import resource
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import psutil

from adindex.core.errors import AdindexError, UnavailableError
from tests.system.chaos.clock import CACHE_SECONDS
from tests.system.chaos.disk import filled
from tests.system.chaos.site import say

# A long one outlasts the timeouts for Redis, for Kafka's group and for its requests.
_SECONDS = {0.2: 3, 1: 4, 3: 3, 7: 1.5, 17: 0.5}
_HOUR = 3_600


def kill(site, target, seconds):
    if target == "count":  # `jobs` starts it again.
        _to_each(_processes(site, target), psutil.Process.kill)
        return
    victim = site.roles.get(target) or site.servers[target]
    if target in site.roles and site.has_failed(victim):
        site.report(f"{target} ended by itself")
    victim.kill()
    time.sleep(seconds)
    victim.start()


def freeze(site, target, seconds):
    processes = _processes(site, target)
    try:
        _to_each(processes, psutil.Process.suspend)
        time.sleep(seconds)
    finally:
        _to_each(processes, psutil.Process.resume)


def cut_off(site, target, seconds):
    with _down(site, target):
        time.sleep(seconds)


def lose_answers(site, target, seconds):
    """S3 carries out each write, and the writer never hears so."""
    relay = site.servers["relay"]
    site.s3_outages.append((time.time(), time.time() + seconds + 2))
    relay.loses_answer = lambda method, path: method != "GET"
    _queue(site, "merge")
    time.sleep(seconds + 2)
    relay.mend()


def outage(site, target, seconds):
    """A server that is killed in the middle of it must answer again before it ends."""
    watcher = site.watchers[0]
    with _down(site, target):
        time.sleep(seconds / 2)
        kill(site, watcher.role.name, 0)
        site.wait_for(f"a server to come back without {target}", lambda: watcher.is_ready)
        time.sleep(seconds / 2)


def jump_ahead(site, target, seconds):
    _jump(site, target, seconds, _HOUR)


def jump_back(site, target, seconds):
    _jump(site, target, seconds, -_HOUR)


def repeat(site, target, seconds):
    """As after a restart from an old offset. The longest goes back past several merges."""
    with site.connector.sending:
        site.connector.sent = max(1, site.connector.sent - round(30 * seconds))


def stall(site, target, seconds):
    with site.connector.sending:
        time.sleep(seconds)


def empty(site, target, seconds):
    with site.redis() as redis:
        redis.flushall()


def restore(site, target, seconds):
    """Redis loses its last seconds. When it is merely killed, it goes back to this dump however old."""
    with site.redis() as redis:
        redis.save()
    time.sleep(seconds)
    kill(site, target, 0)


def fail_writes(site, target, seconds):
    """Files stop at a size that lets a job's record through, and cuts rows, arrays or a manifest short."""
    role = site.roles[target]
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size):
        _to_each(role.family(), lambda process: process.rlimit(resource.RLIMIT_FSIZE, (size, most)))

    _queue(site, "merge")
    limit(round(seconds * 1_000))
    time.sleep(seconds + 6)
    limit(most)


def fill(site, target, seconds):
    """Leaves nothing, or too little for a version, and has versions made."""
    with filled(site.disk, spare_bytes=int(seconds) * 30_000):
        publish_at_once(site, target, seconds)


def publish_at_once(site, target, seconds):
    """As from three terminals. Any of them may decline with a message, while something else is broken."""

    def publish(command, delay):
        time.sleep(delay)
        try:
            manifest = command()
            say(f"{command.__name__} published {manifest and manifest.version}")
        except (AdindexError, OSError) as error:
            say(f"{command.__name__} declined: {error}")

    delays = {site.build: 0, site.merge: seconds / 10, site.rollback: seconds / 5}
    for thread in [site.in_thread(publish, *each) for each in delays.items()]:
        thread.join()


def queue_at_once(site, target, seconds):
    for kind in ("rebuild", "merge", "rollback"):
        _queue(site, kind)


def _queue(site, kind):
    with suppress(OSError, UnavailableError):  # The disk may be full, or S3 down.
        site.jobs.submit(kind)


def _jump(site, target, seconds, by):
    with ExitStack() as clocks:
        for role in site.roles.values():
            if target in (role.name, "machine"):
                clocks.enter_context(role.clock.wrong_by(by))
        time.sleep(seconds + 2 * CACHE_SECONDS)


@contextmanager
def _down(site, target):
    if target == "s3":
        site.s3_outages.append(span := [time.time(), math.inf])
        site.servers["relay"].is_down = True
        try:
            yield
        finally:
            site.servers["relay"].mend()
            span[1] = time.time()
    else:
        site.servers[target].kill()
        yield
        site.servers[target].start()


def _processes(site, target):
    if target in site.servers:
        pid = site.servers[target].pid
        return [psutil.Process(pid)] if pid else []  # With None, psutil would give this very process.
    if target in site.roles:
        return site.roles[target].family()
    found = []
    _to_each(site.roles["jobs"].family(), lambda each: target in each.cmdline() and found.append(each))
    return found


def _to_each(processes, act):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            act(process)


@dataclass(frozen=True)
class Fault:
    act: Callable
    target: str
    seconds: float
    pause: float = 0
    """Until the next begins."""

    @property
    def kind(self):
        return f"{self.act.__name__} {self.target.split('-')[0]}"


def plan_faults(seed, weights, count, can_fill):
    """The seed settles the faults and the writes. How they interleave is up to the machine."""
    choose = random.Random(seed)
    kinds = choose.choices(list(weights), list(weights.values()), k=count)
    kinds = [(fail_writes, "jobs") if kind[0] is fill and not can_fill else kind for kind in kinds]
    lengths = choose.choices(list(_SECONDS), list(_SECONDS.values()), k=count)
    return [
        Fault(*kind, seconds, choose.uniform(0, 3.5)) for kind, seconds in zip(kinds, lengths, strict=True)
    ]


def inflict(site, faults):
    """Faults overlap, save those on one target. Returns once all have ended."""

    def take_turn(fault, earlier):
        if earlier:
            earlier.join()
        say(f"{fault.act.__name__} {fault.target}, {fault.seconds} s")
        fault.act(site, fault.target, fault.seconds)

    latest = {}
    try:
        for fault in faults:
            latest[fault.target] = site.in_thread(take_turn, fault, latest.get(fault.target))
            time.sleep(fault.pause)
    finally:
        for thread in latest.values():
            thread.join()
