"""Writes mapped rows into the records and lists. Builds, merges and overlays all come through here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa

from adindex.core.index.arrays import Arrays
from adindex.core.index.layout import Ints, Records
from adindex.core.index.packing import FACT_BITS, LOW_HALF, NEVER, NOT_A_NUMBER
from adindex.core.index.structures.keyword_fields import MATCH_TYPE_MASK
from adindex.core.index.structures.sort import places_in
from adindex.core.index.structures.sorted_lists import Members, edit_lists, move_members
from adindex.core.index.structures.symbols import intern, intern_references, store_texts
from adindex.core.index.write import programs
from adindex.core.index.write.arrow_columns import flags_of, integers_of, moments_of, numbers_among
from adindex.core.index.write.guards import write_guards
from adindex.core.index.write.keywords import (
    groups_of,
    match_types_of,
    matches_of,
    put_keywords,
    store_keywords,
)
from adindex.core.model.tables import CAMPAIGN_KINDS, TABLES
from adindex.core.text.reader import TextReader


@dataclass
class Touched:
    """The slots for which the postings may no longer be enough."""

    written_groups: list[Ints] = field(default_factory=list)
    raised_ads: list[Ints] = field(default_factory=list)
    raised_keywords: list[Ints] = field(default_factory=list)
    raised_groups: list[Ints] = field(default_factory=list)
    raised_items: list[Ints] = field(default_factory=list)
    automatic_groups: list[Ints] = field(default_factory=list)
    retargeted_groups: list[Ints] = field(default_factory=list)
    retargeted_campaigns: list[Ints] = field(default_factory=list)
    adjusted_campaigns: list[Ints] = field(default_factory=list)


class RecordWriter:
    """Takes rows of `row_schema`. An id must not come twice in one call, unless it is a rejected guard's."""

    def __init__(self, arrays: Arrays, reader: TextReader) -> None:
        self._arrays = arrays
        self._reader = reader
        self.touched = Touched()

    def write(self, table: str, rows: pa.Table) -> None:
        if TABLES[table].owners:
            groups, campaigns = write_guards(self._arrays, self._reader, table, rows)
            self.touched.retargeted_groups.append(groups)
            self.touched.retargeted_campaigns.append(campaigns)
        else:
            self.TABLE_WRITERS[table](self, rows)

    def _write_advertisers(self, rows: pa.Table) -> None:
        slots = self._intern("advertiser_ids", rows["id"])
        self._set("advertisers", slots, active=flags_of(rows), zone=self._intern("zones", rows["timezone"]))

    def _write_campaigns(self, rows: pa.Table) -> None:
        slots = self._intern("campaign_ids", rows["id"])
        old, new = self._set(
            "campaigns",
            slots,
            kind=numbers_among(rows["kind"], CAMPAIGN_KINDS),
            advertiser=self._intern("advertiser_ids", rows["advertiser_id"]),
            zone=self._intern("zones", rows["timezone"]),
            **self._shared_fields("campaigns", slots, rows),
        )
        self._list_under("advertisers", "campaigns", slots, old["advertiser"], new["advertiser"])
        self.touched.adjusted_campaigns.append(slots[old["largest_factor"] != new["largest_factor"]])
        retargeted = (old["kind"] != new["kind"]) | (old["targeting"] != new["targeting"])
        self.touched.retargeted_campaigns.append(slots[retargeted])

    def _write_ad_groups(self, rows: pa.Table) -> None:
        slots = self._intern("ad_group_ids", rows["id"])
        old, new = self._set(
            "ad_groups",
            slots,
            campaign=self._intern("campaign_ids", rows["campaign_id"]),
            default_bid=integers_of(rows["default_bid_micros"], 0),
            auto_match=flags_of(rows, "auto_match"),
            **self._shared_fields("ad_groups", slots, rows),
        )
        self._list_under("campaigns", "ad_groups", slots, old["campaign"], new["campaign"])
        self.touched.written_groups.append(slots)
        moved = old["campaign"] != new["campaign"]
        self.touched.retargeted_groups.append(slots[moved | (old["targeting"] != new["targeting"])])
        raised = (new["default_bid"] > old["default_bid"]) | (new["largest_factor"] > old["largest_factor"])
        self.touched.raised_groups.append(slots[moved | raised])
        self.touched.automatic_groups.append(slots[new["auto_match"] & ~old["auto_match"]])

    def _write_items(self, rows: pa.Table) -> None:
        slots = self._intern("item_ids", rows["id"])
        old, new = self._set(
            "items",
            slots,
            active=flags_of(rows),
            attributes=programs.store_attribute_sets(self._arrays, rows["attributes"], rows["id"]),
            payload=self._payloads("items", slots, rows),
            terms=programs.store_item_terms(self._arrays, self._reader, rows["search_text"]),
        )
        reworded = slots[old["terms"] != new["terms"]]
        self._arrays.items["posted_bound"][reworded] = 0
        self.touched.raised_items.append(reworded)
        self._index_attributes(slots * 2 + 1, old["attributes"], new["attributes"])

    def _write_ads(self, rows: pa.Table) -> None:
        slots, active = self._intern("ad_ids", rows["id"]), flags_of(rows)
        old, new = self._set(
            "ads",
            slots,
            active=active,
            group=intern_references(self._arrays, "ad_group_ids", rows["ad_group_id"], active),
            item=self._intern("item_ids", rows["item_id"]) * active,
            attributes=programs.store_attribute_sets(self._arrays, rows["attributes"], None),
            requires=programs.store_requires(self._arrays, rows["requires"]),
            payload=self._payloads("ads", slots, rows),
        )
        for table, owner in (("ad_groups", "group"), ("items", "item")):
            self._list_under(table, "ads", slots, old[owner], new[owner])
        self._index_attributes(slots * 2, old["attributes"], new["attributes"])
        self.touched.raised_groups.append(new["group"][old["group"] != new["group"]])
        self.touched.raised_items.append(new["item"])
        self.touched.raised_ads.append(slots)

    def _write_scores(self, rows: pa.Table) -> None:
        slots = intern_references(self._arrays, "ad_ids", rows["id"], np.ones(len(rows), np.bool_))
        self._set("ads", slots, scored=flags_of(rows), quality=rows["quality"].fill_null(0).to_numpy())
        self.touched.raised_groups.append(self._arrays.ads["group"][slots])
        self.touched.raised_items.append(self._arrays.ads["item"][slots])
        self.touched.raised_ads.append(slots)

    def _write_keywords(self, rows: pa.Table) -> None:
        arrays, stored = self._arrays, store_keywords(self._arrays, rows)
        if not stored.slots.any():
            return
        # Most changes are of a bid, and reading the words again would give the key that the record has.
        match_types, matches = match_types_of(rows), arrays.keywords["match"][stored.slots].astype(np.int64)
        has_new_text = arrays.keywords["text"][stored.slots] != stored.texts
        if (reworded := has_new_text | (matches & MATCH_TYPE_MASK != match_types)).any():
            matches[reworded] = matches_of(arrays, self._reader, rows, match_types * reworded)[reworded]
        self.touched.raised_keywords.append(put_keywords(arrays, stored, groups_of(arrays, rows), matches))

    TABLE_WRITERS: ClassVar[dict[str, Callable[["RecordWriter", pa.Table], None]]] = {
        "advertisers": _write_advertisers,
        "campaigns": _write_campaigns,
        "ad_groups": _write_ad_groups,
        "items": _write_items,
        "ads": _write_ads,
        "keywords": _write_keywords,
        "scores": _write_scores,
    }
    """For each table but the guards, which have GUARD_WRITERS."""

    def _shared_fields(self, table: str, slots: Ints, rows: pa.Table) -> dict[str, Records]:
        """What campaigns and ad groups both have."""
        adjustments, largest_factors = programs.store_adjustments(self._arrays, rows["bid_adjustments"])
        return {
            "active": flags_of(rows),
            "targeting": programs.store_targeting(self._arrays, rows["targeting"]),
            "requires": programs.store_requires(self._arrays, rows["requires"]),
            "schedule": programs.store_schedules(self._arrays, rows["schedule"]),
            "starts_at": moments_of(rows["starts_at"], 0),
            "ends_at": moments_of(rows["ends_at"], NEVER),
            "adjustments": adjustments,
            "largest_factor": largest_factors,
            "payload": self._payloads(table, slots, rows),
        }

    def _payloads(self, table: str, slots: Ints, rows: pa.Table) -> Ints:
        return store_texts(self._arrays, rows["payload"], self._arrays[table]["payload"][slots])

    def _list_under(self, table: str, span: str, slots: Ints, old_parents: Ints, new_parents: Ints) -> None:
        spans = self._arrays[table][span]
        move_members(self._arrays, spans, Members(old_parents, slots), Members(new_parents, slots))

    def _intern(self, name: str, strings: pa.ChunkedArray) -> Ints:
        return intern(self._arrays, name, strings)

    def _set(
        self, table: str, slots: Ints, **fields: Records
    ) -> tuple[dict[str, Records], dict[str, Records]]:
        """Sets some fields of some records, and gives what they were and what they are."""
        records = self._arrays[table]
        old = {name: records[name][slots] for name in fields}
        for name, values in fields.items():
            records[name][slots] = values
        return old, fields

    def _index_attributes(self, holders: Ints, old: Ints, new: Ints) -> None:
        changed = old != new
        if changed.any():
            removed, added = (self._filter_entries(holders[changed], sets[changed]) for sets in (old, new))
            for name, before, after in zip(("by_value", "by_number"), removed, added, strict=True):
                edit_lists(self._arrays, self._arrays.attributes[name], before, after)

    def _filter_entries(self, holders: Ints, sets: Ints) -> tuple[Members, Members]:
        words = self._arrays.programs
        counts = words[sets] // 2
        places, holders = places_in(sets + 1, counts), np.repeat(holders, counts)
        facts, ordinals = words[places], words[places + np.repeat(counts, counts)]
        attributes, values = facts >> FACT_BITS, facts & ((1 << FACT_BITS) - 1)
        by_number = Members(attributes, ordinals & ~LOW_HALF | holders).where(ordinals != NOT_A_NUMBER)
        return Members(attributes, values << 32 | holders), by_number
