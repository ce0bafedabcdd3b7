"""Numba, with a cache that cannot go stale and cannot stop a start."""

import hashlib
import logging
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
import platformdirs
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache, UserProvidedCacheLocator
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from adindex.core.errors import InputError
from adindex.core.index.compiler import InnerCompiler, OuterCompiler

log = logging.getLogger(__name__)

# Numba's settings are the whole process's, and two threads may import compiled code at once.
_settings_lock = threading.Lock()

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code depends on these, most of them through the type of `Arrays`, whether or not it imports them.
_COMMON_FILES = ("arrays.py", "layout.py", "working_memory.py", "compiler.py", "lowering.py")
_CACHE_LINE = 64


def compiled(function: Function) -> Function:
    """For long work called from Python. Other threads run meanwhile. It cannot allocate."""
    return _compile(function, nogil=True, _nrt=False)


def compiled_allocating(function: Function) -> Function:
    """Like `compiled`, but it may allocate. Loading Numba's allocator makes a process slower to start."""
    return _compile(function, nogil=True)


def compiled_brief(function: Function) -> Function:
    """For work called from Python that is shorter than a switch of threads."""
    return _compile(function)


def inner(function: Function, **options: Any) -> Function:
    """For functions that only compiled code calls. They cannot allocate, and so count no references."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy", "_nrt": False}
    dispatcher = numba.njit(function, pipeline_class=InnerCompiler, **options)
    for_types = dispatcher.get_call_template
    # Numba would compile it again for each width of integer, and for each constant, that a caller passes.
    dispatcher.get_call_template = lambda kinds, names: for_types(tuple(map(_widened, kinds)), names)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """An `inner` function in a loop so short that the call would cost as much as the work."""
    return inner(function, forceinline=True)


def uncompiled(function: Function) -> Function:
    """An `inner` function that calls no other, for Python to call."""
    return cast(Function, cast(Any, function).py_func)


def _widened(kind: Any) -> Any:
    return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)


def _prefetch(typing: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        for_reading, into_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        may_span_lines = isinstance(array.dtype, numba.types.Record) and _CACHE_LINE % array.dtype.size
        for byte in (0, array.dtype.size - 1) if may_span_lines else (0,):
            within = builder.gep(address, [cgutils.int32_t(byte)])
            builder.call(function, [within, for_reading, into_all_caches, as_data])
        return context.get_dummy_value()

    return numba.void(array, numba.int64), generate


prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
"""Starts to load an array's element into the processor's cache. Any place is safe."""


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

    def __init__(self, function: Any, may_allocate: bool) -> None:
        super().__init__(function)
        self._may_allocate = may_allocate

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            if self._may_allocate:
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
            _warn_of_no_cache(Path(self.cache_path).parent)


@cache
def _warn_of_no_cache(folder: Path) -> None:
    log.warning("Cannot write to %s, so each start and each job compiles anew. Set NUMBA_CACHE_DIR.", folder)


def _cache_folder() -> Path:
    chosen = numba.config.CACHE_DIR
    return Path(chosen) if chosen else platformdirs.user_cache_path("adindex") / "compiled"


def require_writable_cache() -> Path:
    folder = _cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Set NUMBA_CACHE_DIR.") from None
    return folder


def _compile(function: Function, **options: bool) -> Function:
    # Numba notices a change in a function's own file only, and would keep the old code of its callees.
    key = cache_key(sys.modules[function.__module__])
    options["no_cfunc_wrapper"] = True
    dispatcher = numba.njit(function, pipeline_class=OuterCompiler, error_model="numpy", **options)
    with _settings_lock:
        chosen, locators = numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_DIR = str(_cache_folder() / key)
        numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{CacheLocator.__name__}"
        try:
            dispatcher._cache = _OptionalCache(function, options.get("_nrt", True))
        finally:
            numba.config.CACHE_DIR, numba.config.CACHE_LOCATOR_CLASSES = chosen, locators
    return cast(Function, dispatcher)


@cache
def cache_key(module: ModuleType) -> str:
    """Changes with anything that is compiled into a module's functions, wherever that is defined."""
    # Installs share the folder, and Numba overwrites what another version of itself has cached.
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    digest = hashlib.sha256(f"{versions}, bounds checks: {bool(numba.config.BOUNDSCHECK)}".encode())
    for source in (module.__file__, __file__, *(Path(__file__).with_name(name) for name in _COMMON_FILES)):
        digest.update(Path(str(source)).read_bytes())
    for name, value in sorted(vars(module).items()):
        if isinstance(value, int | float | tuple) and not name.startswith("_"):
            digest.update(repr(value).encode())
        elif (callee := _module_of_callee(value)) not in (None, module):
            digest.update(cache_key(callee).encode())
    return digest.hexdigest()[:16]


def _module_of_callee(value: object) -> ModuleType | None:
    # Numba's `is_jitted` runs an import at each call, and this looks at every name in NumPy and Arrow.
    if isinstance(value, ModuleType):
        return value if any(isinstance(each, Dispatcher) for each in list(vars(value).values())) else None
    if isinstance(value, type(prefetch)):  # an intrinsic
        return sys.modules[value.__module__]
    return sys.modules[value.py_func.__module__] if isinstance(value, Dispatcher) else None
