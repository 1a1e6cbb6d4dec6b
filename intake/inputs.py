"""The input columns: their values, and the kinds and names that they add to the schema."""

import math
import re
from dataclasses import replace
from itertools import dropwhile, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.columns import Column, category_code
from livegraft.intake.batch import Schema
from livegraft.intake.cells import Missing, folded, number_of, shown, text_of
from livegraft.intake.dates import is_date
from livegraft.intake.errors import TooLarge
from livegraft.intake.faults import Faults
from livegraft.intake.limits import MAX_COLUMNS, MAX_NAME_LENGTH, MAX_NAMED_VALUES
from livegraft.intake.numerals import NumberReader, is_no_reading
from livegraft.intake.settings import Settings
from livegraft.intake.table import NESTED, Cells, Table, check_size, distinct, listed

_IF_CATEGORY = "; for categories, set the column to 'category'"
# Fewer rows of nothing but "error" or "unknown" may be a sensor that has yet to give its first number.
_ROWS_THAT_SHOW_A_CATEGORY = 30
# So many different numbers outweigh the words before them. Fewer would mend it sooner, and mistake more codes.
_NUMBERS_THAT_OUTWEIGH_WORDS = 30
_DATES_TRIED = 20
_DAY_IN_TEXT = re.compile(r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d\d|\d\d?[-.]\d\d?[-.]\d{4}|\d:\d\d")


class Categories:
    """Codes the values of one column. A named value keeps the letter case that it first had."""

    def __init__(self, column: Column, missing: Missing, *, grow: bool) -> None:
        self.spellings = {folded(value): value for value in column.values}
        self._missing = missing
        self._grow = grow

    def code(self, cell: Any) -> float:
        text = text_of(cell)
        key = folded(text)
        if key not in self.spellings:
            if self._missing.is_absent(text):
                return math.nan
            if self._grow and self.would_name(text):
                self.spellings[key] = text
        return category_code(self.spellings.get(key, key))

    def would_name(self, cell: Any) -> bool:
        if len(self.spellings) >= MAX_NAMED_VALUES:
            return False
        text = text_of(cell)
        is_new = folded(text) not in self.spellings and not self._missing.is_absent(text)
        return is_new and len(text) <= MAX_NAME_LENGTH

    def texts(self, cells: Cells) -> list[str | None] | None:
        """Each row's text, if any has no name: a code alone cannot be turned back into its text."""
        unique, places = distinct(cells)
        texts = [None if cell is NESTED or self._missing.is_absent(cell) else text_of(cell) for cell in unique]
        if all(text is None or folded(text) in self.spellings for text in texts):
            return None
        return [texts[place] for place in places.tolist()]


def input_names(table: Table, settings: Settings) -> list[str]:
    reserved = settings.reserved
    return [name for name in table.columns if name not in reserved and settings.columns.get(name) != "ignore"]


def mistaken_categories(settings: Settings, schema: Schema) -> set[str]:
    """Columns that began with a word, such as "calibrating", and whose every new value since is a measurement."""
    unstated = (column for column in schema.columns if column.name not in settings.columns)
    return {column.name for column in unstated if _are_words_then_measurements(column.values)}


def _are_words_then_measurements(values: tuple[str, ...]) -> bool:
    numbers = list(dropwhile(lambda number: number is None, map(number_of, values)))
    if not _NUMBERS_THAT_OUTWEIGH_WORDS <= len(numbers) < len(values) or None in numbers:
        return False
    # Whole numbers may be ids, after a "guest".
    return any(number and number % 1 > 0 for number in numbers)


def read_inputs(
    table: Table, settings: Settings, schema: Schema, faults: Faults, *, grow: bool
) -> tuple[NDArray[np.float64], dict[str, list[str | None]] | None, Schema]:
    """With the texts that `Batch.texts` describes."""
    reader, texts = NumberReader(table, settings, faults), {}
    known = {column.name for column in schema.columns}
    starts, schema = _new_columns(table, settings, schema, reader) if grow else ({}, schema)
    # Neither the order of a row's keys nor the cut into batches may change the order of the columns.
    new = sorted(starts, key=lambda name: (starts[name], _natural(name), name))
    if len(known) + len(new) > MAX_COLUMNS:
        raise TooLarge(
            f"column {shown(new[MAX_COLUMNS - len(known)])} would be one input more than the limit of "
            f"{MAX_COLUMNS}; set some to 'ignore'"
        )
    columns = [*schema.columns, *(Column(name, is_past=settings.columns.get(name) == "past") for name in new)]
    check_size(len(table), len(columns))
    values = np.full((len(table), len(columns)), np.nan)
    for index, column in enumerate(columns):
        name = column.name
        if name not in table.columns:
            continue
        kind = "category" if column.is_category else "number" if name in known else settings.columns.get(name)
        if kind != "category" and (numbers := reader.plain(name)) is not None:
            values[:, index] = numbers
        elif kind == "number" or (kind != "category" and reader.is_mostly_numbers(name)):
            values[:, index] = reader.read(name, "" if kind else _IF_CATEGORY)
        else:
            cells = _from_row(table.columns[name], starts.get(name, 0))
            categories = Categories(column, reader.missing, grow=grow)
            values[:, index] = faults.read(table, name, cells, categories.code, math.nan)
            columns[index] = replace(column, is_category=True, values=tuple(categories.spellings.values()))
            if grow and (unnamed := categories.texts(cells)):
                texts[name] = unnamed
    grown = schema if tuple(columns) == schema.columns else replace(schema, columns=tuple(columns))
    return values, texts or None, grown


def read_weights(table: Table, settings: Settings, faults: Faults) -> NDArray[np.float64] | None:
    if settings.weight is None:
        return None
    if settings.weight not in table.columns:
        return np.full(len(table), np.nan)
    weights = NumberReader(table, settings, faults).read(settings.weight)
    for row in np.flatnonzero(weights < 0)[: None if faults.skip else 1]:
        faults.add(table.numbers[row], settings.weight, f"expected a weight of 0 or more, got {weights[row]:g}")
    return weights


def _new_columns(
    table: Table, settings: Settings, schema: Schema, reader: NumberReader
) -> tuple[dict[str, int], Schema]:
    """The row at which each begins. A second timestamp is none, and the schema remembers that."""
    known = {column.name for column in schema.columns} | (set(schema.other_times) - settings.columns.keys())
    new = [name for name in input_names(table, settings) if name not in known]
    starts = {name: row for name in new if (row := _first_value(table, name, settings, reader)) is not None}
    times = sorted(name for name, row in starts.items() if _is_second_time(table, name, row, settings))
    if times and len(schema.other_times) + len(times) <= MAX_COLUMNS:
        schema = replace(schema, other_times=(*schema.other_times, *times))
    return {name: row for name, row in starts.items() if name not in times}, schema


def _is_second_time(table: Table, name: str, start: int, settings: Settings) -> bool:
    """Dates that move on with the rows' own time would be a category whose values never return."""
    first, time = table.columns[name][start], table.columns.get(settings.time[0]) if settings.time else None
    if time is None or name in settings.columns or not (isinstance(first, str) and _DAY_IN_TEXT.search(first)):
        return False
    unique = distinct(table.columns[name])[0]
    texts = islice((cell.strip() for cell in unique if isinstance(cell, str) and cell.strip()), _DATES_TRIED)
    return 2 * len(unique) >= len(distinct(time)[0]) and all(map(is_date, texts))


def _first_value(table: Table, name: str, settings: Settings, reader: NumberReader) -> int | None:
    """A column joins the schema with its first value that shows its kind."""
    cells = table.columns[name]
    if settings.columns.get(name) == "category":
        blank = (isinstance(cell, str | float | int | None) and reader.missing.is_absent(cell) for cell in cells)
    else:
        blank = (cell is None or cell == "" or reader.is_blank(cell) for cell in cells)
    may_wait = settings.columns.get(name) in (None, "past") and len(cells) < _ROWS_THAT_SHOW_A_CATEGORY
    if may_wait and all(is_no_reading(cell) or reader.is_blank(cell) for cell in cells):
        return None
    return next((row for row, is_blank in enumerate(blank) if not is_blank), None)


def _from_row(cells: Cells, start: int) -> Cells:
    """An earlier "none" or "-" is missing, as it would have been in a batch of its own."""
    return [*[None] * start, *listed(cells[start:])] if start else cells


def _natural(name: str) -> list[str]:
    """So that x2 comes before x10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]
