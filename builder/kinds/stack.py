"""The `stack` module: tables of ids, boosted trees and networks, fitted together to a model's whole history.

`stack_layout.py` lays out its weights. They hold an answer for each of the newest rows that were fitted, given by
members that never saw the row. So a replay of those rows shows an honest error, and costs almost nothing.

A feature, a margin or a unit is a line of the work area: one number, or one for each column of a block.
"""

import math

import numpy as np

from livegraft.builder.compiled import Signals, inline, routine
from livegraft.builder.kinds.contract import MAX_UNITS, Frame, Kind, Module, Shape, vote_width, whole
from livegraft.builder.kinds.ensembles import (
    TOTALS,
    WORK,
    run_layer,
    run_layer_block,
    walk_trees,
    walk_trees_block,
    work_area,
)
from livegraft.builder.kinds.stack_layout import (
    MAX_FEATURES,
    MAX_OUTPUTS,
    MIXER,
    NONE,
    POSITION_UNIT,
    SOFT_LIMIT,
    TAG_BITS,
    Grove,
    Header,
    Link,
    Operation,
    Writer,
    check,
)
from livegraft.builder.vectors import WIDTH
from livegraft.builder.weights import Weights

# The arguments are: inputs, outputs, whether positions are those of the fitted model, and the weights.
_KNOWS_ROWS, _WEIGHTS = 2, 3
# A walk of trees leaves its sum in the line before.
_MARGINS = TOTALS + 1
_LIMIT = np.float32(1e4)


@inline
def _tamed(value: np.float32) -> np.float32:
    """Also makes a number of NaN."""
    return value if abs(value) < _LIMIT else _LIMIT if value > 0 else -_LIMIT


@routine
def _look_up(stage: Signals, area: Signals, width: int) -> None:
    first, cells, bits, keys = int(stage[0]), int(stage[1]), int(stage[2]), int(stage[3])
    starts = 4 + 2 * keys
    entries = starts + (1 << bits) + 1
    for column in range(width):
        code = MIXER
        for key in range(keys):
            value = np.floor(area[int(stage[4 + 2 * key]) * width + column] * stage[5 + 2 * key])
            code = (code ^ np.uint64(np.int64(value if abs(value) < 1e18 else 0))) * MIXER
            code ^= code >> np.uint64(29)
        code *= MIXER
        bucket, tag = starts + np.int64(code >> np.uint64(64 - bits)), np.int64(code) & ((1 << TAG_BITS) - 1)
        found = 0
        for entry in range(int(stage[bucket]), int(stage[bucket + 1])):
            if stage[entries + entry * (cells + 1)] == tag:
                found = entries + entry * (cells + 1) + 1
        for cell in range(cells):
            area[(first + cell) * width + column] = stage[found + cell] if found else 0


@routine
def _combine(stage: Signals, area: Signals, width: int, is_sum: bool) -> None:
    for column in range(width):
        total = np.float32(0)
        for index in range(len(stage) - 1 if is_sum else int(stage[3])):
            if is_sum:
                total += area[int(stage[index + 1]) * width + column]
            else:
                total += area[int(stage[1] + index) * width + column] * area[int(stage[2] + index) * width + column]
        area[int(stage[0]) * width + column] = total


@inline
def _add_lines(lines: Signals, added: Signals, count: int) -> None:
    for index in range(count):
        lines[index] += added[index]


@routine
def _trees(stage: Signals, area: Signals, width: int) -> None:
    totals = area[TOTALS * width :]
    if width == 1:
        walk_trees(stage[2:], int(stage[1]), 1, area)
    else:
        for column in range(WIDTH):
            totals[column] = 0
        walk_trees_block(stage[2:], int(stage[1]), 1, area)
    _add_lines(area[(_MARGINS + int(stage[0])) * width :], totals, width)


