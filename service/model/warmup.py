"""Compiles, or loads from the cache, every kernel that serving needs."""

import numpy as np

from builder.columns import Column
from service.intake.batch import Batch, Schema
from service.model.model import Model
from service.settings import Settings


def compile_kernels() -> None:
    model, schema = Model(Settings(target="y")), Schema((Column("x"),), "regression")
    rows = np.ones((1, 1)), np.ones(1), np.full(1, np.nan), np.ones(1, np.int64)
    model.learn(Batch(schema, *rows, ids=["a"], label_only=np.zeros(1, bool)))
    model.predict(Batch(schema, *rows))
