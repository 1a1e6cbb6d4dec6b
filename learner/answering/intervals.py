"""The distribution of a label around its prediction: an expected error, times a histogram of signed errors over that.

The expected error is the stream's recent one, times factors that all streams learn together. Missing inputs add to it.
Near a bound errors are lopsided, so there is a histogram for each of a few distances from it.
"""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, bounded, clip, constants, inline, routine
from livegraft.builder.entries import NOBODY, Step
from livegraft.builder.scales import Target, units
from livegraft.builder.sources import DAY, HOUR, month_of

USUAL_COVERAGE = 0.9
MAX_MISS = 1e150
RUN_LENGTHS = 8
# There is a factor for each band of the prediction's height, of the day or year, and of the wait for a label.
_HEIGHTS, _PHASES, _WAITS = 16, 25, 8
# Two powers are learned, each from 0 to 1 and as a departure from a half. One is of an amount's own size: errors of
# counts grow with its root, and proportional ones as it does. The other is of the long-run error over the recent one:
# 1 where the noise is steady, and 0 where it comes in spells.
_GROWTH, _STEADINESS, _FACTORS = range(_HEIGHTS + _PHASES + _WAITS, _HEIGHTS + _PHASES + _WAITS + 3)
_VALUE, _EVIDENCE = range(2)
# A factor starts as if so many labels had shown it to be one. For the powers, which see small logarithms, fewer.
_FACTOR_PRIOR, _POWER_PRIOR, _EVIDENCE_KEEPS = 20.0, 5.0, 0.9995
# Quicker rates follow a change in the noise sooner, and make steady intervals jitter more.
_STREAM_RATE, _LONG_RATE, _FACTOR_RATE = 0.06, 0.008, 0.01
# In a fleet, a band gets all streams' labels at once. Together they move its factor at about this rate.
_FLEET_RATE = 0.15
_MAX_FACTOR, _MAX_LULL = 4.0, 0.5
# One error of this many expected ones is taken for a faulty label. Two in a row are believed.
_WILD = 30.0
# The mean absolute value of a normal variable, in standard deviations.
_MEAN_MISS = 0.8

# A histogram's bins are even in the inverse hyperbolic sine of an error, which is fine near zero and reaches 150.
_BINS, _BINS_AN_E, _FINEST = 192, 11.0, 0.05
_EDGES = _FINEST * np.sinh((np.arange(_BINS + 1) - _BINS / 2) / _BINS_AN_E)
# The room to the nearer bound, in expected errors, up to which each histogram but the last is used.
_ROOMS = np.array([0.4, 0.8, 1.6, 3.2])
# A histogram remembers this many labels, or in a fleet this many of each stream.
_MEMORY, _MEMORY_A_STREAM = 600, 48
# It starts as so many errors from Student's t with three degrees of freedom, whose tails cover what is yet unseen.
_PRIOR_LABELS = 12.0
_ANGLES = np.arctan(_EDGES[1:] * 2 / math.pi)
_PRIOR = _PRIOR_LABELS * (0.5 + (_ANGLES + np.sin(2 * _ANGLES) / 2) / math.pi)


@constants
class Errors:
    """What a stream knows of its errors. The row of NOBODY has those of all streams, in units of their spreads."""

    # The recent and the long-run absolute error without the factors, and the prediction's recent `_room`.
    SIZE, LONG_SIZE, ROOM, COUNT, WAS_WILD = range(5)
    # These outlast a swap: the slot of the newest label, and the long-run error that a drift is measured against.
    SLOT, USUAL, USUAL_COUNT = range(5, 8)
    # So do these: the newest label, how many in a row were the same, and its error if that was odd.
    LAST, RUN, ODD_MISS = range(8, 11)
    # How many labels have come after at least 1, 2, 4 and so on of their equals.
    RUNS, WIDTH = 11, 11 + RUN_LENGTHS


@constants
class Case:
    """A prediction and all that its distribution depends on, as a row of float64."""

    # UNIT is the spread of its stream's labels, and NaN if none is known. MISSING is the error that absent inputs add.
    VALUE, UNIT, MISSING, HEIGHT, PHASE, WAIT, EXPECTED, WIDTH = range(8)


