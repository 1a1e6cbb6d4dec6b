"""Prototypes: the newest labelled rows, which vote by how near they are to this one.

The table has a line of `size` numbers for each input, one for the labels, and one that holds the count.
"""

import math

from livegraft.builder.compiled import Signals, bounded, inline, view
from livegraft.builder.kinds.contract import MAX_INPUTS, Frame, Kind, Module, Shape, counted, read, vote_width, whole
from livegraft.builder.scales import class_of

MAX_PROTOTYPES = 4096
_FAR = 1e4


@view
def _line(f: Frame, m: Module, index: int) -> Signals:
    return f.tables[m.table + index * m.slots : m.table + (index + 1) * m.slots]


@view
def _distances(f: Frame, m: Module, t: int, count: int) -> Signals:
    squares = f.scratch[:count]
    for prototype in range(count):
        squares[prototype] = 1e-6
    for index in range(m.inputs):
        line, value = _line(f, m, index), read(f, m, index, t) * f.args[m.args + 2 + index]
        for prototype in range(count):
            squares[prototype] += (line[prototype] - value) * (line[prototype] - value)
    return squares


@inline
def _nearest(f: Frame, m: Module, t: int) -> None:
    count = min(bounded(_line(f, m, m.inputs + 1)[0], 2 * m.slots), m.slots)
    squares, labels = _distances(f, m, t, count), _line(f, m, m.inputs)
    least = _FAR
    for prototype in range(count):
        least = min(least, squares[prototype])
    # A prototype's weight falls with a high power of its distance, so the few nearest decide.
    weights = f.scratch[MAX_PROTOTYPES : MAX_PROTOTYPES + max(f.classes, 2)]
    for label in range(len(weights)):
        weights[label] = 0
    for prototype in range(count):
        ratio = least / squares[prototype]
        weight = ratio * ratio * ratio * ratio
        if f.classes:
            weights[bounded(class_of(labels[prototype]), f.classes)] += weight
        else:
            weights[0] += weight
            weights[1] += weight * labels[prototype]
    if f.classes > 2:
        for label in range(vote_width(f)):
            f.activations[m.output + label, t] = math.log(weights[label] + 1e-3)
    elif f.classes:
        f.activations[m.output, t] = math.log((weights[1] + 0.05) / (weights[0] + 0.05))
    else:
        f.activations[m.output, t] = weights[1] / (weights[0] + 1e-3)


@inline
def _learn_nearest(f: Frame, m: Module, t: int, label: float) -> None:
    """The count runs up to twice the size and then goes back by the size, so it is also the cursor."""
    count = bounded(_line(f, m, m.inputs + 1)[0], 2 * m.slots)
    for index in range(m.inputs):
        _line(f, m, index)[count % m.slots] = read(f, m, index, t) * f.args[m.args + 2 + index]
    _line(f, m, m.inputs)[count % m.slots] = label
    _line(f, m, m.inputs + 1)[0] = count + 1 if count + 1 < 2 * m.slots else m.slots


def _shape(inputs: float, size: float, *weights: float) -> Shape:
    inputs = whole(inputs, "the number of inputs", 1, MAX_INPUTS)
    counted(weights, inputs)
    return Shape(inputs, slots=whole(size, "the number of prototypes", 1, MAX_PROTOTYPES), cells=inputs + 2)


KINDS = (
    Kind(
        "nearest",
        _shape,
        _nearest,
        "the labels of recent rows that were alike in {all}",
        (2, 16, 1, 0.5),
        _learn_nearest,
        votes=True,
        is_fitted=True,
    ),
)
