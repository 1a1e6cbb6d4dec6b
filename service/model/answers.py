"""Predictions as a table, and as the JSON of the interface."""

import json
from typing import Any, NamedTuple

import numpy as np

from builder.compiled import Numbers
from service.intake.batch import Label, Schema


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


def as_json(answers: Answers) -> list[dict[str, Any]]:
    table, classes = answers
    if classes is None:
        return [
            {"value": value, "lower": lower, "upper": upper}
            if abs(value) + abs(lower) + abs(upper) < 1e308
            else {"value": value if abs(value) < 1e308 else None, "lower": None, "upper": None}
            for value, lower, upper in table.tolist()
        ]
    names = [label if isinstance(label, str) else json.dumps(label) for label in classes]
    return [
        {"value": classes[row.index(max(row))], "probabilities": dict(zip(names, row, strict=True))}
        if row and row[0] >= 0
        else {"value": None, "probabilities": {}}
        for row in table.tolist()
    ]
