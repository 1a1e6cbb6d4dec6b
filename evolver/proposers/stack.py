"""Fits a `stack` to as much of the history as still applies. The window finds structure; this finds weights."""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.entries import Label
from livegraft.builder.families import Family
from livegraft.builder.kinds.stack import STACK
from livegraft.builder.kinds.stack_layout import MAX_OUTPUTS, NONE, Link
from livegraft.builder.scales import SATURATION
from livegraft.builder.spec import word
from livegraft.builder.weights import MAX_WEIGHTS, Weights
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.proposers.stacking.inputs import stack_inputs
from livegraft.evolver.proposers.stacking.members import fit_stack
from livegraft.evolver.proposers.stacking.sample import ALWAYS, Amount, Sample, effective_rows, generator
from livegraft.evolver.proposers.training import classes_seen, shortfall
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay, Rows

# With fewer labels, the window's own quick ensembles do as well. Where a label follows the one before, they do
# until the history is well beyond the window.
FEWEST_LABELS, FEWEST_IN_SERIES = 500, 32_768
# A fit is renewed when the labels have grown by this share, or by the second if the search has nothing else to do.
# Each renewal costs a whole fit. Past so many labels, the share is of those.
_GROWTH, _IDLE_GROWTH, _LONG_HISTORY = 0.4, 0.1, 1_000_000
# A member leaves out about this share of the rows. So a short history gets more members, and they cost no more.
_LEFT_OUT, _MOST_MEMBERS = 0.125, 5
# Where a class is rare, rows from before the window are held out too, until they are worth so many.
_FEWEST_JUDGES = 4000
# Ordered rows are left out in so many stretches for each member.
_STRETCHES = 2
# A label is taken for an amount from this skewness on.
_SKEWED = 1.0
# See `shortfall`.
_DOUBT = 0.5


class _Goal(NamedTuple):
    family: Family
    # As in a sample: targets, offsets and weights.
    arrays: tuple[Signals, Signals, Signals]
    # The margins that the stack starts from, and how its margins become its answers.
    starts: Signals
    link: Link


def is_stack_due(labels: int, last: int, misses: int, is_idle: bool) -> bool:
    """`last` is the count of labels at the last try, and `misses` how many tries in a row have found nothing."""
    growth = _IDLE_GROWTH if is_idle and not misses else _GROWTH * (1 + misses)
    return labels >= max(FEWEST_LABELS, last + growth * min(last, _LONG_HISTORY))


def fit_history(evidence: Evidence) -> list[Find]:
    window, is_series = evidence.best.replay.window, evidence.profile.has_momentum
    labels = min(window.labels_known, window.awaited_from - evidence.request.since)
    # A series without inputs has only its own past, which the smoothers and seasons cover at a tenth of the cost.
    if is_series and not window.scales.inputs:
        return []
    if window.history is None or labels < (FEWEST_IN_SERIES if is_series else FEWEST_LABELS):
        return []
    if classes_seen(evidence.best) > MAX_OUTPUTS:
        return []
    weights = _weights(replay := Replay(window.history()))
    # Counted from the first row of the round's window.
    rows = (replay.positions[replay.labelled] - (first := evidence.best.replay.positions.min())).astype(int)
    is_recent = rows >= 0
    if is_recent.sum() < FEWEST_LABELS or not weights.any() or not (inputs := stack_inputs(evidence, replay.window)):
        return []
    goal = _shortfall(replay, evidence) if is_series else _label(replay, evidence.profile.family, weights)
    folds = _folds(int(is_recent.sum()), goal, replay.scales.is_ordered)
    values, roles = replay.scalars_once(list(inputs)), [*inputs.values()]
    sample = Sample(goal.family, values, roles, *goal.arrays, folds, replay.scales.is_ordered)
    del replay
    if not sample.is_sound or not (stack := fit_stack(sample, evidence.request.effort)):
        return []
    held_out = np.full((rows.max() + 1, sample.outputs), NONE)
    held_out[rows[is_recent]] = stack.margins[is_recent[sample.held_out]] + goal.starts
    if len(numbers := stack.writer.finish(goal.link, goal.starts, int(first), held_out)) > MAX_WEIGHTS:
        return []
    stored = Weights.of(numbers)
    return [Find(" ".join([*inputs, word(STACK.name, len(inputs), sample.outputs, 1, stored.name)]), weights=stored)]


def _weights(replay: Replay) -> Signals:
    """Of the labels, one on average. A saturated label has lost its size, and has none."""
    own = replay.labels[:, Label.WEIGHT] * (
        np.abs(replay.truths) < SATURATION if not replay.scales.target.classes else 1
    )
    return np.asarray(own * (len(own) / (own.sum() + 1e-300)), np.float32)


def _shortfall(replay: Replay, evidence: Evidence) -> _Goal:
    """A series moves on, which the readout follows and a fit cannot. So the fit adds to the readout's answers."""
    offsets, targets, weights, unit = shortfall(Trial(replay, evidence.plain.subnets), evidence.profile, _DOUBT)
    return _Goal(evidence.profile.family, (targets, offsets, weights), np.zeros_like(offsets[0]), Link(unit=unit))


def _label(replay: Replay, family: Family, weights: Signals) -> _Goal:
    """The fit gives the whole answer, starting from the best constant."""
    targets, labels, target = family.targets(replay.truths), replay.labels[:, Label.VALUE], replay.scales.target
    if family.is_number:
        mean, zero = float(np.average(targets[:, 0], weights=weights)), -target.centre / (target.spread or 1)
        spread = float(np.average((targets[:, 0] - mean) ** 2, weights=weights)) ** 0.5 + 1e-30
        link, skewness = Link(False, spread, mean), np.average(((targets[:, 0] - mean) / spread) ** 3, weights=weights)
        if labels.min() >= 0 and not target.variation and skewness > _SKEWED and mean > zero:
            family, link, targets = Amount(0), Link(True, mean - zero, zero), targets.clip(zero)
        targets, starts = (targets - link.shift) / link.unit, np.zeros(1, np.float32)
    else:
        targets, link = targets[:, : int(labels.max()) + 1], Link()
        shares = (weights @ targets + 0.5) / (len(targets) + 1)
        starts = np.log(shares / (1 - shares) if family.takes_scalars else shares * len(shares)).astype(np.float32)
    return _Goal(family, (targets.astype(np.float32), np.tile(starts, (len(targets), 1)), weights), starts, link)


def _folds(recent: int, goal: _Goal, is_ordered: bool) -> Rows:
    """Each of the newest rows is kept from one member. Where rows are ordered, its neighbours are too."""
    folds = np.full(len(goal.arrays[0]), ALWAYS)
    worth = effective_rows(goal.family, goal.arrays[0]) / len(folds)
    count = int(min(max(recent, _FEWEST_JUDGES / (worth + 1e-9)), len(folds)))
    members = min(math.ceil(count / (_LEFT_OUT * len(folds))), _MOST_MEMBERS)
    if is_ordered:
        # The newest rows matter most, so some member must see each.
        members = max(members, 2)
        folds[-count:] = np.arange(count) * _STRETCHES * members // count % members
    else:
        folds[-count:] = generator(0, 3).permutation(count) % members
    return folds
