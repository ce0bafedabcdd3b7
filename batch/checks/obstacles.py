"""Finds why ads cannot be shown. A row's obstacles are bits, which pass down to the rows under it."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adindex.batch.checks.clocks import NO_CLOCK, Clocks
from adindex.batch.checks.living_rows import Ids, Parts, Values, living_pieces, living_rows
from adindex.core.model.tables import CAMPAIGN_KINDS, TABLES
from adindex.core.store.reports import Obstacle

# Reasons that stop equally many ads are reported in this order.
_REASONS = (
    "its item is missing",
    "its ad group is missing",
    *(f"{noun} is {state}" for state in ("rejected", "paused") for noun in ("the ad", "its item")),
    "a hold stops it",
    "it is matched automatically and has no item",
    "its quality is not above zero",
    "its campaign is missing",
    "its advertiser is missing",
    *(
        f"its {noun} is {state}"
        for state in ("rejected", "paused")
        for noun in ("ad group", "campaign", "advertiser")
    ),
    "its campaign or ad group has ended",
    "its campaign or ad group has not started",
    "its ad group has no active keyword",
    "it has no bid above zero",
)
_BITS = {reason: np.int32(1 << place) for place, reason in enumerate(_REASONS)}
_UNSERVABLE = sum(
    bit for reason, bit in _BITS.items() if reason.endswith(("missing", "rejected", "paused", "stops it"))
)
_SEARCH, _DISPLAY, _ANY = map(CAMPAIGN_KINDS.index, ("search", "display", "any"))
_STATE = ("id", "active", "rejected")
_WINDOW = ("starts_at", "ends_at")


class AdCounts(NamedTuple):
    servable: int
    showable: int
    """Nothing stands in their way."""
    obstacles: list[Obstacle]


class KeywordBids(NamedTuple):
    """For each of a part's ad groups, whether it has an active keyword with such a bid."""

    default: Values
    above_zero: Values
    other: Values


class _Owners(NamedTuple):
    """Campaigns or ad groups, with what they pass down."""

    ids: Ids
    obstacles: Values
    clock: Values
    held_until: Values
    kind: Values


