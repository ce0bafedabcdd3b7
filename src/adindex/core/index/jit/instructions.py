"""Single instructions of the processor, for compiled code. `lowering.py` has what they compile to."""

from adindex.core.index.layout import Records


def prefetch(array: Records, place: int) -> None:
    """Starts to load an array's element into the processor's cache. Any place is safe.

    One in a page that is not mapped is slow, because the processor searches for that page every time.
    """


def trailing_zeros(bits: int) -> int:
    return (bits & -bits).bit_length() - 1 if bits else 64
