"""Marks functions for Numba to compile. Its import takes a third of a second, so that waits for a need."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from adindex.core.index.jit.cache import folder_of
from adindex.core.index.jit.instructions import prefetch, trailing_zeros
from adindex.core.index.jit.machine_code import MachineCode

__all__ = [
    "compiled",
    "compiled_allocating",
    "compiled_brief",
    "inlined",
    "inner",
    "prefetch",
    "trailing_zeros",
    "uncompiled",
]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """For long work called from Python. Other threads run meanwhile. Once cached, it runs without Numba.

    It takes integers, `Arrays`, arrays and tuples of those. It gives only integers, and cannot allocate.
    """
    return cast(Function, MachineCode(function, folder_of(function)))


def compiled_allocating(function: Function) -> Function:
    """Like `compiled`, but it may allocate, and it takes and gives whatever Numba can."""
    return _dispatched(function, nogil=True)


def compiled_brief(function: Function) -> Function:
    """For work called from Python that is shorter than a switch of threads."""
    return _dispatched(function)


def inner(function: Function) -> Function:
    """For functions that only compiled code calls. They cannot allocate, and so count no references."""
    return cast(Function, _Inner(function, is_inlined=False))


def inlined(function: Function) -> Function:
    """An `inner` function in a loop so short that the call would cost as much as the work."""
    return cast(Function, _Inner(function, is_inlined=True))


def uncompiled(function: Function) -> Function:
    """An `inner` function that calls no other, for Python to call."""
    return cast(Function, cast(Any, function).py_func)


class _Inner:
    """Stands in for one of Numba's dispatchers, which is made only if a caller has to be compiled."""

    def __init__(self, function: Callable[..., Any], is_inlined: bool) -> None:
        self.py_func, self._is_inlined = function, is_inlined

    @cached_property
    def _numba_type_(self) -> Any:
        from adindex.core.index.jit.dispatchers import inner_dispatcher

        self._dispatcher = inner_dispatcher(self.py_func, self._is_inlined)  # Its type would not keep it.
        return self._dispatcher._numba_type_


def _dispatched(function: Function, **options: bool) -> Function:
    from adindex.core.index.jit.dispatchers import cached_dispatcher

    return cast(Function, cached_dispatcher(function, folder_of(function), **options))
