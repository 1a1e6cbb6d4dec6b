"""Compiles, or loads from the cache, every kernel that serving needs."""

import numpy as np

from builder.columns import Column
from service.intake.batch import Batch, Schema
from service.model.model import Model
from service.settings import Settings

_ROWS = 64


def compile_kernels() -> None:
    model, schema = Model(Settings(target="y")), Schema((Column("x"),), "regression")
    numbers = np.arange(_ROWS)
    rows = np.ones((_ROWS, 1)), np.sin(numbers), np.full(_ROWS, np.nan), numbers
    model.learn(Batch(schema, *rows, ids=[str(name) for name in numbers], label_only=np.zeros(_ROWS, bool)))
    model.predict(Batch(schema, *rows))
    model.forecast(2, None, None, fill=True)
