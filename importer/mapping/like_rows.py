"""Decodes rows quickly, where none has a column beyond some that are known beforehand."""

from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

UNDECODABLE = (ValueError, ArithmeticError, RecursionError)
_read_decimal = lru_cache(4_096)(Decimal)


@lru_cache(1_024)
def decoder_of(names: tuple[str, ...], read: tuple[str, ...] = ()) -> Callable[[msgspec.Raw], Any]:
    """It gives a struct, or None for NO_ROW. Either function may raise one of UNDECODABLE.

    The columns in `read` are decoded, the others stay raw, and one that a row lacks is UNSET.
    """
    columns = {f"column_{place}": name for place, name in enumerate(names)}
    fields = [(field, Any if name in read else msgspec.Raw, msgspec.UNSET) for field, name in columns.items()]
    row: Any = msgspec.defstruct("Row", fields, rename=columns, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row | None, float_hook=_read_decimal).decode


@lru_cache(1_024)
def getter_of(*places: int) -> Callable[[Any], Any]:
    """Takes columns from such a struct, by their places among the names. Several come as a tuple."""
    return attrgetter(*(f"column_{place}" for place in places))
