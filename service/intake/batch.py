"""Rows as a model takes them, and what it knows about their columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from builder.columns import Column

Label = str | int | float | bool


@dataclass(frozen=True)
class Schema:
    """It only grows: a column or class keeps its index for life."""

    # The inputs: neither the target, the time, the stream, `_id` nor an ignored column.
    columns: tuple[Column, ...] = ()
    # "regression" or "classification"; None until the settings or a label say which.
    task: str | None = None
    # In order of first appearance, each in the JSON type it was first sent in.
    classes: tuple[Label, ...] = ()
    # False when the time column holds plain numbers, which have no hour or weekday.
    has_calendar: bool = True


@dataclass(frozen=True)
class Rejected:
    row: int
    error: str


@dataclass(frozen=True)
class Batch:
    """Checked rows, oldest first. Arrays are C-contiguous and writable, as the kernels are compiled for."""

    schema: Schema
    # [row, column of the schema]; a category is its `category_code`; NaN is missing.
    values: NDArray[np.float64]
    # A number or an index into `schema.classes`; NaN is no label.
    labels: NDArray[np.float64]
    # Seconds since 1970 on the local wall clock, or the column's own number; NaN is none.
    times: NDArray[np.float64]
    # The number by which messages name each row. It also restores the order of a reversed file.
    numbers: NDArray[np.int64]
    # None without a stream setting. A row that leaves the column out has "".
    streams: list[str] | None = None
    # None when no row has an `_id`.
    ids: list[str | None] | None = None
    # Given with `ids`: true where a row has only `_id`, the target, and perhaps time, stream or past columns.
    label_only: NDArray[np.bool_] | None = None
    # The index in `schema.classes`, or the number, of the default label; NaN is none.
    default_label: float = np.nan
    rejected: tuple[Rejected, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)
