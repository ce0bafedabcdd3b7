"""The C function through which `machine_code.py` calls compiled code.

It takes the address of some words. Each is an integer, the directory of an `Arrays`, or the `id` of a NumPy
array, and a tuple is its members. It overwrites the first words with the results, and returns their number.
After an exception it returns -1, and the first two words are the address and the size of its pickle.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from adindex.core.index.jit.array_types import ARRAYS_TYPE, WORD

# After its header, a NumPy array has its data, its number of dimensions, its shape and its strides.
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // 8 + place for place in (0, 2, 3))


def add_entry(context: Any, library: Any, function: Any) -> None:
    module = library.create_ir_module("entry")
    entry = ir.Function(module, ir.FunctionType(WORD, [WORD.as_pointer()]), function.llvm_cfunc_wrapper_name)
    builder, [words] = ir.IRBuilder(entry.append_basic_block()), entry.args

    def give(values: list[Any], outcome: int) -> None:
        for place, value in enumerate(values):
            builder.store(value, builder.gep(words, [WORD(place)]))
        builder.ret(WORD(outcome))

    places = count()
    arguments = [_unpack(context, builder, kind, words, places) for kind in function.argtypes]
    callee, returned = context.declare_function(module, function), function.restype
    status, result = context.call_conv.call_function(
        builder, callee, returned, function.argtypes, arguments, attrs=("noinline",)
    )
    with builder.if_then(status.is_error, likely=False):
        address, size = (builder.extract_value(builder.load(status.excinfoptr), place) for place in (0, 1))
        give([builder.ptrtoint(address, WORD), builder.zext(size, WORD)], -1)
    if isinstance(returned, types.BaseTuple):
        results = list(zip(cgutils.unpack_tuple(builder, result), returned, strict=True))
    else:
        results = [] if returned == types.none else [(result, returned)]
    if len(results) > next(places) + 2 or not all(isinstance(kind, types.Integer) for _, kind in results):
        raise TypeError(f"{function.qualname} may give only a few integers, and not {returned}.")
    give([context.cast(builder, value, kind, types.int64) for value, kind in results], len(results))
    library.add_ir_module(module)


def _unpack(context: Any, builder: Any, kind: Any, words: Any, places: Iterator[int]) -> Any:
    def word_at(address: Any, place: int) -> Any:
        return builder.load(builder.gep(builder.inttoptr(address, WORD.as_pointer()), [WORD(place)]))

    if isinstance(kind, types.BaseTuple):
        members = [_unpack(context, builder, each, words, places) for each in kind]
        return context.make_tuple(builder, kind, members)
    word = word_at(builder.ptrtoint(words, WORD), next(places))
    if not isinstance(kind, types.Array):
        return builder.inttoptr(word, WORD.as_pointer()) if kind == ARRAYS_TYPE else word
    shape, strides = (
        [word_at(word_at(word, field), axis) for axis in range(kind.ndim)] for field in (_SHAPE, _STRIDES)
    )
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(word_at(word, _DATA), array.data.type)
    return populate_array(array, data, shape, strides, as_dtype(kind.dtype).itemsize, None)._getvalue()
