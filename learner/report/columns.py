"""A model's inputs as a form offers them: each with its kind, its choices and its latest value."""

from typing import Any

import numpy as np

from livegraft.builder.columns import Column, category_code
from livegraft.builder.entries import Step
from livegraft.learner.answering.metrics import finite
from livegraft.learner.state import State

# An input that has had no value in so many rows has no latest one.
_ROWS = 256
_CHOICES = 100


def inputs(model: State) -> list[dict[str, Any]]:
    """Without those that are known only afterwards."""
    values = model.track.log.steps.tail(_ROWS)[:, Step.VALUES :]
    return [
        _described(column, values[:, index : index + 1].ravel())
        for index, column in enumerate(model.schema.columns)
        if not column.is_past
    ]


def _described(column: Column, values: Any) -> dict[str, Any]:
    latest = np.append(np.nan, values[~np.isnan(values)])[-1]
    if not column.is_category:
        return {"column": column.name, "kind": "number", "latest": finite(latest)}
    text = next((text for text in column.values if category_code(text) == latest), None)
    return {"column": column.name, "kind": "category", "latest": text, "values": list(column.values[:_CHOICES])}
