"""Predictions as a table, and as the JSON of the interface."""

import json
from typing import Any, NamedTuple

from builder.compiled import Numbers
from service.intake.batch import Label


class Answers(NamedTuple):
    # A number, its lower and its upper bound; or a probability for each class. NaN before any label.
    table: Numbers
    classes: tuple[Label, ...] | None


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
