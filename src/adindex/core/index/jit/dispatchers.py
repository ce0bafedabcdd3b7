"""Hands functions to Numba, with a cache that cannot stop a start."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.caching import FunctionCache, UserProvidedCacheLocator
from numba.core.runtime import rtsys

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit.array_types import ARRAYS_TYPE
from adindex.core.index.jit.cache import warn_of_no_cache
from adindex.core.index.jit.compiler import InnerCompiler, OuterCompiler

# Numba's settings are the whole process's, and two threads may import compiled code at once.
_settings_lock = threading.Lock()

_WITHOUT_PYTHON = {"no_cpython_wrapper": True, "_nrt": False, "error_model": "numpy"}
# LLVM's own functions become instructions, or calls of the C library. Numba's debug settings print.
_FOUND_WITHOUT_NUMBA = ("llvm.", "printf")


def inner_dispatcher(function: Callable[..., Any], is_inlined: bool) -> Any:
    dispatcher = numba.njit(
        function,
        pipeline_class=InnerCompiler,
        no_cfunc_wrapper=True,
        forceinline=is_inlined,
        **_WITHOUT_PYTHON,
    )
    for_types = dispatcher.get_call_template
    # Numba would compile it again for each width of integer, and for each constant, that a caller passes.
    dispatcher.get_call_template = lambda kinds, names: for_types(tuple(map(_widened, kinds)), names)
    return dispatcher


def _widened(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


def compile_to_object(function: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    """A line with the name of its entry, and then its object file."""
    dispatcher = numba.njit(function, pipeline_class=OuterCompiler, **_WITHOUT_PYTHON)
    dispatcher.compile(tuple(map(_type_of, arguments)))
    [result] = dispatcher.overloads.values()
    called = [each.name for each in result.library._final_module.functions if each.is_declaration]
    if result.library.has_dynamic_globals or not all(
        name.startswith(_FOUND_WITHOUT_NUMBA) for name in called
    ):
        raise TypeError(f"{function.__qualname__} would not run without Numba. It calls {called}.")
    return b"%b\n%b" % (result.fndesc.llvm_cfunc_wrapper_name.encode(), result.library._get_compiled_object())


def _type_of(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, argument)), type(argument))
    if isinstance(argument, np.ndarray):
        return numba.typeof(argument)
    return ARRAYS_TYPE if isinstance(argument, Arrays) else types.int64


def cached_dispatcher(function: Callable[..., Any], folder: Path, **options: bool) -> Any:
    dispatcher = numba.njit(
        function, pipeline_class=OuterCompiler, error_model="numpy", no_cfunc_wrapper=True, **options
    )
    with _settings_lock:
        chosen, locators = numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_DIR = str(folder)
        numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{CacheLocator.__name__}"
        try:
            dispatcher._cache = _OptionalCache(function)
        finally:
            numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES = chosen, locators
    return dispatcher


class CacheLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Leaves the source's path out, so that every install of the same code shares what one has compiled."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return ""

    def ensure_cache_path(self) -> None:
        with suppress(OSError):  # A folder that cannot be written may still be read.
            super().ensure_cache_path()


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """What cannot be loaded is compiled, and what cannot be saved is only used."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            rtsys.initialize(target_context)
            # Numba's `load_overload` would first import all that compiling needs, for a third of a second.
            return self._load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def holds(self, sig: Any, target_context: Any) -> bool:
        try:
            return self._index_key(sig, target_context.codegen()) in self._cache_file._load_index()
        except Exception:
            return False

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            warn_of_no_cache(Path(self.cache_path).parent)
