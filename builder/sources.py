"""The encoder: the tokens that take no input, and read a signal from a step."""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.columns import CODE_RANGE, category_code
from livegraft.builder.compiled import Numbers, Signals, clip, constants, inline, kernel, routine
from livegraft.builder.elementary import cosine_of_turns
from livegraft.builder.entries import Label, Step
from livegraft.builder.errors import SpecError
from livegraft.builder.history import recall, record_label, record_step
from livegraft.builder.scales import SATURATION, Scales, Target, is_saturated, label_signal

HOUR, DAY, WEEK, YEAR = 3600.0, 86400.0, 604800.0, 31556952.0
# A `moment` is the time modulo this, which keeps it exact in a signal.
MOMENTS = CODE_RANGE - 3
_STEPS_AT_ONCE = 128
_RAW_LIMIT = 1e4


@constants
class Reads:
    NUMBER, KEY, EQUAL, MISSING, LAG, LAST, HOUR, WEEKDAY, MONTH, WAVE, CYCLE, GAP, MOMENT, STREAM, RAW = range(15)
    DAY_OF_MONTH, MONTH_END, DAY_OF_YEAR, HOLIDAY = range(15, 19)


class Source(NamedTuple):
    reads: int
    parameters: tuple[str, ...]
    words: str


SOURCES = {
    "x": Source(Reads.NUMBER, ("column",), "{0}"),
    "raw": Source(Reads.RAW, ("column", "unit"), "{0}"),
    "key": Source(Reads.KEY, ("column",), "{0}"),
    "is": Source(Reads.EQUAL, ("column", "value"), "{0} is {1}"),
    "missing": Source(Reads.MISSING, ("column",), "{0} is missing"),
    "y": Source(Reads.LAG, ("steps",), "the label {0} back"),
    "last": Source(Reads.LAST, (), "the newest known label"),
    "hour": Source(Reads.HOUR, (), "the hour"),
    "weekday": Source(Reads.WEEKDAY, (), "the weekday"),
    "month": Source(Reads.MONTH, (), "the month"),
    "day": Source(Reads.DAY_OF_MONTH, (), "the day of the month"),
    "monthend": Source(Reads.MONTH_END, (), "the days left in the month"),
    "yearday": Source(Reads.DAY_OF_YEAR, (), "the day of the year"),
    "holiday": Source(Reads.HOLIDAY, (), "the public holiday"),
    "wave": Source(Reads.WAVE, ("seconds", "phase"), "a wave of {0} seconds"),
    "cycle": Source(Reads.CYCLE, ("steps",), "the place in a cycle of {0} steps"),
    "gap": Source(Reads.GAP, (), "the time since the previous row"),
    "moment": Source(Reads.MOMENT, (), "the timestamp"),
    "stream": Source(Reads.STREAM, (), "the stream"),
}

# A source bound to a model's columns is a row of float64.
SIGNAL, _READS, _FIELD, _FIRST, _SECOND, SOURCE_WIDTH = range(6)


class _Bound(NamedTuple):
    """The fields of such a row, where the compiler can keep them in registers."""

    reads: int
    field: int
    first: float
    second: float


def bind(name: str, args: tuple[float | str, ...], scales: Scales) -> tuple[float, float, float, float]:
    """The fields of a bound source after its signal."""
    reads = SOURCES[name].reads
    if SOURCES[name].parameters[:1] != ("column",):
        first, second, *_ = (*args, 0, 0)
        return reads, 0, float(first), float(second)
    column = str(args[0])
    if column not in scales.indexes:
        raise SpecError(f"there is no input column {column!r}")
    index = scales.indexes[column]
    is_category = scales.columns[index].is_category
    if reads in (Reads.NUMBER, Reads.RAW):
        if is_category:
            raise SpecError(f"{column!r} is a category: read it with key or is")
        centre, spread = scales.inputs.get(column, (0.0, 0.0))
        unit = float(args[1]) if reads == Reads.RAW else spread
        return reads, Step.VALUES + index, centre, 1 / unit if unit else 0.0
    if reads == Reads.EQUAL:
        if is_category != isinstance(args[1], str):
            raise SpecError(f"{column!r} holds {'text' if is_category else 'numbers'}, not {args[1]!r}")
        return reads, Step.VALUES + index, category_code(str(args[1])) if is_category else float(args[1]), 0
    return reads, Step.VALUES + index, 0, 0


@inline
def _days_since_march(days: int) -> int:
    """From days since 1970. Years that begin in March have their leap day last (Hinnant's civil_from_days)."""
    day = (days + 719468) % 146097
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    return day - 365 * year - year // 4 + year // 100


