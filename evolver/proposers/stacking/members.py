"""Fits the members of a stack, and blends them by how they do on the rows that each has not seen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.kinds.stack_layout import Writer
from livegraft.evolver.proposers.stacking.effects import with_ids_found
from livegraft.evolver.proposers.stacking.features import Features, by_row, feature_sets
from livegraft.evolver.proposers.stacking.nets import Nets
from livegraft.evolver.proposers.stacking.sample import Sample
from livegraft.evolver.proposers.stacking.trees import MAX_TREE_OUTPUTS, Booster, Growth

# A kind of member with a smaller share is not worth its time in serving.
_LEAST_SHARE = 0.05


# A quick fit chooses between these: stumpy trees suit noisy labels, and deep ones suit sharp interactions.
_SHALLOW, _DEEP = Growth(depth=4, leaves=12, rate=0.25, most_trees=120), Growth(8, 64, 0.25, 120)
# Smaller steps fit better, and need more trees.
_RATE, _MOST_TREES = 0.07, 600


class Stack(NamedTuple):
    writer: Writer
    # [held-out row, output], without the offsets.
    margins: Signals


def fit_stack(sample: Sample, effort: float) -> Stack | None:
    """None if no member gains anything. Effort buys smaller steps, and more of them."""
    sets, length = [each for each in feature_sets(with_ids_found(sample)) if each.for_nets], min(effort, 16) ** 0.5
    if not sets:
        return None
    has_trees = sample.outputs <= MAX_TREE_OUTPUTS
    features, growth = _race(sample, sets) if has_trees else (sets[-1], _SHALLOW)
    del sets
    most = max(round(_MOST_TREES * length / sample.outputs**0.5), 10)
    growth = replace(growth, rate=min(_RATE / length, growth.rate), most_trees=most)
    # [trees or nets, held-out row, output]
    margins, folds = np.zeros((2, len(sample.held_out), sample.outputs), np.float32), sample.folds[sample.held_out]
    groves, nets = [], Nets(sample, length)
    for member in range(sample.members):
        values, own = features.of_member(member), folds == member
        if has_trees:
            grown, margins[0, own] = Booster(sample, by_row(values, features.for_trees)).grow(growth, member)
            groves += grown
        inputs = by_row(values, features.for_nets)
        del values
        margins[1, own] = nets.train(inputs, member)
        del inputs
    shares, writer = _blend(sample, margins), features.writer
    for grove in groves if shares[0] else ():
        writer.trees(grove, features.for_trees, shares[0] / sample.members)
    if shares[1]:
        writer.soften(nets.scaling, features.for_nets)
        for layers in nets.members:
            writer.net(layers, features.for_nets, shares[1] / sample.members)
    return Stack(writer, np.tensordot(shares, margins, 1).astype(np.float32)) if shares.any() else None


def _race(sample: Sample, sets: list[Features]) -> tuple[Features, Growth]:
    """Quick trees of the first member choose the size of a tree, and then the features."""
    unseen = sample.split(0)[1]
    # One set at a time, as each takes much memory.
    least, winner = np.inf, (sets[0], _SHALLOW)
    for features in sets:
        booster = Booster(sample, by_row(features.of_member(0), features.for_trees))
        for growth in (_SHALLOW, _DEEP) if features is sets[0] else winner[1:]:
            if (loss := sample.loss(booster.grow(growth, 0)[1], unseen)) < least:
                least, winner = loss, (features, growth)
        del booster
    return winner


def _blend(sample: Sample, margins: Signals) -> Numbers:
    """The shares of trees and of nets with the least loss. They add up to one, as the readout sets the total."""
    shares = np.linspace(0, 1, round(1 / _LEAST_SHARE) + 1)
    tried = np.vstack([[0, 0], np.column_stack([shares, 1 - shares])]) * margins.any(axis=(1, 2))
    return np.asarray(min(tried, key=lambda each: sample.loss(np.tensordot(each, margins, 1), sample.held_out)))
