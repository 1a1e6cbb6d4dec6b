"""The answers to rows that await their labels. A relearned model gives those again, and not its own."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.intake.batch import Label
from livegraft.learner.answering.answers import Answers
from livegraft.learner.rows.trees import array_of


@dataclass
class Promises:
    # By the position of the row's step: a row of `Answers.table`.
    answers: dict[int, Numbers] = field(default_factory=dict)

    def add(self, positions: list[int], answers: Answers, classes: tuple[Label, ...] | None) -> None:
        """`classes` are the model's now. Answers that cannot be put in its terms are dropped."""
        table = answers.table[:, : answers.table.shape[1] - len(answers.levels)]
        if (classes is None) != (answers.classes is None):
            return
        if classes is not None and answers.classes is not None:
            if not set(answers.classes) <= set(classes):
                return
            table = np.zeros((len(table), len(classes)))
            table[:, [classes.index(label) for label in answers.classes]] = answers.table
            table[np.isnan(answers.table).any(axis=1)] = np.nan
        self.answers.update((position, row) for position, row in zip(positions, table, strict=True) if position >= 0)

    def kept(self, positions: list[int], table: Numbers) -> Numbers:
        """Writes them over the model's own answers to these steps."""
        for row, position in enumerate(positions if self.answers else ()):
            if (answer := self.answers.get(position)) is not None:
                width = min(len(answer), table.shape[1])
                table[row, :width] = answer[:width]
        return table

    def drop_before(self, position: int) -> None:
        self.answers = {place: answer for place, answer in self.answers.items() if place >= position}

    def to_tree(self) -> dict[str, Any]:
        table = np.zeros((len(self.answers), max(map(len, self.answers.values()), default=0)))
        for row, answer in zip(table, self.answers.values(), strict=True):
            row[: len(answer)] = answer
        return {"positions": np.array(list(self.answers), np.int64), "answers": table}

    @classmethod
    def from_tree(cls, tree: Any) -> "Promises":
        positions = array_of(tree["positions"], np.int64, (None,)).tolist()
        return cls(dict(zip(positions, array_of(tree["answers"], np.float64, (len(positions), None)), strict=True)))
