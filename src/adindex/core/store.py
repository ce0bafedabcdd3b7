"""The version store: numbered manifests, and files named by their checksums, which versions share."""

import errno
import hashlib
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from adindex.core.config.settings import Config
from adindex.core.errors import DamagedError, InputError, check_format
from adindex.core.manifest import FORMAT, Manifest, StoredFile, parts_read_by
from adindex.core.store_folder import StoreFolder, sync

_REFUSED = "refused.json"
_MEND = "Run `adindex build` to mend the store."


class MissingVersionError(DamagedError):
    """A version was never published, or retention has removed it."""


class CorruptManifestError(DamagedError):
    """A manifest's bytes are not those that were written."""


class _Envelope(msgspec.Struct):
    format: int
    sha256: str = ""
    manifest: msgspec.Raw = msgspec.Raw()


class Store:
    """Safe to share between threads, and to use from many processes at once."""

    def __init__(self, config: Config) -> None:
        self.folder = StoreFolder(config.store_path)
        self._versions_path = config.store_path / "versions"
        self._listed: tuple[int, int | None, Path] | None = None

    def versions(self) -> list[int]:
        """Oldest first."""
        stems = (Path(name).stem for name in self.folder.names("versions"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def current_version(self) -> int | None:
        """Cheap enough to poll: it lists the versions only when there is a sign of change."""
        try:
            modified = self._versions_path.stat().st_mtime_ns
        except FileNotFoundError:
            return None
        listed = self._listed
        # The folder's time alone would miss a version published within one tick of the clock.
        if listed is None or listed[0] != modified or listed[2].exists():
            version = max(self.versions(), default=None)
            listed = self._listed = (modified, version, self.folder.root / _name_of((version or 0) + 1))
        return listed[1]

    def current(self) -> Manifest | None:
        version = self.current_version()
        return None if version is None else self.manifest(version)

    def manifest(self, version: int) -> Manifest:
        try:
            return _decode(self.folder.read(_name_of(version)), f"Version {version}")
        except FileNotFoundError:
            raise self._missing(version) from None

    def manifests(self) -> list[Manifest]:
        """Those that can be read, oldest first."""
        found = []
        for version in self.versions():
            with suppress(MissingVersionError, CorruptManifestError):
                found.append(self.manifest(version))
        return found

    def refused(self) -> Manifest | None:
        """The last build that failed its checks. It has rows and no index."""
        try:
            return _decode(self.folder.read(_REFUSED), "The refused build")
        except (FileNotFoundError, CorruptManifestError):
            return None

    def path(self, file: StoredFile) -> Path:
        return self.folder.root / _file_name(file)

    def rows_of(self, manifest: Manifest, shard: int | None = None) -> dict[str, list[Path]]:
        return {
            table: [self.path(file) for file in parts_read_by(parts, shard)]
            for table, parts in manifest.rows.items()
        }

    def damage(self, file: StoredFile) -> str | None:
        """What is wrong with a file, if anything."""
        path = self.path(file)
        try:
            found = _describe(path)
        except FileNotFoundError:
            return f"{path} is missing."
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return f"{path} cannot be read: {error.strerror}."
        if found == file:
            return None
        return (
            f"{path} is damaged: expected {file.size} bytes with checksum {file.sha256[:12]}, "
            f"found {found.size} with {found.sha256[:12]}."
        )

    def verify(self, file: StoredFile) -> None:
        if damage := self.damage(file):
            raise DamagedError(f"{damage} {_MEND}")

    def verify_all(self, files: Iterable[StoredFile]) -> None:
        with ThreadPoolExecutor() as threads:
            list(threads.map(self.verify, set(files)))

    @contextmanager
    def hold(self, version: int) -> Iterator[None]:
        """Retention spares a version while any live process holds it."""
        with ExitStack() as held:
            try:
                held.enter_context(self.folder.hold(_name_of(version)))
            except FileNotFoundError:
                raise self._missing(version) from None
            yield

    def publish(self, manifest: Manifest, new_files: dict[Path, StoredFile]) -> bool:
        """Makes a version current in one atomic step, unless its number has been taken.

        `new_files` come from `seal`. The manifest's other files must be those of a held version.
        """
        with self._adding(new_files):
            # Retention frees old numbers, so a free number need not be the next one.
            is_next = manifest.version == max(self.versions(), default=0) + 1
            return is_next and self.folder.create(_name_of(manifest.version), _encode(manifest))

    def keep_refused(self, manifest: Manifest, new_files: dict[Path, StoredFile]) -> None:
        with self._adding(new_files):
            self.folder.write(_REFUSED, _encode(manifest))

    def remove(self, versions: Collection[int]) -> None:
        """Removes those of these versions that no one holds, then the files that none still has.

        Does nothing while someone is publishing, whose files no manifest names yet.
        """
        with suppress(BlockingIOError), self.folder.lock("files", wait=False):
            for version in versions:
                self.folder.delete(_name_of(version))
            # A manifest that came back after a power cut must not find its files gone.
            sync(self._versions_path)
            kept = [*self.manifests(), self.refused()]
            needed = {_file_name(file) for manifest in kept if manifest for file in manifest.files().values()}
            for name in set(self.folder.names("files")) - needed:
                self.folder.delete(name)

    @contextmanager
    def _adding(self, files: dict[Path, StoredFile]) -> Iterator[None]:
        with self.folder.lock("files", shared=True):
            # A file of the same name is replaced and never trusted: it may have rotted.
            self.folder.put_files({_file_name(file): path for path, file in files.items()})
            yield

    def _missing(self, version: int) -> MissingVersionError:
        kept = ", ".join(map(str, self.versions())) or "none; run `adindex build`"
        return MissingVersionError(f"There is no version {version}. The store has: {kept}.")


def no_version() -> InputError:
    return InputError("There is no version yet. Run `adindex build` first.")


def seal(paths: Iterable[Path]) -> dict[Path, StoredFile]:
    """Syncs and checksums files that are about to be published."""
    files = list(paths)
    with ThreadPoolExecutor() as threads:
        synced = threads.map(sync, files)
        described = dict(zip(files, threads.map(_describe, files), strict=True))
        list(synced)
    return described


def _describe(path: Path) -> StoredFile:
    with path.open("rb") as file:
        return StoredFile(hashlib.file_digest(file, "sha256").hexdigest(), file.tell())


def _name_of(version: int) -> str:
    return f"versions/{version:08d}.json"


def _file_name(file: StoredFile) -> str:
    return f"files/{file.sha256}"


def _encode(manifest: Manifest) -> bytes:
    content = msgspec.json.encode(manifest)
    return msgspec.json.encode(_Envelope(FORMAT, hashlib.sha256(content).hexdigest(), msgspec.Raw(content)))


def _decode(content: bytes, what: str) -> Manifest:
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        envelope = msgspec.json.decode(content, type=_Envelope)
        check_format(what, envelope.format, FORMAT)
        if hashlib.sha256(envelope.manifest).hexdigest() == envelope.sha256:
            return msgspec.json.decode(envelope.manifest, type=Manifest)
    raise CorruptManifestError(f"{what} has a damaged manifest. {_MEND}")