@routine
def _soften(stage: Signals, area: Signals, width: int) -> None:
    for feature in range(len(stage) // 2):
        line, centre, gain = area[feature * width :], stage[2 * feature], stage[2 * feature + 1]
        for column in range(width):
            value = _tamed((line[column] - centre) * gain)
            line[column] = value / np.sqrt(np.float32(1) + value * value * np.float32(SOFT_LIMIT**-2))


@routine
def _net(stage: Signals, area: Signals, width: int, features: int, outputs: int) -> None:
    weights, values, inputs = stage[2:], area, features
    for depth in range(3):
        units, results = int(stage[depth]) if depth < 2 else outputs, area[(WORK + depth % 2 * MAX_UNITS) * width :]
        if width == 1:
            run_layer(weights, inputs, units, values, results)
        else:
            run_layer_block(weights, inputs, units, values, results)
        for index in range(units * width if depth < 2 else 0):
            results[index] = max(results[index], np.float32(0))
        weights, values, inputs = weights[(inputs + 1) * units :], results, units
    _add_lines(area[_MARGINS * width :], values, outputs * width)


@routine
def _run(weights: Signals, area: Signals, width: int, outputs: int) -> None:
    for index in range(outputs * width):
        area[_MARGINS * width + index] = weights[Header.WIDTH + index // width]
    at, end = Header.WIDTH + (1 + int(weights[Header.HELD_OUT])) * outputs, int(weights[Header.LENGTH])
    while at < end:
        operation, stage = weights[at], weights[at + 2 : at + int(weights[at + 1])]
        if operation == Operation.LOOK_UP:
            _look_up(stage, area, width)
        elif operation <= Operation.MULTIPLY:
            _combine(stage, area, width, operation == Operation.SUM)
        elif operation == Operation.TREES:
            _trees(stage, area, width)
        elif operation == Operation.SOFTEN:
            _soften(stage, area, width)
        else:
            _net(stage, area, width, int(weights[Header.FEATURES]), outputs)
        at += len(stage) + 2


@inline
def _held_out(f: Frame, m: Module, weights: Signals, t: int) -> int:
    """Where a column's held-out margins are among the weights; 0 if it has none."""
    row = f.positions[t] - (np.float64(weights[Header.FIRST_HIGH]) * POSITION_UNIT + weights[Header.FIRST_LOW])
    if not (f.args[m.args + _KNOWS_ROWS] and 0 <= row < weights[Header.HELD_OUT]):
        return 0
    at = Header.WIDTH + (1 + int(row)) * int(m.arg1)
    return at if weights[at] < NONE else 0


@routine
def _answer(f: Frame, m: Module, t: int, columns: np.int64) -> None:
    """`columns` is no literal, for each of which numba would compile all of this again."""
    width = int(columns)
    weights, outputs, area = f.args[m.args + _WEIGHTS :], int(m.arg1), work_area(f, m, t, width)
    is_needed = False
    for column in range(width):
        is_needed |= not _held_out(f, m, weights, t + column)
    if is_needed:
        _run(weights, area, width, outputs)
    for column in range(width):
        at = _held_out(f, m, weights, t + column)
        for label in range(vote_width(f)):
            answer = np.float32(0)
            if label < outputs:
                margin = _tamed(weights[at + label] if at else area[(_MARGINS + label) * width + column])
                mean = math.exp(min(margin, np.float32(20))) if weights[Header.IS_EXPONENTIAL] else margin
                answer = _tamed(mean * weights[Header.UNIT] + weights[Header.SHIFT])
            f.activations[m.output + label, t + column] = answer


@inline
def _step(f: Frame, m: Module, t: int) -> None:
    _answer(f, m, t, np.int64(1))


@inline
def _block(f: Frame, m: Module, t: int) -> bool:
    _answer(f, m, t, np.int64(WIDTH))
    return True


def _shape(inputs: float, outputs: float, knows_rows: float, weights: Signals) -> Shape:
    inputs = whole(inputs, "the number of inputs", 1, MAX_FEATURES)
    whole(knows_rows, "whether it knows the rows", 0, 1)
    check(weights, inputs, whole(outputs, "the outputs", 1, MAX_OUTPUTS))
    return Shape(inputs)


def _example() -> Weights:
    writer = Writer(2)
    writer.trees(Grove(0, 1, np.array([[1, 0.5, -1, 2]], np.float32)), range(2), 1.0)
    return Weights.of(writer.finish(Link(), np.zeros(1, np.float32), 10, np.ones((5, 1), np.float32)))


_EXAMPLE = _example()
STACK = Kind(
    "stack",
    _shape,
    _step,
    "trees and networks fitted to the whole history, over {all}",
    (2, 1, 1, _EXAMPLE.name),
    block=_block,
    votes=True,
    is_fitted=True,
    is_stored=True,
)
KINDS = (STACK,)
