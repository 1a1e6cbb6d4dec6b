"""What text files and spreadsheets share: a header somewhere near the top, and rows that are no data."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.cells import number_of, shown
from livegraft.intake.errors import Refused
from livegraft.intake.numerals import decimal_mark, looks_numeric, written_number
from livegraft.intake.table import Cells, Table, check_names, listed

# The header is looked for in so many rows.
TOP_ROWS = 100
_PREAMBLE_ROWS = 12
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def reach(row: Sequence[str]) -> int:
    """Up to its last cell that says something."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_header(top: Sequence[Sequence[str]]) -> int:
    """The first row that spans the table, for a title is narrower."""
    filled = [index for index, row in enumerate(top) if reach(row)]
    if not filled:
        raise Refused("the file is empty")
    width = median_low(reach(top[index]) for index in filled[len(filled) // 2 :])
    wide = [index for index in filled if reach(top[index]) >= width]
    header = wide[0]
    for index, below in pairwise(wide[1:_PREAMBLE_ROWS]):
        # Group names have holes, and details of the export have dates or an empty row under them.
        is_preamble = not _is_all_names(top[header][1:width]) or index - 1 not in filled
        if is_preamble and _is_all_names(top[index][:width]) and not _is_all_names(top[below][:width]):
            return index
    # Rows that are wider than their header are an error, not a header.
    named = (index for index in reversed(filled) if index <= header and _is_mostly_names(top[index]))
    return next(named, header)


def _is_all_names(cells: Sequence[str]) -> bool:
    return not any(looks_numeric(cell) or cell.lstrip()[0].isdigit() for cell in cells)


def _is_mostly_names(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell.strip()]
    return 2 * sum(not looks_numeric(cell) for cell in cells) > len(cells)


def table_of_sheet(
    header: Sequence[str], columns: Sequence[Cells], numbers: NDArray[np.int64], notes: Sequence[str]
) -> Table:
    """From the rows below the header, less the empty ones."""
    names, kept = [], []
    for place, (name, cells) in enumerate(zip(header, columns, strict=True), 1):
        if name.strip() or _holds_data(listed(cells), place):
            names.append(name.strip() or f"column {place}")
            kept.append(cells)
    check_names(names)
    marks = {decimal_mark(listed(cells[:TOP_ROWS])) for cells in kept} - {None}
    decimal = marks.pop() if len(marks) == 1 else None
    table = Table(dict(zip(names, kept, strict=True)), numbers, is_sheet=True, decimal=decimal, notes=tuple(notes))
    return _without_totals(_without_dashes(table))


def _without_dashes(table: Table) -> Table:
    """A rule under the header, or a row of units that has none."""
    first = [cells[0] for cells in table.columns.values()] if len(table) else []
    if len(first) > 1 and all(cell is None or not str(cell).strip("- ") for cell in first):
        return table.take(np.arange(1, len(table)))
    return table


def _holds_data(cells: Sequence[object], place: int) -> bool:
    """For a column with no name. pandas and R write row numbers in the first."""
    values = [text for cell in cells if cell is not None and (text := str(cell).strip())]
    return bool(values) and not (place == 1 and all(value.removesuffix(".0").isdigit() for value in values))


def _without_totals(table: Table) -> Table:
    """A last row that is called a total, and is one."""
    last = [cells[-1] for cells in table.columns.values()] if len(table) > 2 else []
    word = next((cell for cell in last if isinstance(cell, str) and _TOTAL.fullmatch(cell.strip())), None)
    for cells in table.columns.values() if word else ():
        *parts, total = (_amount(cell, table.decimal or ".") for cell in listed(cells))
        if total and math.isclose(sum(parts), total, rel_tol=1e-3):
            notes = (*table.notes, f"left out the last row, {shown(word)}")
            return replace(table.take(np.arange(len(table) - 1)), notes=notes)
    return table


def _amount(cell: object, mark: str) -> float:
    number = written_number(cell, mark) if isinstance(cell, str) else number_of(cell)
    return 0.0 if number is None or math.isnan(number) else number
