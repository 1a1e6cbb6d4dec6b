"""Candidate forecasts from a stream's own past, at any distance: the smoothers' mixture, and what may correct it."""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers, Signals, constants, inline, kernel, routine
from livegraft.learner.forecasting.analogues import ANALOGUES, find_analogues, insert, sequel
from livegraft.learner.forecasting.effects import Decomposition, blank_decomposition, decompose, is_enough
from livegraft.learner.forecasting.precedents import Precedents, blank_precedents, expected_change, weigh_precedents
from livegraft.learner.forecasting.smoothers import (
    DAMPED_TREND,
    FULL_DRIFT,
    GROWTH,
    MEMBERS,
    PLAIN_LEVELS,
    SPAN,
    Bank,
    Smoothed,
    State,
    blank_smoothed,
    error_memory,
    member_forecast,
    reaches,
    smooth,
    weigh,
)

_RECENT_ROWS, _SEASONS_RECALLED = 12, 5
# The noise of the last so many rows counts as risen by what lies beyond this many standard errors, up to a factor.
_LATE_ROWS, _CLEAR_RISE, _MOST_RISE = 48, 1.8, 3.0
# How an analogue's older rows count: one kind looks at a long pattern, the other at the very last rows.
_SLOW_DECAY, _QUICK_DECAY = 0.9, 0.2


@constants
class Candidate:
    """A row of the table, in the labels' units. Those from ADDITIVE to before DRIFT are whole forecasts."""

    MIXTURE = 0
    # The mixture's usual error at this distance; the mean recent change; how far the members disagree; the mean size
    # of a label; how far the last few labels at this point of the longest season lie from their median; the usual
    # effect of the inputs that this row lacks; and how many labels there are.
    ERROR, RECENT, DISAGREEMENT, SIZE, SCATTER, UNKNOWN, LABELS = range(1, 8)
    # The mixture within each mode; the mean label, with this row's effects; and the plain levels.
    ADDITIVE, MULTIPLICATIVE, MEAN, LEVELS = range(8, 12)
    # For the short season and then the long: the latest label at this point of it, and the median of the last few.
    SEASONS = 17
    # That latest label of the short season, with this row's effects in place of its own.
    SHIFTED = 21
    PRECEDENTS, ANALOGUES = 22, 23
    DRIFT, TREND, EFFECT, WIDTH = range(25, 29)


class Table(NamedTuple):
    """Rows of any streams: those with labels, and those that are asked about."""

    labels: Numbers
    # The seasons come first among the keys. A key's values count from zero.
    keys: Indexes
    inputs: Numbers
    # As in Decomposition.
    windows: Indexes
    order: Indexes
    # How many of the keys are seasons whose earlier labels are recalled: none, a short one, or also a long one.
    seasons: int
    # For each row, the fleet's calendar as a multiple of the level. Empty if there is none.
    fleet: Numbers


class Questions(NamedTuple):
    """Each origin knows the table's rows from its start to its end, and asks from its bound to the next one's."""

    starts: Indexes
    ends: Indexes
    bounds: Indexes
    # For each question: its row of the table, and its distance from the origin's newest label.
    rows: Indexes
    distances: Indexes


class _Work(NamedTuple):
    decomposition: Decomposition
    smoothed: Smoothed
    # The labels in units of their variation; then for each mode all effects together, and the labels without them.
    labels: Numbers
    totals: Numbers
    plain: Numbers
    sizes: Numbers
    fleet: Numbers
    # [season, row]: the row before it at the same point of that season. [season, key]: the newest such row.
    earlier: Indexes
    newest: Indexes
    precedents: Precedents
    analogues: Numbers
    few: Numbers


def candidates(bank: Bank, table: Table, asked: Questions) -> tuple[Numbers, Numbers]:
    """[question, Candidate], and each origin's scores of the members, as the bank has the fleet's."""
    distinct, kinds = np.unique(asked.distances, return_inverse=True)
    places = np.interp(np.log(distinct), np.log(bank.distances), np.arange(len(bank.distances)))
    longest = int((asked.ends - asked.starts + np.diff(asked.bounds)).max(initial=1))
    sizes = longest, int(table.keys.max(initial=0)) + 1
    return _candidates(bank, table, asked, kinds, reaches(distinct), places, *sizes)


