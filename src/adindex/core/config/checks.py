"""The limits at which a full build is refused. `inf` turns one off."""

from typing import Annotated

from msgspec import Meta

from adindex.core.config.section import Section

Fraction = Annotated[float, Meta(gt=0)]


class CheckSettings(Section, frozen=True, kw_only=True):
    min_count: Annotated[int, Meta(ge=1)] = 100
    """Fewer rows, ads or bids than this are not judged."""
    rows_fall: Fraction = 0.2
    servable_fall: Fraction = 0.2
    servable_rise: Fraction = 0.5
    bid_factor: Annotated[float, Meta(gt=1)] = 5.0
