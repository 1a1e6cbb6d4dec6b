"""Anomaly scores: for each learned row, what was expected and the chance of a label at least so far from it."""

import math
from typing import Any

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers, bounded, kernel
from livegraft.builder.entries import Label
from livegraft.evolver.window import Rows
from livegraft.intake.batch import Batch
from livegraft.learner.answering.answers import USUAL, answers_of
from livegraft.learner.answering.scoring import Scoring
from livegraft.learner.answering.support import bounds_of
from livegraft.learner.answering.surprise import chance_of
from livegraft.learner.history.frames import Arrival
from livegraft.learner.model import Learned, Model
from livegraft.learner.phases import Work, finished
from livegraft.learner.replies import values_of
from livegraft.learner.rows.ring import at


class Scorer:
    """Teaches a model the rows of one request, whole or in parts, and keeps their scores."""

    def __init__(self) -> None:
        # By the number of the row.
        self._scores: dict[int, Any] = {}
        self._has_taught = False

    def scores(self) -> list[Any] | None:
        """One for each row, in the order in which they were sent. None if the request turned out to be a repeat."""
        return [self._scores[number] for number in sorted(self._scores)] if self._has_taught else None

    def learn(self, model: Model, batch: Batch, skip: bool = False, arrival: Arrival | None = None) -> Learned:
        return finished(self.learning(model, batch, skip, arrival))

    def learning(self, model: Model, batch: Batch, skip: bool = False, arrival: Arrival | None = None) -> Work[Learned]:
        first, entries = model.rows, model.track.log.labels.cursor(model.labels)
        positions = first + np.arange(len(batch))
        if batch.ids is not None:
            positions = np.array(model.ids.plan(batch, first, is_learning=True, skip=skip).positions)
        earlier = np.unique(positions[(positions >= 0) & (positions < first)])
        # Read now, as the rows may push these answers out of the ring.
        served = model.served(earlier.tolist())
        learned = yield from model.learning(batch, skip, arrival)
        answers = answers_of([served, learned.answers.table], batch.schema, USUAL)
        rows = np.flatnonzero(positions >= 0)
        positions, labels = positions[rows], np.where(learned.taken, batch.labels, np.nan)[rows]
        places = np.where(positions < first, earlier.searchsorted(positions), len(earlier) + positions - first)
        answers = answers._replace(table=answers.table[places])
        if answers.classes is None:
            stream_indexes = model.track.stream_index.find(batch.streams, len(batch))[rows]
            chances = _number_chances(model, stream_indexes, positions, labels, entries.read(model.labels))
        else:
            chances = _class_chances(answers.table, labels)
        for number, value, chance in zip(
            batch.numbers[rows].tolist(), values_of(answers), chances.tolist(), strict=True
        ):
            self._scores[number] = {"value": value, "p": None if value is None or math.isnan(chance) else chance}
        self._scores.update({each.row: {"value": None, "p": None} for each in learned.rejected})
        self._has_taught = True
        return learned


def _class_chances(table: Numbers, labels: Numbers) -> Numbers:
    """Of a class that is no likelier than the label."""
    is_label = np.arange(table.shape[1]) == labels[:, None]
    given = (table * is_label).sum(axis=1, keepdims=True)
    return np.where(np.isnan(labels), np.nan, (table * (table <= given)).sum(axis=1).clip(max=1))


def _number_chances(
    model: Model, stream_indexes: Indexes, positions: Rows, labels: Numbers, entries: Numbers
) -> Numbers:
    """A label that is held back has no entry yet. It is judged by the errors that are known by now."""
    scored = dict(zip(entries[:, Label.POSITION].tolist(), entries[:, Label.CHANCE].tolist(), strict=True))
    chances = np.array([scored.get(position, -1.0) for position in positions.tolist()])
    if len(held := np.flatnonzero((chances < 0) & ~np.isnan(labels))):
        chances[held] = _chances(model.track.scoring, stream_indexes[held], positions[held].astype(float), labels[held])
    return np.where(np.isnan(labels), np.nan, chances)


@kernel
def _chances(scoring: Scoring, stream_indexes: Indexes, positions: Numbers, labels: Numbers) -> Numbers:
    chances, (low, high) = np.empty(len(labels)), bounds_of(scoring.support)
    for row in range(len(labels)):
        own = scoring.intervals.errors[bounded(stream_indexes[row], len(scoring.intervals.errors))]
        chances[row] = chance_of(scoring.intervals, own, low, high, at(scoring.served, positions[row]), labels[row])
    return chances
