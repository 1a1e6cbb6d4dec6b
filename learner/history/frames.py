"""The history's own form of rows, which is a stored format: a frame with one *record* for each accepted row, and one
for each label that came later than its row. Users' values stand under their columns' names, as numbers or as text.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livegraft.builder.columns import Column, category_code
from livegraft.builder.compiled import Numbers
from livegraft.intake.batch import Batch, Schema
from livegraft.intake.cells import text_of
from livegraft.intake.convert import convert
from livegraft.intake.inputs import mistaken_categories
from livegraft.intake.settings import Settings
from livegraft.intake.table import Table, counted

# The number of the record's request, and when that came, in seconds since 1970.
BATCH, ARRIVAL = "batch", "arrival"
# True of a late label, which belongs to the newest row before it that has the same id.
IS_LATE = "is_late"
# The `_id`, and the timestamp as a batch holds it.
ID, TIME = "id", "time"
OWN_TYPES: dict[str, Any] = {BATCH: pl.Int64, ARRIVAL: pl.Int64, IS_LATE: pl.Boolean, ID: pl.String, TIME: pl.Float64}
# Begins the name of each of the user's columns, so that none can be taken for one of those above, or for a pattern.
MARK = "."
# Begins a category value of which only the code is known. Release 0.1.0 kept no more of a rare value.
UNNAMED = "\0#"


class Arrival(NamedTuple):
    """The request that brought some rows: one for all of them, or one for each."""

    batch: int | NDArray[np.int64]
    time: int | NDArray[np.int64] = 0

    @classmethod
    def of(cls, first: int, time: int, sizes: Sequence[int]) -> "Arrival":
        """For successive requests of these sizes."""
        return cls(np.repeat(np.arange(first, first + len(sizes)), sizes) if len(sizes) > 1 else first, time)


def stored_name(column: str) -> str:
    return MARK + column


def user_columns(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name.startswith(MARK)]


def joined_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """A column that some lack is null there."""
    return pl.concat([pl.DataFrame(schema=OWN_TYPES), *frames], how="diagonal_relaxed")


def frame_of(batch: Batch, settings: Settings, is_late: NDArray[np.bool_], arrival: Arrival) -> pl.DataFrame:
    """A record for each row."""
    count, schema = len(batch), batch.schema
    columns = {
        BATCH: pl.Series(np.full(count, arrival.batch, np.int64)),
        ARRIVAL: pl.Series(np.full(count, arrival.time, np.int64)),
        IS_LATE: pl.Series(is_late),
        ID: pl.Series(batch.ids, dtype=pl.String) if batch.ids else pl.repeat(None, count, dtype=pl.String, eager=True),
        TIME: _numbers(batch.times),
        stored_name(settings.target): _labels(batch.labels, schema),
    }
    if settings.stream:
        columns[stored_name(settings.stream)] = pl.Series(batch.streams or [""] * count, dtype=pl.String)
    if settings.weight and batch.weights is not None:
        columns[stored_name(settings.weight)] = _numbers(batch.weights)
    for column, values in zip(schema.columns, batch.values.T, strict=False):
        if not column.is_past and is_late.any():
            values = np.where(is_late, np.nan, values)
        texts = (batch.texts or {}).get(column.name)
        columns[stored_name(column.name)] = _texts(values, column, texts) if column.is_category else _numbers(values)
    return pl.DataFrame(columns)


def batch_of(frame: pl.DataFrame, settings: Settings, schema: Schema, former: Schema) -> Batch:
    """The records as if they had been sent to a model with these settings, which raises Refused if they do not suit.

    `former` is the schema under which they were kept. Each class keeps the JSON type that it had there.
    """
    cells, unnamed = _cells(frame, settings, former)
    numbers = _numbers_kept_as_text(settings, schema, former) & cells.keys()
    cells |= {name: cells[name].cast(float, strict=False) for name in numbers}
    reading = _reading(frame, settings, former, numbers)
    batch = convert(Table(cells, counted(len(frame))), reading, schema, "learn")
    for index, column in enumerate(batch.schema.columns):
        if column.is_category and (codes := unnamed.get(column.name)) is not None:
            batch.values[:, index] = np.where(np.isnan(codes), batch.values[:, index], codes)
    if not reading.time:
        batch = replace(batch, times=frame[TIME].to_numpy(writable=True).copy())
    if frame[ID].null_count() == len(frame):
        return batch
    return replace(batch, ids=frame[ID].to_list(), label_only=frame[IS_LATE].to_numpy(writable=True))


def _cells(frame: pl.DataFrame, settings: Settings, former: Schema) -> tuple[dict[str, Any], dict[str, Numbers]]:
    """The user's columns, and the codes of their unnamed values."""
    required = settings.target, settings.stream, settings.weight
    cells: dict[str, Any] = {name: [None] * len(frame) for name in required if name}
    unnamed = {}
    for column in frame.select(user_columns(frame)):
        name = column.name.removeprefix(MARK)
        if column.dtype == pl.String and (is_unnamed := column.str.starts_with(UNNAMED)).any():
            unnamed[name] = (
                column.set(~is_unnamed.fill_null(False), None).str.slice(len(UNNAMED)).cast(float).to_numpy()
            )
            column = column.set(is_unnamed.fill_null(False), None)
        if column.null_count() < len(column):
            cells[name] = column
    labels = cells[settings.target]
    if isinstance(labels, pl.Series) and labels.dtype == pl.String:
        typed = {text_of(label): label for label in former.classes}
        cells[settings.target] = [typed.get(text, text) for text in labels.to_list()]
    return cells, unnamed


