"""The direct forecast: a weighted sum of predictors that read only a stream's labels, at any distance.

Each predictor is a distance from the newest label, in units of how much the labels have varied lately.
"""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, clip, constants, inline, kernel, routine
from livegraft.evolver.window import Rows
from livegraft.learner.forecasting.precedents import blank_precedents, expected_change, weigh_precedents
from livegraft.learner.forecasting.series import Series

# How many slots back it looks.
REACH = 4096
_FEWEST_SLOTS = 8
# Means are taken over this many slots. A short season takes the place of `_SOME`.
_FEW, _SOME, _MANY, _MOST = 6, 24, 256, 1024
# How many earlier seasons make the usual value of a slot, for the short season and the long.
_SEASONS_AVERAGED = 7, 5
# An analogue is an earlier moment whose last slots looked like the newest ones.
# The first kind may be any moment. The second is in step with the short season; without one, it looks only at
# the very last slots, which suits a process that soon forgets.
_ANALOGUES, _PATTERN, _SLOW_DECAY, _QUICK_DECAY = 8, 16, 0.9, 0.2
_LIMIT = 64.0
_RIDGE, _ITERATIONS = 15.0, 4
# How much the examples of the bands on either side count.
_NEIGHBOURS = 0.3


@constants
class Column:
    """A row of predictors. The two seasons have a block each, and the two kinds of analogue a pair."""

    NEWEST, UNIT, BEFORE, MEAN_FEW, MEAN_SOME, MEAN_MANY, MEAN_MOST, TREND, SEASONS = range(9)
    # SURPRISE is how far the slot's latest value in the short season was from the long season's usual one.
    SURPRISE, ANALOGUES, PRECEDENTS, WIDTH = 20, 21, 25, 26
    # In a block: a slot's usual and latest value, then and now; and how far the last slots were from usual.
    USUAL, LATEST, USUAL_NOW, LATEST_NOW, SHIFT, SCALED, BLOCK = range(7)


WEIGHTS = Column.WIDTH - Column.BEFORE


class Questions(NamedTuple):
    """Places in a Series. Those that share a stream and a newest slot should be together."""

    streams: Rows
    newest: Rows
    # Slots from the newest label to the stream's last row, and from there to the label that is wanted.
    waits: Rows
    aheads: Rows


@inline
def _mean(past: Numbers, count: int) -> float:
    total, recent = 0.0, past[max(len(past) - count, 0) :]
    for index in range(len(recent)):
        total += recent[index]
    return total / len(recent)


@inline
def _insert(values: Numbers, weights: Numbers, place: int, value: float, weight: float) -> None:
    """Into the sorted `values` before `place`."""
    while place and values[place - 1] > value:
        values[place], weights[place] = values[place - 1], weights[place - 1]
        place -= 1
    values[place], weights[place] = value, weight


@inline
def _middle(values: Numbers, weights: Numbers, count: int) -> float:
    """The weighted mean of the middle half of sorted values."""
    whole = total = below = 0.0
    for index in range(count):
        whole += weights[index]
    for index in range(count):
        total += max(min(below + weights[index], 0.75 * whole) - max(below, 0.25 * whole), 0) * values[index]
        below += weights[index]
    return 2 * total / whole


