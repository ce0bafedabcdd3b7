"""Looks at an ad group, an item or one ad, and queues the eligible ads at their true scores."""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner, prefetch
from adindex.core.index.layout import Record
from adindex.core.index.packing import SEARCH, START
from adindex.core.index.score import quality_of, score
from adindex.core.index.structures.sorted_lists import bounds_of
from adindex.serving.search.kernel.bids import best_keyword, eligible_bid, narrow_keywords
from adindex.serving.search.kernel.coverage import sufficient_coverage
from adindex.serving.search.kernel.eligibility import ad_passes, campaign_passes, delivers, is_targeted
from adindex.serving.search.kernel.queue import AD, push, tie_of
from adindex.serving.search.kernel.time_limit import is_out_of_time

_MOST_ADS_AHEAD = 16
_INTEGERS_IN_A_LINE = 8


@inner
def _advertiser_is_full(arrays: Arrays, group: Record) -> bool:
    request = arrays.request[0]
    # Under an item cap, an ad that the advertiser cap will drop still uses up a place of its item.
    if not request["max_per_advertiser"] or request["max_per_item"]:
        return False
    shown = arrays.advertiser_counts[arrays.campaigns[group["campaign"]]["advertiser"]]
    return bool(shown["serial"] == request["serial"] and shown["count"] >= request["max_per_advertiser"])


@inner
def _may_compete(arrays: Arrays, slot: int) -> bool:
    """The cheap tests, which most groups that show nothing fail."""
    group = arrays.ad_groups[slot]
    if not group["active"] or is_out_of_time(arrays, 1) or not campaign_passes(arrays, group["campaign"]):
        return False
    if _advertiser_is_full(arrays, group):
        arrays.campaign_visits[group["campaign"]]["passed"] = False  # so that `may_pass` knows
        return False
    return is_targeted(arrays, group["targeting"])


@inner
def _relevance_of(arrays: Arrays, item: int, is_automatic: bool) -> float:
    """It is 0 if the item keeps its ad out."""
    request = arrays.request[0]
    is_tested = request["min_relevance"] and request["distinct_words"] and arrays.items[item]["terms"]
    if not is_automatic and is_tested and not sufficient_coverage(arrays, item):
        return 0.0
    if request["has_candidates"]:
        visit = arrays.item_visits[item]
        return float(visit["relevance"]) if visit["serial"] == request["serial"] else 0.0
    return sufficient_coverage(arrays, item) if is_automatic else 1.0


@inner
def _offer(arrays: Arrays, slot: int, keyword: int, bid: int, zone: int) -> None:
    request, ad = arrays.request[0], arrays.ads[slot]
    quality = quality_of(ad)
    if quality <= 0 or (request["excludes_ads"] and arrays.ad_exclusions[slot] == request["serial"]):
        return
    if is_out_of_time(arrays, len(arrays.filter)):
        return
    relevance = _relevance_of(arrays, ad["item"], request["kind"] == SEARCH and not keyword)
    if relevance and ad_passes(arrays, slot, zone):
        offer = arrays.offers[request["offers"]]
        offer["keyword"], offer["bid"], offer["relevance"] = keyword, bid, relevance
        push(arrays, score(bid, quality, relevance), tie_of(ad["rank"], AD, 0), slot, request["offers"])
        request["offers"] += 1


@inner
def add_visit(arrays: Arrays, count: int, group: int, ad: int) -> int:
    """Lists a group that `may_pass`, for one of its ads or, with 0, for all. Gives the new count."""
    campaign = arrays.prechecks[group]["campaign"]
    arrays.visits[count]["group"], arrays.visits[count]["ad"] = group, ad
    prefetch(arrays.ad_groups, group)
    prefetch(arrays.campaigns, campaign)
    prefetch(arrays.campaign_visits, campaign)
    return count + 1


