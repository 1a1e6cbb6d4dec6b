"""Predictions and forecasts as the JSON of the interface, with their reasons if they have any."""

import math
from typing import Any

from livegraft.intake.batch import Schema
from livegraft.intake.settings import Settings
from livegraft.intake.times import format_times
from livegraft.learner.answering.answers import Answers, as_json
from livegraft.learner.explaining.reasons import Reasons
from livegraft.learner.forecasting.forecaster import Forecast

_ALL = slice(None)


def values_of(answers: Answers) -> list[Any]:
    """Each row's number or likeliest class."""
    table, classes = answers.table, answers.classes
    if classes is None:
        return [value if math.isfinite(value) else None for value in table[:, 0].tolist()]
    return [classes[row.index(max(row))] if row and row[0] >= 0 else None for row in table.tolist()]


def predictions_json(answers: Answers, reasons: Reasons | None, part: slice = _ALL) -> list[dict[str, Any]]:
    predictions = as_json(answers.part(part))
    if reasons is not None:
        reasons.part(part).add_to(predictions, answers.part(part))
    return predictions


def forecast_json(
    found: Forecast, reasons: Reasons | None, settings: Settings, schema: Schema, part: slice = _ALL
) -> list[dict[str, Any]]:
    predictions = predictions_json(found.answers, reasons, part)
    times = format_times(found.times[part], settings, schema, second_passes=found.second_passes[part])
    places = zip(predictions, found.streams[part], times, found.horizons[part], strict=True)
    for prediction, stream, time, horizon in places:
        prediction["stream"], prediction["time"], prediction["horizon"] = stream, time, horizon
    return predictions
