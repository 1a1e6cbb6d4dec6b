"""Stateless kinds that the laws of real processes are made of: ratios, powers, exponentials, waves and clamps."""

import math

import numpy as np

from livegraft.builder.compiled import inline
from livegraft.builder.elementary import TINY, cosine_of_turns, exponential, logarithm
from livegraft.builder.kinds.contract import Frame, Kind, Module, Shape, limited

_ONE = np.float32(1)


@inline
def _div(f: Frame, m: Module, t: int) -> None:
    divisor = f.activations[m.second, t]
    f.activations[m.output, t] = limited(f.activations[m.first, t] / (divisor if abs(divisor) > TINY else TINY))


@inline
def _add(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(f.activations[m.first, t] + m.arg0 * f.activations[m.second, t])


@inline
def _plus(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(f.activations[m.first, t] + m.arg0)


@inline
def _times(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(f.activations[m.first, t] * m.arg0)


@inline
def _pow(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(exponential(m.arg0 * logarithm(f.activations[m.first, t])))


@inline
def _exp(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(exponential(m.arg0 * f.activations[m.first, t]))


@inline
def _log(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = logarithm(f.activations[m.first, t])


@inline
def _logistic(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = _ONE / (_ONE + exponential(m.arg0 * (m.arg1 - f.activations[m.first, t])))


@inline
def _cos(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = cosine_of_turns((m.arg0 * f.activations[m.first, t] + m.arg1) * (0.5 / math.pi))


@inline
def _cap(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = min(f.activations[m.first, t], m.arg0)


@inline
def _floor(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = max(f.activations[m.first, t], m.arg0)


KINDS = (
    Kind("div", lambda: Shape(2), _div, "{inputs[0]} over {inputs[1]}"),
    Kind("add", lambda weight: Shape(2), _add, "{inputs[0]} plus {args[0]} times {inputs[1]}", (0.5,)),
    Kind("plus", lambda amount: Shape(1), _plus, "{all} plus {args[0]}", (0.5,)),
    Kind("times", lambda factor: Shape(1), _times, "{args[0]} times {all}", (0.5,)),
    Kind("pow", lambda power: Shape(1), _pow, "{all} to the power {args[0]}", (1.5,)),
    Kind("exp", lambda rate: Shape(1), _exp, "an exponential of {all}", (-0.5,)),
    Kind("log", lambda: Shape(1), _log, "the logarithm of {all}"),
    Kind("logistic", lambda slope, middle: Shape(1), _logistic, "a smooth step in {all}", (2, 0.5)),
    Kind("cos", lambda frequency, phase: Shape(1), _cos, "a wave in {all}", (2, 0.5)),
    Kind("cap", lambda level: Shape(1), _cap, "{all}, at most {args[0]}", (0.5,)),
    Kind("floor", lambda level: Shape(1), _floor, "{all}, at least {args[0]}", (0.5,)),
)
