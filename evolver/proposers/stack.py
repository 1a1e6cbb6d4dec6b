"""Fits a `stack` to as much of the history as still applies. The window finds structure; this finds weights."""

import math

import numpy as np

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.entries import Label, Step
from livegraft.builder.families import Family
from livegraft.builder.scales import SATURATION
from livegraft.builder.spec import parse, word
from livegraft.builder.stacks import MAX_OUTPUTS, NONE
from livegraft.builder.weights import MAX_WEIGHTS, Weights
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.proposers.training import classes_seen, ensemble_inputs, training_set
from livegraft.evolver.stacking.effects import FEW_VALUES
from livegraft.evolver.stacking.members import Plan, fit_stack
from livegraft.evolver.stacking.sample import ALWAYS, Amount, Role, Sample
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay, Rows, Window

# With fewer labels, the window's own small ensembles do as well.
FEWEST_LABELS = 1000
# The rest of a stack's features is left for what it makes of the ids.
_MAX_INPUTS = 320
# A member leaves out about this share of the rows. So a short history gets more members, and they cost no more.
_LEFT_OUT, _MOST_MEMBERS = 0.125, 5
# A label is taken for an amount from this skewness on.
_SKEWED = 1.0
# See `training_set`.
_DOUBT = 0.5
_SMALL_SPEC = 2000

Inputs = dict[str, Role]


def fit_history(evidence: Evidence) -> list[Find]:
    window, request = evidence.best.replay.window, evidence.request
    if (
        window.history is None
        or len(evidence.best.answers) < FEWEST_LABELS
        or classes_seen(evidence.best) > MAX_OUTPUTS
    ):
        return []
    replay, weights = _labelled(*window.history())
    positions, first = replay.positions[replay.labelled], evidence.best.replay.positions.min()
    if (positions >= first).sum() < FEWEST_LABELS:
        return []
    inputs = _inputs(evidence, replay)
    if not inputs:
        return []
    sample, starts, link = _sample(evidence, replay, inputs, weights, positions >= first)
    del replay
    if not (stack := fit_stack(sample, Plan.of(sample, request.effort))):
        return []
    places = (positions[sample.held_out] - first).astype(int)
    held_out = np.full((places.max() + 1, sample.outputs), NONE)
    held_out[places] = stack.margins + starts
    numbers = stack.writer.finish(link, starts, int(first), held_out)
    if len(numbers) > MAX_WEIGHTS:
        return []
    stored = Weights.of(numbers)
    return [Find(" ".join([*inputs, word("stack", len(inputs), sample.outputs, 1, stored.name)]), weights=stored)]


def _labelled(window: Window, weights: Numbers) -> tuple[Replay, Signals]:
    """With the weight of each label, which is one on average."""
    replay = Replay(window)
    own = weights[replay.labelled] * (np.abs(replay.truths) < SATURATION if not window.scales.target.classes else 1)
    return replay, (own / (own.mean() + 1e-300)).astype(np.float32)


def _inputs(evidence: Evidence, replay: Replay) -> Inputs:
    """The columns, the calendar, and what evolution has found. In a stream, the recent past too."""
    profile, plain, inputs = evidence.profile, evidence.plain, _columns(replay.window)
    inputs |= dict.fromkeys(profile.calendar + profile.waves, Role.NUMBER)
    if profile.has_streams:
        inputs["stream"] = Role.CATEGORY
    found = zip(plain.subnets, plain.network.outputs, strict=True)
    specs = [each.spec for each, outputs in found if len(outputs) == 1 and _is_input(each.spec)]
    if profile.is_ordered:
        specs += [spec for spec in ensemble_inputs(plain, profile) if _is_input(spec)]
    inputs |= {spec: Role.NUMBER for spec in specs if spec not in profile.numbers}
    if len(inputs) > _MAX_INPUTS:
        numbers = [spec for spec, role in inputs.items() if role == Role.NUMBER]
        ranks = dict(zip(numbers, _relevance(evidence.best, numbers).tolist(), strict=True))
        kept = sorted(inputs, key=lambda spec: -ranks.get(spec, 1 if inputs[spec] == Role.CATEGORY else 0))
        inputs = {spec: inputs[spec] for spec in kept[:_MAX_INPUTS]}
    return inputs


def _is_input(spec: str) -> bool:
    """A module that learns has seen more labels in this replay than it will have when it serves."""
    return len(spec) < _SMALL_SPEC and not any(
        token.kind and (token.kind.learn or token.kind.is_stored) for token in parse(spec)
    )


