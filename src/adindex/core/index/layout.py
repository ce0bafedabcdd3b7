"""The arrays that an index stores.

Rows are known by *slot*: the number that their id has in the table's symbols. An id gets a slot when it
is first mentioned, so a child may arrive before its parent. Slot 0 means none, and a record of zeros is
a row that is absent.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Records = NDArray[Any]
Record = Any


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


_SPAN = "3i4"
_DELIVERY = {"targeting": "i4", "requires": "i4", "schedule": "i4", "guards": _SPAN}
_WINDOW = {"starts_at": "i8", "ends_at": "i8"}
_CONTENT = {"attributes": "i4", "payload": "i4", "guards": _SPAN}
POSTING = record(bound="f8", rank="i4", group="i4")

SYMBOL_TABLES = (
    "advertiser_ids",
    "campaign_ids",
    "ad_group_ids",
    "item_ids",
    "ad_ids",
    "keyword_ids",
    "guard_ids",
    "negative_list_ids",
    "texts",  # keywords as written, and payloads. They may repeat, and their table stays empty
    "words",
    "item_terms",
    "attribute_names",
    "values",
    "zones",
    "program_texts",  # as digests
)
SYMBOL_PARTS: dict[str, np.dtype[Any]] = {
    "text": np.dtype("u1"),
    "ends": np.dtype("u4"),
    "table": np.dtype("i4"),
}

# The records that grow in step with a symbol table.
RECORDS_OF = {
    "advertiser_ids": "advertisers",
    "campaign_ids": "campaigns",
    "ad_group_ids": "ad_groups",
    "item_ids": "items",
    "ad_ids": "ads",
    "keyword_ids": "keywords",
    "guard_ids": "guards",
    "negative_list_ids": "negative_lists",
    "attribute_names": "attributes",
    "program_texts": "program_starts",
}

STORED: dict[str, np.dtype[Any]] = {
    **{f"{name}.{part}": dtype for name in SYMBOL_TABLES for part, dtype in SYMBOL_PARTS.items()},
    "advertisers": record(active="?", zone="i4", guards=_SPAN, campaigns=_SPAN),
    "campaigns": record(
        active="?",
        kind="u1",
        outgrown="?",  # its adjustments have risen past `posted_factor`
        advertiser="i4",
        zone="i4",
        **_DELIVERY,
        adjustments="i4",
        **_WINDOW,
        payload="i4",
        ad_groups=_SPAN,
        largest_factor="f8",
        posted_factor="f8",  # what its groups' postings assume, until the next merge
    ),
    "ad_groups": record(
        active="?",
        auto_match="?",
        campaign="i4",
        **_DELIVERY,
        **_WINDOW,
        default_bid="i8",
        keywords=_SPAN,  # key << 32 | keyword
        ads=_SPAN,
        adjustments="i4",
        payload="i4",
        largest_factor="f8",
        # What the group's postings assume. They must be made again if the truth grows past these.
        posted_quality="f8",
        posted_bid="i8",
        posted_factor="f8",
        posted_rank="i4",
    ),
    "prechecks": record(campaign="i4", schedule="i4", first="i8", second="i8", third="i8"),  # by group
    # An item's `terms` is a program of its text's `item_terms`. Its postings are for automatic matches.
    "items": record(active="?", terms="i4", **_CONTENT, ads=_SPAN, posted_rank="i4", posted_bound="f8"),
    # An ad's rank never falls as its id rises. Ads that are newer than the version may share one.
    "ads": record(
        quality="f8", active="?", scored="?", group="i4", item="i4", rank="i4", requires="i4", **_CONTENT
    ),
    "keywords": record(bid="i4", group="i4", match="u4", text="i4"),  # see `keyword_fields.py`
    "keyword_payloads": np.dtype("i4"),  # by keyword, or empty until one has a payload
    "large_bid_codes": np.dtype("i8"),
    "large_bid_table": np.dtype("u4"),
    "negative_lists": record(guards=_SPAN),
    # `twin` links the rejected rows that share an id. `level` counts through GUARDED_TABLES.
    "guards": record(entry="i8", owner="i4", twin="i4", level="u1"),
    # For filters: the ads (slot * 2) and items (slot * 2 + 1) that hold the attribute, in the low half of
    # an entry, under their value or the high half of their number. `variety` counts its targeted values.
    "attributes": record(by_value=_SPAN, by_number=_SPAN, variety="i4"),
    "entries": np.dtype("i8"),
    "programs": np.dtype("i8"),
    "program_starts": np.dtype("i4"),
    "key_codes": np.dtype("i8"),
    "key_table": np.dtype("u4"),
    # By key: a label's `step_bit` is set if it may have a step with that label, which spares most probes.
    "key_steps": np.dtype("u4"),
    "word_pair_table": np.dtype("i8"),  # a Bloom filter
    "ads_by_id": np.dtype("i4"),
    "posting_starts": np.dtype("i4"),  # by key
    "postings": POSTING,
    "item_bound_table": np.dtype("u1"),
}