@kernel
def _candidates(
    bank: Bank,
    table: Table,
    asked: Questions,
    kinds: np.typing.NDArray[np.intp],
    reach: Signals,
    places: Numbers,
    longest: int,
    key_values: int,
) -> tuple[Numbers, Numbers]:
    """Each question has one of a few distances, its kind, which has a reach and a place among the bank's distances."""
    found, scores = np.zeros((len(asked.rows), Candidate.WIDTH)), np.zeros((len(asked.starts), 2, MEMBERS))
    work = _Work(
        blank_decomposition(len(table.keys), key_values, table.windows, table.order, longest),
        blank_smoothed(len(bank.distances)),
        np.zeros(longest),
        np.zeros((2, longest)),
        np.zeros((2, longest)),
        np.zeros(longest),
        np.zeros(longest),
        np.zeros((2, longest), np.int32),
        np.zeros((2, key_values), np.int32),
        blank_precedents(),
        np.zeros((2, 2, ANALOGUES)),
        np.zeros((2, ANALOGUES)),
    )
    shared = np.zeros(Candidate.WIDTH)
    for origin in range(len(asked.starts)):
        first, stop, count = asked.bounds[origin], asked.bounds[origin + 1], asked.ends[origin] - asked.starts[origin]
        centre, unit, modes = _gather(work, table, asked.starts[origin], count, asked.rows[first:stop])
        _learn(work, bank, table, count, count + stop - first, centre / unit, modes, scores[origin])
        _describe(work, bank, count, centre / unit, modes, shared)
        for question in range(first, stop):
            row, t, distance = found[question], count + question - first, asked.distances[question]
            for column in range(Candidate.WIDTH):
                row[column] = shared[column]
            _project(work, bank, count, t, modes, distance, reach[kinds[question]], places[kinds[question]], row)
            _recall(work, table, count, t, distance, row)
            _in_own_units(row, centre, unit, count)
    return found, scores


@routine
def _gather(work: _Work, table: Table, start: int, count: int, rows: Indexes) -> tuple[float, float, int]:
    """Copies an origin's rows into the work area. Returns the labels' centre and unit, and how many modes suit them."""
    past, lowest, unit = table.labels[start : start + count], math.inf, 0.0
    for label in past:
        lowest, unit = min(lowest, label), unit + abs(label - past[-1]) / count
    # A multiple needs the labels' own zero. Far from it, multiples and amounts are the same thing.
    modes = 2 if 0 <= lowest < 1e4 * unit and len(table.windows) else 1
    centre, unit = 0.0 if modes == 2 else float(past[-1]), unit if unit > 1e-290 else 1.0
    for t in range(count + len(rows)):
        row = start + t if t < count else rows[t - count]
        work.labels[t] = (past[t] - centre) / unit if t < count else 0.0
        work.fleet[t] = table.fleet[row] if len(table.fleet) else 1.0
        for key in range(len(table.keys)):
            work.decomposition.keys[key, t] = table.keys[key, row]
        for column in range(len(table.inputs)):
            work.decomposition.inputs[column, t] = table.inputs[column, row]
    return centre, unit, modes


