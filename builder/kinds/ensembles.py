"""Ensembles of boosted trees or perceptrons, fitted to the errors on a window of rows.

The window is cut into blocks, and each of three members is fitted without every third one. A row inside the
window is answered by the member that never saw it, so a replay shows an honest error. Others get the mean.

The arguments start with: inputs, outputs, the window's first position, its length, the length of a block.
"""

from collections.abc import Callable

import numpy as np

from livegraft.builder.compiled import Signals, inline, routine, view
from livegraft.builder.errors import SpecError
from livegraft.builder.kinds.contract import (
    MAX_INPUTS,
    MAX_UNITS,
    Frame,
    Kind,
    Module,
    Shape,
    counted,
    limited,
    vote_width,
    whole,
)
from livegraft.builder.kinds.layers import squash
from livegraft.builder.vectors import WIDTH, Vector, add_product, load, repeat, store, where_above

MEMBERS = 3
MAX_DEPTH = 8
_START, _LENGTH, _BLOCK, _HEADER = 2, 3, 4, 5
# Rows of the work area, after the inputs. A row holds one number, or a vector with one for each column of a block.
TOTALS, WORK = MAX_INPUTS, MAX_INPUTS + MAX_UNITS
# In signals. A vector that straddles two lines takes twice as long to load.
_CACHE_LINE = 16
# The lowest levels of a tree that are taken in one go.
_BOUGH = 3

Steps = Callable[[Frame, Module, int], None]


@inline
def _members(f: Frame, m: Module, t: int) -> tuple[int, int]:
    offset = f.positions[t] - f.args[m.args + _START]
    if not 0 <= offset < f.args[m.args + _LENGTH]:
        return 0, MEMBERS
    member = int(offset) // int(f.args[m.args + _BLOCK]) % MEMBERS
    return member, member + 1


@inline
def _is_one_block(f: Frame, m: Module, t: int) -> bool:
    """Whether the same members answer WIDTH columns."""
    members, is_one = _members(f, m, t), True
    for column in range(t + 1, t + WIDTH):
        is_one &= _members(f, m, column) == members
    return is_one


