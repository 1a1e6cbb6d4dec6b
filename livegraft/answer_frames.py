"""Answers as a data frame, a row for each, in the user's own library."""

import json
from typing import Any

import narwhals
import numpy as np

from livegraft.intake.batch import Schema
from livegraft.intake.settings import Settings
from livegraft.intake.times import format_times
from livegraft.learner.answering.answers import Answers
from livegraft.learner.explaining.reasons import Reasons
from livegraft.learner.forecasting.forecaster import Forecast
from livegraft.learner.replies import values_of

Columns = dict[str, Any]


def answer_columns(answers: Answers, reasons: Reasons | None) -> Columns:
    table, classes = answers.table, answers.classes
    columns: Columns
    if classes is None:
        names = "value", "lower", "upper", *(f"q:{level!r}" for level in answers.levels)
        columns = dict(zip(names, table.T, strict=True))
    else:
        texts = [label if isinstance(label, str) else json.dumps(label) for label in classes]
        # One column cannot hold both text and other types.
        shown = tuple(texts) if len({isinstance(label, str) for label in classes}) > 1 else classes
        columns = {"value": values_of(answers._replace(classes=shown))}
        columns |= {f"p:{text}": chances for text, chances in zip(texts, table.T, strict=True)}
    if reasons is not None:
        columns["base"], effects = reasons.adding_up_to(answers)
        columns |= {f"why:{name}": own for name, own in zip(reasons.columns, effects.T, strict=True)}
    return columns


def place_columns(found: Forecast, settings: Settings, schema: Schema) -> Columns:
    """Dates are on the local wall clock, as in the history's rows."""
    columns: Columns = {"stream": found.streams} if settings.stream else {}
    if settings.time and schema.has_calendar and (schema.time_form in ("date", "serial") or schema.period):
        columns["time"] = np.round(found.times * 1e6).astype("datetime64[us]")
    elif settings.time:
        columns["time"] = format_times(found.times, settings, schema)
    return columns | {"horizon": np.array(found.horizons, np.int64)}


def frame_of(columns: Columns, library: Any) -> Any:
    """In a library that narwhals knows, such as "pandas". NaN is missing."""
    frame = narwhals.from_dict(columns, backend=library)
    return frame.with_columns(narwhals.selectors.by_dtype(narwhals.Float64).fill_nan(None)).to_native()


def frame_like(columns: Columns, rows: Any) -> Any:
    """In the library of `rows`, whose index it takes. That of a lazy frame is Polars."""
    given = narwhals.from_native(rows)
    if isinstance(given, narwhals.LazyFrame):
        return frame_of(columns, "polars")
    frame, index = frame_of(columns, given.implementation), narwhals.maybe_get_index(given)
    return frame if index is None else frame.set_axis(index)
