"""Compares rows' times with the present. A clock is the present on the wall of one zone, in microseconds."""

from datetime import UTC

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adindex.batch.checks.living_rows import Values
from adindex.core.times import read_zone, to_datetime, to_micros

NO_CLOCK = np.iinfo(np.int64).min
"""Before every time. It is the clock of a row whose campaign is missing, where only UTC can be judged."""
_NEVER = np.iinfo(np.int64).max


class Clocks:
    def __init__(self, timezone: str | None, now: int) -> None:
        self._timezone, self._now = timezone or "UTC", now

    def in_zones(self, zones: pa.ChunkedArray) -> Values:
        encoded, now = zones.fill_null("").combine_chunks().dictionary_encode(), to_datetime(self._now)
        walls = (now.astimezone(read_zone(zone or self._timezone)) for zone in encoded.dictionary.to_pylist())
        clocks = np.array([to_micros(wall.replace(tzinfo=UTC)) for wall in walls], np.int64)
        return clocks[np.asarray(encoded.indices, np.int64)]

    def ends(self, times: pa.ChunkedArray) -> Values:
        """Each is at most a clock once it has passed."""
        return self._on_the_wall(times, _NEVER)

    def are_to_come(self, times: pa.ChunkedArray, clocks: Values) -> Values:
        starts = self._on_the_wall(times, NO_CLOCK)
        found: Values = (starts == _NEVER) | (starts > clocks) & (clocks != NO_CLOCK)
        return found

    def _on_the_wall(self, times: pa.ChunkedArray, if_null: int) -> Values:
        """A time in UTC has passed in every zone or in none, so it goes before or after every clock."""
        if times.null_count == len(times):
            return np.full(len(times), if_null)
        micros = pc.ascii_rtrim(times, "Z").cast(pa.timestamp("us")).cast(pa.int64())
        everywhere = pc.if_else(pc.less_equal(micros, self._now), NO_CLOCK, _NEVER)
        return np.asarray(pc.if_else(pc.ends_with(times, "Z"), everywhere, micros).fill_null(if_null))