@view
def work_area(f: Frame, m: Module, t: int, width: int) -> Signals:
    """The work area, with the inputs of `width` columns and totals of zero."""
    area = f.scratch[-(np.int64(f.scratch.ctypes.data) // 4) % _CACHE_LINE :]
    for index in range(m.inputs):
        signal = f.activations[f.wires[m.wires + index]]
        if width == 1:
            area[index] = signal[t]
        else:
            store(area, index * WIDTH, load(signal, t))
    totals = area[TOTALS * width :]
    for index in range(int(m.arg1) * width):
        totals[index] = 0
    return area


@inline
def _vote(f: Frame, m: Module, t: int, width: int, area: Signals, scale: float) -> None:
    for label in range(vote_width(f)):
        votes, totals = f.activations[m.output + label, t:], area[(TOTALS + label) * width :]
        for column in range(width):
            votes[column] = limited(totals[column] * scale) if label < m.arg1 else 0


@routine
def walk_trees(trees: Signals, depth: int, outputs: int, area: Signals) -> None:
    """Adds up one row's leaves. The trees go down level by level, so that no step waits for the one before."""
    nodes = (1 << depth) - 1
    size = 2 * nodes + (nodes + 1) * outputs
    count, places = len(trees) // size, area[WORK:].view(np.uint32)
    one, two = np.uint64(1), np.uint64(2)  # unsigned indexes need no test for wrapping around
    for tree in range(count):
        places[tree] = 0
    for _ in range(depth):
        for tree in range(count):
            node = two * places[tree]
            split = np.uint64(tree * size) + node
            places[tree] = node + one + np.uint64(area[np.uint32(trees[split])] > trees[split + one])
    for output in range(outputs):
        total = np.float32(0)
        for tree in range(count):
            total += trees[np.uint64(tree * size + 2 * nodes + (places[tree] - nodes) * outputs + output)]
        area[TOTALS + output] = total


@inline
def _choose(tree: Signals, node: int, area: Signals, left: Vector, right: Vector) -> Vector:
    place, threshold = np.int32(tree[np.uint64(2 * node)]), tree[np.uint64(2 * node + 1)]
    return where_above(load(area, int(place) * WIDTH), repeat(threshold), right, left)


def _branch(height: int) -> Callable[[Signals, int, Signals, Signals, int], Vector]:
    """What a node gives that is so many levels above the leaves. It is unrolled, and so stays in registers."""

    def leaf(tree: Signals, node: int, area: Signals, leaves: Signals, nodes: int) -> Vector:
        return repeat(leaves[np.uint64(node - nodes)])

    if not height:
        return inline(leaf)
    below = _branch(height - 1)

    def branch(tree: Signals, node: int, area: Signals, leaves: Signals, nodes: int) -> Vector:
        left, right = below(tree, 2 * node + 1, area, leaves, nodes), below(tree, 2 * node + 2, area, leaves, nodes)
        return _choose(tree, node, area, left, right)

    return inline(branch)


_leaf, _bough = _branch(0), _branch(_BOUGH)


@routine
def walk_trees_block(trees: Signals, depth: int, outputs: int, area: Signals) -> None:
    """The rows part ways, so every node is asked, from the bottom up. Each passes on what its branch would give."""
    nodes = (1 << depth) - 1
    size, lowest = 2 * nodes + (nodes + 1) * outputs, nodes >> _BOUGH if depth >= _BOUGH else nodes
    places, work = area[WORK * WIDTH :], area[(WORK + MAX_UNITS) * WIDTH :]
    for leaf in range(nodes + 1):
        places[leaf] = leaf * outputs
    for root in range(0, len(trees), size):
        tree = trees[root:]
        leaves = tree[2 * nodes :]
        # A single output is passed on itself. With more, it is the place of the leaf.
        passed = leaves if outputs == 1 else places
        for node in range(lowest, 2 * lowest + 1):
            if depth >= _BOUGH:
                store(work, node * WIDTH, _bough(tree, node, area, passed, nodes))
            else:
                store(work, node * WIDTH, _leaf(tree, node, area, passed, nodes))
        for node in range(lowest - 1, -1, -1):
            left, right = load(work, (2 * node + 1) * WIDTH), load(work, (2 * node + 2) * WIDTH)
            store(work, node * WIDTH, _choose(tree, node, area, left, right))
        if outputs == 1:
            store(area, TOTALS * WIDTH, add_product(load(area, TOTALS * WIDTH), load(work, 0), repeat(1)))
            continue
        for output in range(outputs):
            totals, values = area[(TOTALS + output) * WIDTH :], leaves[output:]
            for column in range(WIDTH):
                totals[column] += values[np.uint32(work[column])]


def _forest(width: int, walk: Callable[[Signals, int, int, Signals], None]) -> Steps:
    """Then: trees a member, depth, the unit of the leaves. A tree is complete: an input and a threshold for
    each node, breadth first, and then each leaf's outputs."""

    def steps(f: Frame, m: Module, t: int) -> None:
        area, outputs, own = work_area(f, m, t, width), int(m.arg1), f.args[m.args + _HEADER :]
        trees, depth, unit = int(own[0]), int(own[1]), own[2]
        size = trees * ((2 + outputs << depth) - 2)
        first, last = _members(f, m, t)
        walk(own[3 + first * size : 3 + last * size], depth, outputs, area)
        _vote(f, m, t, width, area, unit / (last - first))

    return inline(steps)


@routine
def run_layer(weights: Signals, inputs: int, units: int, values: Signals, results: Signals) -> None:
    """A row of biases, and a row of weights for each input. It reads and writes up to a whole vector of units."""
    for unit in range(0, units, WIDTH):
        sums = load(weights, unit)
        for index in range(inputs):
            sums = add_product(sums, load(weights, (index + 1) * units + unit), repeat(values[index]))
        store(results, unit, sums)


@routine
def run_layer_block(weights: Signals, inputs: int, units: int, values: Signals, results: Signals) -> None:
    """Two units at a time, as each sum waits for the one before; more would not fit AVX2. It may run one over."""
    for unit in range(0, units, 2):
        row = weights[unit:]
        a, b = repeat(row[0]), repeat(row[1])
        for index in range(inputs):
            value, at = load(values, index * WIDTH), np.uint64((index + 1) * units)
            a, b = add_product(a, repeat(row[at]), value), add_product(b, repeat(row[at + np.uint64(1)]), value)
        store(results, unit * WIDTH, a)
        store(results, (unit + 1) * WIDTH, b)


@routine
def _squash_all(values: Signals) -> None:
    for index in range(len(values)):
        values[index] = squash(values[index])


def _perceptron(width: int, layer: Callable[[Signals, int, int, Signals, Signals], None]) -> Steps:
    """Then: the units of two hidden layers, and each member's three layers."""

    def steps(f: Frame, m: Module, t: int) -> None:
        area, outputs, own = work_area(f, m, t, width), int(m.arg1), f.args[m.args + _HEADER :]
        wide, narrow = int(own[0]), int(own[1])
        totals, lower, upper = area[TOTALS * width :], area[WORK * width :], area[(WORK + MAX_UNITS) * width :]
        second = (m.inputs + 1) * wide
        third = second + (wide + 1) * narrow
        first, last = _members(f, m, t)
        for member in range(first, last):
            weights = own[2 + member * (third + (narrow + 1) * outputs) :]
            layer(weights, m.inputs, wide, area, lower)
            _squash_all(lower[: wide * width])
            layer(weights[second:], wide, narrow, lower, upper)
            _squash_all(upper[: narrow * width])
            layer(weights[third:], narrow, outputs, upper, lower)
            for index in range(outputs * width):
                totals[index] += lower[index]
        _vote(f, m, t, width, area, 1 / (last - first))

    return inline(steps)


def _in_blocks(steps: Steps) -> Callable[[Frame, Module, int], bool]:
    def block(f: Frame, m: Module, t: int) -> bool:
        if not _is_one_block(f, m, t):
            return False
        steps(f, m, t)
        return True

    return inline(block)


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
        _forest(1, walk_trees),
        "boosted trees over {all}",
        (2, 1, 10, 30, 5, 1, 1, 0.1, 0, 0.5, -3, 4, 1, 0, 2, -1, 0, -0.5, 1, 5),
        block=_in_blocks(_forest(WIDTH, walk_trees_block)),
        votes=True,
        is_fitted=True,
    ),
    Kind(
        "perceptron",
        _perceptron_shape,
        _perceptron(1, run_layer),
        "a trained two-layer network over {all}",
        (1, 1, 10, 30, 5, 1, 1, 0, 1, 0.1, 1, 0, 1, 0.2, -1, 0, 2, 0.5, 1, 0, 0.5, 0.3, -1, 0, 2),
        block=_in_blocks(_perceptron(WIDTH, run_layer_block)),
        votes=True,
        is_fitted=True,
    ),
)
