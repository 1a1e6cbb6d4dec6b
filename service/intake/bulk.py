"""The quickest way for many read-only predictions: JSON is decoded into the schema's shape, not dicts."""

import math
import struct
from itertools import starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from service.intake.batch import Batch, Schema
from service.intake.cells import ID, Missing, Unreadable, name_of
from service.intake.familiar import Codes
from service.intake.labels import default_label, with_stated_task
from service.intake.numerals import blank_missing
from service.intake.table import counted
from service.intake.times import Clock
from service.limits import MAX_CELLS
from service.settings import Settings

_CELL = str | int | float | bool | None


class Bulk:
    """Gives up at an unknown key, an `_id`, or anything but a number in a column of numbers."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._settings, self._schema = settings, with_stated_task(settings, schema)
        self._missing, self._clock = Missing(settings.missing), Clock(settings, schema)
        columns = schema.columns
        ignored = [name for name, kind in settings.columns.items() if kind == "ignore"]
        others = [name for name in (*settings.reserved, *ignored) if name != ID]
        # A column's name need not be an identifier.
        self._fields = {name: f"f{n}" for n, name in enumerate([*(each.name for each in columns), *others])}
        is_number = [not column.is_category for column in columns] + [False] * len(others)
        self._codes = {
            index: Codes(column, self._missing, grow=False)
            for index, column in enumerate(columns)
            if column.is_category
        }
        # Packing whole rows is twice as quick as picking out the numbers. "?" takes any value.
        self._pack = struct.Struct("".join("d" if each else "?7x" for each in is_number)).pack
        fields: list[Any] = [
            (field, float, math.nan) if each else (field, _CELL, None)
            for field, each in zip(self._fields.values(), is_number, strict=True)
        ]
        names = {field: name for name, field in self._fields.items()}
        try:
            row: Any = msgspec.defstruct("Row", fields, rename=names, gc=False, forbid_unknown_fields=True)
        except ValueError:  # msgspec takes no name with a quote or a backslash.
            self._decoder = None
        else:
            body = msgspec.defstruct("Body", [("rows", list[row])], forbid_unknown_fields=True)
            self._decoder = msgspec.json.Decoder(body | list[row])

    def convert(self, data: bytes) -> Batch | None:
        # The decoder makes room for every field of every row, however few it has.
        if self._decoder is None or len(data) // len(b"{},") * len(self._fields) > MAX_CELLS:
            return None
        try:
            body = self._decoder.decode(data)
            return self._batch(body if isinstance(body, list) else body.rows)
        except (msgspec.DecodeError, UnicodeError, Unreadable):
            return None

    def _batch(self, rows: list[Any]) -> Batch | None:
        settings, schema, count = self._settings, self._schema, len(rows)
        times = np.full(count, np.nan)
        if settings.time:
            seconds = self._clock.plain(self._cells(rows, *settings.time))
            if seconds is None:
                return None
            times[:] = seconds
        packed = b"".join(starmap(self._pack, map(msgspec.structs.astuple, rows)))
        values = np.frombuffer(packed).reshape(count, len(self._fields))[:, : len(schema.columns)].copy()
        if self._missing.numbers:
            blank_missing(values, self._missing)
        for index, codes in self._codes.items():
            cells = self._cells(rows, schema.columns[index].name)
            values[:, index] = np.fromiter(map(codes.__getitem__, cells), np.float64, count)
        streams = list(map(name_of, self._cells(rows, settings.stream))) if settings.stream else None
        labels, default = np.full(count, np.nan), default_label(settings, schema)
        return Batch(schema, values, labels, times, counted(count), streams, default_label=default)

    def _cells(self, rows: list[Any], *names: str) -> list[Any]:
        return list(map(attrgetter(*(self._fields[name] for name in names)), rows))
