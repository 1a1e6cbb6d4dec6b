"""Fits one candidate to a goal, in compiled code: its outputs' weights exactly, and its constants by a few steps.

The weights are solved for anew after each step (variable projection: Kaufman, 1975), and the steps are damped
(Marquardt, 1963). Slopes are differences of the interpreter's own outputs, so they pass through memory and cycles,
and no kind needs a derivative.
"""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers, Signals, inline, kernel, routine
from livegraft.builder.interpreter import CYCLE, INPUTS, OUTPUT, WIRES, run_columns
from livegraft.builder.kinds.contract import Frame

MAX_OUTPUTS, MAX_CONSTANTS = 16, 20
_COLUMNS = MAX_OUTPUTS + MAX_CONSTANTS
# A constant is a row: its place among the arguments, the signal of its module, and its bounds.
_PLACE, _SIGNAL, _LOW, _HIGH = range(4)
# Rows of the work area after the columns: what the best fit leaves, what the newest leaves, and two sums of outputs.
LEFT, _NEWEST, _BEFORE, _AFTER, _ROWS = range(_COLUMNS, _COLUMNS + 5)
WEIGHTS, _TRIED, _VALUES, _STEP, _PULLS, _SLOPES, _VECTORS = range(7)
_TERMS, _ALL, _FACTOR = range(3)
# What is left of a signal below this share of its squared length is rounding.
ROUNDING = 1e-10
# Keeps outputs that are nearly alike from getting huge weights of opposite sign, which the readout could not learn.
_RIDGE = 1e-6
# A slope's step, relative to its constant. Smaller would drown in the rounding of float32.
_NUDGE = 1e-3
_FIRST_DAMPING, _ATTEMPTS = 1e-3, 3
# Training ends when a step promises less than this share of the loss, or less than half of what is needed.
_SETTLED, _OPTIMISM = 1e-3, 2.0
# A module in a cycle runs a row at a time, and takes about this many times as long.
_CYCLE_WORK = 16


class Goal(NamedTuple):
    """Weighted so that half a squared length is in nats, and zero where a row is not scored."""

    # [signal of a vote, column]
    mix: Signals
    # Orthonormal rows: what is known already, and is taken out of each candidate.
    basis: Signals
    # What is to be explained.
    pull: Signals


class Work(NamedTuple):
    rows: Signals
    vectors: Numbers
    matrices: Numbers
    # For each signal: whether it has to be computed again.
    is_stale: Indexes
    # How many modules have been run.
    runs: Numbers

    @classmethod
    def of(cls, columns: int, signals: int) -> "Work":
        rows, vectors = np.zeros((_ROWS, columns), np.float32), np.zeros((_VECTORS, _COLUMNS))
        return cls(rows, vectors, np.zeros((3, _COLUMNS, _COLUMNS)), np.zeros(signals, np.int32), np.zeros(1))


@inline
def inner(first: Signals, second: Signals) -> np.float32:
    total = np.float32(0)
    for t in range(len(first)):
        total += first[t] * second[t]
    return total


@inline
def add_multiple(row: Signals, other: Signals, factor: np.float32) -> None:
    for t in range(len(row)):
        row[t] += factor * other[t]


@routine
def _exact_inner(first: Signals, second: Signals) -> float:
    total = 0.0
    for t in range(len(first)):
        total += np.float64(first[t]) * np.float64(second[t])
    return total


@routine
def _scale(row: Signals, other: Signals, factor: np.float32) -> None:
    for t in range(len(row)):
        row[t] = factor * other[t] if factor else 0


@routine
def _add_output(row: Signals, activations: Signals, signal: int, mix: Signals, factor: np.float32) -> None:
    for part in range(len(mix)):
        values, weights = activations[signal + part], mix[part]
        for t in range(len(row)):
            row[t] += factor * values[t] * weights[t]


@routine
def _keep_novel(row: Signals, basis: Signals) -> None:
    least = ROUNDING * inner(row, row)
    for index in range(len(basis)):
        add_multiple(row, basis[index], -inner(row, basis[index]))
    if not least < inner(row, row) < np.inf:
        _scale(row, row, np.float32(0))


