"""Networks of two rectified layers, on inputs that no wild value can throw far."""

import itertools

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.stacks import softened
from livegraft.evolver.proposers.adam import Adam
from livegraft.evolver.stacking.sample import Sample

_RATE, _DECAY, _CHECKS = 0.006, 0.1, 8


def standardising(features: Signals) -> Signals:
    """[centre or gain, feature], for [row, feature]. A few wild values change neither."""
    some = features[:: len(features) // 20_000 + 1].astype(np.float64)
    tamed = np.clip(some, *np.quantile(some, [0.02, 0.98], axis=0))
    spreads = np.where(np.ptp(tamed, axis=0) > 0, tamed.std(axis=0), np.ptp(some, axis=0) / 2)
    is_flag = ((some == 0) | (some == 1)).all(axis=0)
    gains = np.where(is_flag, 1.5, (spreads > 1e-20) / np.maximum(spreads, 1e-20))
    return np.array([tamed.mean(axis=0), gains], np.float32)


def net_inputs(features: Signals, scaling: Signals) -> None:
    """In place."""
    for start in range(0, len(features), 4096):
        features[start : start + 4096] = softened((features[start : start + 4096] - scaling[0]) * scaling[1])


def train_net(
    sample: Sample, inputs: Signals, member: int, units: tuple[int, int], steps: int, batch: int
) -> tuple[list[Signals], Signals]:
    """The layers, [bias and then each input, unit], when their loss on unseen rows was lowest; and those margins."""
    random, (seen, unseen) = np.random.default_rng(member), sample.split(member)
    widths = inputs.shape[1], *units, sample.outputs
    adam = Adam([(below + 1, above) for below, above in itertools.pairwise(widths)], steps, _RATE, _DECAY)
    for layer in adam.weights[:-1]:
        layer[1:] = random.normal(0, len(layer) ** -0.5, layer[1:].shape)
    order = np.concatenate([random.permutation(seen) for _ in range(steps * batch // len(seen) + 1)])
    judged, least = inputs[unseen], np.inf
    best = [layer.copy() for layer in adam.weights], np.zeros((len(unseen), sample.outputs), np.float32)
    for part in np.array_split(order[: steps * batch].reshape(steps, batch), _CHECKS):
        for rows in part:
            *below, margins = _forward(adam.weights, np.asarray(inputs.take(rows, axis=0)))
            means = sample.family.mean(margins + sample.offsets.take(rows, axis=0))
            errors = (means - sample.targets.take(rows, axis=0)) * sample.weights[rows, None]
            for index in (2, 1, 0):
                np.matmul(np.ones(batch, np.float32), errors, out=adam.gradients[index][0])
                np.matmul(below[index].T, errors, out=adam.gradients[index][1:])
                if index:
                    errors = np.dot(errors, adam.weights[index][1:].T)
                    errors *= below[index] > 0
            adam.step()
        margins = _forward(adam.weights, judged)[-1]
        if (loss := sample.loss(margins, unseen)) < least:
            best, least = ([layer.copy() for layer in adam.weights], margins), loss
    return best


def _forward(layers: list[Signals], inputs: Signals) -> list[Signals]:
    """The input of each layer, and the margins."""
    values = [inputs]
    for layer in layers:
        values.append(values[-1] @ layer[1:])
        values[-1] += layer[0]
        if layer is not layers[-1]:
            np.maximum(values[-1], 0, out=values[-1])
    return values
