"""Compiles, or loads from the cache, every kernel that serving needs."""

import numpy as np

from livegraft.builder.columns import Column
from livegraft.intake.batch import Batch, Schema
from livegraft.intake.scanner import Scanner
from livegraft.intake.settings import Settings
from livegraft.learner.model import Model
from livegraft.learner.oddness import Scorer

_ROWS = 64


def compile_kernels() -> None:
    model, schema = Model(Settings(target="y", stream="s")), Schema((Column("x"),), "regression")
    numbers = np.arange(_ROWS)
    rows = np.ones((_ROWS, 1)), np.sin(numbers), np.full(_ROWS, np.nan), numbers
    streams, ids = ["a"] + ["b"] * (_ROWS - 1), [str(name) for name in numbers]
    model.learn(Batch(schema, *rows, streams, [*ids], np.zeros(_ROWS, bool)))
    model.predict(Batch(schema, *rows))
    model.forecast(2, None, None, fill=True)
    Scorer().learn(Model(Settings(target="y", delay=1)), Batch(schema, *rows))
    Scanner(["x"], [], 1).scan(b"{}")
