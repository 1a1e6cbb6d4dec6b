"""At a swap, the intervals and the metrics start over from the new network's own errors.

Those come from its replay, in which each row was answered before its label was learned.
"""

from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, kernel
from livegraft.builder.engine import Engine
from livegraft.builder.entries import NOBODY, Label, Step
from livegraft.builder.scales import Target, units
from livegraft.evolver.challenger import Replayed
from livegraft.learner.answering.intervals import USUAL_COVERAGE, Errors, Intervals, blank_intervals
from livegraft.learner.answering.metrics import most_recent
from livegraft.learner.answering.scoring import Scoring, Served, score
from livegraft.learner.rows.excerpt import Excerpt
from livegraft.learner.rows.ledger import joined
from livegraft.learner.rows.ring import room_for

# Inputs are left out of about this many rows in all, and each out of the fewest to the most.
_PROBES, _FEWEST_PROBES, _MOST_PROBES = 2048, 8, 128


class Recalibration(NamedTuple):
    intervals: Intervals
    # The newest labels, scored as if the new network had served them.
    labels: Numbers

    @classmethod
    def of(cls, engine: Engine, history: Numbers, replayed: Numbers, log: Excerpt, live: Scoring) -> "Recalibration":
        """Slow. Of `live` it takes only the support and the settings."""
        steps, labels, replayed = _entries(replayed, log)
        scales, intervals = engine.network.scales, blank_intervals(len(history))
        if scales.target.classes:
            own = replayed[np.searchsorted(replayed[:, Replayed.POSITION], labels[:, Label.POSITION])]
            labels[:, Label.LOSS] = own[:, Replayed.LOSS]
            labels[:, Label.IS_HIT] = own[:, Replayed.ANSWER] == labels[:, Label.VALUE]
        elif len(labels):
            intervals = intervals._replace(reliance=reliance_on_inputs(engine, history, steps))
            scoring = live._replace(intervals=intervals, target=scales.target, time_step=scales.step)
            score_again(scoring, steps, in_label_units(scales.target, steps, replayed[:, Replayed.ANSWER]), labels)
        return cls(intervals, most_recent(labels, len(np.unique(steps[:, Step.STREAM_INDEX]))))

    def applied(self, live: Scoring) -> Scoring:
        """A stream that was not replayed keeps its error, changed as much as the others' usually were."""
        new, old = self.intervals.errors, live.intervals.errors
        if not new[NOBODY, Errors.COUNT]:
            return live
        is_replayed = new[:, Errors.COUNT] > 0
        is_paired = is_replayed & (old[:, Errors.COUNT] > 0) & (old[:, Errors.SIZE] > 0)
        if is_paired.any() and not is_replayed.all():
            change = np.median(new[is_paired, Errors.SIZE] / old[is_paired, Errors.SIZE])
            new[~is_replayed] = old[~is_replayed]
            new[~is_replayed, Errors.SIZE : Errors.ROOM] *= change
        new[:, Errors.SLOT :] = old[:, Errors.SLOT :]
        live.served[:, Served.IS_STALE] = 1
        return live._replace(intervals=self.intervals)


def _entries(replayed: Numbers, log: Excerpt) -> tuple[Numbers, Numbers, Numbers]:
    """The steps, labels and answers of the replayed rows that the log still holds."""
    oldest = log.steps[0][0, Step.POSITION] if log.steps else np.inf
    replayed = replayed[replayed[:, Replayed.POSITION] >= oldest]
    positions = replayed[:, Replayed.POSITION].astype(np.intp)
    if not len(positions):
        return np.empty((0, Step.VALUES)), np.empty((0, Label.WIDTH)), replayed
    is_wanted = np.zeros(positions[-1] - positions[0] + 3, bool)
    is_wanted[positions - positions[0] + 1] = True
    places = (part[:, Label.POSITION].astype(np.intp) - positions[0] + 1 for part in log.labels)
    labels = [part[is_wanted.take(own, mode="clip")] for part, own in zip(log.labels, places, strict=True)]
    return log.steps_at(positions), joined(labels, Label.WIDTH), replayed


def score_again(scoring: Scoring, steps: Numbers, answers: Numbers, labels: Numbers) -> Numbers:
    """As `score`. Each label comes as late as it did. The positions close up, so that a short ring will do."""
    fields, closed_up = [Label.POSITION, Label.ARRIVAL], steps.copy()
    real = labels[:, fields]
    labels[:, fields] = np.searchsorted(steps[:, Step.POSITION], real)
    closed_up[:, Step.POSITION] = range(len(steps))
    served = np.zeros((room_for(len(steps)), Served.ANSWER + max(answers.shape[1], 3)))
    shown, _ = score(
        scoring._replace(served=served, watcher=np.zeros_like(scoring.watcher)),
        closed_up,
        answers,
        labels,
        USUAL_COVERAGE,
    )
    labels[:, fields] = real
    return shown


def reliance_on_inputs(engine: Engine, history: Numbers, steps: Numbers) -> Numbers:
    """As `Intervals` has it: some recent steps are answered again, without each input in turn."""
    scales = engine.network.scales
    read = sorted({scales.indexes[name] for subnet in engine.network.subnets for name in subnet.reads})
    read = [column for column in read if Step.VALUES + column < steps.shape[1]]
    count = min(max(_PROBES // (len(read) + 1), _FEWEST_PROBES), _MOST_PROBES)
    sample, reliance = steps[::-1][:: len(steps) // count | 1][:count].copy(), np.zeros(len(scales.columns))
    whole, spreads = engine.peek(history, sample)[:, 0], _units(scales.target, sample)[:, 1]
    for column in read:
        given = int(np.sum(~np.isnan(sample[:, Step.VALUES + column])))
        if 2 * given < len(sample):
            # The usual error is that of rows without it already.
            continue
        without = sample.copy()
        without[:, Step.VALUES + column] = np.nan
        changes = np.nan_to_num((engine.peek(history, without)[:, 0] - whole) / np.where(spreads, spreads, np.inf))
        reliance[column] = changes @ changes / given
    return reliance


def in_label_units(target: Target, steps: Numbers, answers: Numbers) -> Numbers:
    centres, spreads = _units(target, steps).T
    return np.asarray(centres + spreads * answers).reshape(-1, 1)


@kernel
def _units(target: Target, steps: Numbers) -> Numbers:
    pairs = np.empty((len(steps), 2))
    for t in range(len(steps)):
        pairs[t, 0], pairs[t, 1] = units(target, steps[t, Step.LEVEL], steps[t, Step.SPREAD])
    return pairs
