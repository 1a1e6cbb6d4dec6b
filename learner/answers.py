"""Predictions as a table, and as the JSON of the interface."""

import json
import math
from typing import Any, NamedTuple

import msgspec
import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.intake.batch import Label, Schema


class Answers(NamedTuple):
    # A number, its lower and its upper bound; or a probability for each class. NaN before any label.
    table: Numbers
    classes: tuple[Label, ...] | None


def answers_of(tables: list[Numbers], schema: Schema) -> Answers:
    """From the tables that the network gave, which have as many columns as it had room for classes."""
    classes = schema.classes if schema.task == "classification" else None
    width = 3 if classes is None else len(classes)
    if len(tables) == 1 and tables[0].shape[1] >= width:
        return Answers(tables[0] if tables[0].shape[1] == width else tables[0][:, :width].copy(), classes)
    table, start = np.zeros((sum(map(len, tables)), width)), 0
    for part in tables:
        table[start : start + len(part), : part.shape[1]] = part[:, :width]
        start += len(part)
    table[np.isnan(table[:, :1]).any(axis=1)] = np.nan
    return Answers(table, classes)


class _Estimate(msgspec.Struct, gc=False):
    value: float | None
    lower: float | None
    upper: float | None


def as_json(answers: Answers) -> list[dict[str, Any]]:
    predictions: list[dict[str, Any]] = msgspec.to_builtins(for_encoding(answers))
    return predictions


def for_encoding(answers: Answers) -> list[Any]:
    """What msgspec writes as it would `as_json`, in half the time."""
    table, classes = answers
    if classes is None:
        numbers = table.ravel().tolist()
        if math.isfinite(sum(numbers)):
            each = iter(numbers)
            return list(map(_Estimate, each, each, each))
        return [
            _Estimate(*row) if all(map(math.isfinite, row)) else _Estimate(_finite(row[0]), None, None)
            for row in table.tolist()
        ]
    names = [label if isinstance(label, str) else json.dumps(label) for label in classes]
    return [
        {"value": classes[row.index(max(row))], "probabilities": dict(zip(names, row, strict=True))}
        if row and row[0] >= 0
        else {"value": None, "probabilities": {}}
        for row in table.tolist()
    ]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
