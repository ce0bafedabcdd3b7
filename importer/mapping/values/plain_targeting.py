"""Reads the usual spelling of targeting quickly, with the result that `canonical_targeting` gives."""

import msgspec

from adindex.core.model.targeting import Condition, Rule, canonical_json, canonical_targeting

_Alternative = dict[str, list[str] | Condition]
_decode = msgspec.json.Decoder(_Alternative | list[_Alternative]).decode


def read_targeting(text: str) -> str | None:
    return canonical_json(_plain_rule(text)) or canonical_targeting(text)


def _plain_rule(text: str) -> Rule | None:
    if not text.isascii() or "\\" in text:
        return None
    try:
        decoded = _decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    rule, keys = [], 0
    for alternative in decoded if isinstance(decoded, list) else (decoded,):
        conditions = {}
        for name, part in alternative.items():
            if isinstance(part, list):
                conditions[name.lower()] = Condition(sorted(set(map(str.lower, part))))
            elif operators := _fold(part):
                conditions[name.lower()] = part
                keys += operators
        if not conditions:
            return None
        rule.append(conditions)
        keys += len(conditions)
    # A key that is repeated, unknown, null or without a condition has a colon, and was not counted.
    return rule if keys == text.count(":") else None


def _fold(condition: Condition) -> int:
    """Says how many of its operators are set."""
    if condition.any_of:
        condition.any_of = sorted(set(map(str.lower, condition.any_of)))
    if condition.not_in:
        condition.not_in = sorted(set(map(str.lower, condition.not_in)))
    if condition.min == 0:  # It may be -0.0.
        condition.min = 0.0
    if condition.max == 0:
        condition.max = 0.0
    return 4 - msgspec.structs.astuple(condition).count(None)
