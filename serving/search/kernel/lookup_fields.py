"""Reads the numbers and the choices of a `Lookup` into `request`, which Python would take longer to do."""

import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner
from adindex.core.index.packing import DISPLAY, FIRST_PRICE, SEARCH, SECOND_PRICE
from adindex.core.index.working_memory import LOOKUP_NUMBERS
from adindex.serving.protocol.messages import Lookup
from adindex.serving.search.kernel import python_api as python

_SLOT_OF = dict(zip(Lookup.__struct_fields__, python.find_slots(Lookup), strict=True))
QUERY, TERMS, ITEMS, AUCTION = (_SLOT_OF[name] for name in ("query", "terms", "items", "auction"))
NUMBERS = tuple(_SLOT_OF[name] for name in LOOKUP_NUMBERS)
IS_FLOAT = tuple(kind == "f8" for kind in LOOKUP_NUMBERS.values())
WORDS_IN_A_LOOKUP = Lookup.__basicsize__ // 8
# JSON's integers have no bound, and the kernel's do.
_LARGEST = 1 << 62
_INITIAL_OF_SECOND_PRICE = ord("s")


@inner
def read_fields(arrays: Arrays, lookup: int) -> None:
    """Takes the lookup's `id`."""
    request, fields, none = arrays.request[0], python.words_at(lookup, WORDS_IN_A_LOOKUP), python.none()
    numbers = python.words_at(python.address_of(arrays.request), len(NUMBERS))
    for place in range(len(NUMBERS)):
        number = fields[NUMBERS[place]]
        if number == none:
            numbers[place] = 0
        elif IS_FLOAT[place]:
            numbers[place] = np.float64(python.as_double(number)).view(np.int64)
        else:
            numbers[place] = python.integer_up_to(number, _LARGEST)
    request["has_candidates"] = fields[ITEMS] != none
    is_display = fields[QUERY] == none and fields[TERMS] == none and fields[ITEMS] == none
    request["kind"] = DISPLAY if is_display else SEARCH
    request["auction"] = 0
    if fields[AUCTION] != none:
        is_second = python.utf8_of(fields[AUCTION])[0] == _INITIAL_OF_SECOND_PRICE
        request["auction"] = SECOND_PRICE if is_second else FIRST_PRICE
