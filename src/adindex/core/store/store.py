"""The version store: numbered manifests, and files named by their checksums, which versions share."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from adindex.core.errors import DamagedError, InputError
from adindex.core.migrations import check_format, decode_stored
from adindex.core.store.checksums import (
    HOW_TO_REPAIR,
    SealedPath,
    describe,
    describe_damage,
    file_name,
    manifest_name,
    versions_among,
)
from adindex.core.store.local import Folder, StoreFolder, sync
from adindex.core.store.manifest import Manifest, StoredFile

ID_FILE = "deployment"
_REFUSED = "refused.json"


class MissingVersionError(DamagedError):
    """A version was never published, or retention has removed it."""


class CorruptManifestError(DamagedError):
    """A manifest's bytes are not those that were written."""


class _Envelope(msgspec.Struct):
    format: int
    sha256: str = ""
    manifest: msgspec.Raw = msgspec.Raw()


class Store:
    """Safe to share between threads, and to use from many processes at once.

    This is the form in a folder. `Deployment` opens the one that a configuration names.
    """

    def __init__(self, root: Path) -> None:
        self.local = StoreFolder(root)
        self.folder: Folder = self.local
        self.private_paths: dict[StoredFile, Path] = {}
        """Files that this process has made for itself, and that the store does not have."""
        self._versions_path = root / "versions"
        self._listed: tuple[int, int | None, Path] | None = None

    def versions(self) -> list[int]:
        """Oldest first."""
        return versions_among(self.folder.names("versions"))

    def current_version(self) -> int | None:
        """Never out of date. It lists the versions only when there is a sign of change."""
        try:
            modified = self._versions_path.stat().st_mtime_ns
        except FileNotFoundError:
            return None
        listed = self._listed
        # The folder's time alone would miss a version published within one tick of the clock.
        if listed is None or listed[0] != modified or listed[2].exists():
            version = max(self.versions(), default=None)
            listed = self._listed = (modified, version, self.local.root / manifest_name((version or 0) + 1))
        return listed[1]

    def current(self) -> Manifest | None:
        version = self.current_version()
        return None if version is None else self.manifest(version)

    def polled_version(self) -> int | None:
        """Cheap enough for any loop, and goes on answering in an outage, but may be out of date."""
        return self.current_version()

    def polled(self) -> Manifest | None:
        """The manifest of `polled_version`."""
        return self.current()

    def polling_problem(self) -> str | None:
        """Why `polled_version` may be more than a moment out of date."""
        return None

    def id_stamp(self) -> bytes:
        """The store's id, then whatever tells its file from a copy. Empty if there is none."""
        try:
            return b"%b %d" % (self.folder.read(ID_FILE), (self.local.root / ID_FILE).stat().st_ino)
        except FileNotFoundError:
            return b""

    def polled_id_stamp(self) -> bytes | None:
        """As `polled_version` is to `current_version`. None until it is known."""
        return self.id_stamp()

    def manifest(self, version: int) -> Manifest:
        try:
            return decode_manifest(self.folder.read(manifest_name(version)), f"Version {version}")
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
            return decode_manifest(self.folder.read(_REFUSED), "The refused build")
        except (FileNotFoundError, CorruptManifestError):
            return None

    def path(self, file: StoredFile) -> Path:
        return self.private_paths.get(file) or self.local.root / file_name(file)

    def address(self, file: StoredFile) -> str:
        """Where the store keeps it, for messages."""
        return str(self.path(file))

    def damage(self, file: StoredFile) -> str | None:
        """What is wrong with a file where the store keeps it, if anything."""
        return describe_damage(self.address(file), file, lambda: describe(self.path(file)))

    def verify(self, file: StoredFile) -> None:
        """Makes sure that `path` gives a sound file, for as long as its version is held or pinned."""
        if damage := describe_damage(self.address(file), file, lambda: describe(self.path(file))):
            raise DamagedError(f"{damage} {HOW_TO_REPAIR}")

    def verify_all(self, files: Iterable[StoredFile]) -> None:
        with ThreadPoolExecutor() as threads:
            list(threads.map(self.verify, set(files)))

    @contextmanager
    def hold(self, version: int) -> Iterator[None]:
        """Retention spares a version while any live process holds it."""
        with ExitStack() as held:
            try:
                held.enter_context(self.folder.hold(manifest_name(version)))
            except FileNotFoundError:
                raise self._missing(version) from None
            yield

    def pin(self, manifest: Manifest) -> AbstractContextManager[None]:
        """Keeps a version's files on this machine, which is all that a server needs."""
        return self.hold(manifest.version)

    def keep_on_machine(self, manifest: Manifest, name: str) -> None:
        """Keeps a pinned version's files after this process ends, until another is kept under that name."""

    def fail_fast_if_silent(self, seconds: float) -> None:
        """Asks once. If no answer comes in time, other requests fail at once until that one has ended."""

    @contextmanager
    def hold_refused(self) -> Iterator[Manifest | None]:
        with self.folder.lock("files", shared=True):
            yield self.refused()

    def publish(self, manifest: Manifest, new_files: dict[Path, StoredFile]) -> bool:
        """Makes a version current in one atomic step, unless its number has been taken.

        `new_files` come from `seal`. The manifest's other files must be those of a held version.
        """
        with self._adding(manifest, new_files):
            name = manifest_name(manifest.version)
            return self._is_next(manifest) and self.folder.create(name, _encode(manifest))

    def replace(self, manifest: Manifest, new_files: dict[Path, StoredFile]) -> None:
        """Gives a held version other files with the same contents, in one atomic step."""
        with self._adding(manifest, new_files):
            self.folder.write(manifest_name(manifest.version), _encode(manifest))

    def keep_refused(self, manifest: Manifest, new_files: dict[Path, StoredFile]) -> None:
        with self._adding(manifest, new_files):
            self.folder.write(_REFUSED, _encode(manifest))

    def remove(self, versions: Collection[int]) -> None:
        """Removes those of these versions that no one holds, then the files that none still has.

        Does nothing while someone is publishing, whose files no manifest names yet.
        """
        with suppress(BlockingIOError), self.folder.lock("files", wait=False):
            for version in versions:
                self.folder.delete(manifest_name(version))
            # A manifest that came back after a power cut must not find its files gone.
            sync(self._versions_path)
            for name in self._unneeded_files():
                self.folder.delete(name)

    def _is_next(self, manifest: Manifest) -> bool:
        # Retention frees old numbers, so a free number need not be the next one.
        return manifest.version == max(self.versions(), default=0) + 1

    def _unneeded_files(self) -> set[str]:
        kept = [*self.manifests(), self.refused()]
        needed = {file_name(file) for manifest in kept if manifest for file in manifest.files().values()}
        return set(self.folder.names("files")) - needed

    @contextmanager
    def _adding(self, manifest: Manifest, files: dict[Path, StoredFile]) -> Iterator[None]:
        with self.folder.lock("files", shared=True):
            # A file of the same name is replaced and never trusted: it may have rotted.
            self.local.put_files({file_name(file): path for path, file in files.items()})
            yield

    def _missing(self, version: int) -> MissingVersionError:
        kept = ", ".join(map(str, self.versions())) or "none; run `adindex build`"
        return MissingVersionError(f"There is no version {version}. The store has: {kept}.")


def no_version() -> InputError:
    return InputError("There is no version yet. Run `adindex build` first.")


def seal(paths: Iterable[Path]) -> dict[Path, StoredFile]:
    """Syncs and checksums files that are about to be published."""
    known = {path: path.file if isinstance(path, SealedPath) else None for path in paths}
    others = [path for path, file in known.items() if not file]
    with ThreadPoolExecutor() as threads:
        synced = threads.map(sync, others)
        described = dict(zip(others, threads.map(describe, others), strict=True))
        list(synced)
    return {path: file or described[path] for path, file in known.items()}


def _encode(manifest: Manifest) -> bytes:
    content = msgspec.json.encode(manifest)
    return msgspec.json.encode(
        _Envelope(manifest.format, hashlib.sha256(content).hexdigest(), msgspec.Raw(content))
    )


def decode_manifest(content: bytes, what: str) -> Manifest:
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        envelope = msgspec.json.decode(content, type=_Envelope)
        check_format(what, envelope.format)
        if hashlib.sha256(envelope.manifest).hexdigest() == envelope.sha256:
            return decode_stored("manifest", what, msgspec.json, bytes(envelope.manifest), Manifest)
    raise CorruptManifestError(f"{what} has a damaged manifest. {HOW_TO_REPAIR}")
