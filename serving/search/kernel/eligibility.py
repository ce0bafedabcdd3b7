"""Whether a campaign, a group or an ad may be shown for the request at hand."""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inlined, inner
from adindex.core.index.layout import Ints, Record
from adindex.core.index.packing import (
    AD_GROUP_ID,
    AD_ID,
    ADMIT,
    CAMPAIGN_ID,
    EXCLUDE,
    FACT_BITS,
    IN,
    LIST,
    MOMENT_SHIFT,
    NEGATIVE,
    NEVER,
    RANGE,
    STOP,
)
from adindex.core.index.structures.sort import first_at_least
from adindex.core.index.structures.sorted_lists import bounds_of
from adindex.core.index.write.prechecks import passes_test
from adindex.core.index.write.programs import body_of
from adindex.core.model.schedule import MINUTES_A_DAY
from adindex.core.times import MINUTE

_MINUTES_A_WEEK = 7 * MINUTES_A_DAY
_FIRST_MONDAY = 4 * MINUTES_A_DAY  # 1970 began on a Thursday
# Campaigns share these few bytes, and one that is judged puts the lookup's serial in its byte. Most others
# are then known to be unjudged without a wait for their own records.
JUDGED_HINTS = 4_096
# Each of the user's facts has a place by its low bits, so a clause with few values needs no search.
USER_FACTS = 256
_SHARED_PLACE = -1
_FEW_VALUES = 16


@inner
def _intersect(ours: Ints, start: int, end: int, role: int, theirs: Ints, other: int, other_end: int) -> bool:
    """Whether two sorted ranges have a member in common, once `role` is taken off ours."""
    while start < end and other < other_end:
        if ours[start] - role < theirs[other]:
            start = first_at_least(ours, start + 1, end, theirs[other] + role)
        elif ours[start] - role > theirs[other]:
            other = first_at_least(theirs, other + 1, other_end, ours[start] - role)
        else:
            return True
    return False


@inner
def _values_of(sets: Ints, attribute_set: int, attribute: int) -> tuple[int, int]:
    end = attribute_set + 1 + (sets[attribute_set] >> 1)
    start = first_at_least(sets, attribute_set + 1, end, attribute << FACT_BITS)
    return start, first_at_least(sets, start, end, (attribute + 1) << FACT_BITS)


@inner
def _clause_passes(words: Ints, clause: int, sets: Ints, attribute_set: int, fallback: int) -> bool:
    """An attribute that the set does not name is taken from the `fallback` set, if that is not 0."""
    start, end = _values_of(sets, attribute_set, words[clause + 1])
    if start == end and fallback:
        attribute_set = fallback
        start, end = _values_of(sets, attribute_set, words[clause + 1])
    if words[clause] != RANGE:
        shared = _intersect(words, clause + 3, clause + 3 + words[clause + 2], 0, sets, start, end)
        return bool(shared == (words[clause] == IN))
    to_ordinal = sets[attribute_set] >> 1
    while start < end and not words[clause + 3] <= sets[start + to_ordinal] <= words[clause + 4]:
        start += 1
    return start < end


@inner
def _owner_of(arrays: Arrays, ad: int, column: int) -> int:
    group = arrays.ads[ad]["group"]
    if column in (AD_ID, AD_GROUP_ID):
        return ad if column == AD_ID else int(group)
    campaign = arrays.ad_groups[group]["campaign"]
    return int(campaign if column == CAMPAIGN_ID else arrays.campaigns[campaign]["advertiser"])


@inner
def _filter_clause_passes(arrays: Arrays, clause: int, slot: int) -> bool:
    words, ad = arrays.filter, arrays.ads[slot]
    if words[clause + 1] >= 0:
        inherited = arrays.items[ad["item"]]["attributes"]
        return _clause_passes(words, clause, arrays.programs, ad["attributes"], inherited)
    owner, end = _owner_of(arrays, slot, words[clause + 1]), clause + 3 + words[clause + 2]
    place = first_at_least(words, clause + 3, end, owner)
    return bool((place < end and words[place] == owner) == (words[clause] == IN))


@inner
def _filter_passes(arrays: Arrays, ad: int) -> bool:
    alternative, end = body_of(arrays.filter, 0)
    passed = alternative == end
    while alternative < end and not passed:
        clause, alternative = body_of(arrays.filter, alternative)
        while clause < alternative and _filter_clause_passes(arrays, clause, ad):
            clause += 3 + arrays.filter[clause + 2]
        passed = clause == alternative
    return passed


