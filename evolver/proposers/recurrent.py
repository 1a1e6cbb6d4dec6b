"""Trains a gated layer by truncated backpropagation through time (Williams and Peng, 1990).

The window is cut into strands that are stepped side by side. A strand starts from the state in which the one
before it ended an epoch earlier, so the state can remember further back than the gradient reaches.
"""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, Signals, inline, kernel
from livegraft.builder.kinds.layers import LINEAR, squash, squash_slope
from livegraft.builder.spec import rounded, word
from livegraft.evolver.profile import Profile
from livegraft.evolver.proposers.adam import Adam
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.trial import Trial, held_back_from

UNITS = 8
_MIN_LABELS, _MAX_ROWS = 1000, 1 << 15
_MAX_NUMBERS, _LABELS = 6, 3
_STRANDS, _SPAN = 64, 16
_RATE = 0.03
# The nats that the held-back labels must gain.
_PROMISE = 5.0
# Between these sizes of the errors, the layer learns the label itself. Below, it could not come close enough
# to the network to add to it. Above, the errors are mostly noise, and the longer training is wasted.
_PRECISE, _NOISY = 0.04, 0.15
_ONE, _HALF = np.float32(1), np.float32(0.5)


class Course(NamedTuple):
    steps: int
    decay: float
    # It gives up after this share of the steps, unless it shows promise.
    patience: float
    is_on_errors: bool


_ON_ERRORS, _ON_LABELS = Course(1000, 1.0, 0.2, True), Course(2500, 0.02, 1.0, False)


class Piece(NamedTuple):
    """`_SPAN` steps of every strand. The last axis of each array is [step, strand], flattened."""

    # A one, the inputs, and the units' state before the step.
    values: Signals
    # 0 where a stream starts, and otherwise 1.
    follows: Signals
    # The loss is half the square of `pulls - mix * output`, in nats.
    mix: Signals
    pulls: Signals
    # The part of the pulls that the network explains already.
    known: Signals
    is_trained: Signals


def fit_recurrent(evidence: Evidence) -> list[Find]:
    trial, profile = evidence.best, evidence.profile
    if not profile.has_momentum or not profile.family.takes_scalars or len(trial.answers) < _MIN_LABELS:
        return []
    inputs = _inputs(trial, profile)
    values = np.concatenate([scalars for scalars, _ in trial.replay.outputs(inputs)]).astype(np.float64)
    centres = values.mean(axis=1)
    values -= centres[:, None]
    # Successive labels are nearly alike, and it is their differences that matter.
    sizes, axes = np.linalg.eigh(values @ values.T / values.shape[1])
    whitening = axes / np.sqrt(np.maximum(sizes, 0) + 1e-4) @ axes.T
    course = _ON_LABELS if trial.family.is_number and _PRECISE < np.median(trial.noise) < _NOISY else _ON_ERRORS
    course = course._replace(steps=int(course.steps * min(evidence.request.effort, 8)))
    layers = _train(_pieces(trial, whitening @ values, course), course, evidence.random)
    if layers is None:
        return []
    gated, output = (_for_raw_inputs(layer, centres, whitening) for layer in layers)
    memory = word("gated", len(inputs), UNITS, *gated)
    spec = " ".join([*inputs, *inputs, memory, word("dense", len(inputs) + UNITS, 1, LINEAR, *output)])
    # It has seen most of the labels that judge it, and each weight can win half a nat from them by luck.
    return [Find(spec, (len(gated) + len(output)) / 2)]


def _inputs(trial: Trial, profile: Profile) -> list[str]:
    numbers = profile.numbers
    if len(numbers) > _MAX_NUMBERS:
        values = trial.replay.scalars(numbers)
        truths = trial.replay.truths - trial.replay.truths.mean()
        relevance = np.abs(values @ truths) / (values.std(axis=1) + 1e-9)
        numbers = [numbers[index] for index in np.argsort(-relevance)[:_MAX_NUMBERS]]
    return profile.labels()[:_LABELS] + numbers + profile.waves[:2]


def _pieces(trial: Trial, inputs: Numbers, course: Course) -> list[Piece]:
    replay, count = trial.replay, len(trial.answers)
    mix, pulls, known, is_trained = np.zeros((4, len(replay.rows)))
    (weights,), misses = trial.least_squares
    if trial.family.is_number:
        weights = np.minimum(np.median(trial.noise) * weights, 3)
    answers = np.zeros(count) if course.is_on_errors else trial.answers[:, 0] / trial.noise
    scored = replay.labelled[trial.first_scored :]
    for column, values in (mix, weights), (pulls, misses + answers), (known, answers):
        column[scored] = values[trial.first_scored :]
    is_trained[replay.labelled[: held_back_from(count)]] = 1
    order = np.argsort(replay.stream_indexes, kind="stable")[-_MAX_ROWS:]
    rows = [np.ones(len(order)), *inputs[:, order], *np.zeros((UNITS, len(order)))]
    rows += [np.diff(replay.stream_indexes[order], prepend=-1) == 0]
    rows += [column[order] for column in (mix, pulls, known, is_trained)]
    table = np.pad(np.array(rows, np.float32), ((0, 0), (0, -len(order) % (_STRANDS * _SPAN))))
    parts = table.reshape(len(rows), _STRANDS, -1, _SPAN).transpose(2, 0, 3, 1)
    return [Piece(part[:-5], *part[-5:]) for part in parts.reshape(len(parts), len(rows), -1).copy()]


