"""A bank of exponential smoothers, which a stream weighs by its own errors at each distance.

A member's state gives any distance directly: its level, a damped trend, a share of the mean slope so far (the drift
of the Theta method), and a slow anchor to which the level may return. The arithmetic runs across the members, so
that the compiler vectorises it.
"""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers, Signals, constants, inline, routine, view

# The rows that a member runs over.
SPAN = 1024
# The mean slope and the members' errors remember about this many rows; the errors, a few horizons more.
_DRIFT_MEMORY, _ERROR_MEMORY, _HORIZONS_REMEMBERED = 200, 80, 3
# A slow member follows no miss further than this many of its usual ones, which it learns at this rate.
_LIMIT, _SIZE_RATE = 2.5, 0.15
# How sharply errors decide the weights. A plain likelihood would have 1, and would mix fewer members.
_TEMPER = 0.8
# In rows of a stream's own evidence: what the fleet's is worth. And how much more a distance's own errors count.
_FLEET_ROWS, _OWN_DISTANCE = 20.0, 0.4
# Where a distance has few errors of its own, they are taken to grow with this power of it.
GROWTH, _GROWTH_ORIGINS = 0.35, 2.0
_WARM_ROWS = 4
# A break is a run of values so many usual gaps from the recent mean, for this share of the horizon or so many rows.
# With less, the smoothers would start over at a busy week; with more, they would head back to a level that is gone.
_BREAK_GAPS, _BREAK_SHARE, _BREAK_ROWS = 5.0, 0.2, 4
# About how many rows that mean and the usual gap remember, and how many it takes to know them.
_MEAN_MEMORY, _GAP_MEMORY, _SETTLED_ROWS = 50, 200, 12
# A row with less trust than this is too noisy to show a break.
_QUIET = 0.25
_F = np.float32


@constants
class Rate:
    """LEVEL, TREND and ANCHOR follow the misses. DAMPING and STAYING are what a step keeps of the trend, and of
    the level's lead over the anchor."""

    LEVEL, TREND, DAMPING, DRIFT, STAYING, ANCHOR, LIMIT = range(7)


@constants
class State:
    """The first four make a forecast. SIZE is the usual miss."""

    LEVEL, TREND, ANCHOR, DRIFT, SIZE, WIDTH = range(6)


def _members() -> Signals:
    members: list[tuple[float, ...]] = []
    for rate in (0.01, 0.03, 0.08, 0.16, 0.3, 0.5, 0.75, 1):
        members += [(rate, 0, 0, drift, 1, 0) for drift in (0, 0.5, 1)]
        members += [(rate, 0.06 * rate, 0.95, 0, 1, 0), (rate, 0.25 * rate, 0.9, 0.5, 1, 0)]
    for rate in (0.16, 0.3, 0.5, 1):
        returns = (0.6, 0.03), (0.6, 0.15), (0.85, 0.01), (0.85, 0.08), (0.96, 0.005), (0.96, 0.03)
        members += [(rate, 0, 0, 0, staying, anchor) for staying, anchor in returns]
    return np.array([(*rates, _LIMIT if rates[0] < 1 else 1e30) for rates in members], np.float32).T.copy()


RATES = _members()  # [Rate, member]
MEMBERS = RATES.shape[1]
# Members whose states are shown apart from the mixture: six plain levels from slow to quick, a drift and a trend.
PLAIN_LEVELS, FULL_DRIFT, DAMPED_TREND = (0, 5, 10, 20, 25, 35), 37, 23


def reaches(distances: Indexes | Numbers) -> Signals:
    """[distance, State, member]: what each part of a state is multiplied by in a forecast that far ahead."""
    ahead, damping = np.asarray(distances, float)[:, None], RATES[Rate.DAMPING]
    staying, damped = RATES[Rate.STAYING] ** ahead, damping * (1 - damping**ahead) / (1 - damping)
    return np.stack([staying, damped, 1 - staying, ahead + 0 * damping], axis=1).astype(np.float32)


class Bank(NamedTuple):
    rates: Signals
    # The distances at which members are scored, and their `reaches`. The first `planned` are within the horizon.
    distances: Indexes
    reaches: Signals
    planned: int
    # [additive or multiplicative effects, member]: the fleet's mean logarithm of the error.
    fleet_scores: Numbers

    @classmethod
    def of(cls, horizon: int) -> "Bank":
        planned = np.unique(np.geomspace(1, horizon, 4).round())
        distances = np.array([*planned, 3 * horizon, 9 * horizon], np.int32)
        return cls(RATES, distances, reaches(distances), len(planned), np.zeros((2, MEMBERS)))


