"""Fits the members of a stack, and blends them by how they do on the rows that each has not seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.stacks import Grove, Writer
from livegraft.evolver.stacking.features import Features
from livegraft.evolver.stacking.nets import net_inputs, standardising, train_net
from livegraft.evolver.stacking.sample import Sample
from livegraft.evolver.stacking.trees import Booster, Growth

# Each class has trees of its own, which is too slow for more.
_MAX_TREE_OUTPUTS = 12
# A kind of member with a smaller share is not worth its time in serving.
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Plan:
    """The sizes of the members."""

    growth: Growth
    units: tuple[int, int]
    steps: int
    batch: int

    @classmethod
    def of(cls, sample: Sample, effort: float) -> "Plan":
        """More rows bear larger trees and wider networks. Effort buys smaller steps, and more of them."""
        rows, length = len(sample), min(effort, 16) ** 0.5
        depth, leaves = (4, 10) if rows < 5000 else (6, 24) if rows < 100_000 else (7, 48)
        growth = Growth(depth, leaves, min(0.07 / length, 0.3), max(round(500 * length / sample.outputs**0.5), 10))
        batch = 64 if rows < 5000 else 256
        steps = np.clip(30 * rows / batch, 400, 4000 + rows / 100) * length
        return cls(growth, (64, 32) if rows < 20_000 else (128, 64), max(int(steps), 16), batch)


class Stack(NamedTuple):
    writer: Writer
    # [held-out row, output], without the offsets.
    margins: Signals


def fit_stack(sample: Sample, plan: Plan) -> Stack | None:
    """None if no member gains anything."""
    features = Features(sample)
    if not features.for_nets:
        return None
    # [trees or nets, held-out row, output]
    margins, folds = np.zeros((2, len(sample.held_out), sample.outputs), np.float32), sample.folds[sample.held_out]
    groves = _grow(sample, features, plan, margins[0]) if sample.outputs <= _MAX_TREE_OUTPUTS else []
    inputs, nets = features.rows(features.for_nets), []
    features.release()
    scaling = standardising(inputs)
    net_inputs(inputs, scaling)
    for member in range(sample.members):
        layers, margins[1, folds == member] = train_net(sample, inputs, member, plan.units, plan.steps, plan.batch)
        nets.append(layers)
    shares, writer = _blend(sample, margins), features.writer
    for grove in groves if shares[0] else ():
        writer.trees(grove, features.for_trees, shares[0] / sample.members)
    if shares[1]:
        writer.soften(scaling, features.for_nets)
        for layers in nets:
            writer.net(layers, features.for_nets, shares[1] / sample.members)
    return Stack(writer, np.tensordot(shares, margins, 1).astype(np.float32)) if shares.any() else None


def _grow(sample: Sample, features: Features, plan: Plan, margins: Signals) -> list[Grove]:
    """Fills in the held-out margins."""
    booster, groves = Booster(sample, features.rows(features.for_trees)), []
    for member in range(sample.members):
        own, margins[sample.folds[sample.held_out] == member] = booster.grow(plan.growth, member)
        groves += own
    return groves


def _blend(sample: Sample, margins: Signals) -> Numbers:
    """The shares of trees and of nets with the least loss. They add up to one, as the readout sets the total."""
    shares = np.linspace(0, 1, round(1 / _LEAST_SHARE) + 1)
    tried = np.vstack([[0, 0], np.column_stack([shares, 1 - shares])]) * margins.any(axis=(1, 2))
    return np.asarray(min(tried, key=lambda each: sample.loss(np.tensordot(each, margins, 1), sample.held_out)))
