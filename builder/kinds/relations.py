"""Relations between inputs that hold or do not. A signal holds when it is above zero.

Each gives 1 or 0, or a count, so a relation can be the input of another.
"""

import numpy as np

from livegraft.builder.compiled import inline
from livegraft.builder.errors import SpecError
from livegraft.builder.kinds.contract import MAX_INPUTS, Frame, Kind, Module, Shape, read, whole

MAX_PIECES = 16
# The arguments of a pattern, and the three that each of its pieces then has.
_ROWS, _COLUMNS, _LAYERS, _PIECES, _HEADER = range(5)
_LAYER, _DOWN, _ACROSS, _PIECE_WIDTH = range(4)


@inline
def _holding(f: Frame, m: Module, t: int) -> int:
    count = 0
    for index in range(m.inputs):
        count += int(read(f, m, index, t) > 0)
    return count


@inline
def _count(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = _holding(f, m, t)


@inline
def _all(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = _holding(f, m, t) == m.inputs


@inline
def _any(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = _holding(f, m, t) > 0


@inline
def _parity(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = _holding(f, m, t) & 1


@inline
def _not(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = f.activations[m.first, t] <= np.float32(0)


@inline
def _equals(f: Frame, m: Module, t: int) -> None:
    f.activations[m.output, t] = f.activations[m.first, t] == m.arg0


@inline
def _pattern(f: Frame, m: Module, t: int) -> None:
    """The inputs are the cells in reading order, once for each layer: each thing that a cell can hold."""
    rows, columns, pieces = int(m.arg0), int(m.arg1), int(f.args[m.args + _PIECES])
    is_found = False
    for place in range(rows * columns):
        top, left, matched = place // columns, place % columns, 0
        while matched < pieces:
            piece = m.args + _HEADER + matched * _PIECE_WIDTH
            row, column = top + int(f.args[piece + _DOWN]), left + int(f.args[piece + _ACROSS])
            cell = (int(f.args[piece + _LAYER]) * rows + row) * columns + column
            if row >= rows or column >= columns or not read(f, m, cell, t) > 0:
                break
            matched += 1
        is_found |= matched == pieces
    f.activations[m.output, t] = is_found


def _set_shape(inputs: float) -> Shape:
    return Shape(whole(inputs, "the number of inputs", 1, MAX_INPUTS))


def _pattern_shape(rows: float, columns: float, layers: float, pieces: float, *places: float) -> Shape:
    sizes = [whole(size, "a size of the grid", 1, MAX_INPUTS) for size in (layers, rows, columns)]
    if len(places) != _PIECE_WIDTH * whole(pieces, "the number of pieces", 1, MAX_PIECES):
        raise SpecError("each piece must have a layer, a row and a column")
    for index, place in enumerate(places):
        whole(place, "a piece's layer, row or column", 0, sizes[index % _PIECE_WIDTH] - 1)
    return _set_shape(layers * rows * columns)


def _first_place(rows: int, columns: int, layers: int, pieces: int, *places: int) -> list[int]:
    cells = np.reshape(places, (pieces, _PIECE_WIDTH)) @ [rows * columns, columns, 1]
    return [int(cell) for cell in cells]


KINDS = (
    Kind("not", lambda: Shape(1), _not, "whether {all} is false"),
    Kind("equals", lambda value: Shape(1), _equals, "whether {all} is {args[0]}", (2,)),
    Kind("count", _set_shape, _count, "how many of {all} hold", (3,)),
    Kind("all", _set_shape, _all, "whether {all} all hold", (2,)),
    Kind("any", _set_shape, _any, "whether any of {all} holds", (2,)),
    Kind("parity", _set_shape, _parity, "whether an odd number of {all} hold", (3,)),
    Kind(
        "pattern",
        _pattern_shape,
        _pattern,
        "whether {all} hold, there or anywhere else on the grid",
        (2, 3, 1, 2, 0, 0, 0, 0, 1, 1),
        cited=_first_place,
    ),
)