class Smoothed(NamedTuple):
    """One stream's run through the bank. A mode is a way to take the effects out: 0 subtracts, 1 divides."""

    states: Signals  # [mode, State, member]
    errors: Signals  # [mode, distance, member]: weighted sums of absolute errors
    counts: Numbers  # [distance]: the sum of their weights
    weights: Signals  # [distance, mode, member]
    usual_errors: Numbers  # [distance]: the weighted mean of the members' mean errors


@view
def blank_smoothed(distances: int) -> Smoothed:
    return Smoothed(
        np.zeros((2, State.WIDTH, MEMBERS), np.float32),
        np.zeros((2, distances, MEMBERS), np.float32),
        np.zeros(distances),
        np.zeros((distances, 2, MEMBERS), np.float32),
        np.zeros(distances),
    )


@inline
def member_forecast(state: Signals, reach: Signals, member: int) -> np.float32:
    level = state[State.LEVEL, member] * reach[State.LEVEL, member]
    level += state[State.ANCHOR, member] * reach[State.ANCHOR, member]
    slope = state[State.TREND, member] * reach[State.TREND, member]
    return np.float32(level + slope + state[State.DRIFT, member] * reach[State.DRIFT, member])


@inline
def error_memory(bank: Bank) -> float:
    return float(_ERROR_MEMORY + _HORIZONS_REMEMBERED * bank.distances[bank.planned - 1])


@routine
def _follow(rates: Signals, state: Signals, label: float, weight: float, seen: float, slope: float) -> None:
    """One row. `seen` counts it, and until a rate is larger, a level is the running mean of the rows so far."""
    value, trust, least, half = _F(label), _F(weight), _F(1 / max(seen, 1e-6)), _F(max(seen - 1, 0) / 2)
    is_first, is_warm, size_rate = seen <= 1, seen > _WARM_ROWS + 1, _F(max(_SIZE_RATE, 1 / max(seen, 1.0)))
    for member in range(rates.shape[1]):
        rate, size = rates[Rate.LEVEL, member], state[State.SIZE, member]
        trend, drift = state[State.TREND, member] * rates[Rate.DAMPING, member], state[State.DRIFT, member]
        expected = state[State.LEVEL, member] + trend + drift
        miss = (value - expected) * trust
        state[State.SIZE, member] = size + size_rate * (abs(miss) - size)
        limit = rates[Rate.LIMIT, member] * (size + _F(1e-20)) if is_warm else _F(1e30)
        miss = min(max(miss, -limit), limit)
        # A level is a mean of earlier rows, so a new slope moves it by the mean age of those.
        state[State.DRIFT, member] = new_drift = rates[Rate.DRIFT, member] * _F(slope)
        tilt = (new_drift - drift) * min(half, _F(1) / rate - _F(1))
        state[State.LEVEL, member] = expected + max(rate, least) * miss + tilt
        state[State.TREND, member] = _F(0) if is_first else trend + rates[Rate.TREND, member] * miss
        anchor = state[State.ANCHOR, member]
        state[State.ANCHOR, member] = anchor + max(rates[Rate.ANCHOR, member], least) * trust * (value - anchor)


@inline
def _trust(size: float) -> float:
    """A quiet hour says little about the level of the busy ones."""
    return min(size, 1.0) ** 2


@routine
def _stays_beyond(values: Numbers, sizes: Numbers, first: int, mean: float, gap: float, rows: float) -> bool:
    """Whether so many rows from the first on all lie further than the gap to one side. Quiet ones are passed over."""
    side = 1 if values[first] > mean else -1
    for t in range(first, len(values)):
        if t > first and _trust(sizes[t]) < _QUIET:
            continue
        if _trust(sizes[t]) < _QUIET or side * (values[t] - mean) <= gap:
            return False
        rows -= 1
        if rows <= 0:
            return True
    return False