@inner
def place_user_facts(arrays: Arrays) -> None:
    places = arrays.user_facts
    for place in range(USER_FACTS):
        places[place] = 0
    for place in range(1, 1 + (arrays.user[0] >> 1)):
        fact = arrays.user[place]
        places[fact & USER_FACTS - 1] = _SHARED_PLACE if places[fact & USER_FACTS - 1] else fact


@inner
def _user_clause_passes(arrays: Arrays, clause: int) -> bool:
    words = arrays.programs
    if words[clause] != RANGE and words[clause + 2] <= _FEW_VALUES:
        is_found = is_unsure = False
        for place in range(clause + 3, clause + 3 + words[clause + 2]):
            held = arrays.user_facts[words[place] & USER_FACTS - 1]
            is_found, is_unsure = is_found | (held == words[place]), is_unsure | (held == _SHARED_PLACE)
        if not is_unsure:
            return bool(is_found == (words[clause] == IN))
    return _clause_passes(words, clause, arrays.user, 0, 0)


@inner
def _user_passes(arrays: Arrays, rule: int) -> bool:
    words = arrays.programs
    alternative, end = body_of(words, rule)
    passed = alternative == end
    while alternative < end and not passed:
        clause, alternative = body_of(words, alternative)
        while clause < alternative and _user_clause_passes(arrays, clause):
            clause += 3 + words[clause + 2]
        passed = clause == alternative
    return passed


@inner
def _wall_time(arrays: Arrays, zone: int) -> int:
    """The latest time that the zone's clocks have shown, so that turning them back revives nothing."""
    clock = arrays.clock[zone]
    return int(max(arrays.request[0]["at"] + clock["offset"], clock["latest"]))


@inner
def _has_come(arrays: Arrays, moment: int, zone: int) -> bool:
    now = _wall_time(arrays, zone) if moment & 1 else arrays.request[0]["at"]
    return bool((moment >> 1) - MOMENT_SHIFT <= now)


