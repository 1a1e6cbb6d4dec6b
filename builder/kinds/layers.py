"""Layers of units. A unit's weights are its bias, one for each input, then one for each recurrent unit."""

import numpy as np

from livegraft.builder.compiled import Signals, inline, view
from livegraft.builder.kinds.contract import (
    MAX_INPUTS,
    MAX_UNITS,
    Frame,
    Kind,
    Module,
    Shape,
    counted,
    gather,
    limited,
    whole,
    within,
)

LINEAR, TANH, RELU, BUMP = range(4)
_HEADER = 3


@inline
def squash(value: float) -> float:
    """Close to tanh, and many times as fast."""
    x = min(max(np.float32(value), np.float32(-3)), np.float32(3))
    return x * (np.float32(27) + x * x) / (np.float32(27) + np.float32(9) * x * x)  # type: ignore[return-value]


@inline
def squash_slope(value: float) -> float:
    square = min(np.float32(value) * np.float32(value), np.float32(9))
    root = (np.float32(9) - square) / (np.float32(9) + np.float32(3) * square)
    return root * root  # type: ignore[return-value]


@inline
def affine(weights: Signals, start: int, values: Signals) -> float:
    row = weights[start + 1 : start + 1 + len(values)]
    total = weights[start]
    for index in range(len(values)):
        total += row[index] * values[index]
    return total  # type: ignore[no-any-return]


@inline
def _dense(f: Frame, m: Module, t: int) -> None:
    values, transfer = gather(f, m, t), f.args[m.args + 2]
    for unit in range(int(m.arg1)):
        total = limited(affine(f.args, m.args + _HEADER + unit * (len(values) + 1), values))
        if transfer == TANH:
            total = squash(total)
        elif transfer == RELU:
            total = max(total, 0)
        elif transfer == BUMP:
            total = 1 / (1 + total * total)
        f.activations[m.output + unit, t] = total


@view
def _inputs_and_state(f: Frame, m: Module, t: int) -> Signals:
    gather(f, m, t)
    for unit in range(int(m.arg1)):
        f.scratch[m.inputs + unit] = f.state[f.stream_indexes[t], m.state + unit]
    return f.scratch[: m.inputs + int(m.arg1)]


@inline
def _leaky(f: Frame, m: Module, t: int) -> None:
    values, rate = _inputs_and_state(f, m, t), f.args[m.args + 2]
    for unit in range(int(m.arg1)):
        before = values[m.inputs + unit]
        drive = squash(affine(f.args, m.args + _HEADER + unit * (len(values) + 1), values))
        f.state[f.stream_indexes[t], m.state + unit] = f.activations[m.output + unit, t] = before + rate * (
            drive - before
        )


@inline
def _gated(f: Frame, m: Module, t: int) -> None:
    """Each unit has two rows of weights: how far it moves, and towards what. The gate can shut fully."""
    values = _inputs_and_state(f, m, t)
    for unit in range(int(m.arg1)):
        before, row = values[m.inputs + unit], m.args + 2 + 2 * unit * (len(values) + 1)
        gate = (1 + squash(affine(f.args, row, values))) / 2
        drive = squash(affine(f.args, row + len(values) + 1, values))
        f.state[f.stream_indexes[t], m.state + unit] = f.activations[m.output + unit, t] = before + gate * (
            drive - before
        )


def _sizes(inputs: float, units: float) -> tuple[int, int]:
    return whole(inputs, "the number of inputs", 1, MAX_INPUTS), whole(units, "the number of units", 1, MAX_UNITS)


def _dense_shape(inputs: float, units: float, transfer: float, *weights: float) -> Shape:
    inputs, units = _sizes(inputs, units)
    whole(transfer, "the transfer function", LINEAR, BUMP)
    counted(weights, units * (1 + inputs))
    return Shape(inputs, units)


def _leaky_shape(inputs: float, units: float, rate: float, *weights: float) -> Shape:
    inputs, units = _sizes(inputs, units)
    within(rate, "the rate", 0, 1)
    counted(weights, units * (1 + inputs + units))
    return Shape(inputs, units, state=units)


def _gated_shape(inputs: float, units: float, *weights: float) -> Shape:
    inputs, units = _sizes(inputs, units)
    counted(weights, 2 * units * (1 + inputs + units))
    return Shape(inputs, units, state=units)


KINDS = (
    Kind("dense", _dense_shape, _dense, "a layer over {all}", (2, 1, TANH, 0.1, 1, -1)),
    Kind("leaky", _leaky_shape, _leaky, "a fading memory of {all}", (1, 1, 0.5, 0.1, 1, 0.9)),
    Kind("gated", _gated_shape, _gated, "a gated memory of {all}", (1, 1, -1, 2, 0, 0, 1, 0.5)),
)
