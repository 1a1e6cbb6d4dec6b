"""Columns of numbers, however people write them: 1234.5, 1.234,5, $1,234.50 or 12 %."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.cells import Missing, Unreadable, number_of, shown
from livegraft.intake.faults import Faults
from livegraft.intake.settings import Settings
from livegraft.intake.table import Cells, Table, blocks, distinct, listed

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUPING = {".": f",'{_SPACES}", ",": f".'{_SPACES}"}
_WRITTEN = {
    mark: re.compile(
        rf"(?P<sign>[+\-\N{{MINUS SIGN}}]?)(?:[$€£¥]\s?(?P<late_sign>-?))?(?=[{mark}]?\d)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}}){{1,6}}|\d*)(?:[{mark}](?P<part>\d*))?"
        r"(?:[eE](?P<power>[+-]?\d{1,4}))?\s?(?P<unit>[%$€£¥]?)"
    )
    for mark, grouping in _GROUPING.items()
}
# As accountants write a negative amount: (0.94), $(0.94) or 0.94-.
_OWED = re.compile(r"([$€£¥]?)\s?\(([^()+-]+)\)|([^()+-]+)-")
# What instruments write in place of a reading. Each is missing among numbers, but may well be a category or a class.
_NO_READING = {"error", "err", "fault", "invalid", "missing", "no data", "nodata", "nil", "offline", "timeout"}
_NO_READING |= {"unavailable", "undefined", "unknown"}
# So many cells show a column's decimal mark, and so many different ones its kind.
_WITNESSES, _VOTERS = 200, 10_000


def written_number(text: str, mark: str) -> float | None:
    match = _WRITTEN[mark].fullmatch(_signed(text))
    if match is None:
        return None
    sign = "-" if match["sign"] not in "+" or match["late_sign"] else ""
    power = int(match["power"] or 0) - (2 if match["unit"] == "%" else 0)
    whole = "".join(filter(str.isdigit, match["whole"]))
    return number_of(f"{sign}0{whole}.{match['part'] or 0}e{power}")


def looks_numeric(cell: Any) -> bool:
    """True of the words for a missing number too."""
    return number_of(cell) is not None or (isinstance(cell, str) and bool(_marks(cell)))


def is_no_reading(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _NO_READING


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark that most cells show, of those that can be read in one way only."""
    marked = (_marks(cell) for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell))
    votes = Counter(islice((marks for marks in marked if len(marks) == 1), _WITNESSES))
    return votes.most_common(1)[0][0] if votes else None


def _marks(text: str) -> str:
    return "".join(mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(_signed(text)))


def _signed(text: str) -> str:
    text = text.strip()
    owed = _OWED.fullmatch(text) if text.endswith((")", "-")) else None
    return "-" + "".join(owed.groups("")).strip() if owed else text


class NumberReader:
    def __init__(self, table: Table, settings: Settings, faults: Faults) -> None:
        self._table, self._stated_mark, self._faults = table, settings.decimal, faults
        self.missing, self._target = Missing(settings.missing), settings.target

    def plain(self, name: str) -> NDArray[np.float64] | None:
        """The column, if it holds nothing but plain numbers and nulls."""
        if (self._stated_mark or self._table.decimal) == ",":  # Then 1.234 may be over a thousand.
            return None
        numbers = _plain(self._table.columns[name])
        return None if numbers is None else blank_missing(numbers, self.missing)

    def read(self, name: str, advice: str = "") -> NDArray[np.float64]:
        if (numbers := self.plain(name)) is not None:
            return numbers
        cells = self._table.columns[name]
        mark = self._stated_mark or decimal_mark(listed(cells)) or self._table.decimal
        read = self._faults.read(self._table, name, cells, lambda cell: self._number(cell, mark, advice), math.nan)
        return blank_missing(read, self.missing)

    def is_mostly_numbers(self, name: str) -> bool:
        unique, places = distinct(self._table.columns[name])
        voters = zip(unique[:_VOTERS], np.bincount(places).tolist(), strict=False)
        # Among labels, "error" is more likely a class than a failed reading.
        votes = ((cell, n) for cell, n in voters if name == self._target or not is_no_reading(cell))
        return sum(n if looks_numeric(cell) else -n for cell, n in votes if not self.is_blank(cell)) > 0

    def is_blank(self, cell: Any) -> bool:
        """Whether it would be missing in a column of numbers."""
        number = number_of(cell)
        if number is None:
            return isinstance(cell, str) and self.missing.is_stated(cell)
        return math.isnan(number) or number in self.missing.numbers

    def _number(self, cell: Any, mark: str | None, advice: str) -> float:
        number = number_of(cell)
        if isinstance(cell, str) and (number is None or (mark == "," and "." in cell.strip(" .naNA"))):
            if self.missing.is_stated(cell) or is_no_reading(cell):
                return math.nan
            if mark is None and "," in cell and len(_marks(cell)) == 2:
                raise Unreadable(f"the comma in {shown(cell)} may mark decimals or thousands; set decimal")
            number = written_number(cell, mark or ".")
            if number is None and _marks(cell):
                raise Unreadable(f"expected a number with the decimal mark {mark!r}, got {shown(cell)}")
        if number is None:
            hint = f"; if it means no value, add it to --missing{advice}" * isinstance(cell, str)
            raise Unreadable(f"expected a number, got {shown(cell)}{hint}")
        return number


def blank_missing(numbers: NDArray[np.float64], missing: Missing) -> NDArray[np.float64]:
    numbers[np.isinf(numbers)] = np.nan
    for number in missing.numbers:
        numbers[numbers == number] = np.nan
    return numbers


def _plain(cells: Cells) -> NDArray[np.float64] | None:
    if not isinstance(cells, list | tuple):
        cast = cells.cast(float, strict=False)
        return cast.to_numpy(writable=True) if cast.null_count() == cells.null_count() else None
    numbers = [np.empty(0)]
    for block in blocks(cells):
        try:
            numbers.append(np.fromiter(block, np.float64, len(block)))
        except (ValueError, TypeError, OverflowError):
            return None
        if "_" in "".join([cell for cell in block if type(cell) is str]):  # NumPy reads 1_2 as twelve.
            return None
    return np.concatenate(numbers)