class Intervals(NamedTuple):
    errors: Numbers  # [stream, field]
    factors: Numbers  # [band or power, its logarithm or its evidence]
    histograms: Numbers  # [room, bin]: running sums
    # For each input column: the mean squared change of the network's output when it is left out.
    reliance: Numbers


def blank_intervals(stream_count: int, columns: int = 0) -> Intervals:
    errors, histograms = np.zeros((stream_count, Errors.WIDTH)), np.zeros((len(_ROOMS) + 1, _BINS))
    errors[NOBODY, Errors.SIZE] = _MEAN_MISS
    return Intervals(errors, np.zeros((_FACTORS, 2)), histograms, np.zeros(columns))


@routine
def describe_case(
    intervals: Intervals, target: Target, time_step: float, low: float, high: float, step: Numbers, case: Numbers
) -> None:
    """Fills in a case that has its value. `low` and `high` are the label's bounds."""
    stream_index = bounded(step[Step.STREAM_INDEX], len(intervals.errors))
    unit, lost = units(target, step[Step.LEVEL], step[Step.SPREAD])[1], 0.0
    for column in range(min(len(intervals.reliance), len(step) - Step.VALUES)):
        lost += intervals.reliance[column] if math.isnan(step[Step.VALUES + column]) else 0.0
    case[Case.MISSING] = min(_MEAN_MISS * unit * math.sqrt(abs(lost)), MAX_MISS)
    above = (case[Case.VALUE] - step[Step.LEVEL]) / step[Step.SPREAD]
    case[Case.HEIGHT] = 0 if math.isnan(above) else int(clip(above * 3, _HEIGHTS / 2 - 0.5) + _HEIGHTS / 2)
    time, wait = step[Step.TIME], step[Step.SLOT] - intervals.errors[stream_index, Errors.SLOT]
    case[Case.PHASE] = case[Case.WAIT] = 0
    if abs(time) < 1e12 and time_step >= 1:
        case[Case.PHASE] = 1 + (int(time / HOUR) % 24 if time_step < DAY else month_of(time))
    if wait > 1 and intervals.errors[stream_index, Errors.SLOT]:
        case[Case.WAIT] = min(np.ceil(math.log2(wait)), _WAITS - 1)
    if math.isnan(step[Step.LEVEL]):
        # Without a label, a stream may be at any level that the fleet has.
        case[Case.UNIT], case[Case.EXPECTED] = math.nan, min(_MEAN_MISS * target.spread, MAX_MISS)
    else:
        case[Case.UNIT] = unit
        usual = _size(intervals, stream_index, case) * _factor(intervals, stream_index, low, high, case)
        case[Case.EXPECTED] = _with_missing(usual, case)


@inline
def _with_missing(error: float, case: Numbers) -> float:
    # The cap also keeps the compiler from fusing these steps, which each caller would do in its own way.
    error = min(error, MAX_MISS)
    return math.hypot(error, case[Case.MISSING]) if case[Case.MISSING] else error


@inline
def _size(intervals: Intervals, stream_index: int, case: Numbers) -> float:
    errors = intervals.errors
    if stream_index != NOBODY and errors[stream_index, Errors.COUNT]:
        return float(errors[stream_index, Errors.SIZE])
    return float(errors[NOBODY, Errors.SIZE] * case[Case.UNIT])


@inline
def _room(value: float, low: float, high: float) -> float:
    """How far a value is inside its bounds: an amount itself, or p(1 - p) for a share. 0 without bounds."""
    if low > -math.inf and high < math.inf:
        return (value - low) * ((high - value) / (high - low))
    return value - low if low > -math.inf else high - value if high < math.inf else 0.0


@inline
def _rise(intervals: Intervals, stream_index: int, low: float, high: float, case: Numbers) -> float:
    """The logarithm of the prediction's room over its stream's recent one."""
    room, recent = _room(case[Case.VALUE], low, high), intervals.errors[stream_index, Errors.ROOM]
    if not (recent > 0 and room >= 0 and (low > -math.inf or high < math.inf)):
        return 0.0
    return clip(math.log((room / recent + 0.1) / 1.1), 3.0)


@inline
def _lull(own: Numbers) -> float:
    """The logarithm of a stream's long-run error over its recent one."""
    if not (own[Errors.SIZE] > 0 and own[Errors.LONG_SIZE] > 0):
        return 0.0
    return clip(math.log(own[Errors.LONG_SIZE] / own[Errors.SIZE]), _MAX_LULL)


