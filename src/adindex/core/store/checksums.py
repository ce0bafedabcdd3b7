"""How the store names its files, and tells whether one is sound."""

import errno
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path, PosixPath

from adindex.core.store.local import sync
from adindex.core.store.manifest import StoredFile
from adindex.core.threads import in_thread

HOW_TO_REPAIR = "Run `adindex build` to repair the store."
_PIECE_BYTES = 1 << 18
# Smaller files cost less if they are all written first, and then synced together.
_SEALED_FROM_BYTES = 1 << 20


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


def write_with_hole(path: Path, content: memoryview, hole: int) -> Path:
    """A large file is sealed at once, and is checksummed from memory while the disk takes it."""
    with path.open("wb") as file:
        file.write(content)
        file.truncate(len(content) + hole)
    if len(content) < _SEALED_FROM_BYTES:
        return path
    synced, digest = in_thread(sync, path), hashlib.sha256(content)
    for start in range(0, hole, _PIECE_BYTES):
        digest.update(bytes(min(hole - start, _PIECE_BYTES)))
    synced.result()
    sealed = SealedPath(path)
    sealed.file = StoredFile(digest.hexdigest(), len(content) + hole)
    return sealed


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
