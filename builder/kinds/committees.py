"""Committees of boosted trees or perceptrons, fitted to the errors on a window of rows.

The window is cut into blocks, and each of three members is fitted without every third one. A row inside the
window is answered by the member that never saw it, so a replay shows an honest error. Others get the mean.

The arguments start with: inputs, outputs, the window's first position, its length, the length of a block.
"""

import numpy as np

from builder.compiled import Signals, inline, view
from builder.errors import SpecError
from builder.kinds.contract import (
    MAX_INPUTS,
    MAX_UNITS,
    Frame,
    Kind,
    Module,
    Shape,
    counted,
    gather,
    limited,
    vote_width,
    whole,
)
from builder.kinds.layers import squash

MEMBERS = 3
MAX_DEPTH = 8
_START, _LENGTH, _BLOCK, _HEADER = 2, 3, 4, 5


@inline
def _members(f: Frame, m: Module, t: int) -> tuple[int, int]:
    offset = f.positions[t] - f.args[m.args + _START]
    if not 0 <= offset < f.args[m.args + _LENGTH]:
        return 0, MEMBERS
    member = int(offset) // int(f.args[m.args + _BLOCK]) % MEMBERS
    return member, member + 1


@view
def _zeros(f: Frame, start: int, count: int) -> Signals:
    part = f.scratch[start : start + count]
    for index in range(count):
        part[index] = 0
    return part


@inline
def _vote(f: Frame, m: Module, t: int, totals: Signals, scale: float) -> None:
    for label in range(vote_width(f)):
        f.tape[m.output + label, t] = limited(totals[label] * scale) if label < len(totals) else 0


@inline
def _forest(f: Frame, m: Module, t: int) -> None:
    """Then: trees a member, depth, the unit of the leaves. A tree is complete: an input and a threshold for
    each node, breadth first, and then each leaf's outputs."""
    values, outputs = gather(f, m, t), int(m.arg1)
    trees, depth = int(f.args[m.args + _HEADER]), int(f.args[m.args + _HEADER + 1])
    nodes = (1 << depth) - 1
    size = 2 * nodes + (nodes + 1) * outputs
    first, last = _members(f, m, t)
    totals, weights = _zeros(f, MAX_INPUTS, outputs), f.args[m.args + _HEADER + 3 :]
    one, two = np.uint64(1), np.uint64(2)  # unsigned indexes need no test for wrapping around
    for tree in range(first * trees, last * trees):
        root, node = np.uint64(tree * size), np.uint64(0)
        for _ in range(depth):
            split = root + two * node
            node = two * node + one + np.uint64(values[np.uint32(weights[split])] > weights[split + one])
        leaf = root + np.uint64(2 * nodes + (np.int64(node) - nodes) * outputs)
        for output in range(outputs):
            totals[output] += weights[leaf + np.uint64(output)]
    _vote(f, m, t, totals, f.args[m.args + _HEADER + 2] / (last - first))


@inline
def _layer(weights: Signals, start: int, values: Signals, results: Signals) -> int:
    """Adds a row of biases, and a row of weights for each value. Returns where they end."""
    units, inputs = len(results), len(values)
    biases, rows = weights[start:], weights[start + units :]
    for unit in range(units):
        results[unit] += biases[unit]
    # Four rows at a time, because each sum has to wait for the one before it.
    for index in range(0, inputs - 3, 4):
        a, b, c, d = (
            rows[index * units :],
            rows[(index + 1) * units :],
            rows[(index + 2) * units :],
            rows[(index + 3) * units :],
        )
        p, q, r, s = values[index], values[index + 1], values[index + 2], values[index + 3]
        for unit in range(units):
            results[unit] += a[unit] * p + b[unit] * q + c[unit] * r + d[unit] * s
    for index in range(inputs - inputs % 4, inputs):
        row, value = rows[index * units :], values[index]
        for unit in range(units):
            results[unit] += row[unit] * value
    return start + (inputs + 1) * units


@inline
def _perceptron(f: Frame, m: Module, t: int) -> None:
    """Then: the units of two hidden layers, and each member's three layers."""
    values, outputs = gather(f, m, t), int(m.arg1)
    wide, narrow = int(f.args[m.args + _HEADER]), int(f.args[m.args + _HEADER + 1])
    first, last = _members(f, m, t)
    totals = _zeros(f, MAX_INPUTS, outputs)
    start = m.args + _HEADER + 2 + first * ((m.inputs + 1) * wide + (wide + 1) * narrow + (narrow + 1) * outputs)
    for _ in range(first, last):
        below = values
        for layer in range(2):
            hidden = _zeros(f, MAX_INPUTS + (layer + 1) * MAX_UNITS, narrow if layer else wide)
            start = _layer(f.args, start, below, hidden)
            for unit in range(len(hidden)):
                hidden[unit] = squash(hidden[unit])
            below = hidden
        start = _layer(f.args, start, below, totals)
    _vote(f, m, t, totals, 1 / (last - first))


def _sizes(inputs: float, outputs: float, block: float) -> tuple[int, int]:
    whole(block, "the length of a block", 1, 1 << 24)
    return whole(inputs, "the number of inputs", 1, MAX_INPUTS), whole(outputs, "the outputs", 1, MAX_UNITS)


def _forest_shape(
    inputs: float,
    outputs: float,
    start: float,
    length: float,
    block: float,
    trees: float,
    depth: float,
    unit: float,
    *rest: float,
) -> Shape:
    inputs, outputs = _sizes(inputs, outputs, block)
    nodes = (1 << whole(depth, "the depth", 1, MAX_DEPTH)) - 1
    size = 2 * nodes + (nodes + 1) * outputs
    counted(rest, MEMBERS * whole(trees, "the number of trees", 1, 1000) * size)
    if not np.isin(np.reshape(rest, (-1, size))[:, : 2 * nodes : 2], np.arange(inputs)).all():
        raise SpecError(f"a node must read an input from 0 to {inputs - 1}")
    return Shape(inputs)


def _perceptron_shape(
    inputs: float,
    outputs: float,
    start: float,
    length: float,
    block: float,
    wide: float,
    narrow: float,
    *weights: float,
) -> Shape:
    inputs, outputs = _sizes(inputs, outputs, block)
    wide, narrow = (whole(units, "the number of units", 1, MAX_UNITS) for units in (wide, narrow))
    counted(weights, MEMBERS * ((inputs + 1) * wide + (wide + 1) * narrow + (narrow + 1) * outputs))
    return Shape(inputs)


KINDS = (
    Kind(
        "forest",
        _forest_shape,
        _forest,
        "boosted trees over {all}",
        (2, 1, 10, 30, 5, 1, 1, 0.1, 0, 0.5, -3, 4, 1, 0, 2, -1, 0, -0.5, 1, 5),
        votes=True,
        is_fitted=True,
    ),
    Kind(
        "perceptron",
        _perceptron_shape,
        _perceptron,
        "a trained two-layer network over {all}",
        (1, 1, 10, 30, 5, 1, 1, 0, 1, 0.1, 1, 0, 1, 0.2, -1, 0, 2, 0.5, 1, 0, 0.5, 0.3, -1, 0, 2),
        votes=True,
        is_fitted=True,
    ),
)
