"""Keeps each served answer until its label comes, and then scores it beside a naive baseline."""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, bounded, constants, inline, kernel
from livegraft.builder.entries import FLOOR, Label, Step
from livegraft.learner.drift import watch
from livegraft.learner.intervals import (
    COUNT,
    SIZE,
    USUAL,
    USUAL_COVERAGE,
    Intervals,
    bands,
    expected_error,
    learn_error,
    reach,
)
from livegraft.learner.ring import at
from livegraft.learner.support import Support, confine, note_label

_MAX_MISS = 1e150
# Its multiples fall in step with no season.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@constants
class Served:
    """A served answer is a row of float64: these, then a number and its bounds, or each class's chance."""

    # STALE is the share of its error that the swaps since would have saved.
    BASELINE, EXPECTED, MARGIN, LEVEL, PHASE, STALE, ANSWER = range(7)


class Scoring(NamedTuple):
    served: Numbers  # a ring
    intervals: Intervals
    support: Support
    # [previous class plus one, class]: how often each has followed each, for the baseline.
    successions: Numbers
    watcher: Numbers
    classes: int
    time_step: float
    is_ordered: bool


@inline
def _bound(scoring: Scoring, step: Numbers, value: float, spans: float, bounds: Numbers) -> tuple[float, int, int]:
    level, phase = bands(step, value, scoring.time_step)
    stream_index = bounded(step[Step.STREAM_INDEX], len(scoring.intervals.errors))
    # The caps also keep the compiler from fusing these steps, which each caller would do in its own way.
    expected = min(expected_error(scoring.intervals, stream_index, value, level, phase), _MAX_MISS)
    margin = min(spans * expected, _MAX_MISS)
    bounds[0], bounds[1], bounds[2] = value, value - margin, value + margin
    confine(scoring.support, bounds[:3])
    return expected, level, phase


@inline
def _spread(scoring: Scoring, value: float, expected: float, chances: Numbers, row: Numbers) -> None:
    row[0] = value
    for index in range(len(chances)):
        margin = min(reach(scoring.intervals, abs(2 * chances[index] - 1)) * expected, _MAX_MISS)
        row[1 + index] = value + math.copysign(margin, chances[index] - 0.5)
    confine(scoring.support, row)


@kernel
def with_bounds(scoring: Scoring, steps: Numbers, answers: Numbers, chances: Numbers) -> Numbers:
    """For numbers that will not be scored."""
    table = np.empty((len(steps), 1 + len(chances)))
    for t in range(len(steps)):
        expected = _bound(scoring, steps[t], answers[t, 0], 0.0, table[t])[0]
        _spread(scoring, answers[t, 0], expected, chances, table[t])
    return table


@kernel
def quantiles_of(scoring: Scoring, served: Numbers, chances: Numbers) -> Numbers:
    """Numbers as they were served, and then their quantiles."""
    table = np.empty((len(served), 1 + len(chances)))
    for t in range(len(served)):
        _spread(scoring, served[t, Served.ANSWER], served[t, Served.EXPECTED], chances, table[t])
        for column in range(3):
            table[t, column] = served[t, Served.ANSWER + column]
    return table


@inline
def _keep(scoring: Scoring, step: Numbers, answer: Numbers, coverage: float, shown: Numbers) -> None:
    served = at(scoring.served, step[Step.POSITION])
    if scoring.classes:
        served[Served.BASELINE] = step[Step.LAST] + 1 if scoring.is_ordered else 0
        for label in range(len(shown)):
            shown[label] = answer[label]
    else:
        served[Served.BASELINE] = step[Step.LAST] if scoring.is_ordered else step[Step.LEVEL]
        spans = reach(scoring.intervals, coverage)
        expected, served[Served.LEVEL], served[Served.PHASE] = _bound(scoring, step, answer[0], spans, shown)
        usual = spans if coverage == USUAL_COVERAGE else reach(scoring.intervals, USUAL_COVERAGE)
        served[Served.EXPECTED], served[Served.MARGIN], served[Served.STALE] = expected, usual * expected, 0
    for cell in range(len(served) - Served.ANSWER):
        served[Served.ANSWER + cell] = shown[cell] if cell < len(shown) else 0


