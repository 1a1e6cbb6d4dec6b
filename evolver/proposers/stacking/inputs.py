"""The specs that a stack reads: the columns, the calendar, what evolution has found, and a series' recent past."""

import math

import numpy as np

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.entries import Step
from livegraft.builder.kinds.stack import STACK
from livegraft.builder.spec import parse, word
from livegraft.builder.subnet import Subnet
from livegraft.evolver.proposers.find import Evidence
from livegraft.evolver.proposers.stacking.effects import FEW_VALUES
from livegraft.evolver.proposers.stacking.sample import Role
from livegraft.evolver.proposers.training import ensemble_inputs, visits
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Window

# The rest of a stack's features is left for what it makes of the ids.
_MAX_INPUTS, _MAX_EVOLVED = 320, 32
_SMALL_SPEC = 2000
# Whole numbers with more distinct values than this share of the rows have too few rows each to be ids.
_MOST_DISTINCT = 0.8


def stack_inputs(evidence: Evidence, history: Window) -> dict[str, Role]:
    profile, plain, inputs = evidence.profile, evidence.plain, _columns(history)
    if profile.has_streams:
        inputs["stream"] = Role.CATEGORY
    found = zip(plain.subnets, plain.network.outputs, strict=True)
    evolved = [each.spec for each, outputs in found if len(outputs) == 1 and each.origin != "base"]
    # A feature leaves the network once a stack holds it, and would otherwise be lost to the next.
    evolved += [spec for subnet in evidence.best.subnets for spec in _built_inputs(subnet)]
    specs = profile.calendar + profile.waves + visits(plain, profile)
    specs += [*dict.fromkeys(filter(_is_fixed, evolved))][:_MAX_EVOLVED]
    if profile.has_momentum:
        specs += filter(_is_fixed, ensemble_inputs(plain, profile))
    inputs |= {spec: Role.NUMBER for spec in specs if spec not in profile.numbers}
    if len(inputs) > _MAX_INPUTS:
        numbers = [spec for spec, role in inputs.items() if role == Role.NUMBER]
        ranks = dict(zip(numbers, _relevance(evidence.best, numbers).tolist(), strict=True))
        kept = sorted(inputs, key=lambda spec: -ranks.get(spec, 1 if inputs[spec] == Role.CATEGORY else 0))
        inputs = {spec: inputs[spec] for spec in kept[:_MAX_INPUTS]}
    return inputs


def _is_fixed(spec: str) -> bool:
    """A module that learns would know more labels in the history's replay than it will when it serves."""
    kinds = (token.kind for token in parse(spec) if token.kind)
    return len(spec) < _SMALL_SPEC and not any(kind.learn or kind.votes for kind in kinds)


def _built_inputs(subnet: Subnet) -> list[str]:
    """Of a stack: those that are more than a source."""
    phrases: list[list[str]] = []
    for token in subnet.tokens[:-1] if subnet.fitted_kind == STACK.name else ():
        if token.shape.outputs > 1:
            return []
        split = len(phrases) - token.shape.inputs
        phrases[split:] = [[*(text for phrase in phrases[split:] for text in phrase), token.text]]
    return [" ".join(phrase) for phrase in phrases if len(phrase) > 1]


def _columns(window: Window) -> dict[str, Role]:
    """Numbers are read in units of their own, so that a rescaling does not move them under the trees."""
    inputs = {}
    for column, values in zip(window.scales.columns, window.steps[:, Step.VALUES :].T, strict=False):
        known = values[~np.isnan(values)]
        if column.name not in window.scales.inputs or not len(known):
            continue
        if column.is_category:
            inputs[word("key", column.name)] = Role.CATEGORY
            continue
        if len(known) < len(values):
            inputs[word("missing", column.name)] = Role.NUMBER
        if known.min() < known.max():
            size = np.quantile(np.abs(known[known != 0]), 0.99)
            inputs[word("raw", column.name, 2.0 ** max(math.floor(math.log2(size)) - 2, -900))] = Role.NUMBER
            if (known == known.round()).all() and FEW_VALUES < len(np.unique(known)) < _MOST_DISTINCT * len(known):
                inputs[word("key", column.name)] = Role.WHOLE
    return inputs


def _relevance(trial: Trial, specs: list[str]) -> Numbers:
    """The strongest correlation of each, or of its distance from its mean, with the label or one of its classes."""
    values = _standardised(trial.replay.scalars(specs))
    targets = _standardised(trial.family.targets(trial.replay.truths).T).T
    return np.asarray(np.abs(np.hstack([values @ targets, _standardised(np.abs(values)) @ targets])).max(axis=1))


def _standardised(rows: Numbers | Signals) -> Numbers:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30))