@routine
def _learn(
    work: _Work, bank: Bank, table: Table, count: int, rows: int, centre: float, modes: int, scores: Numbers
) -> None:
    labels, first = work.labels[:count], max(count - SPAN, 0)
    # The additive mode comes last, since `_unknown` reads its effects.
    for mode in range(modes - 1, -1, -1):
        total, plain = work.totals[mode, :rows], work.plain[mode]
        decompose(work.decomposition, labels, mode == 1, total)
        if len(table.fleet) and not is_enough(count, table.windows[0]):
            _borrow(work.fleet, labels, centre, mode == 1, total)
        for t in range(count):
            # From the newest label, which keeps float32 precise.
            plain[t] = (labels[t] / total[t] if mode else labels[t] - total[t]) - labels[-1]
            work.sizes[t] = total[t] if mode else 1.0
        smooth(bank, plain[first:count], work.sizes[first:count], work.smoothed, mode)
    weigh(bank, work.smoothed, modes, scores)
    for season in range(table.seasons):
        keys = work.decomposition.keys[season]
        for t in range(rows):
            work.newest[season, keys[t]] = -1
        for t in range(count):
            work.earlier[season, t], work.newest[season, keys[t]] = work.newest[season, keys[t]], t
    short, long = _lengths(table)
    weigh_precedents(labels, (short, long), work.precedents)
    for kind in range(2):
        # The second kind is in step with the season, if there is one.
        stride, decay = max(kind * short, 1), _QUICK_DECAY if kind and not short else _SLOW_DECAY
        find_analogues(labels, bank.distances[bank.planned - 1], stride, decay, work.sizes, work.analogues[kind])


@routine
def _borrow(fleet: Numbers, labels: Numbers, centre: float, is_multiple: bool, total: Numbers) -> None:
    """Adds the fleet's calendar to the effects of a stream that is too short to show a season of its own."""
    whole = multiples = 0.0
    for t in range(len(labels)):
        whole, multiples = whole + labels[t] + centre, multiples + fleet[t]
    for t in range(len(total)):
        total[t] = total[t] * fleet[t] if is_multiple else total[t] + (fleet[t] - 1) * whole / max(multiples, 0.1)


@inline
def _lengths(table: Table) -> tuple[int, int]:
    return int(table.windows[0]) if table.seasons else 0, int(table.windows[1]) if table.seasons > 1 else 0


@routine
def _describe(work: _Work, bank: Bank, count: int, centre: float, modes: int, row: Numbers) -> None:
    """What is alike at every distance. ERROR is left as the factor by which the noise has clearly risen of late."""
    row.fill(0)
    whole, roots, changes, lately, weight, keeps = 0.0, 1e-30, 0.0, 0.0, 1.0, 1 - 1 / error_memory(bank)
    for t in range(count - 1, max(count - SPAN, 0) - 1, -1):
        change = abs(work.plain[0, t] - work.plain[0, max(t - 1, 0)])
        if modes == 2:
            change = min(change, abs(work.plain[1, t] - work.plain[1, max(t - 1, 0)]) * work.totals[1, t])
        row[Candidate.SIZE] += weight * abs(work.labels[t] + centre)
        row[Candidate.RECENT] += change / min(_RECENT_ROWS, count) if t >= count - _RECENT_ROWS else 0.0
        # Means of roots, which one jump of the level hardly moves.
        lately += math.sqrt(change) / _LATE_ROWS if t >= count - _LATE_ROWS else 0.0
        roots, changes = roots + weight * math.sqrt(change), changes + weight * change
        whole, weight = whole + weight, weight * keeps
        row[Candidate.MEAN] += (work.labels[t] - work.totals[0, t]) / min(count, SPAN)
    row[Candidate.SIZE] /= whole
    lately -= _CLEAR_RISE * math.sqrt(abs(changes / whole - (roots / whole) ** 2) / _LATE_ROWS)
    row[Candidate.ERROR] = min(max(lately * whole / roots, 1.0) ** 2, _MOST_RISE)


