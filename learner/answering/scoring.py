"""Keeps each served answer until its label comes, and then scores it beside a naive baseline."""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, bounded, constants, inline, kernel, routine
from livegraft.builder.entries import FLOOR, NOBODY, Label, Step
from livegraft.builder.scales import Target
from livegraft.learner.answering.drift import watch
from livegraft.learner.answering.intervals import (
    MAX_MISS,
    USUAL_COVERAGE,
    Case,
    Errors,
    Intervals,
    describe_case,
    learn_error,
    quantile,
)
from livegraft.learner.answering.support import Support, bounds_of, confine, note_label, within
from livegraft.learner.answering.surprise import chance_of, note_surprise
from livegraft.learner.rows.ring import at

# Its multiples fall in step with no season.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@constants
class Served:
    """A served answer is a row of float64: a Case, these, then a number and its bounds, or each class's chance."""

    # The interval of the usual coverage is the one that is scored. It IS_STALE if a swap has come since.
    BASELINE, IS_STALE, LOWER, UPPER, ANSWER = range(Case.WIDTH, Case.WIDTH + 5)


class Scoring(NamedTuple):
    served: Numbers  # a ring
    intervals: Intervals
    support: Support
    # [previous class plus one, class]: how often each has followed each, for the baseline.
    successions: Numbers
    watcher: Numbers
    target: Target
    time_step: float
    is_ordered: bool


@inline
def _describe(scoring: Scoring, step: Numbers, value: float, case: Numbers) -> None:
    low, high = bounds_of(scoring.support)
    case[Case.VALUE] = within(value, low, high)
    describe_case(scoring.intervals, scoring.target, scoring.time_step, low, high, step, case)


@routine
def _show(scoring: Scoring, case: Numbers, coverage: float, levels: Numbers, shown: Numbers) -> None:
    """Writes the mean, the interval and a quantile for each level."""
    low, high = bounds_of(scoring.support)
    shown[0] = case[Case.VALUE]
    for column in range(1, 3 + len(levels)):
        chance = 0.5 + (column - 1.5) * coverage if column < 3 else levels[column - 3]
        shown[column] = quantile(scoring.intervals, low, high, case, chance)
    confine(scoring.support, shown)


@kernel
def with_bounds(scoring: Scoring, steps: Numbers, answers: Numbers, coverage: float, levels: Numbers) -> Numbers:
    """For numbers that will not be scored."""
    table, case = np.empty((len(steps), 3 + len(levels))), np.empty(Case.WIDTH)
    for t in range(len(steps)):
        _describe(scoring, steps[t], answers[t, 0], case)
        _show(scoring, case, coverage, levels, table[t])
    return table


@kernel
def with_quantiles(scoring: Scoring, served: Numbers, levels: Numbers) -> Numbers:
    """Numbers and their intervals as they were served, and then their quantiles."""
    table = np.empty((len(served), 3 + len(levels)))
    for t in range(len(served)):
        _show(scoring, served[t], USUAL_COVERAGE, levels, table[t])
        for column in range(3):
            table[t, column] = served[t, Served.ANSWER + column]
    return table


@inline
def _keep(scoring: Scoring, step: Numbers, answer: Numbers, coverage: float, shown: Numbers) -> None:
    served = at(scoring.served, step[Step.POSITION])
    if scoring.target.classes:
        served[Served.BASELINE] = step[Step.LAST] + 1 if scoring.is_ordered else 0
        for label in range(len(shown)):
            shown[label] = answer[label]
    else:
        served[Served.BASELINE] = step[Step.LAST] if scoring.is_ordered else step[Step.LEVEL]
        _describe(scoring, step, answer[0], served)
        _show(scoring, served, USUAL_COVERAGE, answer[:0], shown)
        served[Served.LOWER], served[Served.UPPER], served[Served.IS_STALE] = shown[1], shown[2], 0
        if coverage != USUAL_COVERAGE:
            _show(scoring, served, coverage, answer[:0], shown)
    for cell in range(len(served) - Served.ANSWER):
        served[Served.ANSWER + cell] = shown[cell] if cell < len(shown) else 0