@inner
def _minute_of_week(arrays: Arrays, zone: int) -> int:
    wall = arrays.request[0]["at"] + arrays.clock[zone]["offset"]
    return int((wall // MINUTE - _FIRST_MONDAY) % _MINUTES_A_WEEK)


@inner
def _in_schedule(arrays: Arrays, schedule: int, minute: int) -> bool:
    place, end = body_of(arrays.programs, schedule)
    while place < end and not arrays.programs[place] <= minute < arrays.programs[place + 1]:
        place += 2
    return place < end


@inner
def _criteria_admit(arrays: Arrays, start: int, end: int, requires: int) -> bool:
    entries = arrays.entries
    first, last = body_of(arrays.programs, requires)
    for place in range(first, last):
        found = first_at_least(entries, start, end, ADMIT + (arrays.programs[place] << FACT_BITS))
        if found == end or (entries[found] - ADMIT) >> FACT_BITS != arrays.programs[place]:
            return False
    while start < end:
        after = first_at_least(entries, start, end, ((entries[start] >> FACT_BITS) + 1) << FACT_BITS)
        if not _intersect(entries, start, after, ADMIT, arrays.user, 1, 1 + (arrays.user[0] >> 1)):
            return False
        start = after
    return True


@inner
def _has_negative(arrays: Arrays, start: int, end: int) -> bool:
    return _intersect(arrays.entries, start, end, NEGATIVE, arrays.negating, 0, arrays.request[0]["negating"])


@inner
def _lists_pass(arrays: Arrays, first: int, last: int) -> bool:
    for attachment in arrays.entries[first:last]:
        start, end = bounds_of(arrays.negative_lists[attachment - LIST]["guards"])
        # A rejected negative sorts last, and stops every campaign that has its list.
        if start < end and (arrays.entries[end - 1] >= STOP or _has_negative(arrays, start, end)):
            return False
    return True


@inner
def _entries_pass(arrays: Arrays, start: int, end: int, requires: int, zone: int) -> bool:
    entries, request = arrays.entries, arrays.request[0]
    listing = first_at_least(entries, start, end, LIST)
    excluding = first_at_least(entries, listing, end, EXCLUDE)
    admitting = first_at_least(entries, excluding, end, ADMIT)
    stopping = first_at_least(entries, admitting, end, STOP)
    surely_past = STOP + 2 * (min(request["at"], _wall_time(arrays, zone)) + MOMENT_SHIFT)
    for place in range(first_at_least(entries, stopping, end, surely_past), end):
        if not _has_come(arrays, entries[place] - STOP, zone):
            return False
    return (
        not _has_negative(arrays, start, listing)
        and (listing == excluding or _lists_pass(arrays, listing, excluding))
        and not _intersect(entries, excluding, admitting, EXCLUDE, arrays.user, 1, 1 + (arrays.user[0] >> 1))
        and _criteria_admit(arrays, admitting, stopping, requires)
    )


@inner
def _guards_pass(arrays: Arrays, guards: Record, requires: int, zone: int) -> bool:
    start, end = bounds_of(guards)
    if start == end or arrays.entries[end - 1] < LIST:  # Most rows have no guards but negatives.
        return not requires and not _has_negative(arrays, start, end)
    return _entries_pass(arrays, start, end, requires, zone)


@inner
def _in_time(arrays: Arrays, starts_at: int, ends_at: int, schedule: int, zone: int) -> bool:
    return (
        (not starts_at or _has_come(arrays, starts_at, zone))
        and (ends_at == NEVER or not _has_come(arrays, ends_at, zone))
        and (not schedule or _in_schedule(arrays, schedule, _minute_of_week(arrays, zone)))
    )


@inner
def is_targeted(arrays: Arrays, targeting: int) -> bool:
    return not targeting or _user_passes(arrays, targeting)


@inner
def delivers(arrays: Arrays, row: Record, zone: int) -> bool:
    """Tests a campaign's or a group's times and guards."""
    in_time = _in_time(arrays, row["starts_at"], row["ends_at"], row["schedule"], zone)
    return in_time and _guards_pass(arrays, row["guards"], row["requires"], zone)


@inner
def campaign_passes(arrays: Arrays, slot: int) -> bool:
    """Judges a campaign and its advertiser once in a lookup, and notes their zone."""
    request, visit = arrays.request[0], arrays.campaign_visits[slot]
    if visit["judged"] != request["serial"]:
        campaign = arrays.campaigns[slot]
        advertiser = arrays.advertisers[campaign["advertiser"]]
        visit["judged"], visit["zone"] = request["serial"], campaign["zone"] or advertiser["zone"]
        visit["minute"] = _minute_of_week(arrays, visit["zone"])
        arrays.judged_hints[slot & JUDGED_HINTS - 1] = request["serial"] & 255
        visit["passed"] = (
            campaign["active"]
            and campaign["kind"] & request["kind"] != 0
            and is_targeted(arrays, campaign["targeting"])
            and advertiser["active"]
            and delivers(arrays, campaign, visit["zone"])
            and _guards_pass(arrays, advertiser["guards"], 0, visit["zone"])
        )
    return bool(visit["passed"])


@inlined
def may_pass(arrays: Arrays, group: int) -> bool:
    """False if the group's precheck rules it out, or its campaign has failed already in this lookup."""
    precheck = arrays.prechecks[group]
    # With `and`, the processor would guess wrong at several branches and not just one.
    if not (
        passes_test(arrays, precheck["first"])
        & passes_test(arrays, precheck["second"])
        & passes_test(arrays, precheck["third"])
    ):
        return False
    campaign, serial = precheck["campaign"], arrays.request[0]["serial"]
    visit, schedule = arrays.campaign_visits[campaign], precheck["schedule"]
    if arrays.judged_hints[campaign & JUDGED_HINTS - 1] != serial & 255 or visit["judged"] != serial:
        return True
    return bool(visit["passed"]) and (not schedule or _in_schedule(arrays, schedule, visit["minute"]))


@inner
def ad_passes(arrays: Arrays, slot: int, zone: int) -> bool:
    ad = arrays.ads[slot]
    item = arrays.items[ad["item"]]
    return (
        (not ad["item"] or (item["active"] and _guards_pass(arrays, item["guards"], 0, zone)))
        and _guards_pass(arrays, ad["guards"], ad["requires"], zone)
        and not (
            len(arrays.excluded_items) and arrays.item_exclusions[ad["item"]] == arrays.request[0]["serial"]
        )
        and _filter_passes(arrays, slot)
    )