class AdCounter:
    """Keeps the campaigns, items, holds and one part's ad groups in memory, and reads the ads in pieces."""

    def __init__(self, parts: Parts, timezone: str | None, now: int) -> None:
        self._parts, self._clocks = parts, Clocks(timezone, now)
        self._holds = self._read_holds()
        items = living_rows(parts, "items", _STATE)
        self._items, self._item_obstacles = Ids(items["id"]), _stopped(items, "its item")
        self._campaigns = self._read_campaigns()

    def count(self, keyword_bids: Callable[[int], KeywordBids] | None = None) -> AdCounts:
        """Without a way to get each part's bids, only `servable` is whole."""
        servable = showable = 0
        stopped, examples = Counter[str](), dict[str, str]()
        worthless = Ids(self._worthless_ads() if keyword_bids else pa.chunked_array([], pa.string()))
        for number in range(len(self._parts.get("ads", []))):
            groups, needs_item = self._read_groups(number, keyword_bids and keyword_bids(number))
            for ads in living_pieces(self._parts, "ads", [*_STATE, "ad_group_id", "item_id"], number):
                met = self._obstacles_of_ads(ads, groups, needs_item, worthless)
                servable += len(met) - int(np.count_nonzero(met & _UNSERVABLE))
                rows = np.flatnonzero(met)
                showable += len(met) - len(rows)
                ids, met = ads["id"].take(rows), met[rows]
                for reason, bit in _BITS.items():
                    if (is_stopped := met & bit != 0).any():
                        stopped[reason] += int(np.count_nonzero(is_stopped))
                        first = pc.min(ids.filter(is_stopped)).as_py()
                        examples[reason] = min(first, examples.get(reason, first))
        obstacles = [Obstacle(each, stopped[each], examples[each]) for each in _REASONS if each in stopped]
        return AdCounts(servable, showable, sorted(obstacles, key=lambda obstacle: -obstacle.ads))

    def _read_campaigns(self) -> _Owners:
        advertisers = living_rows(self._parts, "advertisers", [*_STATE, "timezone"])
        rows = living_rows(self._parts, "campaigns", [*_STATE, *_WINDOW, "advertiser_id", "kind", "timezone"])
        above = Ids(advertisers["id"]).places_of(rows["advertiser_id"])
        inherited_zones = advertisers["timezone"].take(pa.array(above, mask=above < 0))
        clock = self._clocks.in_zones(pc.coalesce(rows["timezone"], inherited_zones))
        met = _stopped(rows, "its campaign") | self._outside_window(rows, clock)
        met |= _inherited(_stopped(advertisers, "its advertiser"), above, 0)
        if "advertisers" in self._parts:
            met |= _missing(rows, above, "its advertiser")
        kinds = Ids(pa.chunked_array([CAMPAIGN_KINDS])).places_of(rows["kind"])
        return _Owners(
            Ids(rows["id"]), met, clock, self._held_until(rows["advertiser_id"], "advertiser_id"), kinds
        )

    def _read_groups(self, number: int, bids: KeywordBids | None) -> tuple[_Owners, Values]:
        """Also gives whether each one's ads need an item."""
        columns = [*_STATE, *_WINDOW, "campaign_id", "default_bid_micros", "auto_match"]
        rows, campaigns = living_rows(self._parts, "ad_groups", columns, number), self._campaigns
        above = campaigns.ids.places_of(rows["campaign_id"])
        clock, kind = _inherited(campaigns.clock, above, NO_CLOCK), _inherited(campaigns.kind, above, -1)
        met = _stopped(rows, "its ad group") | self._outside_window(rows, clock)
        met |= _inherited(campaigns.obstacles, above, 0) | _missing(rows, above, "its campaign")
        is_automatic = np.asarray(rows["auto_match"].fill_null(False))
        if bids:
            met |= _without_bids(rows, kind, is_automatic, bids)
        held_until = _inherited(campaigns.held_until, above, NO_CLOCK)
        held_until = np.maximum(held_until, self._held_until(rows["campaign_id"], "campaign_id"))
        return _Owners(Ids(rows["id"]), met, clock, held_until, kind), (kind == _SEARCH) & is_automatic

    def _obstacles_of_ads(self, ads: pa.Table, groups: _Owners, needs_item: Values, worthless: Ids) -> Values:
        above = groups.ids.places_of(ads["ad_group_id"])
        item = self._items.places_of(ads["item_id"])
        has_item = np.asarray(ads["item_id"].is_valid())
        met: Values = _stopped(ads, "the ad") | _inherited(self._item_obstacles, item, 0)
        met |= _inherited(groups.obstacles, above, 0) | _missing(ads, above, "its ad group")
        met |= _BITS["its item is missing"] * (has_item & (item < 0))
        lacks_item = _inherited(needs_item, above, False) & ~has_item
        met |= _BITS["it is matched automatically and has no item"] * lacks_item
        met |= _BITS["its quality is not above zero"] * (worthless.places_of(ads["id"]) >= 0)
        if self._holds:
            held_until = _inherited(groups.held_until, above, NO_CLOCK)
            for column, owner in (("id", "ad_id"), ("item_id", "item_id"), ("ad_group_id", "ad_group_id")):
                held_until = np.maximum(held_until, self._held_until(ads[column], owner))
            met |= _BITS["a hold stops it"] * (held_until > _inherited(groups.clock, above, NO_CLOCK))
        return met

    def _worthless_ads(self) -> pa.ChunkedArray:
        chunks = []
        for scores in living_pieces(self._parts, "scores", ["id", "active", "quality"]):
            chunks += (
                scores["id"].filter(pc.and_(scores["active"], pc.less_equal(scores["quality"], 0))).chunks
            )
        return pa.chunked_array(chunks, pa.string())

    def _read_holds(self) -> dict[str, tuple[Ids, Values]]:
        """For each kind of owner, those that are held, and when the last hold on each ends."""
        owners = TABLES["holds"].owners
        holds = living_rows(self._parts, "holds", ["active", "expires_at", *owners])
        holds = holds.filter(holds["active"])
        ends, found = self._clocks.ends(holds["expires_at"]), {}
        for owner in owners:
            if held := Ids(pa.chunked_array([holds[owner].drop_null().unique()])):
                last = np.full(len(held) + 1, NO_CLOCK)  # The spare place is for the holds on other tables.
                np.maximum.at(last, held.places_of(holds[owner]), ends)
                found[owner] = held, last[:-1]
        return found

    def _held_until(self, references: pa.ChunkedArray, owner: str) -> Values:
        if owner not in self._holds:
            return np.full(len(references), NO_CLOCK)
        held, ends = self._holds[owner]
        return _inherited(ends, held.places_of(references), NO_CLOCK)

    def _outside_window(self, rows: pa.Table, clock: Values) -> Values:
        has_ended = self._clocks.ends(rows["ends_at"]) <= clock
        is_to_come = self._clocks.are_to_come(rows["starts_at"], clock)
        met: Values = _BITS["its campaign or ad group has ended"] * has_ended
        met |= _BITS["its campaign or ad group has not started"] * is_to_come
        return met


def _inherited(values: Values, places: Values, if_missing: int) -> Values:
    found: Values = np.append(values, values.dtype.type(if_missing))[places]
    return found


def _stopped(rows: pa.Table, noun: str) -> Values:
    paused = _BITS[f"{noun} is paused"] * ~np.asarray(rows["active"], np.bool_)
    return np.where(np.asarray(rows["rejected"].is_valid()), _BITS[f"{noun} is rejected"], paused)


def _missing(rows: pa.Table, above: Values, noun: str) -> Values:
    """A rejected row may have lost the id of the row above it."""
    met: Values = _BITS[f"{noun} is missing"] * ((above < 0) & np.asarray(rows["rejected"].is_null()))
    return met


def _without_bids(groups: pa.Table, kind: Values, is_automatic: Values, bids: KeywordBids) -> Values:
    has_default = np.asarray(groups["default_bid_micros"].fill_null(0)) > 0
    needs_keyword = (kind == _SEARCH) & ~is_automatic
    has_keyword = bids.default | bids.above_zero | bids.other
    has_no_bid = np.select(
        [(kind == _DISPLAY) | is_automatic, kind == _ANY, needs_keyword & has_keyword],
        [~has_default, ~has_default & ~bids.above_zero, ~(bids.default & has_default) & ~bids.above_zero],
        False,
    )
    met: Values = _BITS["its ad group has no active keyword"] * (needs_keyword & ~has_keyword)
    met |= _BITS["it has no bid above zero"] * has_no_bid
    return met