@routine
def smooth(bank: Bank, values: Numbers, sizes: Numbers, smoothed: Smoothed, mode: int) -> None:
    """Runs the bank over values that are free of effects. A value times its size is in the labels' units."""
    state, errors, memory = smoothed.states[mode], smoothed.errors[mode], error_memory(bank)
    state.fill(0)
    errors.fill(0)
    smoothed.counts.fill(0)
    seen = weight = times = total = squares = products = 0.0
    keeps, lasting = 1 - 1 / _DRIFT_MEMORY, max(_BREAK_SHARE * bank.distances[bank.planned - 1], _BREAK_ROWS)
    mean, gap, gaps, former = 0.0, 0.0, 0.0, math.inf
    for t in range(len(values)):
        trust = _trust(sizes[t])
        # An early return to the former level, as after a shutdown, is believed as soon as it has begun.
        is_back = seen < _MEAN_MEMORY and abs(values[t] - former) < abs(values[t] - mean)
        rows = min(lasting, len(values) - t) if is_back else lasting
        is_break = gaps > _SETTLED_ROWS and _stays_beyond(values, sizes, t, mean, _BREAK_GAPS * gap, rows)
        if seen:
            gaps += trust
            gap += trust * (abs(values[t] - mean) - gap) / min(gaps, _GAP_MEMORY)
        if is_break:
            # The levels start over. The mean slope goes on, without the jump.
            squares, products = squares - times * times / weight, products - times * total / weight
            seen = weight = times = total = 0.0
            former = math.inf if is_back else mean
        seen, weight = seen + trust, weight * keeps + trust
        mean += trust * (values[t] - mean) / min(seen, _MEAN_MEMORY)
        times, total = times * keeps + trust * t, total * keeps + trust * values[t]
        squares, products = squares * keeps + trust * t * t, products * keeps + trust * t * values[t]
        spread = squares - times * times / (weight + 1e-12)
        slope = (products - times * total / (weight + 1e-12)) / spread if spread > 0.05 else 0.0
        _follow(bank.rates, state, values[t], trust, seen, slope)
        for index in range(len(bank.distances) if t >= max(len(values) - 4 * memory, 1) else 0):
            later = t + bank.distances[index]
            if later < len(values):
                counts = math.exp((later - len(values)) / memory) * min(t / _WARM_ROWS, 1.0)
                smoothed.counts[index] += counts
                factor, truth = _F(counts * sizes[later]), _F(values[later])
                reach, own = bank.reaches[index], errors[index]
                for member in range(len(own)):
                    own[member] += factor * abs(member_forecast(state, reach, member) - truth)


@inline
def _log_error(smoothed: Smoothed, mode: int, index: int, member: int) -> float:
    return math.log(smoothed.errors[mode, index, member] / (smoothed.counts[index] + 1e-30) + 1e-6)


@routine
def _score(bank: Bank, smoothed: Smoothed, modes: int, scores: Numbers) -> float:
    """Each member's mean logarithm of the error over the horizon. Returns how many rows that is worth."""
    scores.fill(0)
    evidence, scored = 1e-30, 0
    for index in range(bank.planned):
        # Forecasts from neighbouring rows err alike, and more so the further they reach.
        worth = smoothed.counts[index] / bank.distances[index] ** 0.25
        evidence, scored = evidence + worth, scored + (worth > 0)
        for mode in range(2):
            for member in range(MEMBERS):
                scores[mode, member] += worth * _log_error(smoothed, min(mode, modes - 1), index, member)
    for mode in range(2):
        for member in range(MEMBERS):
            scores[mode, member] /= evidence
    return evidence / max(scored, 1)


@routine
def weigh(bank: Bank, smoothed: Smoothed, modes: int, scores: Numbers) -> None:
    """Sets the weights and the usual errors, after `smooth` in each of the first `modes`."""
    evidence = _score(bank, smoothed, modes, scores)
    for index in range(len(bank.distances)):
        weights, origins, best = smoothed.weights[index], smoothed.counts[index] / bank.distances[index], math.inf
        weights.fill(0)
        for mode in range(modes):
            for member in range(MEMBERS):
                cost = _TEMPER * (evidence * scores[mode, member] + _FLEET_ROWS * bank.fleet_scores[mode, member])
                weights[mode, member] = cost + _OWN_DISTANCE * origins * _log_error(smoothed, mode, index, member)
                best = min(best, weights[mode, member])
        whole = error = 0.0
        for mode in range(modes):
            for member in range(MEMBERS):
                weights[mode, member] = math.exp(max(best - weights[mode, member], -30.0))
                whole += weights[mode, member]
        for mode in range(modes):
            for member in range(MEMBERS):
                weights[mode, member] /= whole
                error += weights[mode, member] * smoothed.errors[mode, index, member] / (smoothed.counts[index] + 1e-30)
        if index:
            grown = smoothed.usual_errors[index - 1] * (bank.distances[index] / bank.distances[index - 1]) ** GROWTH
            error += (grown - error) * _GROWTH_ORIGINS / (origins + _GROWTH_ORIGINS)
        smoothed.usual_errors[index] = error
