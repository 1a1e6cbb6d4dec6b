"""A round on made-up rows, which calls every kernel of the search."""

import numpy as np

from livegraft.builder.columns import Column
from livegraft.builder.entries import Label, Step
from livegraft.builder.scales import Scales, Target
from livegraft.evolver.proposers import FITTERS
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.window import Window

_ROWS = 128


def small_round() -> tuple[Window, RoundRequest]:
    steps, labels = np.zeros((_ROWS, Step.VALUES + 2)), np.zeros((_ROWS, Label.WIDTH))
    labels[:, Label.WEIGHT] = 1
    steps[:, Step.POSITION] = steps[:, Step.SLOT] = labels[:, Label.POSITION] = labels[:, Label.SLOT] = range(_ROWS)
    steps[:, Step.STREAM_INDEX] = labels[:, Label.STREAM_INDEX] = 1
    steps[:, Step.VALUES :] = np.random.default_rng(0).normal(size=(_ROWS, 2)).round()
    labels[:, Label.ARRIVAL], labels[:, Label.VALUE] = range(1, _ROWS + 1), steps[:, Step.VALUES] > 0
    scales = Scales((Column("a"), Column("b")), {"a": (0.0, 1.0), "b": (0.0, 1.0)}, Target(classes=2))
    return Window(steps, labels, scales, 16, 0, _ROWS, _ROWS), RoundRequest((), effort=0.05, fits=tuple(FITTERS))
