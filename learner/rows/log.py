"""A model's recent steps and labels, from which windows are taken and new subnets are warmed."""

from typing import Any

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label, Step
from livegraft.learner.rows.excerpt import FEWEST_LABELS, TAIL, WINDOW_STEPS, Excerpt
from livegraft.learner.rows.ledger import Ledger
from livegraft.learner.rows.trees import array_of, require, whole_numbers

_MAX_CELLS = 24_000_000


class Log:
    def __init__(self, position: int = 0) -> None:
        self.steps, self.labels = Ledger(Step.VALUES, position), Ledger(Label.WIDTH)
        # How many of each there are. Another thread reads both at once, and never sees half a write.
        self.mark = position, 0

    def append(self, steps: Numbers, labels: Numbers) -> None:
        self.steps.append(steps)
        self.labels.append(labels)
        self.mark = self.steps.end, self.labels.end

    def trim(self, streams: int, columns: int, awaited_from: int) -> None:
        wanted = max(WINDOW_STEPS, TAIL * streams) + self.steps.end - awaited_from
        wanted = max(wanted, self.steps.end - self.start_of_labels())
        self.drop_before(self.steps.end - min(wanted, _MAX_CELLS // (Step.VALUES + Label.WIDTH + columns)))

    def start_of_labels(self) -> int:
        """About where the steps begin that the newest few thousand labels are for."""
        oldest = self.labels.cursor(self.labels.end - FEWEST_LABELS)
        rows = oldest.read(min(oldest.index + 1, self.labels.end))
        return int(rows[:, Label.POSITION].min(initial=self.steps.end))

    def drop_before(self, position: int) -> None:
        self.steps.drop_before(position)
        self.labels.drop_before(self.labels.find(Label.ARRIVAL, self.steps.first + 1))

    def excerpt(self, position: int = 0) -> Excerpt:
        """From this position on."""
        labels = self.labels.cursor(self.labels.find(Label.ARRIVAL, position + 1))
        return Excerpt(self.steps.cursor(position).parts(self.steps.end), labels.parts(self.labels.end))

    def to_tree(self) -> dict[str, Any]:
        return {**self.excerpt()._asdict(), "ends": list(self.mark)}

    @classmethod
    def from_tree(cls, tree: Any, stream_count: int, columns: int, classes: int | None) -> "Log":
        """`classes` is None if the labels are numbers."""
        log, (steps_end, labels_end) = cls(), tree["ends"]
        log.steps = _ledger(tree["steps"], steps_end, Step.VALUES, Step.VALUES + columns)
        log.labels = _ledger(tree["labels"], labels_end, Label.WIDTH, Label.WIDTH)
        log.mark = log.steps.end, log.labels.end
        (steps, labels), position, arrival = log.excerpt(), log.steps.first, 0
        for part in steps:
            require((part[:, Step.POSITION] == position + np.arange(len(part))).all(), "a step's position")
            whole_numbers(part[:, Step.STREAM_INDEX], stream_count)
            position += len(part)
        require(log.labels.end - log.labels.first == sum(map(len, labels)), "a label's arrival")
        for part in labels:
            whole_numbers(part[:, [Label.POSITION, Label.ARRIVAL]], log.steps.end + 1)
            whole_numbers(part[:, Label.STREAM_INDEX], stream_count)
            positions, arrivals, values = part[:, [Label.POSITION, Label.ARRIVAL, Label.VALUE]].T
            require(
                ((positions < arrivals) & (np.diff(arrivals, prepend=arrival) >= 0)).all(),
                "a label's arrival",
            )
            whole_numbers(np.isnan(values) if classes is None else values, 1 if classes is None else classes)
            require(classes or not (part[:, [Label.LOSS, Label.BASELINE_LOSS]] < 0).any(), "a loss")
            arrival = arrivals[-1]
        return log


def _ledger(parts: Any, end: int, narrowest: int, widest: int) -> Ledger:
    parts = [array_of(part, np.float64, (None, None)) for part in parts]
    require(type(end) is int and sum(map(len, parts)) <= end < 2**50, "the log's length")
    ledger = Ledger(narrowest, end - sum(map(len, parts)))
    for part in parts:
        require(ledger.width <= part.shape[1] <= widest and not np.isinf(part).any(), "an entry of the log")
        ledger.append(part)
    return ledger
