"""A router's lookups and explanations, from the bytes of a request to the bytes of its answer."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from adindex.core.errors import InputError
from adindex.core.times import to_micros
from adindex.serving.api.lookup_routes import MANY, ONE, QUESTION, name_of_lookup
from adindex.serving.http.bodies import decode
from adindex.serving.http.time_slice import TimeSlice
from adindex.serving.metrics.shared_counters import SharedCounters
from adindex.serving.protocol.answer_size import AnswerList, within_bound
from adindex.serving.protocol.distinct_ads import EarlierAds
from adindex.serving.protocol.messages import ListedLookup, Lookup, RoutedAnswer, RoutedExplanation
from adindex.serving.protocol.reranking import merge_for
from adindex.serving.protocol.shard_messages import EXPLAIN_PATH, LOOKUPS_PATH
from adindex.serving.protocol.verdict import Findings, absent, conclude
from adindex.serving.router.scatter import Round, Scatter
from adindex.serving.router.ticket_key import RouterTickets

_encode = msgspec.json.Encoder().encode


class RoutedService:
    def __init__(self, scatter: Scatter, counters: SharedCounters, tickets: RouterTickets) -> None:
        self._tickets = tickets
        self._scatter = scatter
        self._counters = counters

    async def answer_one(self, body: bytes) -> bytes:
        answer, _ = await self._merge_one(LOOKUPS_PATH, decode(ONE, body))
        return within_bound(_encode(self._counted(answer)))

    async def answer_many(self, body: bytes) -> bytes:
        lookups, answers = decode(MANY, body), AnswerList()
        if any(lookup.distinct for lookup in lookups):
            await self._answer_in_turn(lookups, answers)
        else:
            for answer, _ in await self._merge_from_shards(LOOKUPS_PATH, lookups):
                answers.add(_encode(self._counted(answer)))
        return answers.encoded()

    async def explain(self, body: bytes) -> bytes:
        question = decode(QUESTION, body)
        answer, last_round = await self._merge_one(EXPLAIN_PATH, question)
        explanation = conclude(question, _owners_findings(str(question.ad_id), last_round), answer)
        marked = RoutedExplanation(*msgspec.structs.astuple(explanation))
        marked.partial, marked.missing_shards = answer.partial, answer.missing_shards
        return _encode(marked)

    async def _answer_in_turn(self, lookups: Sequence[ListedLookup], answers: AnswerList) -> None:
        earlier = EarlierAds()
        for index, lookup in enumerate(lookups):
            try:
                answer, _ = await self._merge_one(LOOKUPS_PATH, earlier.excluded_from(lookup))
            except InputError as error:
                raise InputError(f"{name_of_lookup(index)}{error}") from None
            earlier.add(answer.ads)
            answers.add(_encode(self._counted(answer)))

    async def _merge_one(self, path: str, lookup: Lookup) -> tuple[RoutedAnswer, Round]:
        try:
            return (await self._merge_from_shards(path, [lookup]))[0]
        except InputError as error:
            raise InputError(str(error).removeprefix(name_of_lookup(0))) from None

    async def _merge_from_shards(
        self, path: str, lookups: Sequence[Lookup]
    ) -> list[tuple[RoutedAnswer, Round]]:
        """Each answer is made of one round alone, and so of one layout."""
        is_tracked = path == LOOKUPS_PATH and any(lookup.track for lookup in lookups)
        tickets = await self._tickets.get() if is_tracked else None
        now = datetime.now(UTC)
        for lookup in lookups:
            lookup.at = lookup.at or now
        unfinished = dict(enumerate(map(merge_for, lookups)))
        finished = {}
        while unfinished:
            found = await self._scatter.ask(path, [each.request for each in unfinished.values()])
            version = min(reply.placement.version for reply in found.replies)
            lag_ms = max(reply.placement.lag_ms for reply in found.replies)
            time_slice = TimeSlice()
            for place, (index, top_k) in enumerate(list(unfinished.items())):
                ads = top_k.merge([reply.ads[place] for reply in found.replies])
                if ads is not None:
                    if tickets and lookups[index].track:
                        tickets.issue(ads, lookups[index].query, to_micros(now))
                    answer = RoutedAnswer(ads, version, lag_ms, bool(found.missing), list(found.missing))
                    finished[index] = answer, found
                    del unfinished[index]
                if time.monotonic() > time_slice.ends_at:
                    await time_slice.yield_to_others()
        return [finished[index] for index in range(len(lookups))]

    def _counted(self, answer: RoutedAnswer) -> RoutedAnswer:
        self._counters.count_lookup(bool(answer.ads))
        if answer.partial:
            self._counters.count_partial()
        return answer


def _owners_findings(ad_id: str, found: Round) -> Findings:
    """While an ad moves, two shards may have it. The one that would show it decides, as in a lookup."""
    every = [reply.findings[0] for reply in found.replies]
    findings = min(every, key=lambda each: (each.is_absent, len(each.reasons)))
    if findings.is_absent and found.missing:
        return absent(f"ad {ad_id} is in none of the shards that answered", findings.user)
    return findings
