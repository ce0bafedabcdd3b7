"""Where compiled code is kept: under a key that changes with its source, so that it cannot go stale."""

import hashlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite
import numpy as np
import platformdirs

from adindex.core.errors import InputError

log = logging.getLogger(__name__)

# By name, so as not to import Numba for them. The last two are its dispatchers and its intrinsics.
_CALLEE_CLASSES = frozenset({"_Inner", "CPUDispatcher", "_Intrinsic"})


def cache_folder() -> Path:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen) if chosen else platformdirs.user_cache_path("adindex") / "compiled"


def require_writable_cache() -> Path:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Set NUMBA_CACHE_DIR.") from None
    return folder


@cache
def warn_of_no_cache(folder: Path) -> None:
    log.warning("Cannot write to %s, so each start and each job compiles anew. Set NUMBA_CACHE_DIR.", folder)


def folder_of(function: Callable[..., Any]) -> Path:
    """Ask as the function is defined, since an upgrade may later replace the files that it came from."""
    # Numba notices a change in a function's own file only, and would keep the old code of its callees.
    return cache_folder() / cache_key(sys.modules[function.__module__])


@cache
def cache_key(module: ModuleType) -> str:
    """Changes with anything that is compiled into a module's functions, wherever that is defined."""
    digest = hashlib.sha256(_common_key() + Path(str(module.__file__)).read_bytes())
    for name, value in sorted(vars(module).items()):
        if isinstance(value, int | float | tuple) and not name.startswith("_"):
            digest.update(repr(value).encode())
        elif (callee := _module_of_callee(value)) not in (None, module):
            digest.update(cache_key(callee).encode())
    return digest.hexdigest()[:16]


@cache
def _common_key() -> bytes:
    # Installs share the folder, and Numba overwrites what another version of itself has cached.
    versions = sys.implementation.cache_tag, _numba_version(), llvmlite.__version__, np.__version__
    digest = hashlib.sha256(f"{versions}, bounds checks: {os.environ.get('NUMBA_BOUNDSCHECK')}".encode())
    own = Path(__file__).parent
    # Compiled code depends on these through the type of `Arrays`, whether or not it imports them.
    layouts = (own.with_name(name) for name in ("arrays.py", "layout.py", "working_memory.py"))
    for source in (*sorted(own.glob("*.py")), *layouts):
        digest.update(source.read_bytes())
    return digest.digest()


def _numba_version() -> str:
    """The text of the file that states it."""
    return Path(str(getattr(find_spec("numba"), "origin", None))).with_name("_version.py").read_text()


def _module_of_callee(value: Any) -> ModuleType | None:
    if isinstance(value, ModuleType):
        classes = set(map(type, list(vars(value).values())))
        return value if any(each.__name__ in _CALLEE_CLASSES for each in classes) else None
    if type(value).__name__ in _CALLEE_CLASSES:
        return sys.modules[getattr(value, "py_func", value).__module__]
    return None
