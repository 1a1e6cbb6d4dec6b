"""Networks of two rectified layers, on inputs that no wild value can throw far."""

import itertools

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.kinds.stack_layout import softened
from livegraft.evolver.proposers.adam import Adam
from livegraft.evolver.proposers.stacking.sample import Sample, generator
from livegraft.evolver.window import Rows

# A strong decay matters most: with a tenth of it, networks overfitted each table that was tried.
_RATE, _DECAY = 0.012, 1.0
# Passes over the rows, the fewest steps, and the steps past which they grow only slowly with the rows.
_EPOCHS, _FEWEST_STEPS, _MANY_STEPS = 30, 400, 3000
# Rows that bear the larger batch, and the wider layers.
_SOME_ROWS, _MANY_ROWS = 5000, 30_000
_CHECKS, _CHUNK = 8, 4096


class Nets:
    def __init__(self, sample: Sample, length: float) -> None:
        """`length` multiplies the steps."""
        self._sample, rows = sample, sample.effective_rows
        self._batch, self._units = 64 if len(sample) < _SOME_ROWS else 256, (64, 32) if rows < _MANY_ROWS else (128, 64)
        steps = np.clip(_EPOCHS * len(sample) / self._batch, _FEWEST_STEPS, _MANY_STEPS + rows / 64)
        self._steps = max(int(steps * length), _CHECKS)
        # [centre or gain, feature], which all members share.
        self.scaling = np.empty((2, 0), np.float32)
        # Each one's layers, [bias and then each input, unit].
        self.members: list[list[Signals]] = []

    def train(self, inputs: Signals, member: int) -> Signals:
        """Adds a member as it was when its loss on unseen rows was lowest, and returns its margins there.

        It overwrites the inputs, which are [row, feature].
        """
        sample, random, (seen, unseen) = self._sample, generator(member, 1), self._sample.split(member)
        self.scaling = self.scaling if self.members else _standardising(inputs)
        for part in np.split(inputs, range(_CHUNK, len(inputs), _CHUNK)):
            part[:] = softened((part - self.scaling[0]) * self.scaling[1])
        widths, count = (inputs.shape[1], *self._units, sample.outputs), self._steps * self._batch
        adam = Adam([(below + 1, above) for below, above in itertools.pairwise(widths)], self._steps, _RATE, _DECAY)
        for layer in adam.weights[:-1]:
            layer[1:] = random.normal(0, len(layer) ** -0.5, layer[1:].shape)
        order = np.concatenate([random.permutation(seen) for _ in range(count // len(seen) + 1)])[:count]
        judged, checks = inputs[unseen], []
        for part in np.array_split(order.reshape(self._steps, -1), _CHECKS):
            for rows in part:
                self._step(adam, inputs, rows)
            checks.append(([layer.copy() for layer in adam.weights], _forward(adam.weights, judged)[-1]))
        layers, margins = min(checks, key=lambda check: sample.loss(check[1], unseen))
        self.members.append(layers)
        return margins

    def _step(self, adam: Adam, inputs: Signals, rows: Rows) -> None:
        sample = self._sample
        *below, margins = _forward(adam.weights, np.asarray(inputs.take(rows, axis=0)))
        means = sample.family.mean(margins + sample.offsets.take(rows, axis=0))
        errors = (means - sample.targets.take(rows, axis=0)) * sample.weights[rows, None]
        for index in (2, 1, 0):
            np.matmul(np.ones(len(rows), np.float32), errors, out=adam.gradients[index][0])
            np.matmul(below[index].T, errors, out=adam.gradients[index][1:])
            if index:
                errors = np.dot(errors, adam.weights[index][1:].T)
                errors *= below[index] > 0
        adam.step()


def _standardising(features: Signals) -> Signals:
    """A few wild values change neither a centre nor a gain."""
    some = features[:: len(features) // 20_000 + 1].astype(np.float64)
    tamed = np.clip(some, *np.quantile(some, [0.02, 0.98], axis=0))
    spreads = np.where(np.ptp(tamed, axis=0) > 0, tamed.std(axis=0), np.ptp(some, axis=0) / 2)
    is_flag = ((some == 0) | (some == 1)).all(axis=0)
    gains = np.where(is_flag, 1.5, (spreads > 1e-11) / np.maximum(spreads, 1e-11))
    return np.array([tamed.mean(axis=0), gains], np.float32)


def _forward(layers: list[Signals], inputs: Signals) -> list[Signals]:
    """The input of each layer, and the margins."""
    values = [inputs]
    for layer in layers:
        values.append(values[-1] @ layer[1:])
        values[-1] += layer[0]
        if layer is not layers[-1]:
            np.maximum(values[-1], 0, out=values[-1])
    return values
