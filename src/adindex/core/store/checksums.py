"""How the store names its files, and tells whether one is sound."""

import errno
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PosixPath

from adindex.core.store.local import sync
from adindex.core.store.manifest import StoredFile

HOW_TO_REPAIR = "Run `adindex build` to repair the store."
_PIECE_BYTES = 1 << 18
_SYNCS_AT_ONCE = 32  # The file system commits those that wait together.


def manifest_name(version: int) -> str:
    return f"versions/{version:08d}.json"


def versions_among(names: Iterable[str]) -> list[int]:
    stems = (os.path.splitext(os.path.basename(name))[0] for name in names)  # noqa: PTH119, PTH122 (quicker)
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def file_name(file: StoredFile) -> str:
    return f"files/{file.sha256}"


class SealedPath(PosixPath):
    """The path of a file that its writer has synced and checksummed."""

    file: StoredFile | None = None


@contextmanager
def sealing_writer() -> Iterator[Callable[[Path, memoryview, int], Path]]:
    """Writes a path's content and a hole after it. The files are sealed once this context has ended.

    Each is checksummed from memory while the disk takes it.
    """
    syncing: list[Future[None]] = []

    def write(path: Path, content: memoryview, hole: int) -> Path:
        with path.open("wb") as file:
            file.write(content)
            file.truncate(len(content) + hole)
        syncing.append(threads.submit(sync, path))
        digest = hashlib.sha256(content)
        for start in range(0, hole, _PIECE_BYTES):
            digest.update(bytes(min(hole - start, _PIECE_BYTES)))
        sealed = SealedPath(path)
        sealed.file = StoredFile(digest.hexdigest(), len(content) + hole)
        return sealed

    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
        yield write
    for each in syncing:
        each.result()


def describe(path: Path) -> StoredFile:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            digest.update(piece)
        return StoredFile(digest.hexdigest(), file.tell())


def describe_damage(address: str, expected: StoredFile, read: Callable[[], StoredFile]) -> str | None:
    try:
        found = read()
    except FileNotFoundError:
        return f"{address} is missing."
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return f"{address} cannot be read: {error.strerror}."
    if found == expected:
        return None
    return (
        f"{address} is damaged: expected {expected.size} bytes with checksum {expected.sha256[:12]}, "
        f"found {found.size} with {found.sha256[:12]}."
    )
