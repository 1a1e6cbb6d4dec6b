"""Rows as a model takes them, and what it knows about their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from livegraft.builder.columns import Column
from livegraft.intake.cells import Label as Label
from livegraft.intake.cells import class_key
from livegraft.intake.errors import Refused
from livegraft.intake.limits import MAX_CLASSES, MAX_COLUMNS, MAX_NAMED_VALUES

# A date, a plain number, a spreadsheet's count of days, or Unix time in some unit.
TimeForm = Literal["date", "number", "serial", "s", "ms", "us", "ns"]
PeriodUnit = Literal["year", "half", "quarter", "month", "week", "us_week"]


@dataclass(frozen=True)
class Period:
    """Of times that name a part of the calendar, such as 202412 or Jan-17."""

    unit: PeriodUnit
    # One of the first times, whose spelling replies follow.
    example: str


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
    # What the first timestamps showed, so that later ones are read the same way.
    time_form: TimeForm | None = None
    day_first: bool | None = None
    utc_offset: Annotated[int, msgspec.Meta(gt=-86_400, lt=86_400)] | None = None
    period: Period | None = None
    # Columns that are no inputs because they hold a second timestamp, such as the end of each row's interval.
    other_times: tuple[str, ...] = ()

    @property
    def is_new(self) -> bool:
        """No row has shown it anything. Its task and first class may come from the settings."""
        return not self.columns and len(self.classes) < 2 and self.time_form is None

    def to_tree(self) -> dict[str, Any]:
        tree: dict[str, Any] = msgspec.to_builtins(self)
        return tree

    @staticmethod
    def from_tree(tree: Any) -> "Schema":
        try:
            schema = msgspec.convert(tree, Schema)
        except msgspec.ValidationError as error:
            raise Refused(f"damaged schema: {error}") from None
        if not (
            schema.task in ("classification", *(() if schema.classes else ("regression", None)))
            and len({column.name for column in schema.columns}) == len(schema.columns) <= MAX_COLUMNS
            and len(set(map(class_key, schema.classes)) - {""}) == len(schema.classes) <= MAX_CLASSES
            and all(len(column.values) <= MAX_NAMED_VALUES for column in schema.columns)
        ):
            raise Refused("damaged schema: its task, columns and classes do not agree")
        return schema


@dataclass(frozen=True)
class Rejected:
    row: int
    error: str


@dataclass(slots=True)  # Not frozen, which would take a fifth of the time that a single row has.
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
    # None without a weight setting. NaN where a row states none.
    weights: NDArray[np.float64] | None = None
    # Of rows that are kept: each row's text, for a category with values here that the schema does not name.
    texts: dict[str, list[str | None]] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def slice(self, start: int, stop: int) -> "Batch":
        """Some of the rows, sharing their memory. The rejected ones go with the first slice."""
        parts = {name: rows[start:stop] for name in _BY_ROW if (rows := getattr(self, name)) is not None}
        texts = self.texts and {name: cells[start:stop] for name, cells in self.texts.items()}
        return replace(self, **parts, texts=texts, rejected=() if start else self.rejected)


_BY_ROW = "labels", "values", "times", "numbers", "label_only", "streams", "ids", "weights"


def joined(batches: Sequence[Batch]) -> Batch:
    """The rows of batches that have one schema and no rejected rows. Either all have ids or none has."""
    first = batches[0]
    if len(batches) == 1:
        return first
    columns = zip(_BY_ROW, zip(*map(attrgetter(*_BY_ROW), batches), strict=True), strict=True)
    whole: dict[str, Any] = {
        name: list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
        for name, parts in columns
        if parts[0] is not None
    }
    names = dict.fromkeys(name for batch in batches for name in batch.texts or ())
    texts = {name: [text for batch in batches for text in _texts(batch, name)] for name in names}
    return Batch(first.schema, default_label=first.default_label, texts=texts or None, **whole)


def _texts(batch: Batch, name: str) -> Sequence[str | None]:
    return batch.texts[name] if batch.texts and name in batch.texts else [None] * len(batch)
