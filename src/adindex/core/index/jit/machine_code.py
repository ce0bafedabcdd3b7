"""Runs a compiled function from its object file, which takes only LLVM's loader and not Numba."""

import ctypes
import hashlib
import operator
import os
import pickle
import secrets
import threading
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit.cache import warn_of_no_cache

_Entry = Callable[[int], int]
"""As `entry.py` describes it."""

_CHECKSUM_BYTES = 32
_OWNS_DATA = 4  # The one flag of an array that makes no difference to its code.
_PROCESSOR_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")


class MachineCode:
    """Like Numba, it compiles the function once for each mix of the arguments' types."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self.py_func, self._folder = function, folder
        self._entries: dict[tuple[object, ...], _Entry] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        words = array("q")
        kinds = _pack(arguments, words)
        words.extend((0, 0))  # Room for an exception.
        entry = self._entries.get(kinds) or self._add_entry(kinds, arguments)
        results = entry(words.buffer_info()[0])
        if results < 0:
            error, details, _ = pickle.loads(ctypes.string_at(words[0], words[1]))
            raise error(*details)
        return tuple(words[:results]) if results > 1 else words[0] if results else None

    def _add_entry(self, kinds: tuple[object, ...], arguments: tuple[Any, ...]) -> _Entry:
        variant = hashlib.sha256(repr((kinds, _processor())).encode()).hexdigest()[:16]
        module = self.py_func.__module__.rpartition(".")[2]
        path = self._folder / f"{module}.{self.py_func.__name__}-{variant}.o"
        with self._lock:
            if kinds not in self._entries:
                if (code := _read(path)) is None:
                    from adindex.core.index.jit.dispatchers import compile_to_object

                    _write(path, code := compile_to_object(self.py_func, arguments))
                self._entries[kinds] = _load(code)
        return self._entries[kinds]


def _pack(arguments: tuple[Any, ...], words: "array[int]") -> tuple[object, ...]:
    """Appends a word for each argument, and gives all that decides their types in compiled code."""
    kinds: list[object] = []
    for each in arguments:
        if isinstance(each, np.ndarray):
            words.append(id(each))
            kinds.append((each.dtype, each.ndim, each.flags.num & ~_OWNS_DATA))
        elif isinstance(each, Arrays):
            words.append(each.address)
            kinds.append(Arrays)
        elif isinstance(each, tuple):
            kinds.append((type(each), _pack(each, words)))
        else:
            words.append(operator.index(each))
            kinds.append(int)
    return tuple(kinds)


@cache
def _processor() -> object:
    """What Numba compiles for."""
    name, features, _ = settings = [os.environ.get(each) for each in _PROCESSOR_SETTINGS]
    if name != "generic" and (name is None or features is None):
        settings.append(llvm.get_host_cpu_name())
        with suppress(RuntimeError):  # Then Numba uses no features either.
            settings.append(llvm.get_host_cpu_features().flatten())
    return llvm.get_process_triple(), settings


def _read(path: Path) -> bytes | None:
    """Damaged code would end the process, or give wrong results, so it counts as missing."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def _write(path: Path, code: bytes) -> None:
    """What cannot be saved is only used."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{secrets.token_hex(8)}")
        partial.write_bytes(hashlib.sha256(code).digest() + code)
        partial.replace(path)
    except OSError:
        warn_of_no_cache(path.parents[1])


def _load(code: bytes) -> _Entry:
    """Each file gets an engine of its own, since names in different files may be the same."""
    name, _, object_file = code.partition(b"\n")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    entry: Any = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(engine.get_function_address(name.decode()))
    entry.engine = engine  # It owns the code.
    loaded: _Entry = entry
    return loaded
