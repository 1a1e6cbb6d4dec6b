"""The quick way for JSON rows that hold no news: no new column, category or class, and no error.

It only looks things up, and so makes a single prediction three times as cheap.
Rows that it does not recognise go the whole way, which gives the same batch.
"""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, repeat, starmap
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from livegraft.builder.columns import Column, category_code
from livegraft.intake.batch import Batch, Schema
from livegraft.intake.cells import ID, Missing, Unreadable, class_key, name_of, text_of
from livegraft.intake.inputs import Categories
from livegraft.intake.json_rows import text_of_rows
from livegraft.intake.labels import default_label, with_stated_task
from livegraft.intake.limits import MAX_FILE_COLUMNS, MAX_NAME_LENGTH, MAX_NAMED_VALUES
from livegraft.intake.names import known_names, loosely
from livegraft.intake.numerals import blank_missing
from livegraft.intake.order import is_newest_first, is_sorted_by_stream, needs_order_check
from livegraft.intake.settings import Settings
from livegraft.intake.times import TimeReader

if TYPE_CHECKING:
    from livegraft.intake.scanner import Scanner

Rows = list[dict[str, Any]]
Cells = dict[str, Sequence[Any]]

# The last two bytes of a packed infinity.
_PLUS_INFINITY, _MINUS_INFINITY = b"\xf0\x7f", b"\xf0\xff"
# More would keep other threads waiting.
_MOST_CELLS = 200_000
_FLOAT = np.dtype(np.float64)
_ONE_NUMBER = np.ones(1, np.int64)
_ONE_NAN = np.full(1, np.nan)


class _News(Exception):
    pass


_UNFAMILIAR = _News, Unreadable, KeyError, TypeError, OverflowError, struct.error


class _Codes(dict[Any, float]):
    """A category's codes by cell, without adding to its names."""

    def __init__(self, column: Column, missing: Missing, *, grow: bool) -> None:
        super().__init__({value: category_code(value) for value in column.values})
        self._categories, self._grow = Categories(column, missing, grow=False), grow

    def __missing__(self, cell: Any) -> float:
        if self._grow and (self._categories.would_name(cell) or len(text_of(cell)) > MAX_NAME_LENGTH):
            raise _News
        return self._categories.code(cell)


