"""Applies a rule to a column's cells, and keeps what was wrong with each row."""

from collections.abc import Callable
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.cells import Unreadable, shown
from livegraft.intake.table import Cells, Table, distinct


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
        self, table: Table, column: str, cells: Cells, rule: Callable[[Any], float | str], blank: float | str
    ) -> NDArray[Any]:
        """The rule sees each distinct cell once, in order. A cell that it cannot read becomes `blank`."""
        unique, places = distinct(cells)
        results = np.full(len(unique), blank, object if isinstance(blank, str) else np.float64)
        errors = {}
        for place, cell in enumerate(unique):
            try:
                results[place] = rule(cell)
            except Unreadable as error:
                errors[place] = str(error)
                if not self.skip:
                    break
        if errors:
            for row in np.flatnonzero(np.isin(places, list(errors)))[: None if self.skip else 1]:
                self.add(table.numbers[row], column, errors[places[row]])
        return results[places]
