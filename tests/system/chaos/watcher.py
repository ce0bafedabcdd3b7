"""Asks one server or router for ads without pause, and judges every answer."""

import random
import time

import httpx

from tests.system.chaos.transactions import WORDS, lookup_of, shard_of

# A router asks its replicas twice a second whether they are ready.
_NOTICE_SECONDS = 20


def watermark_of(answer, asked_at):
    return asked_at - (answer["lag_ms"] + 1) / 1_000


class Watcher:
    """What it has seen counts across restarts too: a new process must not be behind the one it replaces."""

    def __init__(self, role, transactions, report, seed):
        self.role = role
        self.lookups = 0
        self.clock = 0
        self.versions = set()
        self._transactions = transactions
        self._shards = range(transactions.shards) if role.shard is None else [role.shard]
        self._report = report
        self._random = random.Random(f"{seed} {role.name}")
        self._ready = None
        """The last process that has answered."""
        self._ready_at = 0
        # A server that thaws closes its idle connections, whatever has just been sent on them.
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(base_url=role.url, trust_env=False, timeout=120, limits=limits)

    @property
    def is_ready(self):
        return self._ready is not None and self._ready is self.role.process

    def has_been_ready_since(self, moment):
        return self.is_ready and self._ready_at < moment

    def has_seen(self, clock):
        return self.clock >= clock

    def keep_looking(self, stop, per_second):
        while not stop.wait(1 / per_second):
            if process := self.role.process:
                self._look(process, self._next_lookup())

    def ask(self, lookup):
        return self.http.post("/v1/lookup", json=lookup).raise_for_status().json()

    def expected(self, reference, lookup):
        return [ad for ad in reference.lookup(**lookup) if self._shard_of(ad) in self._shards]

    def judge(self, lookup, answer, asked_at):
        """Yields what is wrong with an answer."""
        earlier = self.clock
        yield from self._judge_alone(lookup, answer, asked_at)
        if self.clock < earlier:
            yield f"it stepped back from transaction {earlier} to {self.clock}"

    def _judge_alone(self, lookup, answer, asked_at):
        clocks = {shard: self._transactions.clock_of(answer["ads"], shard) for shard in self._shards}
        self.clock = clock = min(clocks.values())
        if answer["ads"] != (expected := self._expected_at(clocks, lookup)):
            shown = " and ".join(map(str, clocks.values()))
            yield (
                f"its answer to {lookup['query']!r} is not that of transaction {shown}: "
                f"{answer['ads']}, where it should be {expected}"
            )
        watermark = watermark_of(answer, asked_at)
        if self._transactions.committed_at.get(clock + 1, watermark) < watermark:
            yield f"lag_ms is {answer['lag_ms']}, but it lacks the older transaction {clock + 1}"

    def _expected_at(self, clocks, lookup):
        """Each shard is at its own transaction. An ad that two of them have is shown once, at its best."""
        ads = []
        for shard, clock in clocks.items():
            if not (reference := self._transactions.reference_at(clock)):
                return None
            ads += [ad for ad in reference.lookup(**lookup) if self._shard_of(ad) == shard]
        best = {}
        for ad in sorted(ads, key=lambda ad: (-ad["score"], ad["ad_id"].encode())):
            best.setdefault(ad["ad_id"], ad)
        return list(best.values())

    def _shard_of(self, ad):
        return shard_of(ad["ad_group_id"], self._transactions.shards)

    def _next_lookup(self):
        return lookup_of(self._random.sample(WORDS, self._random.randint(2, 6)))

    def _must_answer(self, asked_at):
        return self.has_been_ready_since(asked_at)

    def _look(self, process, lookup):
        asked_at = time.time()
        try:
            answer = self.ask(lookup)
        except httpx.HTTPError as error:
            if self._must_answer(asked_at):
                cause = error.response.text if isinstance(error, httpx.HTTPStatusError) else repr(error)
                self._report(f"{self.role.name}: a lookup failed: {cause}")
            return
        if self._ready is not process:
            self._ready_at, self._ready = time.time(), process
        self.lookups += 1
        self.versions.add(answer["version"])
        for problem in self.judge(lookup, answer, asked_at):
            self._report(f"{self.role.name} on version {answer['version']}: {problem}")


class RouterWatcher(Watcher):
    """A router may step back, since another replica may answer. It may fail only while a shard is down."""

    def __init__(self, role, transactions, report, seed, replicas):
        super().__init__(role, transactions, report, seed)
        self._replicas = replicas

    def judge(self, lookup, answer, asked_at):
        return self._judge_alone(lookup, answer, asked_at)

    def _must_answer(self, asked_at):
        since = asked_at - _NOTICE_SECONDS
        served = {each.role.shard for each in self._replicas if each.has_been_ready_since(since)}
        return super()._must_answer(asked_at) and served == set(self._shards)
