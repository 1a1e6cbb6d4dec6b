"""What text files and spreadsheets share: a header somewhere near the top, and rows that are no data."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.cells import number_of, shown
from livegraft.intake.errors import Refused
from livegraft.intake.numerals import decimal_mark, is_no_reading, looks_numeric, written_number
from livegraft.intake.table import Cells, Table, check_names, listed

# The header is looked for in so many rows.
TOP_ROWS = 100
_PREAMBLE_ROWS = 12
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
# Not #N/A, #12 or #fff, which are values.
_COMMENT = re.compile(r"\s*#(\s|$|[#=-]{2})")
# So many rows of data are a table, and no preamble.
_ROWS_OF_A_TABLE = 2
_MOST_HEADER_LEVELS = 3


@dataclass(frozen=True)
class Header:
    names: list[str]
    # How many rows lie above its last one.
    above: int


def reach(row: Sequence[str]) -> int:
    """Up to its last cell that says something."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_header(top: Sequence[Sequence[str]]) -> Header:
    first = _first_row_of_header(_first_table(top))
    names = list(top[first])
    is_among_comments = any(row and _COMMENT.match(row[0]) for row in (*top[:first][-1:], *top[first + 1 : first + 2]))
    if is_among_comments and names[0].lstrip().startswith("#"):
        names[0] = names[0].lstrip("# ")
    return _with_levels(top, first) or Header(names, first)


