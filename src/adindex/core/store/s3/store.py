"""The version store in a bucket, with a cache of its files on this machine."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from adindex.core.errors import DamagedError, UnavailableError
from adindex.core.store.checksums import HOW_TO_REPAIR, describe_damage, file_name, manifest_name
from adindex.core.store.local import Lock
from adindex.core.store.manifest import Manifest, StoredFile
from adindex.core.store.s3.bucket import Bucket
from adindex.core.store.s3.cache import Cache
from adindex.core.store.s3.folder import BucketFolder
from adindex.core.store.s3.poller import ManifestPoller
from adindex.core.store.store import ID_FILE, CorruptManifestError, Store, decode_manifest

_UPLOADS_AT_ONCE = 4


class S3Store(Store):
    """Making it asks nothing of S3."""

    def __init__(self, url: str, local_path: Path) -> None:
        super().__init__(local_path)
        self._bucket = Bucket(url)
        self.folder = BucketFolder(self._bucket, self.local)
        self._cache = Cache(self._bucket, self.local)
        self._poller = ManifestPoller(self._bucket)
        self._uploaded: set[str] = set()

    def current_version(self) -> int | None:
        version = max(self.versions(), default=None)
        self._poller.notice(version)
        return version

    def polled_version(self) -> int | None:
        return self._poller.latest().version

    def polled(self) -> Manifest | None:
        seen = self._poller.latest()
        return decode_manifest(seen.manifest, f"Version {seen.version}") if seen.version else None

    def polling_problem(self) -> str | None:
        return self._poller.problem

    def id_stamp(self) -> bytes:
        with suppress(FileNotFoundError):
            return self._bucket.read(ID_FILE)
        return b""

    def polled_id_stamp(self) -> bytes | None:
        return self._poller.id_stamp

    def address(self, file: StoredFile) -> str:
        return f"{self._bucket.url}/{file_name(file)}"

    def damage(self, file: StoredFile) -> str | None:
        return describe_damage(self.address(file), file, lambda: self._bucket.describe(file_name(file)))

    def verify(self, file: StoredFile) -> None:
        if damage := describe_damage(self.address(file), file, lambda: self._cache.fetch(file)):
            raise DamagedError(f"{damage} {HOW_TO_REPAIR}")

    @contextmanager
    def hold(self, version: int) -> Iterator[None]:
        with super().hold(version), ExitStack() as pinned:
            with suppress(CorruptManifestError):  # Whoever reads it reports that.
                pinned.enter_context(self.pin(self.manifest(version)))
            yield

    def pin(self, manifest: Manifest) -> AbstractContextManager[None]:
        return self._cache.pin(manifest)

    def keep_on_machine(self, manifest: Manifest, name: str) -> None:
        self._cache.keep(manifest, name)

    def fail_fast_if_silent(self, seconds: float) -> None:
        self._bucket.fail_fast_if_silent(ID_FILE, seconds)

    @contextmanager
    def hold_refused(self) -> Iterator[Manifest | None]:
        with super().hold_refused() as manifest, ExitStack() as pinned:
            if manifest:
                pinned.enter_context(self.pin(manifest))
            yield manifest

    def publish(self, manifest: Manifest, new_files: dict[Path, StoredFile]) -> bool:
        # Looking first spares an upload that is bound to lose.
        if not self._is_next(manifest) or not super().publish(manifest, new_files):
            return False
        with suppress(OSError):  # The version is published, whatever becomes of the cache.
            self._cache.forget_after(manifest.version)
        return True

    def remove(self, versions: Collection[int]) -> None:
        with suppress(BlockingIOError), self.folder.lock("files", wait=False) as lock:
            for version in versions:
                _insist_on(lock)
                self.folder.delete(manifest_name(version))
            for name in self._unneeded_files():
                _insist_on(lock)
                self._bucket.delete(name)

    @contextmanager
    def _adding(self, manifest: Manifest, files: dict[Path, StoredFile]) -> Iterator[None]:
        with self.pin(manifest):
            self._cache.add(files)
            while True:
                with self.folder.lock("files", shared=True) as lock:
                    self._upload_what_is_lacking(manifest, set(files.values()))
                    # Retention may have run during a lapse, so what was found present must be found again.
                    if not lock.has_lapsed():
                        yield
                        return

    def _upload_what_is_lacking(self, manifest: Manifest, new: set[StoredFile]) -> None:
        """Trusts no hold, which may have lapsed since the work began."""
        present = set(self.folder.names("files"))
        # Another's file of the same name is replaced and never trusted: it may have rotted.
        names = {file_name(file) for file in new} - (present & self._uploaded)
        for file in set(manifest.files().values()) - new:
            if file_name(file) in present:
                continue
            if not self._cache.has(file):
                raise DamagedError(
                    f"{self.address(file)} is missing, so nothing was published. {HOW_TO_REPAIR}"
                )
            names.add(file_name(file))
        with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as threads:
            list(threads.map(lambda name: self._bucket.upload(name, self.local.root / name), names))
        self._uploaded |= names


def _insist_on(lock: Lock) -> None:
    if lock.has_lapsed():
        raise UnavailableError("S3 was out of reach for too long to go on removing files. Try again later.")