def _train(pieces: list[Piece], course: Course, random: np.random.Generator) -> list[Signals] | None:
    """The gated layer and the output's weights, from the epoch that did best on held-back labels."""
    width, epochs = len(pieces[0].values), max(course.steps // len(pieces), 1)
    adam = Adam([(2 * UNITS, width), (1, width)], epochs * len(pieces), _RATE, course.decay)
    gated, output = adam.weights
    gated[:] = random.normal(0, 0.7 / math.sqrt(width), gated.shape)
    # The gates start with memories from one step to dozens (Tallec and Ollivier, 2018).
    gated[::2, 0] = np.linspace(1.5, -1.5, UNITS)
    state, work = np.zeros((UNITS, _STRANDS), np.float32), blank_work(_STRANDS * _SPAN)
    best, most = None, _PROMISE
    for epoch in range(epochs):
        state, gain = np.roll(state, 1, axis=1), 0.0
        for piece in pieces:
            forward(gated, output[0], piece, state, work)
            gain += float(work.gain[0])
            backward(gated, output[0], piece, _STRANDS, work)
            np.matmul(work.sums, piece.values.T, out=adam.gradients[0])
            adam.gradients[1][0, :-UNITS] = piece.values[:-UNITS] @ work.errors
            adam.gradients[1][0, -UNITS:] = work.states @ work.errors
            adam.step()
        if gain > most:
            best, most = [gated.copy(), output.copy()], gain
        if best is None and epoch >= course.patience * epochs:
            break
    return best


def _for_raw_inputs(layer: Signals, centres: Numbers, whitening: Numbers) -> list[float]:
    weights = layer.astype(np.float64)
    weights[:, 1:-UNITS] = weights[:, 1:-UNITS] @ whitening
    weights[:, 0] -= weights[:, 1:-UNITS] @ centres
    return rounded(weights, 5)


class Work(NamedTuple):
    # For each unit's gate and then its drive: the weighted sum, which `backward` turns into its gradient.
    sums: Signals
    # After each step.
    states: Signals
    # The gradient of the output.
    errors: Signals
    # The gradient of each unit's state before the step.
    blame: Signals
    # One number: the nats that the labels which are not trained on gain.
    gain: Signals


def blank_work(cells: int) -> Work:
    shapes = (2 * UNITS, cells), (UNITS, cells), (cells,), (UNITS, cells), (1,)
    return Work(*(np.zeros(shape, np.float32) for shape in shapes))


@inline
def _add(totals: Signals, weight: float, values: Signals) -> None:
    for index in range(len(totals)):
        totals[index] += weight * values[index]


@kernel
def forward(gated: Signals, output: Signals, piece: Piece, state: Signals, work: Work) -> None:
    """Steps the strands on from `state`."""
    values, strands, first = piece.values, state.shape[1], len(piece.values) - UNITS
    for row in range(2 * UNITS):
        work.sums[row] = 0
        for index in range(first):
            _add(work.sums[row], gated[row, index], values[index])
    for start in range(0, len(piece.mix), strands):
        now = slice(start, start + strands)
        for unit in range(UNITS):
            before, held, follows = values[first + unit, now], state[unit], piece.follows[now]
            for strand in range(strands):
                before[strand] = held[strand] * follows[strand]
        for unit in range(UNITS):
            gates, drives = work.sums[2 * unit, now], work.sums[2 * unit + 1, now]
            for index in range(first, len(values)):
                _add(gates, gated[2 * unit, index], values[index, now])
                _add(drives, gated[2 * unit + 1, index], values[index, now])
            before, held, after = values[first + unit, now], state[unit], work.states[unit, now]
            for strand in range(strands):
                gate = (_ONE + squash(gates[strand])) * _HALF
                held[strand] = before[strand] + gate * (squash(drives[strand]) - before[strand])
            for strand in range(strands):
                after[strand] = held[strand]
    errors, gain = work.errors, np.float32(0)
    errors[:] = 0
    for index in range(len(values)):
        _add(errors, output[index], values[index] if index < first else work.states[index - first])
    for cell in range(len(errors)):
        shift, pull = errors[cell] * piece.mix[cell], piece.pulls[cell]
        # The readout will average its answer with the network's.
        moved = _HALF * (shift - piece.known[cell])
        gain += (_ONE - piece.is_trained[cell]) * moved * (pull - piece.known[cell] - _HALF * moved)
        errors[cell] = piece.is_trained[cell] * piece.mix[cell] * (shift - pull)
    work.gain[0] = gain


@kernel
def backward(gated: Signals, output: Signals, piece: Piece, strands: int, work: Work) -> None:
    first, cells = len(piece.values) - UNITS, len(piece.mix)
    for start in range(cells - strands, -1, -strands):
        now, later = slice(start, start + strands), slice(start + strands, start + 2 * strands)
        for unit in range(UNITS):
            blame, errors, weight = work.blame[unit, now], work.errors[now], output[first + unit]
            for strand in range(strands):
                blame[strand] = weight * errors[strand]
            passed, follows = work.blame[unit, later], piece.follows[later]
            for strand in range(len(passed)):
                blame[strand] += passed[strand] * follows[strand]
            gates, drives = work.sums[2 * unit, now], work.sums[2 * unit + 1, now]
            before = piece.values[first + unit, now]
            for strand in range(strands):
                opening, drive, share = gates[strand], drives[strand], blame[strand]
                gate = (_ONE + squash(opening)) * _HALF
                gates[strand] = share * (squash(drive) - before[strand]) * _HALF * squash_slope(opening)
                drives[strand] = share * gate * squash_slope(drive)
                blame[strand] = share * (_ONE - gate)
        for unit in range(UNITS):
            for row in range(2 * UNITS):
                _add(work.blame[unit, now], gated[row, first + unit], work.sums[row, now])