@inline
def month_of(seconds: float) -> int:
    """0 for January."""
    return ((5 * _days_since_march(math.floor(seconds / DAY)) + 2) // 153 + 2) % 12


@inline
def _day_of_month(days: int) -> int:
    day = _days_since_march(days)
    return day - (153 * ((5 * day + 2) // 153) + 2) // 5 + 1


@routine
def _read_date(reads: int, time: float) -> int:
    """As the functions of `calendar` have them."""
    days = math.floor(time / DAY)
    if reads == Reads.DAY_OF_YEAR:
        return (_days_since_march(days) + 60) % 366
    day = _day_of_month(days)
    # The 32nd day from the first is in the next month.
    return day if reads == Reads.DAY_OF_MONTH else 32 - day - _day_of_month(days + 32 - day)


@inline
def _read_column(source: _Bound, step: Numbers) -> float:
    reads = source.reads
    value = step[source.field] if source.field < len(step) else math.nan
    if reads == Reads.RAW:
        return clip((source.first if math.isnan(value) else value) * source.second, _RAW_LIMIT)
    if math.isnan(value):
        return 1.0 if reads == Reads.MISSING else -0.5 if reads == Reads.KEY else 0.0
    if reads == Reads.NUMBER:
        return clip((value - source.first) * source.second, SATURATION)
    if reads == Reads.KEY:
        return float(value if abs(value) < CODE_RANGE else value % CODE_RANGE)
    return 1.0 if reads == Reads.EQUAL and value == source.first else 0.0


@inline
def _read_label(source: _Bound, target: Target, history: Numbers, step: Numbers) -> float:
    label = recall(history, step, source.first, target.season) if source.reads == Reads.LAG else step[Step.LAST]
    signal = label_signal(target, label, step[Step.LEVEL], step[Step.SPREAD])
    return _stand_in(source.first, target, history, step) if is_saturated(target, signal) else signal


@routine
def _stand_in(lag: float, target: Target, history: Numbers, step: Numbers) -> float:
    """For a saturated label: one of the two before it, or else the centre."""
    for further in range(1, 3):
        label = recall(history, step, lag + further, target.season)
        signal = label_signal(target, label, step[Step.LEVEL], step[Step.SPREAD])
        if not is_saturated(target, signal):
            return signal
    return 0.0


@inline
def _read_clock(source: _Bound, step: Numbers) -> float:
    reads, time = source.reads, float(step[Step.TIME])
    if reads == Reads.HOUR:
        return float(np.floor((time - DAY * np.floor(time / DAY)) / (HOUR / 4) + 0.1) / 4)
    if reads == Reads.WEEKDAY:
        return (math.floor(time / DAY) + 3) % 7 if math.isfinite(time) else 0
    if reads == Reads.MONTH:
        return month_of(time) if math.isfinite(time) else 0
    if reads == Reads.HOLIDAY:
        return float(step[Step.HOLIDAY])
    if reads >= Reads.DAY_OF_MONTH:
        return _read_date(reads, time) if abs(time) < 1e15 else 0
    if reads == Reads.WAVE:
        return cosine_of_turns(time / source.first - source.second)
    if reads == Reads.CYCLE:
        return int(step[Step.SLOT]) % int(source.first)
    if reads == Reads.GAP:
        return math.log1p(abs(step[Step.GAP])) / 4
    return float(time % MOMENTS if reads == Reads.MOMENT else step[Step.STREAM])


@inline
def _signal(value: float) -> float:
    return value if abs(value) <= CODE_RANGE else 0.0


@inline
def read_sources(
    sources: Numbers, target: Target, history: Numbers, steps: Numbers, activations: Signals, start: int
) -> None:
    """Fills a column of the activations for each step, from `start` on."""
    for index in range(len(sources)):
        row = sources[index]
        source = _Bound(int(row[_READS]), int(row[_FIELD]), row[_FIRST], row[_SECOND])
        signal = activations[int(row[SIGNAL]), start:]
        if source.reads <= Reads.MISSING or source.reads == Reads.RAW:
            for t in range(len(steps)):
                signal[t] = _signal(_read_column(source, steps[t]))
        elif source.reads <= Reads.LAST:
            for t in range(len(steps)):
                signal[t] = _signal(_read_label(source, target, history, steps[t]))
        else:
            for t in range(len(steps)):
                signal[t] = _signal(_read_clock(source, steps[t]))


def replay_sources(
    sources: Numbers, target: Target, history: Numbers, steps: Numbers, labels: Numbers, activations: Signals
) -> None:
    """Fills a column of the activations for each step, from the labels that had arrived by then."""
    is_lag = sources[:, _READS] == Reads.LAG
    _replay_sources(sources[is_lag], sources[~is_lag], target, history, steps, labels, activations)


@kernel
def _replay_sources(
    lags: Numbers,
    others: Numbers,
    target: Target,
    history: Numbers,
    steps: Numbers,
    labels: Numbers,
    activations: Signals,
) -> None:
    """Only a lag depends on the steps before, so the others are read a cacheful of steps at a time."""
    arrived = 0
    for t in range(len(steps)):
        while arrived < len(labels) and labels[arrived, Label.ARRIVAL] <= steps[t, Step.POSITION]:
            record_label(history, labels[arrived])
            arrived += 1
        read_sources(lags, target, history, steps[t : t + 1], activations, t)
        record_step(history, steps[t], target.season)
        if t % _STEPS_AT_ONCE == 0:
            read_sources(others, target, history, steps[t : t + _STEPS_AT_ONCE], activations, t)
