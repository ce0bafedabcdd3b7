"""Python's own C functions, with which the kernel reads requests and makes ads with no copy between.

An object is its `id`. The caller must hold the GIL, as a `compiled_brief` function does, and must keep the
object alive. Numba takes integers several times as fast as any other argument, so lookups pass only those.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import msgspec
from numba.core import cgutils, types
from numba.extending import box, intrinsic, models, register_model

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner
from adindex.core.index.jit.array_types import ARRAYS_TYPE, array_at
from adindex.core.index.layout import Bytes

_WORD = types.int64
# An object's header ends with its count of references and its type.
_TYPE_OFFSET = object.__basicsize__ - 8
_COUNTS_PLAINLY = sys.version_info < (3, 12)  # Later ones have objects whose count must not move.
# The letters of an ASCII text follow its header, and end with a NUL.
ASCII_OFFSET = sys.getsizeof(str(10)) - len("10\0")
_LAST_ASCII = 127
STACK_BYTES = 4_096


def find_slots(kind: type[msgspec.Struct]) -> tuple[int, ...]:
    """Which word of a struct holds each of its fields. Give these a public name, for the cache's key."""
    sample = kind(**{name: object() for name in kind.__struct_fields__})
    words = list((ctypes.c_int64 * (kind.__basicsize__ // 8)).from_address(id(sample)))
    return tuple(words.index(id(value)) for value in msgspec.structs.astuple(sample))


class _ResultType(types.Type):  # type: ignore[misc]
    """A new reference, which Python takes over."""


class _ResultModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, cgutils.voidptr_t)


register_model(_ResultType)(_ResultModel)
box(_ResultType)(lambda numba_type, pointer, call: pointer)


def _pointer_to(kind: Any) -> Callable[[int], Any]:
    def define(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(kind))

        return kind(_WORD), generate

    cast: Callable[[int], Any] = intrinsic(define)
    return cast


def array_of(element: Any) -> Callable[[int, int], Any]:
    """A function for compiled code, which gives the array of such elements with an address and a length."""

    def define(typing: Any, address: Any, length: Any) -> Any:
        kind = types.Array(element, 1, "C")

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return array_at(context, builder, kind, *arguments)

        return kind(_WORD, _WORD), generate

    view: Callable[[int, int], Any] = intrinsic(define)
    return view


def _c_object(name: str) -> Callable[[], int]:
    def define(typing: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.ptrtoint(context.get_python_api(builder).get_c_object(name), cgutils.intp_t)

        return _WORD(), generate

    address: Callable[[], int] = intrinsic(define)
    return address


def _address_of(typing: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.data_model_manager[array].get(builder, arguments[0], "data")
        return builder.ptrtoint(data, context.get_value_type(_WORD))

    return _WORD(array), generate


def _allocate_word(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, arguments[0]), arguments[0].type)

    return _WORD(_WORD), generate


def _allocate_bytes(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            return builder.ptrtoint(builder.alloca(cgutils.int8_t, STACK_BYTES), cgutils.intp_t)

    return _WORD(), generate


def _load_word(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], arguments[0].type.as_pointer()))

    return _WORD(_WORD), generate


def _require_object(typing: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, arguments[0])):
            context.call_conv.return_exc(builder)
        return arguments[0]

    return _WORD(_WORD), generate


arrays_at: Callable[[int], Arrays] = _pointer_to(ARRAYS_TYPE)
as_result = _pointer_to(_ResultType("adindex.Result"))
"""Lets a function that Python calls return a new reference as the object itself."""
bytes_at, words_at = array_of(types.uint8), array_of(_WORD)
address_of: Callable[[Any], int] = intrinsic(_address_of)
stack_bytes: Callable[[], int] = intrinsic(_allocate_bytes)
"""The address of STACK_BYTES on the calling function's stack."""
_new_word: Callable[[int], int] = intrinsic(_allocate_word)
"""The address of an integer on the calling function's stack."""
_word_at: Callable[[int], int] = intrinsic(_load_word)
_made: Callable[[int], int] = intrinsic(_require_object)
"""Passes on Python's exception if the function that gave this has failed."""

none, bool_type, dict_type, float_type, int_type, list_type, str_type = map(
    _c_object,
    ("_Py_NoneStruct", *(f"Py{name}_Type" for name in ("Bool", "Dict", "Float", "Long", "List", "Unicode"))),
)


def _function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    function: Callable[..., Any] = types.ExternalFunction(name, result(*parameters))
    return function


release = _function("Py_DecRef", types.void, _WORD)
size_of = _function("PyObject_Size", _WORD, _WORD)
item_of = _function("PyList_GetItem", _WORD, _WORD, _WORD)
replace_item = _function("PyList_SetItem", types.int32, _WORD, _WORD, _WORD)
_incref = _function("Py_IncRef", types.void, _WORD)
_clear_error = _function("PyErr_Clear", types.void)
_allocate = _function("PyType_GenericAlloc", _WORD, _WORD, _WORD)
_call = _function("PyObject_CallOneArg", _WORD, _WORD, _WORD)
_str = _function("PyObject_Str", _WORD, _WORD)
_next_member = _function("PyDict_Next", types.int32, _WORD, _WORD, _WORD, _WORD)
_as_bytes = _function("PyBytes_AsString", _WORD, _WORD)
_as_utf8 = _function("PyUnicode_AsUTF8AndSize", _WORD, _WORD, _WORD)
as_double = _function("PyFloat_AsDouble", types.float64, _WORD)
_as_integer = _function("PyLong_AsLongLongAndOverflow", _WORD, _WORD, _WORD)
_from_bytes = _function("PyBytes_FromStringAndSize", _WORD, _WORD, _WORD)
_from_utf8 = _function("PyUnicode_FromStringAndSize", _WORD, _WORD, _WORD)
_new_text = _function("PyUnicode_New", _WORD, _WORD, types.uint32)
_copy_dict = _function("PyDict_Copy", _WORD, _WORD)
_from_double = _function("PyFloat_FromDouble", _WORD, types.float64)
_from_integer = _function("PyLong_FromLongLong", _WORD, _WORD)


@inner
def new_bytes(address: int, size: int) -> int:
    return _made(_from_bytes(address, size))


@inner
def new_str(address: int, size: int) -> int:
    """Most text is ASCII, which needs no decoding, so it is checked only as it is copied."""
    text, all_bits = bytes_at(address, size), 0
    if size and text[0] <= _LAST_ASCII:
        made = _made(_new_text(size, _LAST_ASCII))
        letters = bytes_at(made + ASCII_OFFSET, size)
        for place in range(size):
            letters[place] = byte = text[place]
            all_bits |= byte
        if all_bits <= _LAST_ASCII:
            return made
        release(made)
    return _made(_from_utf8(address, size))


@inner
def new_str_of(value: int) -> int:
    return _made(_str(value))


@inner
def new_float(number: float) -> int:
    return _made(_from_double(number))


@inner
def new_int(number: int) -> int:
    return _made(_from_integer(number))


@inner
def new_dict_like(members: int) -> int:
    return _made(_copy_dict(members))


@inner
def new_instance(kind: int) -> int:
    """Its slots are empty."""
    return _made(_allocate(kind, 0))


@inner
def new_reference(existing: int) -> int:
    if _COUNTS_PLAINLY:
        words_at(existing + _TYPE_OFFSET - 8, 1)[0] += 1
    else:
        _incref(existing)
    return existing


@inner
def bytes_or_none(out: Bytes, size: int) -> int:
    """A new reference: to the first bytes of `out` or, if `size` is negative, to None."""
    return new_reference(none()) if size < 0 else new_bytes(address_of(out), size)


@inner
def call_with_text(function: int, text: Bytes) -> int:
    """Gives a new reference. Other threads may run meanwhile."""
    argument = new_str(address_of(text), len(text))
    result = _call(function, argument)
    release(argument)
    return _made(result)


@inner
def type_of(value: int) -> int:
    return _word_at(value + _TYPE_OFFSET)


@inner
def next_member(members: int, cursor: int) -> tuple[int, int, int]:
    """A dict's next key and value, and the cursor after them. There must be one."""
    position, key, value = _new_word(cursor), _new_word(0), _new_word(0)
    _next_member(members, position, key, value)
    return _word_at(key), _word_at(value), _word_at(position)


@inner
def _span_of_bytes(encoded: int) -> tuple[int, int]:
    return _as_bytes(encoded), size_of(encoded)


@inner
def _span_of_text(text: int) -> tuple[int, int]:
    size = _new_word(0)
    address = _as_utf8(text, size)
    if not address:
        _clear_error()
    return address, _word_at(size) if address else 0


def _view_of(find_span: Any) -> Callable[[int], Bytes]:
    """An `inner` function cannot return an array."""

    def define(typing: Any, value: Any) -> Any:
        kind, function = types.Array(types.uint8, 1, "C"), typing.resolve_value_type(find_span)
        call = typing.resolve_function_type(function, (_WORD,), {})

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            span = context.get_function(function, call)(builder, arguments)
            return array_at(context, builder, kind, *cgutils.unpack_tuple(builder, span))

        return kind(_WORD), generate

    view: Callable[[int], Bytes] = intrinsic(define)
    return view


content_of = _view_of(_span_of_bytes)
"""The content of a `bytes`, which lasts as long as the object."""
utf8_of = _view_of(_span_of_text)
"""The same for a `str`. Its address is 0, and it is empty, unless the object is valid text."""


@inner
def integer_up_to(number: int, largest: int) -> int:
    """The value of an `int`, or `largest` for one that is past that, or past 64 bits."""
    overflow = _new_word(0)
    value = _as_integer(number, overflow)
    return largest if _word_at(overflow) else min(int(value), largest)


@inner
def float_of(number: int) -> float:
    """It is 0 for any other type, whose conversion could run Python code."""
    return float(as_double(number)) if type_of(number) == float_type() else 0.0