def _columns(window: Window) -> Inputs:
    """Numbers are read in units of their own, so that a rescaling does not move them under the trees."""
    inputs: Inputs = {}
    for column, values in zip(window.scales.columns, window.steps[:, Step.VALUES :].T, strict=False):
        known = values[~np.isnan(values)]
        if column.name not in window.scales.inputs or not len(known):
            continue
        if len(known) < len(values) and not column.is_category:
            inputs[word("missing", column.name)] = Role.NUMBER
        if column.is_category:
            inputs[word("key", column.name)] = Role.CATEGORY
        elif np.ptp(known):
            size = np.quantile(np.abs(known[known != 0]), 0.99)
            inputs[word("raw", column.name, 2.0 ** max(math.floor(math.log2(size)) - 4, -900))] = Role.NUMBER
            if (known == known.round()).all() and FEW_VALUES < len(np.unique(known)) < 0.8 * len(known):
                inputs[word("key", column.name)] = Role.WHOLE
    return inputs


def _relevance(trial: Trial, specs: list[str]) -> Numbers:
    """The strongest correlation of each, or of its size, with the label or one of its classes."""
    values, targets = trial.replay.scalars(specs), trial.family.targets(trial.replay.truths)

    def standardised(rows: Numbers | Signals) -> Numbers:
        centred = rows - rows.mean(axis=1, keepdims=True)
        return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30))

    both = standardised(values), standardised(np.abs(standardised(values)))
    return np.asarray(np.max([np.abs(each @ standardised(targets.T).T).max(axis=1) for each in both], axis=0))


def _sample(
    evidence: Evidence, replay: Replay, inputs: Inputs, weights: Signals, is_recent: Rows
) -> tuple[Sample, Signals, tuple[bool, float, float]]:
    """With the margins that the stack starts from, and how its margins become its answers."""
    family, values = evidence.profile.family, replay.scalars(list(inputs))
    if evidence.profile.is_ordered:
        # A stream moves on, which the readout follows and a fit cannot. So the fit adds to the readout's answers.
        training = training_set(Trial(replay, evidence.plain.subnets), evidence.profile, ["last"], _DOUBT)
        assert training
        targets, offsets, weights = training.truths, training.offsets, weights * training.weights
        starts, link = np.zeros(targets.shape[1], np.float32), (False, training.unit, 0.0)
    else:
        family, targets, starts, link = _whole_label(family, replay, weights)
        offsets = np.tile(starts, (len(targets), 1))
    folds = _folds(is_recent, evidence.profile.is_ordered)
    sample = Sample(family, values, list(inputs.values()), targets, offsets, weights, folds, replay.scales.is_ordered)
    return sample, starts, link


def _whole_label(
    family: Family, replay: Replay, weights: Signals
) -> tuple[Family, Signals, Signals, tuple[bool, float, float]]:
    """The family to fit, its targets, the best constant margins, and the link."""
    targets, labels, target = family.targets(replay.truths), replay.labels[:, Label.VALUE], replay.scales.target
    if not family.is_number:
        targets = targets[:, : int(labels.max()) + 1]
        shares = (weights @ targets + 0.5) / (len(targets) + 1)
        starts = np.log(shares / (1 - shares) if family.takes_scalars else shares)
        return (
            family,
            targets.astype(np.float32),
            (starts - starts.mean() * (len(starts) > 1)).astype(np.float32),
            (False, 1, 0),
        )
    mean = float(np.average(targets[:, 0], weights=weights))
    spread = float(np.average((targets[:, 0] - mean) ** 2, weights=weights)) ** 0.5 + 1e-30
    standard, zero = (targets - mean) / spread, -target.centre / (target.spread or 1)
    start = np.zeros(1, np.float32)
    if labels.min() >= 0 and not target.variation and np.average(standard[:, 0] ** 3, weights=weights) > _SKEWED:
        return (
            Amount(0),
            ((targets - zero) / (mean - zero)).clip(0).astype(np.float32),
            start,
            (True, mean - zero, zero),
        )
    return family, standard.astype(np.float32), start, (False, spread, mean)


def _folds(is_recent: Rows, is_ordered: bool) -> Rows:
    """Each of the window's rows is kept from one member. In a stream, its neighbours are too."""
    count, folds = int(is_recent.sum()), np.full(len(is_recent), ALWAYS)
    if is_ordered:
        folds[is_recent] = np.arange(count) * 6 // count % 3
    else:
        members = min(math.ceil(count / (_LEFT_OUT * len(folds))), _MOST_MEMBERS)
        folds[is_recent] = np.random.default_rng(0).permutation(count) % members
    return folds
