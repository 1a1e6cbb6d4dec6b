"""Fits a `stack` to as much of the history as still applies. The window finds structure; this finds weights."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.entries import Label
from livegraft.builder.kinds.stack import STACK
from livegraft.builder.scales import SATURATION
from livegraft.builder.spec import word
from livegraft.builder.stacks import MAX_OUTPUTS, NONE, Link
from livegraft.builder.weights import MAX_WEIGHTS, Weights
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.proposers.training import classes_seen, shortfall
from livegraft.evolver.stacking.inputs import stack_inputs
from livegraft.evolver.stacking.members import Plan, fit_stack
from livegraft.evolver.stacking.sample import ALWAYS, Amount, Sample
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay, Rows, Window

# With fewer labels, the window's own quick ensembles do as well. Where a label follows the one before, they do
# until the history is well beyond the window.
FEWEST_LABELS, FEWEST_IN_SERIES = 500, 32_768
# A fit is renewed when the labels have grown by this share, or by the second if the search has nothing else to do.
# Each renewal costs a whole fit. Past so many labels, the share is of those.
_GROWTH, _IDLE_GROWTH, _LONG_HISTORY = 0.4, 0.1, 1_000_000
# A member leaves out about this share of the rows. So a short history gets more members, and they cost no more.
_LEFT_OUT, _MOST_MEMBERS = 0.125, 5
# Ordered rows are left out in so many stretches for each member.
_STRETCHES = 2
# A label is taken for an amount from this skewness on.
_SKEWED = 1.0
# See `shortfall`.
_DOUBT = 0.5


def is_stack_due(labels: int, last: int, misses: int, is_idle: bool) -> bool:
    """`last` is the count of labels at the last try, and `misses` how many tries in a row have found nothing."""
    growth = _IDLE_GROWTH if is_idle and not misses else _GROWTH * (1 + misses)
    return labels >= max(FEWEST_LABELS, last + growth * min(last, _LONG_HISTORY))


def fit_history(evidence: Evidence) -> list[Find]:
    window, is_series = evidence.best.replay.window, evidence.profile.has_momentum
    fewest = FEWEST_IN_SERIES if is_series else FEWEST_LABELS
    is_enough = min(window.labels_known, window.awaited_from - evidence.request.since) >= fewest
    if window.history is None or not is_enough or classes_seen(evidence.best) > MAX_OUTPUTS:
        return []
    replay, weights = _labelled(*window.history())
    rows = (replay.positions[replay.labelled] - (first := evidence.best.replay.positions.min())).astype(int)
    if (rows >= 0).sum() < FEWEST_LABELS or not weights.any() or not (inputs := stack_inputs(evidence, replay.window)):
        return []
    is_ordered = evidence.profile.is_ordered
    folds = _folds(rows >= 0, is_ordered)
    blank, values = np.empty((0, 1), np.float32), replay.scalars(list(inputs))
    sample = Sample(evidence.profile.family, values, [*inputs.values()], blank, blank, weights, folds, is_ordered)
    sample, link = _for_shortfall(sample, replay, evidence) if is_series else _for_label(sample, replay)
    del replay
    if not (stack := fit_stack(sample, Plan.of(sample, evidence.request.effort))):
        return []
    starts = sample.offsets[0] * (not is_series)
    held_out = np.full((rows.max() + 1, sample.outputs), NONE)
    held_out[rows[sample.held_out]] = stack.margins + starts
    if len(numbers := stack.writer.finish(link, starts, int(first), held_out)) > MAX_WEIGHTS:
        return []
    stored = Weights.of(numbers)
    return [Find(" ".join([*inputs, word(STACK.name, len(inputs), sample.outputs, 1, stored.name)]), weights=stored)]


def _labelled(window: Window, weights: Numbers) -> tuple[Replay, Signals]:
    """With the weight of each label, which is one on average. A saturated label has lost its size, and has none."""
    replay = Replay(window)
    own = weights[replay.labelled] * (np.abs(replay.truths) < SATURATION if not window.scales.target.classes else 1)
    return replay, (own * (len(own) / (own.sum() + 1e-300))).astype(np.float32)


def _for_shortfall(sample: Sample, replay: Replay, evidence: Evidence) -> tuple[Sample, Link]:
    """A series moves on, which the readout follows and a fit cannot. So the fit adds to the readout's answers."""
    offsets, targets, weights, unit = shortfall(Trial(replay, evidence.plain.subnets), evidence.profile, _DOUBT)
    return replace(sample, targets=targets, offsets=offsets, weights=sample.weights * weights), Link(unit=unit)


def _for_label(sample: Sample, replay: Replay) -> tuple[Sample, Link]:
    """The offsets are the best constant."""
    family, weights, target = sample.family, sample.weights, replay.scales.target
    targets, labels, link = family.targets(replay.truths), replay.labels[:, Label.VALUE], Link()
    if family.is_number:
        mean, zero = float(np.average(targets[:, 0], weights=weights)), -target.centre / (target.spread or 1)
        spread = float(np.average((targets[:, 0] - mean) ** 2, weights=weights)) ** 0.5 + 1e-30
        skewness = np.average(((targets[:, 0] - mean) / spread) ** 3, weights=weights)
        if labels.min() >= 0 and not target.variation and skewness > _SKEWED:
            family, link = Amount(0), Link(True, mean - zero, zero)
            targets = targets.clip(zero)
        else:
            link = Link(unit=spread, shift=mean)
        targets, starts = (targets - link.shift) / link.unit, np.zeros(1)
    else:
        targets = targets[:, : int(labels.max()) + 1]
        shares = (weights @ targets + 0.5) / (len(targets) + 1)
        starts = np.log(shares / (1 - shares) if family.takes_scalars else shares * len(shares))
    offsets = np.tile(starts.astype(np.float32), (len(targets), 1))
    return replace(sample, family=family, targets=targets.astype(np.float32), offsets=offsets), link


def _folds(is_recent: NDArray[np.bool_], is_ordered: bool) -> Rows:
    """Each of the window's rows is kept from one member. Where rows are ordered, its neighbours are too."""
    count, folds = int(is_recent.sum()), np.full(len(is_recent), ALWAYS)
    members = min(math.ceil(count / (_LEFT_OUT * len(folds))), _MOST_MEMBERS)
    if is_ordered:
        # The newest rows matter most, so some member must see each.
        members = max(members, 2)
        folds[is_recent] = np.arange(count) * _STRETCHES * members // count % members
    else:
        folds[is_recent] = np.random.default_rng(0).permutation(count) % members
    return folds