@inner
def screen_visits(arrays: Arrays, count: int) -> int:
    """Keeps those that may compete and that match, and notes their best keywords.

    A visit is mostly waiting for memory. So each step is taken for all, and asks for what the next reads.
    """
    visits, is_search, kept = arrays.visits, arrays.request[0]["kind"] == SEARCH, 0
    for each in visits[:count]:
        group = arrays.ad_groups[each["group"]]
        campaign = arrays.campaigns[group["campaign"]]
        for rule in (group["targeting"], campaign["targeting"]):
            prefetch(arrays.programs, rule)
            prefetch(arrays.programs, rule + _INTEGERS_IN_A_LINE)
        prefetch(arrays.advertisers, campaign["advertiser"])
        prefetch(arrays.entries, campaign["guards"][START])
    for each in visits[:count]:
        if _may_compete(arrays, each["group"]):
            group = arrays.ad_groups[each["group"]]
            start, end = bounds_of(group["keywords"])
            prefetch(arrays.entries, start)
            prefetch(arrays.entries, max(end - 1, 0))
            prefetch(arrays.entries, group["ads"][START])
            prefetch(arrays.entries, group["guards"][START])
            prefetch(arrays.group_visits, each["group"])
            visits[kept] = each
            kept += 1
    count, kept = kept, 0
    for each in visits[:count]:
        group = arrays.ad_groups[each["group"]]
        by_keyword = is_search and not group["auto_match"]
        each["start"], each["end"] = narrow_keywords(arrays, group) if by_keyword else (0, 0)
        start, end = bounds_of(group["ads"])
        for place in range(start, start if each["ad"] else min(end, start + _MOST_ADS_AHEAD)):
            prefetch(arrays.ads, arrays.entries[place])
            if arrays.request[0]["excludes_ads"]:
                prefetch(arrays.ad_exclusions, arrays.entries[place])
    for each in visits[:count]:
        group = arrays.ad_groups[each["group"]]
        each["keyword"] = best_keyword(arrays, group, each["start"], each["end"])
        prefetch(arrays.keywords, each["keyword"])
        # A group that matches automatically may hold a whole catalogue, and so is reached ad by ad.
        if each["keyword"] or not is_search or (group["auto_match"] and each["ad"]):
            visits[kept] = each
            kept += 1
    return kept


@inner
def visit_groups(arrays: Arrays, count: int) -> None:
    serial = arrays.request[0]["serial"]
    for each in arrays.visits[: screen_visits(arrays, count)]:
        group = arrays.ad_groups[each["group"]]
        is_new, arrays.group_visits[each["group"]] = arrays.group_visits[each["group"]] != serial, serial
        zone = arrays.campaign_visits[group["campaign"]]["zone"]
        bid = eligible_bid(arrays, group, each["keyword"]) if is_new and delivers(arrays, group, zone) else 0
        if bid:
            start, end = bounds_of(group["ads"])
            for place in range(start, end):
                _offer(arrays, arrays.entries[place], each["keyword"], bid, zone)


@inner
def visit_ad(arrays: Arrays, slot: int) -> None:
    request, group_slot = arrays.request[0], arrays.ads[slot]["group"]
    group = arrays.ad_groups[group_slot]
    needs_keyword = request["kind"] == SEARCH and not group["auto_match"]
    start, end = narrow_keywords(arrays, group) if needs_keyword else (0, 0)
    keyword = best_keyword(arrays, group, start, end)
    if (needs_keyword and not keyword) or not _may_compete(arrays, group_slot):
        return
    zone = arrays.campaign_visits[group["campaign"]]["zone"]
    if arrays.group_visits[group_slot] != request["serial"] and delivers(arrays, group, zone):
        bid = eligible_bid(arrays, group, keyword)
        if bid:
            _offer(arrays, slot, keyword, bid, zone)
        # So that no other road queues it again.
        arrays.ad_exclusions[slot], request["excludes_ads"] = request["serial"], True


@inner
def visit_item(arrays: Arrays, slot: int) -> None:
    """Looks at its automatically matched ads."""
    if sufficient_coverage(arrays, slot):
        start, end = bounds_of(arrays.items[slot]["ads"])
        for ad in arrays.entries[start:end]:
            if arrays.ad_groups[arrays.ads[ad]["group"]]["auto_match"]:
                visit_ad(arrays, ad)
