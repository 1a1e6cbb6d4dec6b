"""Gradient descent for the proposers that train weights (Kingma and Ba, 2015; decay as Loshchilov and Hutter)."""

import math

import numpy as np

from livegraft.builder.compiled import Signals, kernel


class Adam:
    def __init__(self, shapes: list[tuple[int, ...]], steps: int, rate: float, decay: float) -> None:
        """`weights` and `gradients` have an array of each shape. The rate falls to zero over the steps."""
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        self._cells = np.zeros((4, ends[-1]), np.float32)
        self.weights, self.gradients = (
            [part.reshape(shape) for part, shape in zip(np.split(row, ends[:-1]), shapes, strict=True)]
            for row in self._cells[:2]
        )
        self._steps, self._rate, self._decay, self._taken = steps, rate, decay, 0

    def step(self) -> None:
        self._taken += 1
        rate = self._rate * min(self._taken / 20, 1) * (1 + math.cos(math.pi * self._taken / self._steps)) / 2
        _step(self._cells, rate * math.sqrt(1 - 0.99**self._taken), 1 - rate * self._decay)


@kernel
def _step(cells: Signals, rate: float, kept: float) -> None:
    weights, gradients, means, squares = cells[0], cells[1], cells[2], cells[3]
    for index in range(len(weights)):
        means[index] += np.float32(0.1) * (gradients[index] - means[index])
        squares[index] += np.float32(0.01) * (gradients[index] * gradients[index] - squares[index])
        change = means[index] / (np.sqrt(squares[index]) + np.float32(1e-6))
        weights[index] = weights[index] * np.float32(kept) - np.float32(rate) * change