@routine
def _usual(past: Numbers, lead: int, season: int, count: int, work: Numbers) -> float:
    """From up to `count` earlier seasons of the slot that is `lead` after the newest."""
    slot, found = len(past) - 1 + lead - season * max((lead + season - 1) // season, 1), 0
    while found < count and slot >= 0:
        _insert(work[0], work[1], found, past[slot], 1.0)
        slot, found = slot - season, found + 1
    return _middle(work[0], work[1], found) if found else past[-1]


@routine
def _find_analogues(past: Numbers, skip: int, stride: int, decay: float, distances: Numbers, found: Numbers) -> None:
    """Fills [weight or slot, analogue]. They lie `skip` or more slots back, and a multiple of `stride`."""
    # In step with a season, the pattern is all of it, in about as many slots.
    spacing = max(stride // _PATTERN, 1)
    last = len(past) - 1 - (skip + stride - 1) // stride * stride
    count = max(last - spacing * (_PATTERN - 1) + stride, 0) // stride
    first, weight = last - (count - 1) * stride, 1.0
    for index in range(count):
        distances[index] = 0
    for lag in range(0, spacing * _PATTERN if count else 0, spacing):
        now, then = past[len(past) - 1 - lag], past[first - lag :]
        if stride == 1:  # Apart, so that it is vectorised.
            for index in range(count):
                distances[index] += weight * (now - then[index]) ** 2
        else:
            for index in range(count):
                distances[index] += weight * (now - then[index * stride]) ** 2
        weight *= decay
    for place in range(_ANALOGUES):
        found[0, place], found[1, place] = math.inf, len(past) - 1
    for index in range(count - 1, -1, -1):
        if distances[index] < found[0, -1]:
            _insert(found[0], found[1], _ANALOGUES - 1, distances[index], first + index * stride)
    best = found[0, 0] + 1e-300
    for place in range(_ANALOGUES):
        found[0, place] = best / (found[0, place] + 1e-300) if best < math.inf else 1.0


@routine
def _sequel(past: Numbers, found: Numbers, lead: int, work: Numbers) -> float:
    """What came `lead` slots after the analogues."""
    for place in range(_ANALOGUES):
        value = past[min(int(found[1, place]) + lead, len(past) - 1)]
        _insert(work[0], work[1], place, value, found[0, place])
    return _middle(work[0], work[1], _ANALOGUES)


@routine
def _look_back(past: Numbers, seasons: tuple[int, int], work: Numbers, row: Numbers) -> float:
    """The predictors that are alike at every distance. Returns the lowest recent label."""
    newest, recent = past[-1], past[max(len(past) - _MANY, 0) :]
    some = seasons[0] if 0 < seasons[0] <= _MANY // 2 else _SOME
    level, unit, lowest = _mean(recent, _MANY), 0.0, newest
    for value in recent:
        unit, lowest = unit + abs(value - level), min(lowest, value)
    row[Column.NEWEST], row[Column.UNIT] = newest, unit / len(recent)
    row[Column.BEFORE], row[Column.MEAN_FEW] = past[-2] - newest, _mean(past, _FEW) - newest
    row[Column.MEAN_SOME], row[Column.MEAN_MANY] = _mean(past, some) - newest, level - newest
    row[Column.MEAN_MOST], span = _mean(past, _MOST) - newest, min(some, len(past) - 1)
    row[Column.TREND] = (newest - past[-1 - span]) / span
    for kind in range(2):
        season, count = seasons[kind], _SEASONS_AVERAGED[kind]
        if 0 < season < len(past):
            block, span, usual = Column.SEASONS + kind * Column.BLOCK, min(some, len(past) - season), 0.0
            row[block + Column.USUAL_NOW] = _usual(past, 0, season, count, work) - newest
            row[block + Column.LATEST_NOW] = past[-1 - season] - newest
            for lag in range(span):
                usual += _usual(past, -lag, season, count, work) / span
            row[block + Column.SHIFT] = shift = _mean(past, span) - usual
            row[block + Column.SCALED] = shift / (abs(usual - lowest) + row[Column.UNIT] / 2 + 1e-300)
    return float(lowest)


@routine
def _look_ahead(past: Numbers, seasons: tuple[int, int], lead: int, lowest: float, work: Numbers, row: Numbers) -> None:
    """Completes what `_look_back` left, for the slot that is `lead` after the newest."""
    row[Column.TREND] *= lead
    for kind in range(2):
        season, block = seasons[kind], Column.SEASONS + kind * Column.BLOCK
        if 0 < season < len(past):
            usual = _usual(past, lead, season, _SEASONS_AVERAGED[kind], work)
            row[block + Column.USUAL] = usual - past[-1]
            row[block + Column.LATEST] = _usual(past, lead, season, 1, work) - past[-1]
            row[block + Column.SCALED] *= usual - lowest
    short, long = seasons
    if 0 < short < long and short + long < len(past):
        latest = -(-lead % short)
        row[Column.SURPRISE] = past[latest - 1] - _usual(past, latest, long, _SEASONS_AVERAGED[1], work)


@kernel
def predictors(series: Series, asked: Questions, seasons: tuple[int, int], furthest: int) -> Numbers:
    """[question, Column]. NaN where a stream has too few labels. `furthest` bounds the distances ahead."""
    table, shared = np.full((len(asked.streams), Column.WIDTH), np.nan), np.zeros(Column.WIDTH)
    work, distances, precedents = np.empty((2, _ANALOGUES)), np.empty(REACH), blank_precedents()
    analogues, lowest, origin = np.empty((2, 2, _ANALOGUES)), 0.0, (-1, -1, -1)
    for index in range(len(table)):
        stream, newest, wait = asked.streams[index], asked.newest[index], asked.waits[index]
        first, lead = max(series.firsts[stream], newest + 1 - REACH), wait + asked.aheads[index]
        if not (first + _FEWEST_SLOTS <= newest + 1 <= series.values.shape[1] and wait >= 0 and lead > 0):
            continue
        past, row = series.values[stream, first : newest + 1], table[index]
        if (stream, newest, wait) != origin:
            origin = stream, newest, wait
            shared.fill(0)
            lowest = _look_back(past, seasons, work, shared)
            weigh_precedents(past, seasons, precedents)
            for kind in range(2):
                stride = max(kind * seasons[0], 1)
                decay = _QUICK_DECAY if kind and not seasons[0] else _SLOW_DECAY
                _find_analogues(past, wait + furthest, stride, decay, distances, analogues[kind])
                shared[Column.ANALOGUES + 2 * kind] = _sequel(past, analogues[kind], 0, work) - past[-1]
        for column in range(Column.WIDTH):
            row[column] = shared[column]
        _look_ahead(past, seasons, lead, lowest, work, row)
        row[Column.PRECEDENTS] = expected_change(past, seasons[0], lead, precedents.weights)
        for kind in range(2):
            row[Column.ANALOGUES + 2 * kind + 1] = _sequel(past, analogues[kind], lead, work) - past[-1]
        for column in range(Column.BEFORE, Column.WIDTH):
            row[column] = clip(row[column] / (row[Column.UNIT] + 1e-300), _LIMIT)
    return table


def direct(table: Numbers, weights: Numbers) -> Numbers:
    """With weights for each row of predictors."""
    change = (table[:, Column.BEFORE :] * weights).sum(axis=1)
    return np.asarray(table[:, Column.NEWEST] + table[:, Column.UNIT] * change)


def fitted_weights(table: Numbers, truths: Numbers, counts: Numbers) -> Numbers:
    """Those with the least absolute error, by reweighted least squares, for each band at once.

    All are [band, example]. An example counts as the share of an independent one that `counts` gives.
    """
    with np.errstate(all="ignore"):
        changes = np.clip((truths - table[..., Column.NEWEST]) / table[..., Column.UNIT], -_LIMIT, _LIMIT)
    is_known = ~np.isnan(changes) & (counts > 0)
    changes, counts, inputs = (
        np.where(is_known[..., None], each.astype(np.float32), 0)
        for each in (changes[..., None], counts[..., None], table[..., Column.BEFORE :])
    )
    misses, whole = np.abs(changes), counts.sum(axis=1, keepdims=True) + 1e-9
    lent = np.eye(len(table)) + _NEIGHBOURS * (np.eye(len(table), k=1) + np.eye(len(table), k=-1))
    for iteration in range(_ITERATIONS):
        usual = (counts * misses).sum(axis=1, keepdims=True) / whole + 1e-6
        weighed = (inputs * (counts / (np.maximum(misses, usual / 10) if iteration else usual))).swapaxes(1, 2)
        squares, products = (np.tensordot(lent, weighed @ each, 1) for each in (inputs, changes))
        weights = np.linalg.solve(squares + _RIDGE * np.eye(WEIGHTS), products)
        misses = np.abs(changes - inputs @ weights.astype(np.float32))
    return np.asarray(weights[..., 0])