@routine
def _project(
    work: _Work, bank: Bank, count: int, t: int, modes: int, distance: int, reach: Signals, place: float, row: Numbers
) -> None:
    """The smoothers' part of a row."""
    smoothed, lower = work.smoothed, min(int(place), len(bank.distances) - 2)
    between, errors = np.float32(place - lower), smoothed.usual_errors
    error = errors[lower] + between * (errors[lower + 1] - errors[lower])
    row[Candidate.ERROR] *= error * max(distance / bank.distances[-1], 1.0) ** GROWTH
    row[Candidate.MEAN] += work.totals[0, t]
    row[Candidate.UNKNOWN] = _unknown(work.decomposition, count, t)
    # A slope is not carried further than twice the rows that showed it.
    excess = np.float32(max(distance - 2 * min(count, SPAN), 0))
    for mode in range(modes):
        state, near, far = smoothed.states[mode], smoothed.weights[lower, mode], smoothed.weights[lower + 1, mode]
        share = mean = square = np.float32(0)
        for member in range(MEMBERS):
            weight = near[member] + between * (far[member] - near[member])
            value = member_forecast(state, reach, member) - excess * state[State.DRIFT, member]
            share, mean, square = share + weight, mean + weight * value, square + weight * value * value
        gain, offset = (work.totals[mode, t], 0.0) if mode else (1.0, work.totals[mode, t])
        offset += gain * work.labels[count - 1]
        level = mean / share
        row[Candidate.ADDITIVE + mode] = row[Candidate.MULTIPLICATIVE] = forecast = offset + gain * level
        row[Candidate.MIXTURE] += share * forecast
        row[Candidate.EFFECT] += share * (forecast - work.labels[count - 1] - level)
        row[Candidate.DISAGREEMENT] += share * gain * math.sqrt(max(float(square / share - level * level), 0.0))
        for index, member in enumerate(PLAIN_LEVELS):
            row[Candidate.LEVELS + index] += share * (offset + gain * state[State.LEVEL, member])
        row[Candidate.DRIFT] += share * gain * state[State.DRIFT, FULL_DRIFT] * (distance - excess)
        row[Candidate.TREND] += share * gain * state[State.TREND, DAMPED_TREND] * reach[State.TREND, DAMPED_TREND]


@inline
def _unknown(decomposition: Decomposition, count: int, t: int) -> float:
    squares, first = 0.0, max(count - 128, 0)
    for column in range(len(decomposition.inputs)):
        if math.isnan(decomposition.inputs[column, t]):
            for effect in decomposition.effects[len(decomposition.keys) + column, first:count]:
                squares += effect * effect
    return math.sqrt(squares / (count - first))


@routine
def _recall(work: _Work, table: Table, count: int, t: int, distance: int, row: Numbers) -> None:
    """What earlier seasons and like moments say. Where there are none, they repeat the mixture."""
    labels, mixture, values, weights = work.labels[:count], row[Candidate.MIXTURE], work.few[0], work.few[1]
    for column in range(Candidate.SEASONS, Candidate.DRIFT):
        row[column] = mixture
    for season in range(table.seasons):
        found, latest = 0, work.newest[season, work.decomposition.keys[season, t]]
        earlier = latest
        while earlier >= 0 and found < _SEASONS_RECALLED:
            insert(values, weights, found, labels[earlier], 1.0)
            found, earlier = found + 1, work.earlier[season, earlier]
        if found:
            row[Candidate.SEASONS + 2 * season] = labels[latest]
            row[Candidate.SEASONS + 2 * season + 1] = median = (values[found // 2] + values[(found - 1) // 2]) / 2
            row[Candidate.SCATTER] = 0 if found > 1 else row[Candidate.ERROR]
            for value in values[:found]:
                row[Candidate.SCATTER] += abs(value - median) / max(found - 1, 1)
            if season == 0:
                row[Candidate.SHIFTED] = labels[latest] + work.totals[0, t] - work.totals[0, latest]
    if work.precedents.weights[1]:
        row[Candidate.PRECEDENTS] = labels[-1] + expected_change(
            labels, table.windows[0], distance, work.precedents.weights
        )
    for kind in range(2):
        analogues = work.analogues[kind]
        if analogues[1, -1] < count - 1 and analogues[1, 0] + distance < count:
            row[Candidate.ANALOGUES + kind] = sequel(labels, analogues, distance, work.few)


@inline
def _in_own_units(row: Numbers, centre: float, unit: float, count: int) -> None:
    for column in range(Candidate.WIDTH):
        is_forecast = column == Candidate.MIXTURE or Candidate.ADDITIVE <= column < Candidate.DRIFT
        row[column] = row[column] * unit + (centre if is_forecast else 0.0)
    row[Candidate.LABELS] = count
