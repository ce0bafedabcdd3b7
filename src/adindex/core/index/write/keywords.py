"""Writes keywords' records, which are the most numerous, with few passes over them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled
from adindex.core.index.layout import Flags, Ints
from adindex.core.index.packing import NO_BID
from adindex.core.index.structures.int_table import intern_codes
from adindex.core.index.structures.keyword_fields import LARGEST_PLAIN_BID, MATCH_TYPE_BITS, keyword_bid
from adindex.core.index.structures.sorted_lists import Members, edit_lists
from adindex.core.index.structures.symbols import find_all, intern, intern_references, store_texts
from adindex.core.index.write.arrow_columns import flags_of, integers_of, numbers_among
from adindex.core.index.write.keyword_trie import intern_keywords
from adindex.core.model.tables import MATCH_TYPES
from adindex.core.text.reader import TextReader


class StoredKeywords(NamedTuple):
    slots: Ints
    """Nothing refers to a keyword, so one that has never been active has none, and is 0."""
    bids: Ints
    texts: Ints


def match_types_of(rows: pa.Table) -> Ints:
    return numbers_among(rows["match_type"], MATCH_TYPES) * flags_of(rows)


def matches_of(arrays: Arrays, reader: TextReader, rows: pa.Table, match_types: Ints) -> Ints:
    """The records' field `match`. This changes only the words and the trie."""
    matches = intern_keywords(arrays, reader, rows["text"], match_types)
    matches <<= MATCH_TYPE_BITS
    matches |= match_types
    return matches


def store_keywords(arrays: Arrays, rows: pa.Table) -> StoredKeywords:
    """Stores their ids, texts and payloads. Other threads may meanwhile write whatever has no payload."""
    active = flags_of(rows)
    may_be_known = arrays.used["keywords"] > 1 and not active.all()
    slots = intern(arrays, "keyword_ids", rows["id"], active)
    if may_be_known:
        slots |= find_all(arrays, "keyword_ids", rows["id"], ~active)
    has_slot = slots != 0
    texts = store_texts(arrays, rows["text"], arrays.keywords["text"][slots], has_slot)
    if arrays.used["keyword_payloads"] or rows["payload"].null_count < len(rows):
        arrays.extend_to("keyword_payloads", arrays.used["keywords"])
        present = arrays.keyword_payloads[slots]
        arrays.keyword_payloads[slots] = store_texts(arrays, rows["payload"], present, has_slot)
    return StoredKeywords(slots, _pack_bids(arrays, rows["bid_micros"], has_slot), texts)


def groups_of(arrays: Arrays, rows: pa.Table) -> Ints:
    return intern_references(arrays, "ad_group_ids", rows["ad_group_id"], flags_of(rows))


def _pack_bids(arrays: Arrays, column: pa.ChunkedArray, only: Flags) -> Ints:
    bids: Ints = np.maximum(integers_of(column, 0), 0)
    if len(large := np.flatnonzero((bids > LARGEST_PLAIN_BID) & only)):
        bids[large] = NO_BID - intern_codes(arrays, "large_bid", bids[large])
    if column.null_count:
        np.putmask(bids, np.asarray(column.is_null()), NO_BID)
    return bids


def put_keywords(arrays: Arrays, stored: StoredKeywords, groups: Ints, matches: Ints) -> Ints:
    """Uses up the columns that it is given. Gives the slots whose postings may no longer be enough."""
    slots, bids, texts = stored
    left = np.empty((2, len(slots)), np.int64)
    raised, leaving, arriving = _put_all(arrays, slots, bids, groups, matches, texts, *left)
    if leaving or arriving:
        moves = Members(*left[:, :leaving]), Members(groups[:arriving], matches[:arriving])
        edit_lists(arrays, arrays.ad_groups["keywords"], *moves)
    return slots[:raised]


@compiled
def _put_all(
    arrays: Arrays,
    slots: Ints,
    bids: Ints,
    groups: Ints,
    matches: Ints,
    texts: Ints,
    left_groups: Ints,
    left_entries: Ints,
) -> tuple[int, int, int]:
    """The front of `slots` gets the raised ones, and those of `groups` and `matches` get the new entries."""
    raised = leaving = arriving = 0
    for row in range(len(slots)):
        slot, group, key = slots[row], groups[row], matches[row] >> MATCH_TYPE_BITS
        if not slot:
            continue
        keyword, old_bid = arrays.keywords[slot], keyword_bid(arrays, slot)
        old_group, old_key = keyword["group"], keyword["match"] >> MATCH_TYPE_BITS
        keyword["bid"], keyword["group"] = bids[row], group
        keyword["match"], keyword["text"] = matches[row], texts[row]
        bid, moved = keyword_bid(arrays, slot), group != old_group or key != old_key
        if moved and old_group:
            left_groups[leaving], left_entries[leaving] = old_group, old_key << 32 | slot
            leaving += 1
        if moved and group:
            groups[arriving], matches[arriving] = group, key << 32 | slot
            arriving += 1
        if moved or not (bid == old_bid or NO_BID != bid < old_bid):
            slots[raised] = slot
            raised += 1
    return raised, leaving, arriving
