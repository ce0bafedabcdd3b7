"""The index inside a Python program."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from adindex.core.config.loading import load_config
from adindex.core.deployment import Deployment
from adindex.core.errors import AdindexError, InputError, UnavailableError
from adindex.serving.live.follower import Follower
from adindex.serving.protocol.ad_states import AdPage, AdReport, AdSelection
from adindex.serving.protocol.arguments import (
    ListedArguments,
    LookupArguments,
    PageArguments,
    StateArguments,
    checked,
    checked_lookup,
    one_ad,
    page_of_ads,
)
from adindex.serving.protocol.distinct_ads import EarlierAds
from adindex.serving.protocol.messages import (
    AFTER_SECONDS,
    Answer,
    Explanation,
    ListedLookup,
    Lookup,
    Question,
)
from adindex.serving.protocol.profiles import NO_PROFILE, NO_PROFILES, Profile
from adindex.speed.view.read_tokens import decode_token

if TYPE_CHECKING:
    from adindex.serving.tickets.issuer import CompiledIssuer

_OPEN_SECONDS = 120


class AdIndex:
    """Opens caught up, and then follows versions and changes as a server does. Safe between threads."""

    def __init__(self, config: str | os.PathLike[str] | None = None, *, keeps_journal: bool = True) -> None:
        self._deployment = Deployment(load_config(config), read_only=True)
        self._follower = Follower(self._deployment, keeps_journal=keeps_journal)
        self._follower.start()
        try:
            self._wait_until_ready()
            if self._deployment.config.events is not None:
                with suppress(AdindexError, OSError):  # A tracked lookup tries again.
                    _ = self._issuer
        except BaseException:
            self.close()
            raise

    def lookup(self, query: str | None = None, **fields: Unpack[LookupArguments]) -> Answer:
        """The best eligible ads."""
        arguments: dict[str, Any] = fields  # type: ignore[assignment]
        arguments["query"] = query
        # `checked_lookup` would do for both, at the cost of a call.
        lookup = checked_lookup(arguments) if "items" in arguments else checked(Lookup, arguments)
        if lookup.after is not None:
            self._await(lookup.after)
        return self._answer(lookup) if lookup.track else self._follower.served().lookup(lookup)

    def lookups(self, lookups: Sequence[ListedArguments]) -> list[Answer]:
        """An answer for each, in the same order. With `distinct`, a lookup leaves out earlier ones' ads."""
        earlier, answers = EarlierAds(), []
        for lookup in checked(list[ListedLookup], lookups):
            self._await(lookup.after)
            answers.append(self._answer(earlier.excluded_from(lookup)))
            earlier.add(answers[-1].ads)
        return answers

    def explain(
        self, ad_id: str | int, query: str | None = None, **fields: Unpack[LookupArguments]
    ) -> Explanation:
        """Why a lookup with these fields does or does not show an ad."""
        question = checked(Question, {**fields, "query": query, "ad_id": ad_id})
        self._await(question.after)
        return self._follower.explain(question)

    def ad(self, ad_id: str | int, **fields: Unpack[StateArguments]) -> AdReport:
        """Whether any lookup could show an ad and, if none could, why."""
        return cast(AdReport, self._select(one_ad(ad_id, fields)))

    def ads(self, **fields: Unpack[PageArguments]) -> AdPage:
        """A page of one owner's ads, each with its state."""
        return cast(AdPage, self._select(page_of_ads(fields)))

    def profile(self, user_id: str | int) -> Profile:
        """What a lookup with this `user_id` adds to its `user`. Raises InputError if that is nothing."""
        profiles = self._follower.users.profiles
        if profiles and (found := profiles.load().profile(checked(str, str(user_id)))):
            return found
        raise InputError(NO_PROFILE if profiles else NO_PROFILES)

    def close(self) -> None:
        self._follower.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    @cached_property
    def _issuer(self) -> "CompiledIssuer":
        from adindex.analytics.events.tickets import open_tickets
        from adindex.serving.tickets.issuer import CompiledIssuer

        return CompiledIssuer(open_tickets(self._deployment))

    def _wait_until_ready(self) -> None:
        """Loading may take any time. Only a wait for another part has a limit."""
        while True:
            try:
                return self._follower.wait_until_ready(_OPEN_SECONDS)
            except UnavailableError:
                if self._follower.health().problem:
                    raise

    def _answer(self, lookup: Lookup) -> Answer:
        answer = self._follower.served().lookup(lookup)
        if lookup.track:
            self._issuer.issue(answer.ads, lookup.query, self._deployment.now())
        return answer

    def _select(self, selection: AdSelection) -> AdReport | AdPage:
        self._await(selection.after)
        return self._follower.select_ads(selection)

    def _await(self, token: str | None) -> None:
        if token is None:
            return
        cursors, deadline = decode_token(token), time.monotonic() + AFTER_SECONDS
        while not self._follower.has_seen(cursors):
            if time.monotonic() > deadline:
                raise UnavailableError(f"The changes of that token did not arrive within {AFTER_SECONDS} s.")
            time.sleep(0.001)