@inline
def _score_class(scoring: Scoring, served: Numbers, label: Numbers) -> float:
    counts, truth = scoring.successions, label[Label.VALUE]
    row, given = counts[bounded(served[Served.BASELINE], len(counts))], 0.0
    if 0 <= truth < scoring.classes:
        given, total = served[Served.ANSWER + int(truth)], 1.0
        for count in row:
            total += count
        label[Label.BASELINE_LOSS] = -math.log(max((row[int(truth)] + 1 / len(row)) / total, FLOOR))
        row[int(truth)] += 1
    label[Label.LOSS], label[Label.IS_HIT] = -math.log(max(given, FLOOR)), 1
    for other in range(scoring.classes):
        label[Label.IS_HIT] *= served[Served.ANSWER + other] <= given
    return float(label[Label.LOSS])


@inline
def _score_number(scoring: Scoring, served: Numbers, label: Numbers) -> float:
    """Returns the error over the stream's usual one."""
    intervals, value = scoring.intervals, served[Served.ANSWER]
    stream_index = bounded(label[Label.STREAM_INDEX], len(intervals.errors))
    miss = min(abs(label[Label.VALUE] - value), _MAX_MISS)
    label[Label.LOSS], label[Label.MARGIN] = miss**2, served[Served.MARGIN]
    label[Label.IS_HIT] = miss <= served[Served.MARGIN]
    if not math.isnan(served[Served.BASELINE]):
        label[Label.BASELINE_LOSS] = min(abs(label[Label.VALUE] - served[Served.BASELINE]), _MAX_MISS) ** 2
    level = bounded(served[Served.LEVEL], len(intervals.factors))
    phase = bounded(served[Served.PHASE], len(intervals.factors))
    left = 1 - served[Served.STALE]
    learn_error(intervals, stream_index, value, level, phase, left * served[Served.EXPECTED], left * miss)
    own = intervals.errors[stream_index]
    ratio = min(miss / own[USUAL], 1e3) if own[USUAL] > 0 else 1.0
    is_settled = own[COUNT] > 8 and own[USUAL] > 0
    own[USUAL] += max(0.002, 2 / (own[COUNT] + 1)) * ((min(miss, 20 * own[USUAL]) if is_settled else miss) - own[USUAL])
    note_label(scoring.support, label[Label.VALUE])
    return ratio if is_settled else 1.0


def expect_less(scoring: Scoring, loss_before: float, loss_after: float) -> None:
    """After a swap that gained this much on held-back rows. The next labels may be for the old network's answers."""
    if 0 < loss_after < loss_before < math.inf and not scoring.classes:
        left, stale = loss_after / loss_before, scoring.served[:, Served.STALE]
        scoring.intervals.errors[:, SIZE] *= left
        stale[:] = 1 - left * (1 - stale)


@inline
def _is_watched(label: Numbers) -> bool:
    """Numbers that awaited their labels together miss together, so only a sample counts towards a drift."""
    awaited = label[Label.ARRIVAL] - label[Label.POSITION]
    one_in = min(awaited / 2, 2 * math.sqrt(awaited))
    return bool(label[Label.POSITION] * _GOLDEN_RATIO % 1 * one_in < 1)


@kernel
def score(scoring: Scoring, steps: Numbers, answers: Numbers, labels: Numbers, coverage: float) -> tuple[Numbers, int]:
    """Fills in the labels' losses. Returns the answers as they are shown, and how many drifts were found."""
    table = np.empty((len(steps), scoring.classes or 3))
    t = arrived = drifts = 0
    while t < len(steps) or arrived < len(labels):
        if t == len(steps) or (arrived < len(labels) and labels[arrived, Label.ARRIVAL] <= steps[t, Step.POSITION]):
            label, served = labels[arrived], at(scoring.served, labels[arrived, Label.POSITION])
            label[Label.LOSS] = label[Label.BASELINE_LOSS] = label[Label.MARGIN] = label[Label.IS_HIT] = math.nan
            if not math.isnan(served[Served.ANSWER]):
                if scoring.classes:
                    loss, is_watched = _score_class(scoring, served, label), True
                else:
                    loss, is_watched = _score_number(scoring, served, label), _is_watched(label)
                drifts += scoring.is_ordered and is_watched and watch(scoring.watcher, loss, label)
            elif not scoring.classes:
                note_label(scoring.support, label[Label.VALUE])
            arrived += 1
        else:
            _keep(scoring, steps[t], answers[t], coverage, table[t])
            t += 1
    return table, drifts
