"""Applies a rule to a column's cells, and keeps what was wrong with each row."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsInt, TypeVar

from service.intake.cells import Unreadable, shown
from service.intake.table import Table

Result = TypeVar("Result")


class Faults:
    def __init__(self, table: Table, *, skip: bool) -> None:
        self.skip = skip
        # Messages by row number. Without `skip`, the first of each column is enough.
        self.found: dict[int, str] = {}
        for number in table.broken.keys() & table.numbers.tolist() if table.broken else ():
            self.found[number] = f"row {number}: {table.broken[number]}"

    def add(self, number: SupportsInt, column: str, why: str) -> None:
        self.found.setdefault(int(number), f"row {number}, column {shown(column)}: {why}")

    def read(
        self, table: Table, column: str, cells: Sequence[Any], rule: Callable[[Any], Result], blank: Result
    ) -> list[Result]:
        """The rule sees each distinct cell once, in order. A cell that it cannot read becomes `blank`."""
        results: dict[Any, Result] = dict.fromkeys(cells, blank)
        if (0 in results or 1 in results) and bool in set(map(type, cells)):
            # To a dict, true is 1.
            tagged = [(cell, type(cell)) for cell in cells]
            return self.read(table, column, tagged, lambda pair: rule(pair[0]), blank)
        errors = {}
        for cell in results:
            try:
                results[cell] = rule(cell)
            except Unreadable as error:
                errors[cell] = str(error)
                if not self.skip:
                    break
        for row, cell in enumerate(cells if errors else ()):
            if cell in errors:
                self.add(table.numbers[row], column, errors[cell])
                if not self.skip:
                    break
        return list(map(results.__getitem__, cells))