def _first_table(top: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """Without what follows an empty row under it. A short table above a longer one only describes that one."""
    run, has_header = 0, False
    for index, row in enumerate(top):
        has_ended = has_header and run >= _ROWS_OF_A_TABLE and not reach(row)
        if has_ended and run >= min(_PREAMBLE_ROWS, sum(map(_is_data, top[index:]))):
            return top[:index]
        has_header |= reach(row) > 1 and _is_mostly_names(row) and not _is_data(row)
        run = run + 1 if _is_data(row) else 0
    return top


def _with_levels(top: Sequence[Sequence[str]], first: int) -> Header | None:
    """pandas writes a row for each level of its column names, and under them one with only the index's name."""
    for last in range(first + 2, min(first + _MOST_HEADER_LEVELS + 1, len(top) - 1)):
        levels, width = top[first:last], len(top[first])
        is_named = all(len(row) == width and all(map(_is_name, row)) for row in levels)
        if is_named and reach(top[last]) == 1 and _is_name(top[last][0]) and _is_data(top[last + 1]):
            # A level that is the same in every column, as the ticker of a single share is, tells none apart.
            telling = [row[1:] for row in levels if len(set(row[1:])) > 1] or [levels[0][1:]]
            return Header([top[last][0], *map(" ".join, zip(*telling, strict=True))], last)
    return None


def _first_row_of_header(top: Sequence[Sequence[str]]) -> int:
    """The first row that spans the table, for a title is narrower."""
    filled = [index for index, row in enumerate(top) if reach(row)]
    if not filled:
        raise Refused("the file is empty")
    width = median_low(reach(top[index]) for index in filled[len(filled) // 2 :])
    wide = [index for index in filled if reach(top[index]) >= width]
    header = wide[0]
    # Comments may hold the separator. One of them is the header only if no row of names follows, with data under it.
    comments = list(takewhile(lambda index: _COMMENT.match(top[index][0]), wide))
    if comments and len(comments) < len(wide):
        are_names = [_is_all_names(top[index][:width]) for index in wide[len(comments) :][:2]]
        if are_names == [True, False]:
            return wide[len(comments)]
        return next((index for index in reversed(comments) if not _is_data(top[index])), header)
    for index, below in pairwise(wide[1:_PREAMBLE_ROWS]):
        # Group names have holes, and details of the export have dates or an empty row under them.
        is_preamble = not _is_all_names(top[header][1:width]) or index - 1 not in filled
        is_preamble &= top[index] != top[header]
        if is_preamble and _is_all_names(top[index][:width]) and not _is_all_names(top[below][:width]):
            return index
    # Rows that are wider than their header are an error, not a header.
    named = (index for index in reversed(filled) if index <= header and _is_mostly_names(top[index]))
    return next(named, header)


def _is_name(cell: object) -> bool:
    return isinstance(cell, str) and not looks_numeric(cell) and not cell.lstrip()[0].isdigit()


def _is_data(row: Sequence[str]) -> bool:
    """It begins with a number or a date, or is mostly those. A preamble has a name before each."""
    return reach(row) > 1 and (_is_value(row[0]) or sum(map(_is_value, row)) > sum(map(_is_name, row)))


def _is_all_names(cells: Sequence[str]) -> bool:
    return all(map(_is_name, cells))


def _is_mostly_names(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell.strip()]
    return 2 * sum(not looks_numeric(cell) for cell in cells) > len(cells)


def table_of_sheet(
    header: Sequence[str], columns: Sequence[Cells], numbers: NDArray[np.int64], notes: Sequence[str]
) -> Table:
    """From the rows below the header, less the empty ones."""
    body = Table({str(place): cells for place, cells in enumerate(columns)}, numbers, notes=tuple(notes))
    body = _without_other_tables(_without_comments(body), header)
    columns, numbers, notes = list(body.columns.values()), body.numbers, body.notes
    names, kept = [], []
    for place, (name, cells) in enumerate(zip(header, columns, strict=True), 1):
        if name.strip() or _holds_data(listed(cells), place):
            names.append(name.strip() or f"column {place}")
            kept.append(cells)
    check_names(names)
    marks = {decimal_mark(listed(cells[:TOP_ROWS])) for cells in kept} - {None}
    decimal = marks.pop() if len(marks) == 1 else None
    table = Table(dict(zip(names, kept, strict=True)), numbers, is_sheet=True, decimal=decimal, notes=tuple(notes))
    return _without_totals(_without_units(table))


def _without_comments(body: Table) -> Table:
    """Rows that begin with a #, unless most do."""
    firsts = next(iter(body.columns.values()), [])
    if isinstance(firsts, list | tuple):
        marked = [row for row, cell in enumerate(firsts) if type(cell) is str and "#" in cell]
    else:
        marked = firsts.cast(str).str.contains("#", literal=True).arg_true().to_list()
    comments = [row for row in marked if _COMMENT.match(firsts[row]) and not _has_number(body, row)]
    if not comments or 2 * len(comments) > len(body):
        return body
    notes = (*body.notes, f"left out {len(comments):,} comment line{'s' * (len(comments) > 1)}")
    return replace(body.take(np.delete(np.arange(len(body)), comments)), notes=notes)


def _has_number(body: Table, row: int) -> bool:
    return any(_is_value(cells[row]) for cells in body.columns.values())


def _is_value(cell: object) -> bool:
    """A number or a date."""
    return cell is not None and bool(str(cell).strip()) and not _is_name(cell)


def _without_other_tables(body: Table, header: Sequence[str]) -> Table:
    """After an empty row or a comment, words where there were numbers begin another table, or notes."""
    after_gaps = np.flatnonzero(np.diff(body.numbers) > 1) + 1
    if 2 * len(after_gaps) >= len(body) - 1:  # Such as doubled line ends.
        return body
    repeats = []
    for row in after_gaps.tolist():
        if [str(cells[row] or "").strip() for cells in body.columns.values()] == [name.strip() for name in header]:
            repeats.append(row)
        elif _begins_other_table(body, row):
            notes = (*body.notes, f"left out another table or notes, from row {body.numbers[row]} on")
            return replace(body.take(np.delete(np.arange(row), repeats)), notes=notes)
    return body.take(np.delete(np.arange(len(body)), repeats)) if repeats else body


def _begins_other_table(body: Table, row: int) -> bool:
    """In doubt it does not: a bad row is then refused, where the rows under it would have been lost."""
    if _has_number(body, row):
        return False
    columns = body.columns.values()
    words = [(cells[row], listed(cells[max(row - TOP_ROWS, 0) : row])) for cells in columns if _is_name(cells[row])]
    if any(is_no_reading(word) or word in above for word, above in words):
        return False
    is_title_or_note = row + 1 == len(body) or not _has_number(body, row + 1)
    return (len(words) > 1 or is_title_or_note) and any(all(map(_is_value, above)) for _, above in words)


def _without_units(table: Table) -> Table:
    """A rule under the header, or a row of units: it has no number, where several columns have them."""
    tops = [listed(cells[: _ROWS_OF_A_TABLE + 2]) for cells in table.columns.values()] if len(table) else []
    firsts = [str(top[0]).strip("- ") if top[0] is not None else "" for top in tops]
    if len(tops) > 1 and not any(firsts):
        return table.take(np.arange(1, len(table)))
    if len(table) < _ROWS_OF_A_TABLE + 2 or any(_is_value(first) or is_no_reading(first) for first in firsts):
        return table
    over_numbers = [first for first, top in zip(firsts, tops, strict=True) if all(map(_is_value, top[1:]))]
    if len(over_numbers) < 2 or not any(over_numbers):
        return table
    return replace(table.take(np.arange(1, len(table))), notes=(*table.notes, "left out a row of units"))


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
