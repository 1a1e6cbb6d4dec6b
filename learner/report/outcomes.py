"""Predictions beside their labels: what every figure of a report is computed from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label
from livegraft.intake.batch import Batch
from livegraft.learner.answering.metrics import is_comparable


@dataclass(frozen=True)
class Outcomes:
    """Each array has a row for each label."""

    # Entries as the log keeps them, with the scores of these answers.
    labels: Numbers
    # One column for a number, or a probability for each class.
    answers: Numbers
    times: Numbers
    # Indexes into `stream_names`.
    streams: NDArray[np.intp]
    stream_names: list[str]
    # In sentences: which rows these are, and what the baseline answers.
    origin: str
    baseline: str

    @classmethod
    def of_rows(
        cls, batch: Batch, rows: NDArray[np.intp], labels: Numbers, answers: Numbers, origin: str, baseline: str
    ) -> "Outcomes":
        """The labels and answers are for these rows of the batch."""
        names, streams = np.unique(np.array(batch.streams or [""] * len(batch), object)[rows], return_inverse=True)
        return cls(labels, answers, batch.times[rows], streams, names.tolist(), origin, baseline).comparable()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> "Outcomes":
        arrays = {name: getattr(self, name)[rows] for name in ("labels", "answers", "times", "streams")}
        return replace(self, **arrays)

    @property
    def weights(self) -> Numbers:
        return self.labels[:, Label.WEIGHT]

    @property
    def truths(self) -> Numbers:
        return self.labels[:, Label.VALUE]

    def comparable(self) -> "Outcomes":
        """Those that both the model and the baseline answered, in the order of their rows."""
        rows = np.flatnonzero(is_comparable(self.labels))
        return self[rows[np.argsort(self.labels[rows, Label.POSITION], kind="stable")]]

    def by_stream(self) -> dict[str, "Outcomes"]:
        order = np.argsort(self.streams, kind="stable")
        streams, starts = np.unique(self.streams[order], return_index=True)
        parts = zip(streams.tolist(), np.split(order, starts[1:]), strict=False)
        return {self.stream_names[stream]: self[rows] for stream, rows in parts}


def naive_baseline(is_number: bool, is_ordered: bool) -> str:
    """The one of `learner/answering/scoring.py`, in a sentence."""
    if is_number:
        guess = "repeats the stream's last known label" if is_ordered else "answers the running mean of the labels"
    else:
        guess = (
            "gives each class the share that it has had so far" + " after the stream's last known class" * is_ordered
        )
    return f"The baseline {guess}."
