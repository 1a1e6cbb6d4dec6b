"""Trains an ensemble of perceptrons, all members at once."""

import itertools

import numpy as np

from livegraft.builder.compiled import Numbers, Signals, kernel
from livegraft.builder.kinds.ensembles import MEMBERS
from livegraft.builder.kinds.layers import squash, squash_slope
from livegraft.builder.spec import rounded
from livegraft.evolver.proposers.adam import Adam
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.proposers.training import TrainingSet, ensemble_inputs, training_set
from livegraft.evolver.window import Rows

# Units of the two hidden layers; many classes need more.
_UNITS, _UNITS_FOR_MANY, _MANY = (32, 16), (64, 32), 8
_BATCH, _EPOCHS, _MIN_STEPS, _MAX_STEPS = 96, 40, 300, 1500
_RATE, _DECAY, _DOUBT = 0.01, 0.4, 0.1
_CHECKS, _EMPHASIS = 6, 1.0


def fit_perceptron(evidence: Evidence) -> list[Find]:
    plain, profile = evidence.plain, evidence.profile
    training = training_set(
        plain, profile, ensemble_inputs(plain, profile) + profile.waves, _DOUBT if profile.family.is_number else 0.5
    )
    if training is None:
        return []
    centres, spreads = training.values.mean(axis=0), training.values.std(axis=0)
    gains = np.where(spreads > 1e-5, 1 / np.maximum(spreads, 1e-5), 0).astype(np.float32)
    steps = int(
        np.clip(_EPOCHS * len(training.values) // _BATCH, _MIN_STEPS, _MAX_STEPS) * min(evidence.request.effort, 8)
    )
    layers = _train(training, (training.values - centres) * gains, max(steps, _CHECKS), evidence.random)
    if layers is None:
        return []
    # The standardising of the inputs, and the unit of the output, go into the weights.
    first = layers[0].astype(np.float64)
    first[:, 1:] = np.reshape(rounded(first[:, 1:] * gains[:, None]), first[:, 1:].shape)
    first[:, 0] -= centres @ first[:, 1:]
    parts = first, layers[1], layers[2] * training.unit
    weights = np.concatenate([part.reshape(MEMBERS, -1) for part in parts], axis=1)
    return [
        Find(training.spec("perceptron", training.inputs, layers[0].shape[2], layers[1].shape[2], *rounded(weights)))
    ]


def _train(training: TrainingSet, values: Signals, steps: int, random: np.random.Generator) -> list[Signals] | None:
    """The layers, [member, bias and then each input, unit], when their loss on unseen labels was lowest."""
    outputs = training.truths.shape[1]
    widths = values.shape[1], *(_UNITS if outputs < _MANY else _UNITS_FOR_MANY), outputs
    adam = Adam([(MEMBERS, below + 1, above) for below, above in itertools.pairwise(widths)], steps, _RATE, _DECAY)
    for layer in adam.weights[:-1]:
        layer[:] = random.normal(0, layer.shape[1] ** -0.5, layer.shape)
    values = np.column_stack([np.ones(len(values), np.float32), values])
    seen = [np.flatnonzero((training.folds != member) & (training.weights > 0)) for member in range(MEMBERS)]
    if not all(map(len, seen)):
        return None
    # Rows with large errors are drawn more often and weigh less, which steadies the gradient.
    sizes = np.abs(training.truths - training.family.mean(training.offsets)).sum(axis=1, dtype=np.float64)
    chances = (1 + _EMPHASIS * sizes / (sizes.mean() + 1e-9)) / (1 + _EMPHASIS)
    weights = (training.weights / chances).astype(np.float32)
    draws = (random.permutation(_evenly(rows, chances[rows], steps * _BATCH)) for rows in seen)
    batches: Rows = np.stack([rows.reshape(steps, _BATCH) for rows in draws], axis=1)
    best, least = None, training.loss(training.family.mean(training.offsets))
    for part in np.array_split(batches, _CHECKS):
        for rows in part:
            below, slopes, margins = _forward(adam.weights, np.asarray(values.take(rows, axis=0)))
            answers = training.family.mean(margins + training.offsets.take(rows, axis=0))
            errors = (answers - training.truths.take(rows, axis=0)) * weights.take(rows)[:, :, None]
            for index in (2, 1, 0):
                np.matmul(below[index].swapaxes(1, 2), errors, out=adam.gradients[index])
                if index:
                    errors = (errors @ adam.weights[index][:, 1:].swapaxes(1, 2)) * slopes[index - 1]
            adam.step()
        loss = _unseen_loss(training, adam.weights, values)
        if loss < least:
            best, least = [layer.copy() for layer in adam.weights], loss
    return best


def _evenly(rows: Rows, chances: Numbers, count: int) -> Rows:
    """`count` rows, each as often as its chance says."""
    return np.repeat(rows, np.diff(np.round(np.append(0, chances).cumsum() * count / chances.sum())).astype(int))


def _forward(layers: list[Signals], values: Signals) -> tuple[list[Signals], list[Signals], Signals]:
    """The input of each layer, the slopes of the hidden ones, and the output."""
    below, slopes = [values], []
    for layer in layers[:-1]:
        slopes.append(below[-1] @ layer)
        below.append(_activate(slopes[-1]))
    return below, slopes, below[-1] @ layers[-1]


def _unseen_loss(training: TrainingSet, layers: list[Signals], values: Signals) -> float:
    """At full or part weight, whichever is better: the readout will find that."""
    outputs = np.empty_like(training.offsets)
    for member in range(MEMBERS):
        rows = training.folds == member
        outputs[rows] = _forward([layer[member, None] for layer in layers], values[None, rows])[2][0]
    return min(training.loss(training.family.mean(training.offsets + share * outputs)) for share in (1, 0.6, 0.3))


@kernel
def _activate(sums: Signals) -> Signals:
    """A one for the bias, and then the units' outputs. The sums are replaced by their slopes."""
    members, rows, units = sums.shape
    flat, squashed = sums.ravel(), np.empty(sums.size, np.float32)
    for cell in range(len(flat)):
        squashed[cell], flat[cell] = squash(flat[cell]), squash_slope(flat[cell])
    outputs = np.ones((members * rows, units + 1), np.float32)
    for row in range(members * rows):
        own, line = squashed[row * units :], outputs[row, 1:]
        for unit in range(units):
            line[unit] = own[unit]
    return outputs.reshape(members, rows, units + 1)
