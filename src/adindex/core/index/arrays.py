"""The index's arrays as one object, for Python and for compiled code alike."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adindex.core.index.layout import STORED, SYMBOL_PARTS, SYMBOL_TABLES, Bytes, Records
from adindex.core.index.working_memory import WORKING_MEMORY

ARRAYS = STORED | WORKING_MEMORY
PLACES = {name: place for place, name in enumerate(ARRAYS)}


class Symbols(NamedTuple):
    """Distinct strings, numbered from 1 in the order that they came. Symbol 0 is the empty string."""

    text: Bytes
    ends: NDArray[np.uint32]
    table: NDArray[np.int32]


class Arrays:
    """`arrays.ads` is that array with its spare room, and `arrays.used["ads"]` counts what it holds.

    Compiled code gets one pointer to a directory of addresses, and reads the same attributes through it.
    Passing sixty arrays would cost more than a lookup does, and so would counting references to them.
    """

    def __init__(self) -> None:
        self._arrays: dict[str, Records] = {}
        self._directory = np.zeros((len(ARRAYS), 2), np.int64)
        self.address = self._directory.ctypes.data
        self.used: dict[str, int] = {}
        for name, dtype in ARRAYS.items():
            self.replace(name, np.zeros(0, dtype))

    def __getitem__(self, name: str) -> Records:
        return self._arrays[name]

    def __getattr__(self, name: str) -> Any:
        if name in SYMBOL_TABLES:
            return Symbols(*(self._arrays[f"{name}.{part}"] for part in SYMBOL_PARTS))
        if name in ARRAYS:
            return self._arrays[name]
        raise AttributeError(name)

    def filled(self, name: str) -> Records:
        return self._arrays[name][: self.used[name]]

    def replace(self, name: str, array: Records, used: int | None = None) -> None:
        self._arrays[name] = array
        self._directory[PLACES[name]] = array.ctypes.data, len(array)
        self.used[name] = len(array) if used is None else used

    def reserve(self, name: str, more: int) -> None:
        """Makes room, which is zeroed, for `more` past what is used."""
        used = self.used[name]
        if used + more > len(self._arrays[name]):
            grown = np.zeros(used + max(more, used // 2) + more // 8 + 64, ARRAYS[name])
            grown[:used].view(np.uint8)[:] = self.filled(name).view(np.uint8)
            self.replace(name, grown, used)

    def extend_to(self, name: str, length: int) -> None:
        self.reserve(name, length - self.used[name])
        self.used[name] = length
