"""From features' text to a click rate, in compiled code that training and serving share.

A *key* is the hash of one term with its value. Weights lie in a hash table that checks the key, so a value
which the model does not know never borrows another's weight.
"""

import math

import numpy as np
from numpy.typing import NDArray

from adindex.analytics.click_model.features import SEPARATOR
from adindex.core.index.jit import compiled, compiled_allocating, inner, prefetch
from adindex.core.index.layout import Bytes, Ints, Records

WEIGHT = np.dtype([("check", "<i4"), ("weight", "<f4")])
MOST_PARTS = 4
TERM = np.dtype([("parts", "<i4", MOST_PARTS), ("count", "<i4"), ("campaign", "<i4")])
"""`campaign` is the place of the term `campaign_id` if this one depends on the ad, and else -1."""
Usual = NDArray[np.float32]
"""What an unknown value of each term weighs. Row 0 is for any campaign, and the others are each for one."""
Floats = NDArray[np.float64]

SEPARATOR_BYTE = ord(SEPARATOR)
LARGEST_LOGIT = 30.0
ROW_UNIT = 2.0**-64
"""So small that a row does no harm if a value whose key has the same check takes it for a weight."""


@inner
def _mix(value: int) -> int:
    value = (value ^ ((value >> 32) & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
    value = (value ^ ((value >> 29) & 0x7FFFFFFFF)) * 0x5851F42D4C957F2D
    return value ^ ((value >> 32) & 0xFFFFFFFF)


@inner
def hash_text(text: Bytes, start: int, end: int) -> int:
    """A list's hash is the sum of its values' hashes, and that of no value is 0."""
    total = value = 0
    for byte in text[start:end]:
        if byte == SEPARATOR_BYTE:
            total, value = total + _mix(value), 0
        else:
            value = (value + byte + 1) * 0x100000001B3
    return total + _mix(value)


@inner
def key_of(term: int, hashed: int) -> int:
    return _mix(hashed + (term + 1) * 0x632BE59BD9B4E019)


@inner
def _slot_of(table: Records, key: int) -> int:
    """The slot that holds a key, or the empty one that would."""
    mask = len(table) - 1
    slot, check = key & mask, (key >> 32) | 1
    while table[np.uint64(slot)]["check"] != check and table[np.uint64(slot)]["check"]:
        slot = (slot + 1) & mask
    return slot


@inner
def add_crosses(terms: Records, keys: Ints) -> None:
    """`keys` has a row for each term, and a column for each ad or impression."""
    for place in range(len(terms)):
        term, own = terms[place], keys[place]
        if term["count"] > 1:
            own[:] = 0
            for part in term["parts"][: term["count"]]:
                for column in range(len(own)):
                    own[column] = key_of(place, own[column] + keys[part, column])


@inner
def _key_of_row(campaign: int) -> int:
    """The table has a campaign's row of `Usual`, times ROW_UNIT, as this key's weight."""
    return key_of(-2, campaign)


@inner
def _find_rows(table: Records, usual: Usual, terms: Records, keys: Ints, rows: Ints) -> None:
    campaign = -1
    for term in terms:
        campaign = max(campaign, term["campaign"])
    for column in range(len(rows) if campaign >= 0 else 0):
        prefetch(table, _key_of_row(keys[campaign, column]) & (len(table) - 1))
    for column in range(len(rows)):
        found = (
            _weight_of(table, _key_of_row(keys[campaign, column]), 0.0) / ROW_UNIT if campaign >= 0 else 0.0
        )
        rows[column] = row = int(found) if 0 <= found < len(usual) else 0
        prefetch(usual[row], 0)
        prefetch(usual[row], len(terms) - 1)


@inner
def _weight_of(table: Records, key: int, usual: float) -> float:
    found = table[_slot_of(table, key)]
    return float(found["weight"] if found["check"] else usual)


@inner
def rate_all(
    table: Records, usual: Usual, terms: Records, intercept: float, keys: Ints, rows: Ints, rates: Floats
) -> None:
    """`rows` is working memory, as long as `rates`."""
    rates[:] = intercept
    _find_rows(table, usual, terms, keys, rows)
    for place in range(len(terms)):
        own, weight = keys[place], 0.0
        if terms[place]["campaign"] >= 0:
            for key in own[:1_000]:
                prefetch(table, key & (len(table) - 1))
            for column in range(len(rates)):
                rates[column] += _weight_of(table, own[column], usual[rows[column], place])
            continue
        for column in range(len(rates)):
            # In a lookup, the request's own terms are the same for every ad.
            if not column or own[column] != own[column - 1]:
                weight = _weight_of(table, own[column], usual[0, place])
            rates[column] += weight
    for column in range(len(rates)):
        rates[column] = 1 / (1 + math.exp(-min(max(rates[column], -LARGEST_LOGIT), LARGEST_LOGIT)))


@compiled_allocating
def keys_of_texts(term: int, text: Bytes, offsets: Ints) -> Ints:
    keys = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(keys)):
        keys[row] = key_of(term, hash_text(text, offsets[row], offsets[row + 1]))
    return keys


@compiled_allocating
def keys_of_rows(campaigns: Ints) -> Ints:
    keys = np.empty(len(campaigns), np.int64)
    for row in range(len(keys)):
        keys[row] = _key_of_row(campaigns[row])
    return keys


@compiled
def cross(terms: Records, keys: Ints) -> None:
    add_crosses(terms, keys)


@compiled_allocating
def find_slots(table: Records, keys: Ints, adding: bool) -> Ints:
    """Each key's slot, or -1."""
    slots = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        slot = _slot_of(table, keys[row])
        if adding:
            table[slot]["check"] = (keys[row] >> 32) | 1
        slots[row] = slot if table[slot]["check"] else -1
    return slots


@compiled_allocating
def predict(table: Records, usual: Usual, terms: Records, intercept: float, keys: Ints) -> Floats:
    rates = np.empty(keys.shape[1])
    rate_all(table, usual, terms, intercept, keys, np.empty(len(rates), np.int64), rates)
    return rates


@compiled_allocating
def weights_of(table: Records, usual: Usual, terms: Records, keys: Ints) -> Floats:
    weights, rows = np.empty(keys.shape), np.empty(keys.shape[1], np.int64)
    _find_rows(table, usual, terms, keys, rows)
    for place in range(keys.shape[0]):
        for column in range(keys.shape[1]):
            row = rows[column] if terms[place]["campaign"] >= 0 else 0
            weights[place, column] = _weight_of(table, keys[place, column], usual[row, place])
    return weights
