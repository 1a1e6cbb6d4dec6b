"""The quickest way for many read-only predictions: JSON is sorted straight into the schema's columns."""

from typing import Any

import numpy as np

from builder.compiled import Numbers
from service.intake.batch import Batch, Schema
from service.intake.cells import ID, Missing, Unreadable, name_of
from service.intake.familiar import Codes
from service.intake.json_rows import text_of_rows
from service.intake.labels import default_label, with_stated_task
from service.intake.numerals import blank_missing
from service.intake.scanner import Scanner
from service.intake.table import counted
from service.intake.times import Clock
from service.settings import Settings


class Bulk:
    """Gives up at an unknown key, an `_id`, or anything but a number or null in a column of numbers."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._settings, self._schema = settings, with_stated_task(settings, schema)
        self._missing, self._clock = Missing(settings.missing), Clock(settings, schema)
        self._codes = {
            index: Codes(column, self._missing, grow=False)
            for index, column in enumerate(schema.columns)
            if column.is_category
        }
        self._numeric = [index for index, column in enumerate(schema.columns) if not column.is_category]
        ignored = [name for name, kind in settings.columns.items() if kind == "ignore"]
        categories = [schema.columns[index].name for index in self._codes]
        self._others = [name for name in dict.fromkeys((*categories, *settings.reserved, *ignored)) if name != ID]
        self._scanner = Scanner([schema.columns[index].name for index in self._numeric], self._others)

    def convert(self, data: bytes) -> Batch | None:
        if (rows := text_of_rows(data)) is None or (scanned := self._scanner.scan(rows)) is None:
            return None
        try:
            return self._batch(scanned[0], dict(zip(self._others, scanned[1], strict=True)))
        except Unreadable:
            return None

    def _batch(self, numbers: Numbers, cells: dict[str, list[Any]]) -> Batch | None:
        settings, schema, count = self._settings, self._schema, len(numbers)
        times = np.full(count, np.nan)
        if settings.time:
            parts = [cells[name] for name in settings.time]
            seconds = self._clock.plain(parts[0] if len(parts) == 1 else list(zip(*parts, strict=True)))
            if seconds is None:
                return None
            times[:] = seconds
        values = np.empty((count, len(schema.columns)))
        values[:, self._numeric] = blank_missing(numbers, self._missing)
        for index, codes in self._codes.items():
            values[:, index] = np.fromiter(map(codes.__getitem__, cells[schema.columns[index].name]), np.float64, count)
        streams = list(map(name_of, cells[settings.stream])) if settings.stream else None
        labels, default = np.full(count, np.nan), default_label(settings, schema)
        return Batch(schema, values, labels, times, counted(count), streams, default_label=default)
