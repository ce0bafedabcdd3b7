"""A disk small enough to fill, for the store."""

import errno
import os
import subprocess
from contextlib import contextmanager

_MEGABYTES = 64


@contextmanager
def small_disk(folder):
    """Mounts a tmpfs on a new folder, if that is allowed: it takes root, on Linux."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_MEGABYTES}m", "tmpfs", folder]
    is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder, spare_bytes):
    assert folder.is_mount(), "only a disk of our own may be filled"
    filler = folder / "filler"
    try:
        with filler.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        os.truncate(filler, max(filler.stat().st_size - spare_bytes, 0))
        yield
    finally:
        filler.unlink()
