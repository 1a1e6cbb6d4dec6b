"""The patterns that could be found on a grid: pieces, each a value at an offset from the first."""

import math

import numpy as np

from livegraft.builder.columns import Column
from livegraft.builder.compiled import Numbers
from livegraft.builder.kinds.contract import MAX_INPUTS
from livegraft.builder.spec import rounded, word
from livegraft.evolver.proposers.relations.bits import Bits, pack
from livegraft.evolver.proposers.relations.questions import common_values
from livegraft.evolver.proposers.relations.rules import Space

_MAX_LAYERS = 6
# How far a piece can be from the first: on a board, and along a single row or column.
_BOARD_REACH, _SEQUENCE_REACH = 3, 11


def patterns(columns: list[Column], values: Numbers, height: int) -> Space | None:
    """`columns` are the grid's in reading order, and `values` is [column, row]."""
    width = len(columns) // height
    layers = _layers(columns, values)[: MAX_INPUTS // len(columns)]
    if not layers:
        return None
    reach = _BOARD_REACH if min(height, width) > 1 else _SEQUENCE_REACH
    tall, wide = min(reach, height - 1), min(reach, width - 1)
    offsets = [(down, side) for down in range(tall + 1) for side in range(-wide if down else 0, wide + 1)]
    pieces = [(layer, *offset) for offset in offsets for layer in range(len(layers))]
    boards = np.array([bits for _, bits in layers]).reshape(len(layers), height, width, -1)
    boards = np.pad(boards, ((0, 0), (0, tall), (wide, wide), (0, 0)))
    shifted = [boards[layer, down:, wide + side :][:height, :width] for layer, down, side in pieces]

    def spell(chosen: list[int]) -> tuple[str, tuple[str, ...]]:
        layer, down, side = np.array([pieces[index] for index in chosen]).T
        used, layer = np.unique(layer, return_inverse=True)
        places = np.column_stack([layer, down, side - side.min()]).ravel().tolist()
        last = word("pattern", height, width, len(used), len(chosen), *places)
        return " ".join([*(spec for index in used for spec in layers[index][0]), last]), ()

    bits = np.stack(shifted, axis=-1).reshape(len(columns), -1, len(pieces))
    return Space(bits, np.full(len(pieces), math.log(len(pieces))), len(layers), spell)


def _layers(columns: list[Column], values: Numbers) -> list[tuple[list[str], Bits]]:
    """For each thing that a cell can hold: each cell's spec and bits. Shades are cut into high and low."""
    known = common_values(columns, values, _MAX_LAYERS + 1)
    if columns[0].is_category or len(known) <= _MAX_LAYERS:
        return [
            ([word("is", column.name, name) for column in columns], pack(values == code))
            for code, name in sorted(list(known.items())[:_MAX_LAYERS])
        ]
    (level,) = rounded(np.clip(np.nanmean(values), -1e6, 1e6))
    high = [f"{word('key', column.name)} {word('threshold', level)}" for column in columns]
    is_high = np.nan_to_num(values, nan=-0.5) > level
    return [(high, pack(is_high)), ([f"{spec} not" for spec in high], pack(~is_high))]
