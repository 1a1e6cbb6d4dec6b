"""Scores a backtest's forecasts. Each is given the true future inputs, and none of the labels."""

from typing import Any

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.intake.batch import Batch
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.limits import MAX_FORECAST_STEPS
from livegraft.intake.settings import Settings
from livegraft.learner.answering.metrics import finite
from livegraft.learner.model import Model
from livegraft.learner.rows.timeline import Stream

_ORIGINS = 256


class ForecastScores:
    """An origin is a row of the history, from which its own stream is forecast."""

    def __init__(self, history: Batch, settings: Settings, horizon: int) -> None:
        if horizon > MAX_FORECAST_STEPS:
            raise TooLarge(f"the horizon may be at most {MAX_FORECAST_STEPS:,} steps")
        if not settings.is_ordered:
            raise Refused("unordered rows have no steps ahead to forecast; leave out the horizon")
        self._history, self._horizon = history, horizon
        self._streams = np.unique(history.streams or [""] * len(history), return_inverse=True)[1]
        if history.label_only is not None:
            self._streams[history.label_only] = -1
        # At random, so that they do not fall in step with a season or with the order of the streams.
        rows = np.flatnonzero(self._streams >= 0)
        rows = np.random.default_rng(0).permutation(rows[max(len(rows) // 10, 1) :])
        self.origins: set[int] = set(rows[:_ORIGINS].tolist())
        # [count, error, baseline's error or hits; step ahead]
        self._totals = np.zeros((4, horizon))

    def visit(self, model: Model, row: int) -> None:
        """The model has learned the rows before this one."""
        if row not in self.origins:
            return
        history = self._history
        rows = row + np.flatnonzero(self._streams[row:] == self._streams[row])[: self._horizon]
        streams, truths = history.streams and [history.streams[row]] * len(rows), history.labels[rows]
        stream = model.track.line.streams[model.track.stream_index.find(streams, len(rows))[0]]
        if not stream[Stream.LABELS]:
            return
        unknown = np.full(len(rows), np.nan)
        future = Batch(history.schema, history.values[rows], unknown, history.times[rows], rows, streams)
        try:
            table, classes, _ = model.forecast(None, None, future, fill=True).answers
        except Refused:  # The stream goes back in time here.
            return
        scores = (_of_numbers if classes is None else _of_classes)(table, truths, stream[Stream.LAST])
        is_scored = ~np.isnan(truths + table[:, 0])
        self._totals[:, : len(rows)] += np.where(is_scored, [np.ones(len(rows)), *scores], 0)

    def summary(self) -> dict[str, Any]:
        """The baseline repeats the newest known label."""
        hits = "accuracy" if self._history.schema.task == "classification" else "coverage"

        def means(totals: Numbers) -> dict[str, float | None]:
            values = [finite(total / totals[0]) if totals[0] else None for total in totals[1:]]
            return dict(zip(("mae", "baseline_mae", hits), values, strict=True))

        steps = [{"horizon": ahead, **means(totals)} for ahead, totals in enumerate(self._totals.T, 1)]
        return {**means(self._totals.sum(axis=1)), "by_horizon": steps}


def _of_numbers(table: Numbers, truths: Numbers, newest: float) -> list[Any]:
    values, lowers, uppers = table.T
    return [np.abs(values - truths), np.abs(newest - truths), (lowers <= truths) & (truths <= uppers)]


def _of_classes(table: Numbers, truths: Numbers, newest: float) -> list[Any]:
    """The error is the probability that went to other classes than the label's."""
    given = table[np.arange(len(table)), np.nan_to_num(truths).astype(int)]
    return [1 - given, truths != newest, table.argmax(axis=1) == truths]