@routine
def _gram(rows: Signals, count: int, target: Signals, gram: Numbers, pulls: Numbers) -> None:
    for row in range(count):
        pulls[row] = _exact_inner(rows[row], target)
        for column in range(row + 1):
            gram[row, column] = _exact_inner(rows[row], rows[column])


@routine
def _solve(gram: Numbers, pulls: Numbers, count: int, undamped: int, damping: float, work: Work, out: Numbers) -> None:
    """By Cholesky's factors. Each diagonal is raised by a share of itself, so no column's units matter."""
    factor = work.matrices[_FACTOR]
    for row in range(count):
        for column in range(row + 1):
            total = gram[row, column]
            for index in range(column):
                total -= factor[row, index] * factor[column, index]
            if column < row:
                factor[row, column] = total / factor[column, column]
            else:
                total += gram[row, row] * (_RIDGE if row < undamped else damping)
                factor[row, row] = math.sqrt(total) if total > 0 else 1e30
        total = pulls[row]
        for index in range(row):
            total -= factor[row, index] * out[index]
        out[row] = total / factor[row, row]
    for row in range(count - 1, -1, -1):
        for index in range(row + 1, count):
            out[row] -= factor[index, row] * out[index]
        out[row] /= factor[row, row]


@routine
def _run(frame: Frame, modules: Indexes, work: Work) -> None:
    """From a blank state: the modules that are stale or read a stale signal."""
    for stream in range(len(frame.state)):
        _scale(frame.state[stream], frame.state[stream], np.float32(0))
    _scale(frame.tables, frame.tables, np.float32(0))
    index, is_stale = 0, work.is_stale
    while index < len(modules):
        end, is_due = index + max(modules[index, CYCLE], 1), 0
        for row in range(index, end):
            is_due |= is_stale[modules[row, OUTPUT]]
            for wire in range(modules[row, INPUTS]):
                is_due |= is_stale[frame.wires[modules[row, WIRES] + wire]]
        if is_due:
            run_columns(frame, modules[index:end])
            work.runs[0] += (end - index) * (_CYCLE_WORK if modules[index, CYCLE] else 1)
            for row in range(index, end):
                # A carry has no output, and gives 0 for it: that is a source, and is never stale.
                is_stale[modules[row, OUTPUT]] = modules[row, OUTPUT] > 0
        index = end
    for row in range(len(modules)):
        is_stale[modules[row, OUTPUT]] = 0


@routine
def _weigh(activations: Signals, outputs: Indexes, goal: Goal, work: Work) -> float:
    """The best weights of the outputs as they are. Returns the squared length of what they leave."""
    rows, weights, count = work.rows, work.vectors[_TRIED], len(outputs)
    for index in range(count):
        _scale(rows[index], rows[index], np.float32(0))
        _add_output(rows[index], activations, outputs[index], goal.mix, np.float32(1))
        _keep_novel(rows[index], goal.basis)
    _gram(rows, count, goal.pull, work.matrices[_TERMS], work.vectors[_PULLS])
    _solve(work.matrices[_TERMS], work.vectors[_PULLS], count, count, 0.0, work, weights)
    _scale(rows[_NEWEST], goal.pull, np.float32(1))
    for index in range(count):
        add_multiple(rows[_NEWEST], rows[index], np.float32(-weights[index]))
    return _exact_inner(rows[_NEWEST], rows[_NEWEST])


@routine
def _accept(frame: Frame, constants: Numbers, work: Work) -> None:
    _scale(work.rows[LEFT], work.rows[_NEWEST], np.float32(1))
    for index in range(MAX_OUTPUTS):
        work.vectors[WEIGHTS, index] = work.vectors[_TRIED, index]
    for index in range(len(constants)):
        work.vectors[_VALUES, index] = frame.args[int(constants[index, _PLACE])]