def _numbers_kept_as_text(settings: Settings, schema: Schema, former: Schema) -> set[str]:
    """Columns that were taken for categories by their first words, which now count as missing."""
    is_category = {column.name: column.is_category for column in schema.columns}
    unstated = {column.name for column in former.columns if column.is_category} - {
        *settings.columns,
        *settings.reserved,
    }
    mistaken = mistaken_categories(settings, former)
    return {name for name in unstated if not is_category.get(name, name not in mistaken)}


def _reading(frame: pl.DataFrame, settings: Settings, former: Schema, numbers: set[str]) -> Settings:
    """For values that have been read once: their order is settled, and so is each column's kind."""
    kinds = {
        column.name: "category" if column.is_category and column.name not in numbers else "number"
        for column in former.columns
        if not column.is_past and column.name not in settings.reserved
    }
    has_stamps = all(stored_name(name) in frame.columns for name in settings.time)
    changes = {"columns": kinds | settings.columns, "ordered": False, "decimal": ".", "grid": ()}
    return settings.model_copy(update=changes if has_stamps else changes | {"time": (), "timezone": None})


def _numbers(values: Numbers) -> pl.Series:
    return pl.Series(np.array(values, np.float64), nan_to_null=True)


def _labels(labels: Numbers, schema: Schema) -> pl.Series:
    if schema.task is None:
        return pl.Series([None] * len(labels), dtype=pl.Null)
    if schema.task == "regression":
        return _numbers(labels)
    return pl.Series(list(map(text_of, schema.classes)), dtype=pl.String).gather(_numbers(labels).cast(pl.UInt32))


def _texts(values: Numbers, column: Column, texts: list[str | None] | None) -> pl.Series:
    codes = _numbers(values).cast(pl.Int64)
    named = {int(category_code(value)): value for value in column.values}
    found = codes.replace_strict(named, default=None, return_dtype=pl.String) if named else codes.clear(len(codes))
    found = found.cast(pl.String)
    if texts is not None:
        # A rare value can share its code with a named one, so the text as it was sent comes first.
        found = pl.Series(texts, dtype=pl.String).set(codes.is_null(), None).fill_null(found)
    return found if found.null_count() == codes.null_count() else found.fill_null(UNNAMED + codes.cast(pl.String))
