"""Rows as they came, held by column: the common ground of every file form, JSON and tensors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.cells import shown
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.limits import MAX_CELLS, MAX_FILE_COLUMNS, MAX_NAME_LENGTH, MAX_ROWS, MAX_UNPACKED_BYTES

if TYPE_CHECKING:
    import polars as pl

Cells: TypeAlias = "list[Any] | tuple[Any, ...] | pl.Series"

# Stands in for an array or object, which is an error only in a column that is read.
NESTED = object()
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
    return [cell for block in blocks(cells) for cell in block.to_list()]


def blocks(cells: Any) -> Iterator[Any]:
    """For work on a long column that would otherwise be one call, during which other requests wait."""
    return (cells[start : start + _CELLS_AT_ONCE] for start in range(0, len(cells), _CELLS_AT_ONCE))


def distinct(cells: Cells) -> tuple[Sequence[Any], NDArray[np.intp]]:
    """The different cells in order of first appearance, and each row's place among them."""
    if not isinstance(cells, list | tuple):
        firsts = cells.unique(maintain_order=True)
        return listed(firsts), cells.replace_strict(firsts, np.arange(len(firsts))).to_numpy().astype(np.intp)
    unique: dict[Any, int] = {}
    for block in blocks(cells):
        in_block = dict.fromkeys(block, 0)
        if (0 in in_block or 1 in in_block) and bool in set(map(type, block)):  # To a dict, true is 1.
            pairs, rows = distinct([(cell, type(cell)) for cell in cells])
            return [cell for cell, _ in pairs], rows
        unique |= in_block
    places = {cell: place for place, cell in enumerate(unique)}
    return list(unique), np.fromiter((places[cell] for cell in cells), np.intp, len(cells))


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
    return table_of_pieces(blocks(rows))


def table_of_pieces(pieces: Iterable[Sequence[Any]]) -> Table:
    """From JSON rows, of which only one piece is held at a time."""
    columns: dict[str, list[Any]] = {}
    has_key: dict[str, bytearray] = {}
    broken: dict[int, str] = {}
    count = 0
    for rows in pieces:
        if set(map(type, rows)) - {dict}:
            why = "expected an object of column names and values"
            broken |= {number: why for number, row in enumerate(rows, count + 1) if type(row) is not dict}
            rows = [row if type(row) is dict else {} for row in rows]
        new = [name for name in dict.fromkeys(chain.from_iterable(rows)) if name not in columns]
        check_size(count + len(rows), len(columns) + len(new))
        check_names(new)
        for name in new:
            columns[name], has_key[name] = [None] * count, bytearray(count)
        is_full = sum(map(len, rows)) == len(rows) * len(columns)
        for name, cells in columns.items():
            cells += _flat([row.get(name) for row in rows])
            has_key[name] += b"\1" * len(rows) if is_full else bytes([name in row for row in rows])
        count += len(rows)
    sparse = {name: np.frombuffer(has, np.bool_) for name, has in has_key.items() if 0 in has}
    return Table(dict(columns), counted(count), sparse, broken)


def table_of_columns(columns: Mapping[str, "list[Any] | pl.Series"]) -> Table:
    rows = max(map(len, columns.values()), default=0)
    check_size(rows, len(columns))
    check_names(columns)
    for name, cells in columns.items():
        if len(cells) != rows:
            raise Refused(f"column {shown(name)} has {len(cells)} values where another has {rows}")
    return Table({name: _flat_column(cells) for name, cells in columns.items()}, counted(rows))


def _flat_column(cells: "list[Any] | pl.Series") -> Cells:
    if isinstance(cells, list):
        return _flat(cells)
    return _flat(cells.to_list()) if cells.dtype.is_nested() else cells


def _flat(cells: list[Any]) -> list[Any]:
    if set(map(type, cells)) <= _FLAT:
        return cells
    return [cell if cell is None or isinstance(cell, str | int | float) else NESTED for cell in cells]
