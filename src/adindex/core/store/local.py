"""The few things that the version store asks of the place where it is kept."""

import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol


class Lock:
    def has_lapsed(self) -> bool:
        """Whether others may have ceased to respect it. The kernel's never lapse."""
        return False


class Folder(Protocol):
    """What a local folder and a bucket have in common. `StoreFolder` says what each promises."""

    def read(self, name: str) -> bytes: ...
    def exists(self, name: str) -> bool: ...
    def names(self, folder: str) -> list[str]: ...
    def write(self, name: str, content: bytes) -> None: ...
    def create(self, name: str, content: bytes) -> bool: ...
    def delete(self, name: str) -> bool: ...
    def hold(self, name: str) -> AbstractContextManager[None]: ...
    def lock(self, name: str, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[Lock]: ...
    def is_locked(self, name: str) -> bool: ...
    def scratch(self) -> AbstractContextManager[Path]: ...
    def clear_scratch(self) -> None: ...


class StoreFolder:
    """Named files in a local folder. A reader sees each whole or not at all, and a write outlasts a crash.

    Holds and locks are the kernel's, so they end with their process however it ends.
    """

    def __init__(self, root: Path) -> None:
        self.root = root

    def close_to_others(self) -> None:
        """Makes the folder if need be, and opens it only to its owner, and to its group if it is setgid."""
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            _close_to_others(self.root, self.root)
        except PermissionError:  # The top of a container's volume often belongs to root.
            for path in self.root.iterdir():
                with suppress(PermissionError, FileNotFoundError):
                    _close_to_others(path, self.root)

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def exists(self, name: str) -> bool:
        return (self.root / name).exists()

    def names(self, folder: str) -> list[str]:
        try:
            return sorted([f"{folder}/{name}" for name in os.listdir(f"{self.root}/{folder}")])  # noqa: PTH208 (quicker)
        except FileNotFoundError:
            return []

    def put_files(self, files: dict[str, Path]) -> None:
        """Gives synced files of the same disk these names too, replacing what had them."""
        for name, source in files.items():
            link = source.with_name(secrets.token_hex(8))
            os.link(source, link)
            link.replace(self.prepare(name))
        for folder in {(self.root / name).parent for name in files}:
            sync(folder)

    def write(self, name: str, content: bytes) -> None:
        with self._written(content) as source:
            self.put_files({name: source})

    def create(self, name: str, content: bytes) -> bool:
        """Writes a file unless it exists. Of several callers, exactly one is told that it did."""
        target = self.prepare(name)
        with self._written(content) as source:
            try:
                os.link(source, target)
            except FileExistsError:
                return False
        sync(target.parent)
        return True

    def delete(self, name: str) -> bool:
        """Deletes a file or a folder, unless someone holds it. Tells whether it is gone."""
        path = self.root / name
        try:
            with suppress(FileNotFoundError), locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        except BlockingIOError:
            return False
        return True

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        """Keeps `delete` from a name. Raises FileNotFoundError if it came first."""
        path = self.root / name
        with locked(path, fcntl.LOCK_SH):
            path.stat()
            yield

    @contextmanager
    def lock(self, name: str, *, shared: bool = False, wait: bool = True) -> Iterator[Lock]:
        """Raises BlockingIOError if it would have to wait and may not."""
        mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        with locked(self.prepare(f"locks/{name}"), mode, os.O_CREAT):
            yield Lock()

    def is_locked(self, name: str) -> bool:
        """Whether someone has it to itself. Asking makes no store."""
        path = self.root / "locks" / name
        try:
            with suppress(FileNotFoundError), locked(path, fcntl.LOCK_SH | fcntl.LOCK_NB):
                pass
        except BlockingIOError:
            return True
        return False

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the store's disk. If its process is killed, `clear_scratch` removes it."""
        while True:
            name = f"work/{secrets.token_hex(8)}"
            path = self.prepare(name)
            path.mkdir()
            held = False
            try:
                with self.hold(name):
                    held = True
                    yield path
                return
            except FileNotFoundError:
                if held:  # Otherwise it was cleared in the instant before the hold.
                    raise
            finally:
                shutil.rmtree(path, ignore_errors=True)

    def clear_scratch(self) -> None:
        for name in self.names("work"):
            self.delete(name)

    @contextmanager
    def _written(self, content: bytes) -> Iterator[Path]:
        with self.scratch() as folder:
            path = folder / "content"
            path.write_bytes(content)
            sync(path)
            yield path

    def prepare(self, name: str) -> Path:
        """The path of a name, whose folder then exists."""
        path = self.root / name
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.close_to_others()
            sync(self.root)
        return path


def read_or_create(folder: Folder, name: str, content: bytes) -> bytes:
    """Of several at once, one wins, and all are given its content."""
    try:
        return folder.read(name)
    except FileNotFoundError:
        folder.create(name, content)
        return folder.read(name)


def _close_to_others(path: Path, root: Path) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    others = stat.S_IRWXO if root.stat().st_mode & stat.S_ISGID else stat.S_IRWXO | stat.S_IRWXG
    if mode & others:
        path.chmod(mode & ~others)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, mode: int, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | flags, 0o666)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