@inline
def _bands(case: Numbers) -> tuple[int, int, int]:
    phase, wait = _HEIGHTS + bounded(case[Case.PHASE], _PHASES), _HEIGHTS + _PHASES + bounded(case[Case.WAIT], _WAITS)
    return bounded(case[Case.HEIGHT], _HEIGHTS), phase, wait


@routine
def _factor(intervals: Intervals, stream_index: int, low: float, high: float, case: Numbers) -> float:
    factors, (height, phase, wait) = intervals.factors[:, _VALUE], _bands(case)
    grown = (0.5 + factors[_GROWTH]) * _rise(intervals, stream_index, low, high, case)
    grown += (0.5 + factors[_STEADINESS]) * _lull(intervals.errors[stream_index])
    return math.exp(clip(factors[height] + factors[phase] + factors[wait] + grown, _MAX_FACTOR))


@inline
def _shape(low: float, high: float, case: Numbers) -> tuple[int, float]:
    """Which histogram applies, and the sign that turns its errors so that the nearer bound is below."""
    below, above = case[Case.VALUE] - low, high - case[Case.VALUE]
    shape = 0
    while shape < len(_ROOMS) and not min(below, above) <= _ROOMS[shape] * case[Case.EXPECTED]:
        shape += 1
    return shape, -1.0 if above < below and shape < len(_ROOMS) else 1.0


@inline
def _mass(sums: Numbers, edge: int) -> float:
    """Of the errors below an edge of the bins."""
    return float(sums[edge - 1] + _PRIOR[edge - 1]) if edge else 0.0


@routine
def quantile(intervals: Intervals, low: float, high: float, case: Numbers, chance: float) -> float:
    """The value below which the label lies with this chance. It has yet to be put inside the bounds."""
    shape, sign = _shape(low, high, case)
    sums = intervals.histograms[shape]
    wanted, first, last = (chance if sign > 0 else 1 - chance) * _mass(sums, _BINS), 0, _BINS - 1
    while first < last:
        middle = (first + last) // 2
        first, last = (middle + 1, last) if _mass(sums, middle + 1) < wanted else (first, middle)
    below = _mass(sums, first)
    share = clip((wanted - below) / (_mass(sums, first + 1) - below + 1e-300), 1.0)
    error = _EDGES[first] + share * (_EDGES[first + 1] - _EDGES[first])
    return float(case[Case.VALUE] + clip(sign * error * case[Case.EXPECTED], 1e300))


@routine
def _place(low: float, high: float, case: Numbers, label: float) -> tuple[int, int]:
    """The histogram and the bin of a label's error."""
    shape, sign = _shape(low, high, case)
    miss = sign * (label - case[Case.VALUE])
    error = clip(miss / case[Case.EXPECTED], 1e3) if miss else 0.0
    if shape < len(_ROOMS) and (label <= low if sign > 0 else label >= high):
        # Counted where it is on the bound for every case of this histogram, so that zeros come back as zeros.
        error = min(error, -1.1 * _ROOMS[shape])
    return shape, bounded(min(math.asinh(error / _FINEST) * _BINS_AN_E + _BINS / 2, _BINS - 1), _BINS)


@routine
def tail_chance(intervals: Intervals, low: float, high: float, case: Numbers, label: float) -> float:
    """The chance of a label at least so far out: twice that of its own side."""
    shape, place = _place(low, high, case, label)
    sums = intervals.histograms[shape]
    total = _mass(sums, _BINS)
    return min(2 * min(_mass(sums, place + 1), total - _mass(sums, place)) / total, 1.0)