@routine
def _slopes(frame: Frame, modules: Indexes, outputs: Indexes, constants: Numbers, goal: Goal, work: Work) -> None:
    """Each constant is nudged in turn and stays so, which saves undoing its effect on the modules after it."""
    rows, nudge = work.rows, 1.0
    for index in range(-1, len(constants)):
        if index >= 0:
            place = int(constants[index, _PLACE])
            nudge = _NUDGE * (abs(frame.args[place]) + 0.1)
            nudge = -nudge if frame.args[place] + nudge > constants[index, _HIGH] else nudge
            frame.args[place] += nudge
            work.is_stale[int(constants[index, _SIGNAL])] = 1
            _run(frame, modules, work)
        _scale(rows[_AFTER], rows[_AFTER], np.float32(0))
        for output in range(len(outputs)):
            weight = np.float32(work.vectors[WEIGHTS, output])
            _add_output(rows[_AFTER], frame.activations, outputs[output], goal.mix, weight)
        if index >= 0:
            slope = rows[len(outputs) + index]
            _scale(slope, rows[_AFTER], np.float32(1))
            add_multiple(slope, rows[_BEFORE], np.float32(-1))
            # A constant that changes nothing still moves the sum by its rounding.
            is_real = inner(slope, slope) > 1e-12 * inner(rows[_AFTER], rows[_AFTER])
            _scale(slope, slope, np.float32(1 / nudge if is_real else 0))
            _keep_novel(slope, goal.basis)
        _scale(rows[_BEFORE], rows[_AFTER], np.float32(1))
    _gram(rows, len(outputs) + len(constants), rows[LEFT], work.matrices[_ALL], work.vectors[_SLOPES])


@routine
def _plan(terms: int, count: int, damping: float, work: Work) -> float:
    """A step. Returns how much of the loss it promises to remove."""
    step, slopes, promise = work.vectors[_STEP], work.vectors[_SLOPES], 0.0
    _solve(work.matrices[_ALL], slopes, count, terms, damping, work, step)
    for index in range(count):
        promise += step[index] * slopes[index]
    return promise


@routine
def _move(frame: Frame, constants: Numbers, terms: int, work: Work) -> None:
    for index in range(len(constants)):
        value = work.vectors[_VALUES, index] + work.vectors[_STEP, terms + index]
        frame.args[int(constants[index, _PLACE])] = max(constants[index, _LOW], min(constants[index, _HIGH], value))
        work.is_stale[int(constants[index, _SIGNAL])] = 1


@kernel
def fit(
    frame: Frame, modules: Indexes, outputs: Indexes, constants: Numbers, goal: Goal, work: Work, steps: int, bar: float
) -> float:
    """Returns the loss, a squared length. It gives up once it cannot hope to get that below `bar`.

    The best constants are left in the frame, and the WEIGHTS and what is LEFT in the work area.
    """
    for row in range(len(modules)):
        work.is_stale[modules[row, OUTPUT]] = modules[row, OUTPUT] > 0
    _run(frame, modules, work)
    loss, damping, terms = _weigh(frame.activations, outputs, goal, work), _FIRST_DAMPING, len(outputs)
    _accept(frame, constants, work)
    for _ in range(steps if len(constants) else 0):
        _slopes(frame, modules, outputs, constants, goal, work)
        promise, before = _plan(terms, terms + len(constants), _RIDGE, work), loss
        if not (promise > _SETTLED * loss and loss - _OPTIMISM * promise < bar):
            break
        for _ in range(_ATTEMPTS):
            _plan(terms, terms + len(constants), damping, work)
            _move(frame, constants, terms, work)
            _run(frame, modules, work)
            tried = _weigh(frame.activations, outputs, goal, work)
            if tried < loss:
                loss, damping = tried, max(damping / 8, _RIDGE)
                _accept(frame, constants, work)
                break
            damping *= 16
        if loss > before * (1 - _SETTLED):
            break
    for index in range(len(constants)):
        frame.args[int(constants[index, _PLACE])] = work.vectors[_VALUES, index]
    return loss
