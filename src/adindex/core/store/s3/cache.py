"""One machine's copies of the store's files, which all its processes share."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from adindex.core.store.checksums import describe, file_name
from adindex.core.store.local import StoreFolder
from adindex.core.store.manifest import Manifest, StoredFile
from adindex.core.store.s3.bucket import Bucket


class Cache:
    """Keeps the files of the versions that are pinned or kept, and of the newest that was pinned.

    A copy is checked whenever it is asked for, so none needs syncing.
    """

    def __init__(self, bucket: Bucket, local: StoreFolder) -> None:
        self._bucket = bucket
        self._local = local

    def fetch(self, file: StoredFile) -> StoredFile:
        """Makes sure of a sound copy. If the bucket's is not sound either, describes that and keeps none."""
        if self.has(file):
            return file
        # Whoever waited here finds the first one's download. The prefix bounds the number of lock files.
        with self._local.lock(f"fetch-{file.sha256[:2]}"), self._local.scratch() as folder:
            if self.has(file):
                return file
            found = self._bucket.download(file_name(file), folder / "copy")
            if found == file:
                self.add({folder / "copy": file})
            return found

    def has(self, file: StoredFile) -> bool:
        try:
            return describe(self._local.root / file_name(file)) == file
        except OSError:
            return False

    def add(self, files: dict[Path, StoredFile]) -> None:
        self._local.put_files({file_name(file): path for path, file in files.items()})

    @contextmanager
    def pin(self, manifest: Manifest) -> Iterator[None]:
        listing = _listing(manifest)
        # A number alone could be that of a lost attempt to publish, or of a store that was emptied.
        name = f"pins/{manifest.version:08d}-{hashlib.sha256(listing).hexdigest()[:16]}"
        try:
            with ExitStack() as pinned:
                with self._local.lock("cache", shared=True):
                    self._local.create(name, listing)
                    pinned.enter_context(self._local.hold(name))
                self._evict()
                yield
        finally:
            self._evict()

    def keep(self, manifest: Manifest, name: str) -> None:
        self._local.write(f"kept/{name}", _listing(manifest))

    def forget_after(self, version: int) -> None:
        """Else the last version of a store that was emptied would stay the newest."""
        with self._local.lock("cache"):
            for name in self._local.names("pins"):
                if _version_of(name) > version:
                    self._local.delete(name)

    def _evict(self) -> None:
        with suppress(OSError), self._local.lock("cache"):
            self._local.clear_scratch()
            pins = self._local.names("pins")
            newest = max(map(_version_of, pins), default=0)
            kept = [name for name in pins if _version_of(name) == newest or not self._local.delete(name)]
            kept += self._local.names("kept")
            needed = {file for name in kept for file in self._local.read(name).decode().split()}
            for name in set(self._local.names("files")) - needed:
                self._local.delete(name)


def _listing(manifest: Manifest) -> bytes:
    return "\n".join(sorted(map(file_name, manifest.files().values()))).encode()


def _version_of(pin: str) -> int:
    return int(pin.removeprefix("pins/").partition("-")[0])
