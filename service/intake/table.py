"""Rows as they came, held by column: the common ground of every file form, JSON and tensors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from service.errors import Refused, TooLarge
from service.intake.cells import shown
from service.limits import MAX_CELLS, MAX_FILE_COLUMNS, MAX_NAME_LENGTH, MAX_ROWS, MAX_UNPACKED_BYTES

if TYPE_CHECKING:
    import polars as pl

Cells: TypeAlias = "list[Any] | tuple[Any, ...] | pl.Series"

# Stands in for an array or object, which is an error only in a column that is read.
NESTED = object()
# One call holds the interpreter's lock throughout, and other requests wait for it.
_CELLS_AT_ONCE = 20_000
_FLAT = {str, int, float, bool, type(None)}


@dataclass(frozen=True)
class Table:
    columns: dict[str, Cells]
    # The number by which messages name each row: the first one below a header is 1.
    numbers: NDArray[np.int64]
    # For a column that some JSON rows leave out, which rows have it.
    has_key: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    # Why a row as a whole cannot be read, by its number.
    broken: dict[int, str] = field(default_factory=dict)
    # True of text and spreadsheets, whose header lists every column and whose labels have no JSON type.
    is_sheet: bool = False
    # The decimal mark, where the file's numbers leave no doubt.
    decimal: str | None = None
    # What was found out about the file, for the summary.
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    def rows_with(self, name: str) -> NDArray[np.bool_]:
        return self.has_key[name] if name in self.has_key else np.full(len(self), name in self.columns)

    def take(self, rows: NDArray[np.intp]) -> "Table":
        wanted = rows.tolist()
        columns: dict[str, Cells] = {
            name: [cells[row] for row in wanted] if isinstance(cells, list | tuple) else cells.gather(rows)
            for name, cells in self.columns.items()
        }
        has_key = {name: has[rows] for name, has in self.has_key.items()}
        return replace(self, columns=columns, numbers=self.numbers[rows], has_key=has_key)

    def renamed(self, rename: Callable[[str], str]) -> "Table":
        return replace(
            self,
            columns={rename(name): cells for name, cells in self.columns.items()},
            has_key={rename(name): has for name, has in self.has_key.items()},
        )


def listed(cells: Cells) -> list[Any] | tuple[Any, ...]:
    if isinstance(cells, list | tuple):
        return cells
    starts = range(0, len(cells), _CELLS_AT_ONCE)
    return [cell for start in starts for cell in cells.slice(start, _CELLS_AT_ONCE).to_list()]


def distinct(cells: Cells) -> tuple[Sequence[Any], NDArray[np.intp]]:
    """The different cells in order of first appearance, and each row's place among them."""
    if not isinstance(cells, list | tuple):
        firsts = cells.unique(maintain_order=True)
        return listed(firsts), cells.replace_strict(firsts, np.arange(len(firsts))).to_numpy().astype(np.intp)
    unique = dict.fromkeys(cells)
    if (0 in unique or 1 in unique) and bool in set(map(type, cells)):  # To a dict, true is 1.
        pairs, rows = distinct([(cell, type(cell)) for cell in cells])
        return [cell for cell, _ in pairs], rows
    places = {cell: place for place, cell in enumerate(unique)}
    return list(unique), np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


def counted(rows: int) -> NDArray[np.int64]:
    return np.arange(1, rows + 1, dtype=np.int64)


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise TooLarge(f"more than {MAX_ROWS:,} rows; send them in parts")
    if columns > MAX_FILE_COLUMNS:
        raise TooLarge(f"more than {MAX_FILE_COLUMNS:,} columns")
    if rows * columns > MAX_CELLS:
        raise TooLarge(f"more than {MAX_CELLS:,} cells (rows times columns); send the rows in parts")


def check_unpacked(size: float) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLarge(f"the file unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB; send it in parts")


def check_names(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if len(name) > MAX_NAME_LENGTH:
            raise Refused(f"column {shown(name)}: a name can have {MAX_NAME_LENGTH} characters at most")
        if name in seen:
            raise Refused(f"two columns are named {shown(name)}; rename one")
        seen.add(name)


def table_of_rows(rows: list[Any]) -> Table:
    check_size(len(rows), 0)
    broken = {}
    if set(map(type, rows)) - {dict}:
        why = "expected an object of column names and values"
        broken = {number: why for number, row in enumerate(rows, 1) if type(row) is not dict}
        rows = [row if type(row) is dict else {} for row in rows]
    names = dict.fromkeys(chain.from_iterable(rows))
    check_size(len(rows), len(names))
    check_names(names)
    columns: dict[str, Cells] = {name: _flat([row.get(name) for row in rows]) for name in names}
    has_key = {}
    if sum(map(len, rows)) < len(rows) * len(names):
        has_key = {name: np.array([name in row for row in rows]) for name in names}
    return Table(columns, counted(len(rows)), has_key, broken)


def table_of_columns(columns: Mapping[str, NDArray[Any] | list[Any]]) -> Table:
    """From one flat array or list a column, as the Open Inference Protocol sends them."""
    rows = max(map(len, columns.values()), default=0)
    check_size(rows, len(columns))
    check_names(columns)
    for name, cells in columns.items():
        if len(cells) != rows:
            raise Refused(f"column {shown(name)} has {len(cells)} values where another has {rows}")
    lists = {name: cells if isinstance(cells, list) else cells.tolist() for name, cells in columns.items()}
    return Table({name: _flat(cells) for name, cells in lists.items()}, counted(rows))


def _flat(cells: list[Any]) -> list[Any]:
    if set(map(type, cells)) <= _FLAT:
        return cells
    return [cell if cell is None or isinstance(cell, str | int | float) else NESTED for cell in cells]
