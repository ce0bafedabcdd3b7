"""A small record for each ad group, which rules most groups out without a look at their own records.

It holds the group's campaign, its schedule, and a test for each of its three narrowest clauses. A test is a
mask of the values that pass, above a byte that picks one of the user's masks. Values share bits and
attributes share masks, so passing the tests proves nothing, but failing one is final. A test that is left
over repeats the first, with the bits dealt out differently.
"""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import compiled, inner
from adindex.core.index.layout import Ints
from adindex.core.index.packing import FACT_BITS, IN, LOW_HALF, NOT_IN
from adindex.core.index.structures.int_table import bucket_of
from adindex.core.index.write.anchors import share_of_clause
from adindex.core.index.write.programs import ORDINAL_OF_A_HALF, body_of

USER_MASKS = 256
_PICK_BITS = 8
_MASK_BITS = 56
_ANY_USER = -USER_MASKS  # It picks mask 0, which is always full.
_NO_CLAUSE = 1 << 62
# An attribute's masks.
_BY_VALUE, _BY_VALUE_AGAIN, _BY_NUMBER = range(3)


def write_prechecks(arrays: Arrays, groups: Ints) -> None:
    arrays.extend_to("prechecks", arrays.used["ad_groups"])
    _write_all(arrays, groups)


@inner
def _pick(attribute: int, kind: int) -> int:
    return 1 + (3 * attribute + kind) % (USER_MASKS - 1)


@inner
def _bit(number: int) -> int:
    return 1 << (_PICK_BITS + number % _MASK_BITS)


@inner
def _bit_of_fact(fact: int, kind: int) -> int:
    return _bit(fact if kind == _BY_VALUE else bucket_of(fact, _MASK_BITS))


@inner
def _step_of(ordinal: int) -> int:
    """It is shared by numbers within about a twentieth of each other."""
    return max(ordinal, ORDINAL_OF_A_HALF) >> 48


@inner
def _mask_of(words: Ints, clause: int, kind: int) -> int:
    mask = 0
    if words[clause] == IN:
        for place in range(clause + 3, clause + 3 + words[clause + 2]):
            mask |= _bit_of_fact(words[place], kind)
    else:
        low = _step_of(words[clause + 3])
        for step in range(low, min(_step_of(words[clause + 4]) + 1, low + _MASK_BITS)):
            mask |= _bit(step)
    return mask


@inner
def _test_of(words: Ints, rule: int, model: int, kind: int) -> int:
    """Only if every alternative has a clause like the model can the user be required to pass one."""
    test = _pick(words[model + 1], kind if words[model] == IN else _BY_NUMBER)
    alternative, end = body_of(words, rule)
    while alternative < end:
        clause, alternative = body_of(words, alternative)
        while clause < alternative and (
            words[clause] != words[model] or words[clause + 1] != words[model + 1]
        ):
            clause += 3 + words[clause + 2]
        if clause == alternative:
            return _ANY_USER
        test |= _mask_of(words, clause, kind)
    return test


@inner
def _next_test(arrays: Arrays, rule: int, previous: int) -> tuple[int, int]:
    """The test of the narrowest clause that comes after `previous`, and that clause's place in the order."""
    words, test, best = arrays.programs, _ANY_USER, _NO_CLAUSE
    clause, end = body_of(words, rule + 1) if words[rule] else (0, 0)
    while clause < end:
        order = int(min(share_of_clause(arrays, clause), 1.0) * 1e6) << 32 | clause
        if words[clause] != NOT_IN and previous < order < best:
            own = _test_of(words, rule, clause, _BY_VALUE)
            if own != _ANY_USER:
                test, best = own, order
        clause += 3 + words[clause + 2]
    return test, best


@compiled
def _write_all(arrays: Arrays, groups: Ints) -> None:
    for slot in groups:
        group, precheck = arrays.ad_groups[slot], arrays.prechecks[slot]
        precheck["campaign"], precheck["schedule"] = group["campaign"], group["schedule"]
        rule = group["targeting"]
        first, narrowest = _next_test(arrays, rule, 0)
        precheck["first"] = first if group["active"] else 0
        precheck["second"], order = _next_test(arrays, rule, narrowest)
        precheck["third"], order = _next_test(arrays, rule, order)
        if narrowest != _NO_CLAUSE and order == _NO_CLAUSE:
            precheck["third"] = _test_of(arrays.programs, rule, narrowest & LOW_HALF, _BY_VALUE_AGAIN)


@inner
def set_user_masks(arrays: Arrays) -> None:
    masks, count = arrays.user_masks, arrays.user[0] >> 1
    for pick in range(USER_MASKS):
        masks[pick] = 0
    masks[0] = _ANY_USER
    for place in range(1, count + 1):
        fact = arrays.user[place]
        for kind in range(_BY_NUMBER):
            masks[_pick(fact >> FACT_BITS, kind)] |= _bit_of_fact(fact, kind)
        masks[_pick(fact >> FACT_BITS, _BY_NUMBER)] |= _bit(_step_of(arrays.user[place + count]))


@inner
def passes_test(arrays: Arrays, test: int) -> bool:
    return bool(test & arrays.user_masks[test & (USER_MASKS - 1)])
