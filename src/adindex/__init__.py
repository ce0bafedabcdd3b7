"""A real-time ad index.

with adindex.open("adindex.toml") as index:
    for ad in index.lookup("red dress", user={"city": "paris"}).ads:
        print(ad.ad_id, ad.bid_micros)
"""

import os
from typing import TYPE_CHECKING

from adindex.core.errors import AdindexError, DamagedError, InputError, UnavailableError

if TYPE_CHECKING:
    from adindex.serving.embedded import AdIndex

__all__ = ["AdindexError", "DamagedError", "InputError", "UnavailableError", "open"]


def open(config: str | os.PathLike[str] | None = None) -> "AdIndex":
    """Opens the index of a configuration: by default ADINDEX_CONFIG, else ./adindex.toml."""
    # Imported here because every command passes through this module, and few need Numba.
    from adindex.serving.embedded import AdIndex

    return AdIndex(config)
