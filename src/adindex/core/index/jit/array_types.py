"""Lets compiled code read the attributes of `Arrays` through its directory."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model
from numba.np.numpy_support import as_dtype

from adindex.core.index.arrays import ARRAYS, PLACES, Arrays, Symbols
from adindex.core.index.layout import SYMBOL_PARTS, SYMBOL_TABLES


class _ArraysType(types.Type):  # type: ignore[misc]
    pass


ARRAYS_TYPE = _ArraysType("adindex.Arrays")
_ARRAY_TYPES = {name: types.Array(numba.from_dtype(dtype), 1, "C") for name, dtype in ARRAYS.items()}
_SYMBOLS_TYPE = types.NamedTuple([_ARRAY_TYPES[f"words.{part}"] for part in SYMBOL_PARTS], Symbols)
WORD = ir.IntType(64)


class _ArraysModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, WORD.as_pointer())


class _ArraysAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _ArraysType

    def generic_resolve(self, arrays: Any, name: str) -> Any:
        return _SYMBOLS_TYPE if name in SYMBOL_TABLES else _ARRAY_TYPES.get(name)


def _lower_attribute(context: Any, builder: Any, numba_type: Any, directory: Any, name: str) -> Any:
    if name in SYMBOL_TABLES:
        parts = [
            _lower_attribute(context, builder, None, directory, f"{name}.{part}") for part in SYMBOL_PARTS
        ]
        return context.make_tuple(builder, _SYMBOLS_TYPE, parts)
    address, length = (builder.load(builder.gep(directory, [WORD(2 * PLACES[name] + i)])) for i in (0, 1))
    for load in (address, length):  # No array moves during a call, so a store never forces another load.
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    return array_at(context, builder, _ARRAY_TYPES[name], address, length)


def array_at(context: Any, builder: Any, numba_type: Any, address: Any, length: Any) -> Any:
    # The members are meminfo, parent, nitems, itemsize, data, shape and strides.
    kind, size = context.get_value_type(numba_type), as_dtype(numba_type.dtype).itemsize
    array = builder.insert_value(kind([None, None, 0, size, None, [0], [size]]), length, 2)
    array = builder.insert_value(array, builder.inttoptr(address, kind.elements[4]), 4)
    return builder.insert_value(array, length, [5, 0])


def _shard_of(typing: Any, arrays: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = builder.extract_value(_lower_attribute(context, builder, None, arguments[0], "shards"), 4)
        return builder.inttoptr(builder.load(builder.gep(addresses, [arguments[1]])), WORD.as_pointer())

    return arrays(arrays, numba.int64), generate


shard_of: Callable[[Arrays, int], Arrays] = intrinsic(_shard_of)
"""For compiled code: the arrays whose address is at that place in `shards`."""


register_model(_ArraysType)(_ArraysModel)
infer_getattr(_ArraysAttributes)
lower_getattr_generic(_ArraysType)(_lower_attribute)
