"""What text files and spreadsheets have in common: a header somewhere near the top, and rows that are no data."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from service.errors import Refused
from service.intake.cells import number_of, shown
from service.intake.numerals import decimal_mark, looks_numeric, written_number
from service.intake.table import Cells, Table, check_names, listed

# The header is looked for in so many rows.
TOP_ROWS = 100
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def reach(row: Sequence[str]) -> int:
    """Up to its last cell that says something."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_header(top: Sequence[Sequence[str]]) -> int:
    """The first row that spans the table. A title is narrower, and a row of group names has holes."""
    filled = [index for index, row in enumerate(top) if reach(row)]
    if not filled:
        raise Refused("the file is empty")
    width = median_low(reach(top[index]) for index in filled[len(filled) // 2 :])
    first, *below = (index for index in filled if reach(top[index]) >= width)
    if not _is_names(top[first]):  # Data that is wider than its header, or numbers as names.
        return next((index for index in reversed(filled) if index < first and _is_names(top[index])), first)
    for index in below[:3]:
        has_holes = sum(not cell.strip() for cell in top[first][:width]) > (not top[first][0].strip())
        is_set_apart = index > first + 1 and width <= 2 and not all(map(_is_name, top[first][:width]))
        is_over_numbers = (
            width == 1 and index != below[-1] and not _is_name(top[below[-1]][0]) and index > first + 1
        )
        if not (has_holes or is_set_apart or is_over_numbers) or not all(
            map(_is_name, top[index][1:width] or top[index][:1])
        ):
            break
        first = index
    return first


def _is_name(cell: str) -> bool:
    return not looks_numeric(cell) and not cell.lstrip()[:1].isdigit()


def _is_names(row: Sequence[str]) -> bool:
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
    decimal = decimal_mark(cell for cells in kept for cell in listed(cells[:TOP_ROWS]))
    table = Table(
        dict(zip(names, kept, strict=True)), numbers, is_sheet=True, decimal=decimal, notes=tuple(notes)
    )
    return _without_totals(table)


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