class Familiar:
    """Never changed once it is made, so threads can share it."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._settings, self.given_schema = settings, schema
        self._schema = schema = with_stated_task(settings, schema)
        self._target, self._stream, self._time = settings.target, settings.stream, settings.time
        self._missing, self._time_reader = Missing(settings.missing), TimeReader(settings, schema)
        self._default_label = default_label(settings, schema)
        self._classes = {class_key(label): float(index) for index, label in enumerate(schema.classes)}
        self._labels = {label: float(index) for index, label in enumerate(schema.classes)}

        self._numeric = {column.name: index for index, column in enumerate(schema.columns) if not column.is_category}
        self._width = len(schema.columns)
        self._most_rows = _MOST_CELLS // (self._width + 1)
        self._pack = struct.Struct("".join("8x" if each.is_category else "d" for each in schema.columns)).pack
        self._categories = {
            grow: [
                (index, column.name, _Codes(column, self._missing, grow=grow).__getitem__)
                for index, column in enumerate(schema.columns)
                if column.is_category
            ]
            for grow in (False, True)
        }
        self._full_categories = {
            column.name: Categories(column, self._missing, grow=False)
            for column in schema.columns
            if len(column.values) >= MAX_NAMED_VALUES
        }

        ignored = [name for name, kind in settings.columns.items() if kind == "ignore"]
        past = [name for name, kind in settings.columns.items() if kind == "past"]
        self._placing = {*settings.time, *([settings.stream] if settings.stream else [])}
        self._blank = dict.fromkeys([*self._placing, *(column.name for column in schema.columns)])
        self._blank |= dict.fromkeys([settings.weight] if settings.weight else [])
        self._others = [name for name in self._blank if name not in self._numeric]
        self._numbers_of, self._others_of = _tuple_getter(list(self._numeric)), _tuple_getter(self._others)
        self._blank |= dict.fromkeys(self._numeric, math.nan)
        other_times = [name for name in schema.other_times if name not in settings.columns]
        self._known = frozenset([*self._blank, *settings.reserved, *ignored, *other_times])
        self._scanned_others = sorted(self._known - {ID, *self._numeric})
        self._known_loosely = set(map(loosely, known_names(settings, schema)))
        self._not_inputs = frozenset([*settings.reserved, *ignored, *past])

    def convert(self, rows: list[Any], purpose: str) -> Batch | None:
        if not 0 < len(rows) <= self._most_rows:
            return None
        try:
            return self._of_rows(rows, purpose == "learn", purpose != "forecast")
        except _UNFAMILIAR:
            return None

    def scan(self, data: bytes, purpose: str) -> Batch | None:
        """From a request's JSON, without an object for each row. It also gives up at an `_id` or an unusual time."""
        if (text := text_of_rows(data)) is None or (scanned := self._scanner.scan(text)) is None:
            return None
        numbers, cells = scanned[0], Cells(zip(self._scanned_others, scanned[1], strict=True))
        learns = purpose == "learn"
        # The scanner does not tell null from a key that is left out, which these must not be.
        if learns and any(None in cells[name] for name in (self._target, *self._placing)):
            return None
        values = np.empty((len(numbers), self._width))
        values[:, list(self._numeric.values())] = blank_missing(numbers, self._missing)
        try:
            times = self._time_reader.plain(self._stamps(cells)) if self._time else _ONE_NAN.repeat(len(values))
            return None if times is None else self._batch(values, times, cells, learns)
        except _UNFAMILIAR:
            return None

    @cached_property
    def _scanner(self) -> "Scanner":
        # It needs numba, which a process that only reads files can do without.
        from livegraft.intake.scanner import Scanner

        return Scanner(list(self._numeric), self._scanned_others, _MOST_CELLS)

    def _of_rows(self, rows: Rows, learns: bool, reads_ids: bool) -> Batch:
        count = len(rows)
        # `dict.get` also turns away a row that is no object.
        ids = list(map(dict.get, rows, repeat(ID)))
        names = None
        if reads_ids and ids.count(None) < count:
            names = [name_of(cell) or None for cell in ids]
            names = names if any(names) else None
        grow = learns or names is not None
        if grow and not all(map(self._known.issuperset, rows)):
            self._check_other_keys(rows, grow)
        label_only = None
        if names and learns:
            is_bare = self._not_inputs.issuperset
            label_only = np.array([bool(name) and is_bare(row) for name, row in zip(names, rows, strict=True)])
        elif names:
            label_only = np.zeros(count, np.bool_)
        try:
            values, cells = self._columns(rows)
        except (KeyError, struct.error):
            values, cells = self._columns(self._filled(rows, learns, label_only))
        if learns:
            cells[self._target] = [row[self._target] for row in rows]
        times = self._read_times(self._stamps(cells)) if self._time else _ONE_NAN.repeat(count)
        return self._batch(values, times, cells, learns, names, label_only)

    def _columns(self, rows: Rows) -> tuple[NDArray[np.float64], Cells]:
        """The values without the categories, and the cells of the other columns."""
        count = len(rows)
        packed = b"".join(starmap(self._pack, map(self._numbers_of, rows)))
        values = np.ndarray((count, self._width), _FLOAT, bytearray(packed))
        if count > 1 or self._missing.numbers or packed.find(_PLUS_INFINITY) + packed.find(_MINUS_INFINITY) > -2:
            blank_missing(values, self._missing)
        return values, dict(zip(self._others, zip(*map(self._others_of, rows))))  # noqa: B905

    def _batch(
        self,
        values: NDArray[np.float64],
        seconds: ArrayLike,
        cells: Cells,
        learns: bool,
        ids: list[str | None] | None = None,
        label_only: NDArray[np.bool_] | None = None,
    ) -> Batch:
        count, grow = len(values), learns or ids is not None
        for index, name, code in self._categories[grow]:
            if count == 1:
                values[0, index] = code(cells[name][0])
            else:
                values[:, index] = np.fromiter(map(code, cells[name]), _FLOAT, count)
        streams = list(map(name_of, cells[self._stream])) if self._stream else None
        times = np.asarray(seconds, _FLOAT)
        labels = self._read_labels(cells[self._target]) if learns else _ONE_NAN.repeat(count)
        if learns and needs_order_check(self._settings, self.given_schema, count):
            raise _News
        if grow and self._time and is_newest_first(times, streams, label_only):
            raise _News
        if learns and streams and self._time and is_sorted_by_stream(times, streams, label_only):
            raise _News
        numbers = _ONE_NUMBER.copy() if count == 1 else np.arange(1, count + 1)
        batch = Batch(self._schema, values, labels, times, numbers, streams, ids, label_only, self._default_label)
        if weight := self._settings.weight:
            batch.weights = self._read_numbers(cells[weight])
            if (batch.weights < 0).any():
                raise _News
        if grow and self._full_categories:
            texts = {name: each.texts(list(cells[name])) for name, each in self._full_categories.items()}
            batch.texts = {name: each for name, each in texts.items() if each} or None
        return batch

    def _stamps(self, cells: Cells) -> Sequence[Any]:
        time = self._time
        return cells[time[0]] if len(time) == 1 else list(zip(*map(cells.__getitem__, time), strict=True))

    def _read_times(self, stamps: Sequence[Any]) -> ArrayLike:
        if (seconds := self._time_reader.plain(stamps)) is not None:
            return seconds
        if self._schema.time_form is None and not all(map(self._time_reader.is_blank, stamps)):
            raise _News
        return list(map(self._time_reader.seconds, stamps))

    def _filled(self, rows: Rows, learns: bool, label_only: NDArray[np.bool_] | None) -> Rows:
        """With something for each absent key and null."""
        self._check_other_keys(rows, grow=False)
        # An unknown key beside an absent one may be its misspelling.
        if not (learns or (keys := set(chain.from_iterable(rows))) <= self._known or keys >= self._blank.keys()):
            raise _News
        is_late = label_only is not None and label_only.all()
        if learns and not is_late and not rows[0].keys() >= self._placing:
            raise _News
        return [self._blank | {key: cell for key, cell in row.items() if cell is not None} for row in rows]

    def _check_other_keys(self, rows: Rows, grow: bool) -> None:
        others = set(chain.from_iterable(rows)) - self._known
        if len(others) > MAX_FILE_COLUMNS - len(self._known):
            raise _News
        for key in others:
            if len(key) > MAX_NAME_LENGTH or loosely(key) in self._known_loosely:
                raise _News
            if grow and any(row.get(key) is not None for row in rows):
                raise _News

    def _read_labels(self, cells: Sequence[Any]) -> NDArray[np.float64]:
        if self._schema.task == "classification":
            return np.array([self._labels[cell] if cell in self._labels else self._index(cell) for cell in cells])
        if self._schema.task is None:
            raise _News
        return self._read_numbers(cells)

    def _read_numbers(self, cells: Sequence[Any]) -> NDArray[np.float64]:
        if not {int, float, type(None)}.issuperset(map(type, cells)):
            raise _News
        numbers = np.array(cells, _FLOAT)
        if len(cells) == 1 and not self._missing.numbers and not math.isinf(numbers[0]):
            return numbers
        return blank_missing(numbers, self._missing)

    def _index(self, cell: Any) -> float:
        return math.nan if self._missing.is_absent(name_of(cell)) else self._classes[class_key(cell)]


def _tuple_getter(names: list[str]) -> Callable[[dict[str, Any]], tuple[Any, ...]]:
    if len(names) > 1:
        return itemgetter(*names)
    return (lambda row: (row[names[0]],)) if names else (lambda row: ())
