"""The index on disk: a file for each array, and a header that counts what each holds."""

import mmap
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from adindex.core.allocator import release_freed_memory
from adindex.core.errors import DamagedError
from adindex.core.index.arrays import Arrays
from adindex.core.index.layout import STORED, Records
from adindex.core.migrations import FORMAT, check_format
from adindex.core.store.checksums import sealing_writer

_HEADER = "header"
_WRITERS = 2
_PAGES_AT_ONCE = 256  # A server that loads a version can make way for lookups only between calls.
# These are replaced whole, and their length is their meaning.
_EXACT_SIZE = ("table", "ads_by_id", "posting_starts", "postings")


class Wear(msgspec.Struct):
    """Merges leave dead rows' slots and symbols behind, so they count how much may have piled up."""

    built_rows: int
    merged_rows: int = 0


class _Header(msgspec.Struct):
    format: int
    dtypes: dict[str, str]
    used: dict[str, int]
    wear: Wear


def map_files(paths: Mapping[str, Path]) -> tuple[Arrays, Wear]:
    """Maps the files copy-on-write: workers share every page that their overlay has not changed."""
    header = _read_header(paths)
    arrays = Arrays()
    for name, used in header.used.items():
        arrays.replace(name, _map(paths[name], name, mmap.ACCESS_COPY), used)
    return arrays, header.wear


def touch_pages(arrays: Arrays) -> None:
    """Maps every page now, or the first lookups of a version would wait while each is."""
    for name in STORED:
        # Lookups prefetch place 0 even of an array that is empty.
        pages = arrays[name][: arrays.used[name] + 1].view(np.uint8)[:: mmap.PAGESIZE]
        for start in range(0, len(pages), _PAGES_AT_ONCE):
            pages[start : start + _PAGES_AT_ONCE].sum()


def write_files(
    arrays: Arrays, wear: Wear, folder: Path, previous: Mapping[str, Path], sealing: Iterator[list[str]]
) -> dict[str, Path]:
    """Seals the index, and writes the arrays that differ from the previous files, if there are any."""
    previously_used = _read_header(previous).used if previous else {}
    folder.mkdir(parents=True, exist_ok=True)

    def write(name: str) -> Path | None:
        content, used = arrays.filled(name).view(np.uint8), arrays.used[name]
        if previously_used.get(name) == used and _starts_with(previous[name], name, content):
            return None
        # A hole, which takes no disk. An overlay that fits in it never has to copy the array.
        hole = 0 if name.endswith(_EXACT_SIZE) else (used // 8 + 256) * STORED[name].itemsize
        return write_with_hole(folder / name, content.data, hole)

    def largest_first(names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: -arrays.filled(name).nbytes)

    writing: dict[str, Future[Path | None]] = {}
    with sealing_writer() as write_with_hole, ThreadPoolExecutor(_WRITERS) as threads:
        for finished in chain(sealing, [STORED]):
            for name in largest_first(set(finished) - writing.keys()):
                writing[name] = threads.submit(write, name)
        release_freed_memory()  # The system can then use it to cache the files.
    paths = {name: path for name in STORED if (path := writing[name].result())}
    paths[_HEADER] = folder / _HEADER
    paths[_HEADER].write_bytes(
        msgspec.json.encode(_Header(FORMAT, _dtypes(), {n: arrays.used[n] for n in STORED}, wear))
    )
    return paths


def _read_header(paths: Mapping[str, Path]) -> _Header:
    header = msgspec.json.decode(paths[_HEADER].read_bytes())
    check_format("The index", header.get("format"))
    if (header["format"], header.get("dtypes")) != (FORMAT, _dtypes()):
        raise DamagedError("The index was laid out by another release. Run `adindex migrate`.")
    return msgspec.convert(header, _Header)


def _dtypes() -> dict[str, str]:
    return {name: str(dtype.descr) for name, dtype in STORED.items()}


def _map(path: Path, name: str, access: int) -> Records:
    if not path.stat().st_size:
        return np.zeros(0, STORED[name])
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=access), STORED[name])


def _starts_with(path: Path, name: str, content: Records) -> bool:
    return np.array_equal(_map(path, name, mmap.ACCESS_READ).view(np.uint8)[: len(content)], content)