@inline
def _score_class(scoring: Scoring, served: Numbers, label: Numbers) -> float:
    counts, truth, classes = scoring.successions, label[Label.VALUE], scoring.target.classes
    row, given = counts[bounded(served[Served.BASELINE], len(counts))], 0.0
    if 0 <= truth < classes:
        given, total = served[Served.ANSWER + int(truth)], 1.0
        for count in row:
            total += count
        label[Label.BASELINE_LOSS] = -math.log(max((row[int(truth)] + 1 / len(row)) / total, FLOOR))
        row[int(truth)] += 1
    label[Label.LOSS], label[Label.IS_HIT], label[Label.CHANCE] = -math.log(max(given, FLOOR)), 1, 0
    for other in range(classes):
        is_as_unlikely = served[Served.ANSWER + other] <= given
        label[Label.IS_HIT] *= is_as_unlikely
        label[Label.CHANCE] += served[Served.ANSWER + other] * is_as_unlikely
    return float(label[Label.LOSS])


@inline
def _score_number(scoring: Scoring, served: Numbers, label: Numbers) -> float:
    """Returns the error over the stream's usual one."""
    intervals, truth, (low, high) = scoring.intervals, label[Label.VALUE], bounds_of(scoring.support)
    stream_index = bounded(label[Label.STREAM_INDEX], len(intervals.errors))
    miss = min(abs(truth - served[Served.ANSWER]), MAX_MISS)
    own = intervals.errors[stream_index]
    label[Label.LOSS], label[Label.CHANCE] = miss**2, chance_of(intervals, own, low, high, served, truth)
    label[Label.LOWER], label[Label.UPPER] = served[Served.LOWER], served[Served.UPPER]
    label[Label.IS_HIT] = served[Served.LOWER] <= truth <= served[Served.UPPER]
    if not math.isnan(served[Served.BASELINE]):
        label[Label.BASELINE_LOSS] = min(abs(truth - served[Served.BASELINE]), MAX_MISS) ** 2
    if not served[Served.IS_STALE]:
        learn_error(intervals, stream_index, low, high, served, truth)
    if stream_index == NOBODY:
        return 1.0
    if scoring.is_ordered:
        note_surprise(own, served, truth, label[Label.CHANCE])
    own[Errors.SLOT] = max(own[Errors.SLOT], label[Label.SLOT])
    return _over_usual(own, miss)


@inline
def _over_usual(own: Numbers, miss: float) -> float:
    """Also follows the usual error."""
    own[Errors.USUAL_COUNT] += 1
    usual, count = own[Errors.USUAL], own[Errors.USUAL_COUNT]
    is_settled = count > 8 and usual > 0
    own[Errors.USUAL] += max(0.002, 2 / (count + 1)) * ((min(miss, 20 * usual) if is_settled else miss) - usual)
    return min(miss / usual, 1e3) if is_settled else 1.0


@inline
def _is_watched(label: Numbers) -> bool:
    """Numbers that awaited their labels together miss together, so only a sample counts towards a drift."""
    awaited = label[Label.ARRIVAL] - label[Label.POSITION]
    one_in = min(awaited / 2, 2 * math.sqrt(awaited))
    return bool(label[Label.POSITION] * _GOLDEN_RATIO % 1 * one_in < 1)


@inline
def _score_label(scoring: Scoring, label: Numbers) -> bool:
    """Returns whether it showed a drift."""
    served, is_drift = at(scoring.served, label[Label.POSITION]), False
    for field in range(Label.LOSS, Label.WIDTH):
        label[field] = math.nan
    if not math.isnan(served[Served.ANSWER]):
        if scoring.target.classes:
            loss, is_watched = _score_class(scoring, served, label), True
        else:
            loss, is_watched = _score_number(scoring, served, label), _is_watched(label)
        is_drift = scoring.is_ordered and is_watched and watch(scoring.watcher, loss, label)
    note_label(scoring.support, label[Label.VALUE])
    return is_drift


@kernel
def score(scoring: Scoring, steps: Numbers, answers: Numbers, labels: Numbers, coverage: float) -> tuple[Numbers, int]:
    """Fills in the labels' losses. Returns the answers as they are shown, and how many drifts were found."""
    table = np.empty((len(steps), scoring.target.classes or 3))
    t = arrived = drifts = 0
    while t < len(steps) or arrived < len(labels):
        if t == len(steps) or (arrived < len(labels) and labels[arrived, Label.ARRIVAL] <= steps[t, Step.POSITION]):
            drifts += _score_label(scoring, labels[arrived])
            arrived += 1
        else:
            _keep(scoring, steps[t], answers[t], coverage, table[t])
            t += 1
    return table, drifts