@routine
def learn_error(intervals: Intervals, stream_index: int, low: float, high: float, case: Numbers, label: float) -> None:
    """The case is as it was served, which may be long ago."""
    if not case[Case.UNIT] > 0:
        return
    fleet, miss = intervals.errors[NOBODY], min(abs(label - case[Case.VALUE]), MAX_MISS)
    if case[Case.EXPECTED] > 0 and fleet[Errors.COUNT]:
        shape, place = _place(low, high, case, label)
        sums = intervals.histograms[shape]
        keeps = 1 - 1 / max(min(fleet[Errors.COUNT] / 4, _MEMORY_A_STREAM * len(intervals.errors)), _MEMORY)
        for index in range(_BINS):
            sums[index] = sums[index] * keeps + (index >= place)
    fleet[Errors.COUNT] += 1
    # Against what is expected now: late labels would otherwise repeat a correction that has been made.
    size, factor = _size(intervals, stream_index, case), _factor(intervals, stream_index, low, high, case)
    if size > 0:
        ratio = miss / _with_missing(size * factor, case)
        if stream_index != NOBODY and _is_lone_fault(intervals.errors[stream_index], ratio):
            return
        miss = ratio * size * factor
        surprise = min(ratio, 4.0) - 1
        _learn_power(intervals.factors[_GROWTH], _rise(intervals, stream_index, low, high, case), surprise)
        _learn_power(intervals.factors[_STEADINESS], _lull(intervals.errors[stream_index]), surprise)
        _learn_factors(intervals, case, surprise)
    relative = min(miss / factor / case[Case.UNIT], 4.0)
    fleet[Errors.SIZE] += max(0.01, 1 / fleet[Errors.COUNT]) * (relative - fleet[Errors.SIZE])
    if stream_index != NOBODY:
        own = intervals.errors[stream_index]
        if not own[Errors.COUNT]:
            own[Errors.SIZE] = fleet[Errors.SIZE] * case[Case.UNIT]
        _learn_size(own, miss / factor, case[Case.VALUE], _room(case[Case.VALUE], low, high))


@inline
def _is_lone_fault(own: Numbers, ratio: float) -> bool:
    was_wild, own[Errors.WAS_WILD] = own[Errors.WAS_WILD], ratio > _WILD and own[Errors.COUNT] > 0
    return bool(own[Errors.WAS_WILD] and not was_wild)


@inline
def _learn_factors(intervals: Intervals, case: Numbers, surprise: float) -> None:
    """The first phase stands for rows without a time, and the first wait for none. Their factors stay at one."""
    least_rate = min(_FACTOR_RATE, _FLEET_RATE / len(intervals.errors))
    for band in _bands(case):
        if band != _HEIGHTS and band != _HEIGHTS + _PHASES:
            factor = intervals.factors[band]
            factor[_EVIDENCE] = abs(factor[_EVIDENCE]) + 1
            rate = max(least_rate, 2 / (2 * _FACTOR_PRIOR + factor[_EVIDENCE]))
            factor[_VALUE] += rate * (surprise - 0.02 * factor[_VALUE])


@inline
def _learn_power(power: Numbers, logarithm: float, surprise: float) -> None:
    """One Newton step."""
    power[_EVIDENCE] = abs(power[_EVIDENCE]) * _EVIDENCE_KEEPS + logarithm**2
    power[_VALUE] = clip(power[_VALUE] + surprise * logarithm / (_POWER_PRIOR + power[_EVIDENCE]), 0.5)


@inline
def _learn_size(own: Numbers, size: float, value: float, room: float) -> None:
    own[Errors.COUNT] += 1
    # A size that dwarfs this error as well as its value came from a wild label.
    if own[Errors.SIZE] > 1e3 * (size + abs(value)) > 0:
        own[Errors.COUNT], own[Errors.SIZE] = 1, size
    if own[Errors.SIZE] > 0 and own[Errors.COUNT] > 3:
        size = min(size, 10 * own[Errors.SIZE])
    # The fleet's size counts as the first error. Later errors count more, as the network is still learning.
    own[Errors.SIZE] += max(_STREAM_RATE, 2 / (own[Errors.COUNT] + 3)) * (size - own[Errors.SIZE])
    # It follows the recent one closely at first, and never strays far, so that it soon forgets another regime.
    long, recent = own[Errors.LONG_SIZE], own[Errors.SIZE]
    long += max(_LONG_RATE, 4 / (own[Errors.COUNT] + 3)) * (recent - long)
    own[Errors.LONG_SIZE] = min(max(long, recent * math.exp(-_MAX_LULL)), recent * math.exp(_MAX_LULL))
    own[Errors.ROOM] += max(_STREAM_RATE, 2 / (own[Errors.COUNT] + 1)) * (max(room, 0.0) - own[Errors.ROOM])
