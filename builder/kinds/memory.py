"""Kinds that remember something of each stream's past, without weights."""

import math

import numpy as np

from livegraft.builder.compiled import bounded, inline
from livegraft.builder.kinds.contract import MAX_INPUTS, Frame, Kind, Module, Shape, limited, read, whole, within

MAX_LAG = 1024
_MAX_STREAK = 1000


@inline
def _lag(f: Frame, m: Module, t: int) -> None:
    """The state is a cursor, then a ring of past inputs."""
    stream_index, steps = f.stream_indexes[t], int(m.arg0)
    cursor = bounded(f.state[stream_index, m.state], steps)
    f.activations[m.output, t] = f.state[stream_index, m.state + 1 + cursor]
    f.state[stream_index, m.state + 1 + cursor] = f.activations[m.first, t]
    f.state[stream_index, m.state] = cursor + 1


@inline
def _diff(f: Frame, m: Module, t: int) -> None:
    stream_index, value = f.stream_indexes[t], f.activations[m.first, t]
    f.activations[m.output, t] = limited(value - f.state[stream_index, m.state])
    f.state[stream_index, m.state] = value


@inline
def _ema(f: Frame, m: Module, t: int) -> None:
    stream_index = f.stream_indexes[t]
    mean = f.state[stream_index, m.state] * (np.float32(1) - m.arg0) + m.arg0 * f.activations[m.first, t]
    f.state[stream_index, m.state] = f.activations[m.output, t] = mean


@inline
def _resonator(f: Frame, m: Module, t: int) -> None:
    """A moving average that turns a little each step, and so follows one frequency."""
    stream_index, angle, kept = f.stream_indexes[t], 2 * math.pi / m.arg0, 1 - m.arg1
    cos, sin = np.float32(kept * math.cos(angle)), np.float32(kept * math.sin(angle))
    real, imaginary = f.state[stream_index, m.state], f.state[stream_index, m.state + 1]
    f.state[stream_index, m.state] = f.activations[m.output, t] = (
        cos * real - sin * imaginary + m.arg1 * f.activations[m.first, t]
    )
    f.state[stream_index, m.state + 1] = f.activations[m.output + 1, t] = sin * real + cos * imaginary


@inline
def _latch(f: Frame, m: Module, t: int) -> None:
    stream_index = f.stream_indexes[t]
    held = f.activations[m.first, t] if abs(f.activations[m.second, t]) > m.arg0 else f.state[stream_index, m.state]
    f.state[stream_index, m.state] = f.activations[m.output, t] = held


@inline
def _streak(f: Frame, m: Module, t: int) -> None:
    stream_index, value = f.stream_indexes[t], f.activations[m.first, t]
    length = min(f.state[stream_index, m.state + 1] + 1, _MAX_STREAK) if value == f.state[stream_index, m.state] else 0
    f.state[stream_index, m.state] = value
    f.state[stream_index, m.state + 1] = f.activations[m.output, t] = length


@inline
def _moved(f: Frame, m: Module, t: int) -> None:
    """The logarithm of the mean distance between the inputs and those of the previous step."""
    stream_index, distance = f.stream_indexes[t], 0.0
    for index in range(m.inputs):
        value = read(f, m, index, t)
        distance += abs(value - f.state[stream_index, m.state + index])
        f.state[stream_index, m.state + index] = value
    f.activations[m.output, t] = math.log(distance / m.inputs + 1e-3)


@inline
def _back(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = f.state[f.stream_indexes[t], m.state]


@inline
def _carry(f: Frame, m: Module, t: int) -> None:
    f.state[f.stream_indexes[t], m.state] = f.activations[m.first, t]


def _ema_shape(rate: float) -> Shape:
    within(rate, "the rate", 1e-5, 1)
    return Shape(1, state=1)


def _resonator_shape(period: float, rate: float) -> Shape:
    within(period, "the period", 2, 1e6)
    within(rate, "the rate", 1e-4, 1)
    return Shape(1, outputs=2, state=2)


def _moved_shape(inputs: float) -> Shape:
    count = whole(inputs, "the number of inputs", 1, MAX_INPUTS)
    return Shape(count, state=count)


def _back_shape(offset: float) -> Shape:
    whole(offset, "the offset", -10_000, 10_000)
    return Shape(0, state=1)


# A cycle is a `back`, which reads a cell of state, and a carry, which the builder adds to write that cell.
BACK = Kind("back", _back_shape, _back, "its own previous output", (0,))
CARRY = Kind("carry", lambda: Shape(1, outputs=0), _carry, "")

KINDS = (
    Kind(
        "lag",
        lambda steps: Shape(1, state=whole(steps, "the lag", 1, MAX_LAG) + 1),
        _lag,
        "{all}, {args[0]} back",
        (3,),
    ),
    Kind("diff", lambda: Shape(1, state=1), _diff, "the change in {all}"),
    Kind("ema", _ema_shape, _ema, "a moving average of {all}", (0.1,)),
    Kind("resonator", _resonator_shape, _resonator, "a {args[0]}-step rhythm in {all}", (12, 0.1)),
    Kind(
        "latch",
        lambda level: Shape(2, state=1),
        _latch,
        "{inputs[0]} when {inputs[1]} was last beyond {args[0]}",
        (0.5,),
    ),
    Kind("streak", lambda: Shape(1, state=2), _streak, "how long {all} has stayed the same"),
    Kind("moved", _moved_shape, _moved, "how far {all} moved", (2,)),
    BACK,
)
