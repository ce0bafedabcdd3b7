"""Compiles before first use. Numba holds the GIL and a lock of its own, so a second core needs a process."""

import fcntl
import inspect
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeAlias, cast

import numba
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from adindex.core.errors import InputError
from adindex.core.index.jit import Function
from adindex.core.index.jit.cache import require_writable_cache

# Its input ends only when its parent does.
_PROGRAM = """
import os, threading
threading.Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
from {module} import {name}
{name}()
os._exit(0)
"""

PyObject: TypeAlias = Annotated[Any, "address"]
"""A parameter for which Python passes any object to `precompile`'s form, and compiled code gets its `id`."""


class _AddressType(numba.types.Integer):  # type: ignore[misc]
    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return typing.can_convert(numba.int64, other)


_ADDRESS = _AddressType("adindex.Address", 64, True)
register_model(_AddressType)(models.IntegerModel)
unbox(_AddressType)(lambda _, pointer, call: NativeValue(call.builder.ptrtoint(pointer, cgutils.intp_t)))


@cache
def precompile(function: Function) -> Function:
    """Compiles, or loads, a function that takes only integers and `PyObject`s.

    It gives the compiled form, a call of which spares Numba's look at the type of each argument.
    """
    return cast(Function, cast(Any, function).compile(_signature_of(function)))


def precompile_beside(function: Any, other_work: Callable[[], object]) -> None:
    """The same, while a second process does other work that fills the cache. Nothing depends on that one."""
    with ExitStack() as cleanup:
        process = None
        # A program that embeds Python may give its own path as the interpreter's.
        if Path(sys.executable).name.startswith("python") and not _is_cached(function):
            with suppress(InputError, OSError):
                process = _start(other_work, cleanup)
        precompile(function)
        if process:
            process.wait()


def _start(work: Callable[[], object], cleanup: ExitStack) -> subprocess.Popen[bytes]:
    folder = require_writable_cache()
    # Workers start together, and one such process is enough for them all.
    cleanup.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    program = _PROGRAM.format(module=work.__module__, name=work.__name__)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-c", program]
    return cleanup.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment)
    )


def _signature_of(function: Any) -> tuple[Any, ...]:
    parameters = inspect.signature(function.py_func).parameters.values()
    return tuple(_ADDRESS if each.annotation == PyObject else numba.int64 for each in parameters)


def _is_cached(function: Any) -> bool:
    return bool(function.overloads or function._cache.holds(_signature_of(function), function.targetctx))
