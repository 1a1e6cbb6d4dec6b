"""Predictions as a table, and as the JSON of the interface."""

import json
import math
from typing import Any, NamedTuple

import msgspec
import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.intake.batch import Label, Schema
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.limits import MAX_QUANTILE_CELLS
from livegraft.learner.answering.intervals import USUAL_COVERAGE


class Asked(NamedTuple):
    """What is wanted beside each number's mean: an interval of this coverage, and quantiles at these levels."""

    coverage: float = USUAL_COVERAGE
    levels: tuple[float, ...] = ()

    @property
    def chances(self) -> Numbers:
        """The level of each column of a table after the mean."""
        return np.array([(1 - self.coverage) / 2, (1 + self.coverage) / 2, *self.levels])

    @property
    def width(self) -> int:
        return 3 + len(self.levels)

    def check(self, schema: Schema, rows: int) -> None:
        if self.levels and schema.task == "classification":
            raise Refused("quantiles are for numbers, and this model predicts classes")
        if rows * len(self.levels) > MAX_QUANTILE_CELLS:
            raise TooLarge(f"a reply may have at most {MAX_QUANTILE_CELLS:,} quantiles in all; ask for fewer rows")


USUAL = Asked()


class Answers(NamedTuple):
    # A number's mean, lower bound, upper bound and quantiles; or a probability for each class. NaN before any label.
    table: Numbers
    classes: tuple[Label, ...] | None
    # Of the quantiles.
    levels: tuple[float, ...] = ()

    def part(self, rows: slice) -> "Answers":
        return Answers(self.table[rows], self.classes, self.levels)


def answers_of(tables: list[Numbers], schema: Schema, asked: Asked = USUAL) -> Answers:
    """From the tables that the network gave, which have as many columns as it had room for classes."""
    classes = schema.classes if schema.task == "classification" else None
    width = asked.width if classes is None else len(classes)
    if len(tables) == 1 and tables[0].shape[1] >= width:
        return Answers(tables[0] if tables[0].shape[1] == width else tables[0][:, :width].copy(), classes, asked.levels)
    table, start = np.zeros((sum(map(len, tables)), width)), 0
    for part in tables:
        table[start : start + len(part), : part.shape[1]] = part[:, :width]
        start += len(part)
    table[np.isnan(table[:, :1]).any(axis=1)] = np.nan
    return Answers(table, classes, asked.levels)


class _Estimate(msgspec.Struct, gc=False):
    value: float | None
    lower: float | None
    upper: float | None


def as_json(answers: Answers) -> list[dict[str, Any]]:
    predictions: list[dict[str, Any]] = msgspec.to_builtins(for_encoding(answers))
    return predictions


def for_encoding(answers: Answers) -> list[Any]:
    """What msgspec writes as it would `as_json`, in half the time."""
    table, classes, levels = answers
    if levels:
        keys = ["value", "lower", "upper", *map(repr, levels)]
        cells = np.where(np.isfinite(table), table, None).tolist()  # type: ignore[call-overload]
        return [
            dict(zip(keys[:3], row[:3], strict=True), quantiles=dict(zip(keys[3:], row[3:], strict=True)))
            for row in cells
        ]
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
