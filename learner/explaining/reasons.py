"""The reasons for single answers: a base, and an effect for each of the user's columns, which add up to the answer.

A row further ahead than its stream's next is not answered by the network alone. There the inputs' effects come from
asking the model itself about altered rows, and the rest is the target's past: its level, trend and seasons.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Step
from livegraft.builder.probe import Probe
from livegraft.evolver.window import Rows
from livegraft.intake.batch import Batch
from livegraft.learner.answering.answers import USUAL, Answers, Asked
from livegraft.learner.explaining.background import Background
from livegraft.learner.explaining.shapley import credited, log_odds, turns
from livegraft.learner.forecasting.forecaster import Forecast
from livegraft.learner.model import Model

# Each step of a walk over far rows costs a whole forecast, so there are about this many, in at least one pair.
_FAR_STEPS = 48
# Altered rows are asked about this many values at a time.
_CELLS_AT_ONCE = 1 << 18
# An answer within this share of its effects is the network's own, but for rounding.
_ROUNDING = 1e-4


class Reasons(NamedTuple):
    """An output is the number, or the log-odds of a class."""

    columns: list[str]
    bases: Numbers  # [row, output]
    effects: Numbers  # [row, column, output]
    # The column that stands for the target's past; None if rows are independent.
    past: int | None

    def part(self, rows: slice | Rows) -> "Reasons":
        return self._replace(bases=self.bases[rows], effects=self.effects[rows])

    def adding_up_to(self, answers: Answers) -> tuple[Numbers, Numbers]:
        """The bases [row] and the effects [row, column] for each answer's value. A base is NaN before any label."""
        worths, rows = _worths(answers), np.arange(len(answers.table))
        if not worths.shape[1]:
            return np.full(len(rows), np.nan), self.effects[..., 0]
        chosen = (answers.table if answers.classes else worths).argmax(axis=1)
        outputs = chosen.clip(max=self.bases.shape[1] - 1)
        bases, effects = self.bases[rows, outputs], self.effects[rows, :, outputs]
        (bases if self.past is None else effects[:, self.past])[:] += worths[rows, chosen] - bases - effects.sum(axis=1)
        return bases, effects

    def add_to(self, predictions: list[dict[str, Any]], answers: Answers) -> None:
        """Gives each of the answers' predictions its `base` and `reasons`."""
        bases, effects = self.adding_up_to(answers)
        orders = np.argsort(-np.abs(effects), axis=1, kind="stable").tolist()
        are_known = np.isfinite(bases + effects.sum(axis=1)).tolist()
        for row, (prediction, base, own) in enumerate(zip(predictions, bases.tolist(), effects.tolist(), strict=True)):
            order = orders[row] if are_known[row] else []
            prediction["base"] = base if are_known[row] else None
            prediction["reasons"] = [{"column": self.columns[index], "effect": own[index]} for index in order]


def explain_predictions(model: Model, batch: Batch, asked: Asked = USUAL) -> tuple[Answers, Reasons]:
    """As if no row had an `_id`, so it only reads."""
    answers = model.predict(replace(batch, ids=None), asked)

    def ask(rows: Rows, variants: Numbers) -> Numbers:
        repeated = np.tile(rows, len(variants))
        streams = batch.streams and [batch.streams[row] for row in repeated.tolist()]
        values = variants[:, rows].reshape(len(repeated), -1)
        altered = Batch(batch.schema, values, batch.labels[repeated], batch.times[repeated], repeated, streams)
        return _worths(model.predict(altered)).reshape(len(variants), len(rows), -1)

    return answers, _reasons(model, model.track.steps_of(batch), batch.values, answers, ask)


