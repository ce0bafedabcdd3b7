"""Compiles on a second core. Numba holds the GIL and a lock of its own, so that takes a second process."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba

from adindex.core.errors import InputError
from adindex.core.index.jit import require_writable_cache

_PROGRAM = "from {module} import {name}; from {own} import precompile; precompile({name})"


def precompile(function: Any) -> None:
    """Compiles, or loads, a function that takes only integers."""
    function.compile(_signature_of(function))


@contextmanager
def compiling_aside(function: Callable[..., Any]) -> Iterator[None]:
    """Has such a function put in the cache meanwhile. If that fails, its first call compiles it as usual."""
    with ExitStack() as cleanup:
        process = None
        # A program that embeds Python may give its own path as the interpreter's.
        if Path(sys.executable).name.startswith("python") and not _is_cached(function):
            with suppress(InputError, OSError):
                process = _start(function, cleanup)
        yield
        if process:
            process.wait()


def _start(function: Callable[..., Any], cleanup: ExitStack) -> subprocess.Popen[bytes]:
    folder = require_writable_cache()
    # Workers start together, and one such process is enough for them all.
    cleanup.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    program = _PROGRAM.format(module=function.__module__, name=function.__name__, own=__name__)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)}
    silent: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = cleanup.enter_context(
        subprocess.Popen([sys.executable, "-P", "-c", program], env=environment, **silent)
    )
    cleanup.callback(process.kill)
    return process


def _signature_of(function: Any) -> tuple[Any, ...]:
    return (numba.int64,) * function.py_func.__code__.co_argcount


def _is_cached(function: Any) -> bool:
    return bool(function.overloads or function._cache.holds(_signature_of(function), function.targetctx))
