"""Exponential smoothing with a damped trend and a season (Hyndman et al., 2008). Each gives its input's next value.

Rates start as those of a running mean or a least-squares line, so a few values, or two seasons, are enough.
"""

import numpy as np

from livegraft.builder.compiled import Signals, bounded, inline, routine
from livegraft.builder.kinds.contract import Frame, Kind, Module, Shape, limited, whole, within
from livegraft.builder.kinds.memory import MAX_LAG

# The state. A season has one more cell for each of its steps.
_COUNT, _LEVEL, _TREND, _SEASON = range(4)
# By then every rate has come down to its own, and float32 can still count.
_MAX_COUNT = 1e6


@inline
def _counted(state: Signals) -> float:
    """How many values there have been. A stream's first step has none, as it has no earlier label."""
    count = abs(float(state[_COUNT]))
    state[_COUNT] = min(count + 1, _MAX_COUNT)
    return count


@routine
def _follow(state: Signals, value: float, count: float, rate: float, trend_rate: float, damping: float) -> float:
    """Moves the level and the trend. Returns the part of the error that they leave."""
    expected = state[_LEVEL] + damping * state[_TREND]
    error, has_trend = value - expected, trend_rate > 0 and count > 1
    gain = max(rate, 2 * (2 * count - 1) / (count * (count + 1)) if has_trend else 1 / count)
    trend_gain = max(rate * trend_rate, 6 / (count * (count + 1))) if has_trend else 0.0
    state[_LEVEL] = limited(expected + gain * error)
    state[_TREND] = limited(damping * state[_TREND] + trend_gain * error)
    return float((1 - gain) * error)


@inline
def _level(f: Frame, m: Module, t: int) -> None:
    state = f.state[f.stream_indexes[t], m.state :]
    count = _counted(state)
    if count >= 1:
        _follow(state, float(f.activations[m.first, t]), count, float(m.arg0), 0.0, 0.0)
    f.activations[m.output, t] = state[_LEVEL]


@inline
def _trend(f: Frame, m: Module, t: int) -> None:
    state, damping = f.state[f.stream_indexes[t], m.state :], float(f.args[m.args + 2])
    count = _counted(state)
    if count >= 1:
        _follow(state, float(f.activations[m.first, t]), count, float(m.arg0), float(m.arg1), damping)
    f.activations[m.output, t] = limited(state[_LEVEL] + damping * state[_TREND])


@inline
def _season(f: Frame, m: Module, t: int) -> None:
    """The second input is this step's place in the season, and the first is the value of the place before."""
    state, args = f.state[f.stream_indexes[t], m.state :], f.args[m.args :]
    period, damping, value = int(m.arg0), float(args[3]), float(f.activations[m.first, t])
    place, count = bounded(f.activations[m.second, t], period), _counted(state)
    season, before = state[_SEASON : _SEASON + period], (place or period) - 1
    if count > period:
        left = _follow(state, value - season[before], count, float(m.arg1), float(args[2]), damping)
        season[before] = limited(season[before] + max(args[4], 1 / np.ceil(count / period)) * left)
    elif count >= 1:
        season[before] = limited(value)
    if count == period:
        _centre(state, season)
    forecast = state[_LEVEL] + damping * state[_TREND] + season[place]
    f.activations[m.output, t] = limited(forecast if count >= period else value)


@routine
def _centre(state: Signals, season: Signals) -> None:
    """The first season's mean becomes the level."""
    mean = 0.0
    for value in season:
        mean += value / len(season)
    for place in range(len(season)):
        season[place] = limited(season[place] - mean)
    state[_LEVEL] = limited(mean)


def _shape(inputs: int, period: int, rate: float, *other_rates: float) -> Shape:
    within(rate, "the rate", 1e-4, 1)
    for other in other_rates:
        within(other, "a rate", 0, 1)
    return Shape(inputs, state=_SEASON + period)


def _season_shape(period: float, rate: float, trend_rate: float, damping: float, season_rate: float) -> Shape:
    return _shape(2, whole(period, "the period", 2, MAX_LAG), rate, trend_rate, damping, season_rate)


KINDS = (
    Kind("level", lambda rate: _shape(1, 0, rate), _level, "the level of {all}", (0.2,)),
    Kind(
        "trend",
        lambda rate, trend_rate, damping: _shape(1, 0, rate, trend_rate, damping),
        _trend,
        "where the trend of {all} leads",
        (0.4, 0.1, 0.95),
    ),
    Kind(
        "season",
        _season_shape,
        _season,
        "where the level and {args[0]}-step season of {inputs[0]} lead",
        (4, 0.3, 0.05, 0.9, 0.1),
    ),
)
