"""Tells glibc which memory to keep for later use. Other C libraries are left as they are."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def reuse_memory_up_to(size: int, kept: int | None = None) -> None:
    """A larger block gets fresh pages, which cost nothing until they are touched, and gives them back.

    Up to `kept` bytes of freed memory stay with the process, or else four times `size`.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, size)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, kept or 4 * size)


def share_memory_between_threads() -> None:
    """Else what one thread has freed lies idle while another takes fresh pages."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
