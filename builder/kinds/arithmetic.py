"""Stateless kinds of one or two inputs."""

import numpy as np

from livegraft.builder.compiled import inline
from livegraft.builder.kinds.contract import Frame, Kind, Module, Shape, limited, within


@inline
def _sum(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(f.activations[m.first, t] + f.activations[m.second, t])


@inline
def _sub(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(f.activations[m.first, t] - f.activations[m.second, t])


@inline
def _mul(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(f.activations[m.first, t] * f.activations[m.second, t])


@inline
def _min(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = min(f.activations[m.first, t], f.activations[m.second, t])


@inline
def _max(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = max(f.activations[m.first, t], f.activations[m.second, t])


@inline
def _same(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = f.activations[m.first, t] == f.activations[m.second, t]


@inline
def _abs(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = abs(f.activations[m.first, t])


@inline
def _threshold(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = f.activations[m.first, t] > m.arg0


@inline
def _hinge(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(max(f.activations[m.first, t] - m.arg0, np.float32(0)))


@inline
def _bin(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = limited(np.floor(f.activations[m.first, t] / m.arg0))


def _bin_shape(width: float) -> Shape:
    within(width, "the width", 1e-6, 1e6)
    return Shape(1)


KINDS = (
    Kind("sum", lambda: Shape(2), _sum, "{inputs[0]} plus {inputs[1]}"),
    Kind("sub", lambda: Shape(2), _sub, "{inputs[0]} minus {inputs[1]}"),
    Kind("mul", lambda: Shape(2), _mul, "{inputs[0]} times {inputs[1]}"),
    Kind("min", lambda: Shape(2), _min, "the lesser of {all}"),
    Kind("max", lambda: Shape(2), _max, "the greater of {all}"),
    Kind("same", lambda: Shape(2), _same, "whether {all} are the same"),
    Kind("abs", lambda: Shape(1), _abs, "the size of {all}"),
    Kind("threshold", lambda level: Shape(1), _threshold, "whether {all} is above {args[0]}", (0.5,)),
    Kind("hinge", lambda level: Shape(1), _hinge, "how far {all} is above {args[0]}", (0.5,)),
    Kind("bin", _bin_shape, _bin, "the band of {all}", (0.5,)),
)
