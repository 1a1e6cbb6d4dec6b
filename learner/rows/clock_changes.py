"""Daylight saving. Models keep wall-clock times, on which one hour is missing each spring and repeated each autumn."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.calendar import DAY
from livegraft.builder.compiled import Numbers

# Clocks change on a quarter of an hour, and only between these times.
_QUARTER, _FIRST, _LAST = 900.0, -3e9, 1e11


def wall_times(instants: Numbers, zone: ZoneInfo) -> Numbers:
    """From Unix times."""
    return instants + _offsets(instants, zone)


def instants_of(times: Numbers, zone: ZoneInfo) -> tuple[Numbers, NDArray[np.bool_]]:
    """The Unix time at which the wall clock first shows each time, and whether it shows it twice."""
    before, after = times - _offsets(times - DAY, zone), times - _offsets(times + DAY, zone)
    is_before, is_after = wall_times(before, zone) == times, wall_times(after, zone) == times
    return np.where(is_before, before, after), is_before & is_after & (before < after)


def _offsets(instants: Numbers, zone: ZoneInfo) -> Numbers:
    quarters, places = np.unique(np.nan_to_num(instants).clip(_FIRST, _LAST) // _QUARTER, return_inverse=True)
    offsets = [datetime.fromtimestamp(quarter * _QUARTER, zone).utcoffset() for quarter in quarters.tolist()]
    return np.array([offset.total_seconds() if offset else 0.0 for offset in offsets])[places]
