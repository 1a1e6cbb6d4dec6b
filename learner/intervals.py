"""Intervals that calibrate themselves: an expected error, times a running quantile of errors over that.

It is the stream's recent error, times a factor for the predicted level and one for the time of day or year.
"""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, bounded, clip, inline, routine
from livegraft.builder.entries import Step
from livegraft.builder.sources import DAY, HOUR, month_of

USUAL_COVERAGE = 0.9
_LEVELS, _PHASES = 16, 24
# The histogram's bins are even in the logarithm of the ratio.
_BINS, _LOWEST, _BINS_AN_E = 160, -5.0, 16.0
# The histogram remembers this many labels, or in a fleet this many of each stream.
_MEMORY, _MEMORY_A_STREAM = 600, 48
_STREAM_RATE, _FACTOR_RATE = 0.05, 0.015
# In a fleet, a band gets all streams' labels at once. Together they move its factor at about this rate.
_FLEET_RATE = 0.15
_MAX_FACTOR = 4.0
# Labels between two summings of the histogram.
_REFRESH = 8
SIZE, COUNT, USUAL, ERRORS_WIDTH = range(4)


class Intervals(NamedTuple):
    # [stream, field]. The row of NOBODY holds the mean over all streams, relative to their level.
    errors: Numbers
    factors: Numbers  # logarithms: for each level, then for each phase
    histogram: Numbers  # [bins or their running sum, bin]


def blank_intervals(stream_count: int) -> Intervals:
    return Intervals(np.zeros((stream_count, ERRORS_WIDTH)), np.zeros(_LEVELS + _PHASES), np.zeros((2, _BINS)))


@inline
def bands(step: Numbers, value: float, time_step: float) -> tuple[int, int]:
    """Which two factors apply to a prediction."""
    above = (value - step[Step.LEVEL]) / step[Step.SPREAD]
    level = 0 if math.isnan(above) else int(clip(above * 3, _LEVELS / 2 - 0.5) + _LEVELS / 2)
    time, phase = step[Step.TIME], 0
    if abs(time) < 1e12 and time_step >= 1:
        phase = int(time / HOUR) % _PHASES if time_step < DAY else month_of(time)
    return level, _LEVELS + phase


@inline
def _factor(intervals: Intervals, level: int, phase: int) -> float:
    return math.exp(clip(intervals.factors[level] + intervals.factors[phase], _MAX_FACTOR))


@inline
def expected_error(intervals: Intervals, stream_index: int, value: float, level: int, phase: int) -> float:
    errors = intervals.errors
    size = errors[stream_index, SIZE] if stream_index and errors[stream_index, COUNT] else errors[0, SIZE] * abs(value)
    return float(size * _factor(intervals, level, phase))


@routine
def reach(intervals: Intervals, coverage: float) -> float:
    """How many expected errors an interval spans to each side."""
    sums = intervals.histogram[1]
    # As if one more error lay beyond all that were seen, which keeps early intervals honest.
    wanted = min(coverage * (sums[-1] + 1), sums[-1])
    if not wanted > 0:
        return -2 * math.log(1 - coverage)
    low, high = 0, _BINS - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sums[middle] < wanted else (low, middle)
    below = sums[low - 1] if low else 0.0
    return math.exp(_LOWEST + (low + clip((wanted - below) / (sums[low] - below + 1e-300), 1.0)) / _BINS_AN_E)


@routine
def learn_error(
    intervals: Intervals, stream_index: int, value: float, level: int, phase: int, expected: float, miss: float
) -> None:
    """`expected` is what was expected when `value` was served, which may be long ago."""
    errors, factors, histogram = intervals
    errors[0, COUNT] += 1
    if expected > 0:
        place = (math.log(miss / expected + 1e-9) - _LOWEST) * _BINS_AN_E
        histogram[0, bounded(min(place, _BINS - 1), _BINS)] += 1
    if errors[0, COUNT] % _REFRESH == 0 or errors[0, COUNT] < 64:
        _sum_histogram(histogram, min(errors[0, COUNT] / 4, _MEMORY_A_STREAM * len(errors)))
    # Against what is expected now: late labels would otherwise repeat a correction that has been made.
    now = expected_error(intervals, stream_index, value, level, phase)
    if now > 0:
        rate = min(_FACTOR_RATE, max(_FLEET_RATE / len(errors), _PHASES / errors[0, COUNT]))
        for band in (level, phase):
            factors[band] += rate * (min(miss / now, 4.0) - 1 - 0.02 * factors[band])
    if value:
        errors[0, SIZE] += max(0.01, 1 / errors[0, COUNT]) * (min(miss / abs(value), 4.0) - errors[0, SIZE])
    if stream_index:
        _follow_size(errors[stream_index], miss / _factor(intervals, level, phase), value)


@inline
def _follow_size(own: Numbers, size: float, value: float) -> None:
    own[COUNT] += 1
    # A size that dwarfs this error as well as its value came from a wild label.
    if own[SIZE] > 1e3 * (size + abs(value)) > 0:
        own[COUNT] = 1
    size = min(size, 10 * own[SIZE]) if own[SIZE] > 0 and own[COUNT] > 3 else size
    own[SIZE] += max(_STREAM_RATE, 1 / own[COUNT]) * (size - own[SIZE])


@inline
def _sum_histogram(histogram: Numbers, memory: float) -> None:
    total, keeps = 0.0, 1 - _REFRESH / max(memory, _MEMORY)
    for index in range(_BINS):
        histogram[0, index] *= keeps
        total += histogram[0, index]
        histogram[1, index] = total