def explain_forecast(model: Model, found: Forecast, given: Batch | None, fill: bool) -> Reasons:
    """For what `Model.forecast` found, from these rows of future inputs or from none. Only reads."""
    track, count = model.track, len(found.times)
    values = np.full((count, len(model.schema.columns)), np.nan) if given is None else given.values
    streams = [stream or "" for stream in found.streams] if model.settings.stream else None
    batch = Batch(model.schema, values, np.full(count, np.nan), found.times, np.arange(count), streams)
    steps = track.steps_of(batch)
    if fill:
        inputs, known = steps[:, Step.VALUES :], track.line.known[steps[:, Step.STREAM_INDEX].astype(np.intp)]
        np.copyto(inputs, known, where=np.isnan(inputs))

    def ask(rows: Rows, variants: Numbers) -> Numbers:
        forecasts = (model.forecast(None, None, replace(batch, values=each), fill) for each in variants)
        return np.array([_worths(each.answers)[rows] for each in forecasts])

    return _reasons(model, steps, values, found.answers, ask)


def _reasons(
    model: Model, steps: Numbers, values: Numbers, answers: Answers, ask: Callable[[Rows, Numbers], Numbers]
) -> Reasons:
    """`ask` gives [variant, chosen row, output] for variants of all rows' values."""
    track, background, worths = model.track, Background.of(model), _worths(answers)
    if background is None or not len(steps):
        return Reasons([], np.zeros((len(steps), 1)), np.empty((len(steps), 0, 1)), None)
    base, effects = background.effects(track, Probe(track.engine).situations(track.history, steps))
    base, effects = base[: worths.shape[1]], effects[..., : worths.shape[1]]
    columns = list(dict.fromkeys([*background.columns, *(column.name for column in model.schema.columns)]))
    effects = np.pad(effects, ((0, 0), (0, len(columns) - effects.shape[1]), (0, 0)))
    past = columns.index(model.settings.target) if model.settings.is_ordered else None
    left = np.abs(worths[:, : len(base)] - base - effects.sum(axis=1))
    far = np.flatnonzero((left > _ROUNDING * np.abs(effects).sum(axis=1) + 1e-12 * np.abs(base)).any(axis=1))
    if len(far) and past is not None:
        inputs = [index for index, column in enumerate(model.schema.columns) if not column.is_past]
        places = np.array([columns.index(model.schema.columns[index].name) for index in inputs], np.intp)
        # An input that no row gives is unknown so far ahead, also where its last value is filled in.
        is_given = ~np.isnan(values[:, inputs]).all(axis=0)
        effects[far] = 0
        if is_given.any():
            found = _input_effects(background, values, np.array(inputs)[is_given], lambda variants: ask(far, variants))
            effects[far[:, None], places[is_given]] = found[..., : len(base)]
    return Reasons(columns, np.broadcast_to(base, (len(steps), len(base))), effects, past)


def _input_effects(background: Background, values: Numbers, inputs: Rows, ask: Callable[[Numbers], Numbers]) -> Numbers:
    """[row, input, output]. An input that a walk has yet to take has one usual value in all rows."""
    starts = background.steps[background.starts[: max(_FAR_STEPS // (2 * len(inputs) + 2), 1)], Step.VALUES :]
    order, is_logged = turns(len(starts), len(inputs)), inputs < starts.shape[1]
    # [pair, walk, inputs taken, column]: the value in place of the rows' own; NaN keeps those.
    usual = np.full((len(starts), 2, len(inputs) + 1, values.shape[1]), np.nan)
    is_pending = order[:, :, None, is_logged] >= np.arange(len(inputs) + 1)[:, None]
    usual[..., inputs[is_logged]] = np.where(is_pending, starts[:, None, None, inputs[is_logged]], np.nan)
    variants, at_once = usual.reshape(-1, 1, values.shape[1]), max(_CELLS_AT_ONCE // values.size, 1)
    parts = np.split(variants, range(at_once, len(variants), at_once))
    worths = np.concatenate([ask(np.where(np.isnan(part), values, part)) for part in parts])
    return credited(worths.reshape(*usual.shape[:3], *worths.shape[1:]), order)[1].swapaxes(0, 1)


def _worths(answers: Answers) -> Numbers:
    return answers.table[:, :1] if answers.classes is None else log_odds(answers.table)
