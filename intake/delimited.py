"""CSV and its relatives."""

import csv
import io
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from livegraft.intake.errors import Refused
from livegraft.intake.numerals import looks_numeric
from livegraft.intake.sheets import TOP_ROWS, find_header, reach, table_of_sheet
from livegraft.intake.table import Cells, Table, check_size

# On a tie the first wins: text between tabs often has commas, and text between commas seldom has tabs.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_TOP_BYTES = 1 << 20
# Past this size the cells are held by Polars. Below it, importing Polars would take longer than reading them.
_COMPACT_BYTES = 2 << 20
_BLOCK_CELLS = 200_000


def read_delimited(data: bytes) -> Table:
    """From UTF-8."""
    if b"\0" in data:
        raise Refused("the file is not text; Parquet and xlsx need their own extension or Content-Type")
    separator = _separator(data[:_TOP_BYTES])
    top = _top(data[:_TOP_BYTES], separator)
    found = find_header(top)
    header, above = found.names, found.above
    check_size(max(data.count(b"\n"), data.count(b"\r")) - above - 1, len(header))
    check_size(data.count(separator.encode()) // len(header), len(header))
    notes = [f"separated by {_SEPARATORS[separator]}"] * (len(header) > 1)
    notes += [f"header on line {above + 1}"] * (above > 0)
    return _read_body(data, separator, header, above, notes)


def _rows(data: bytes, separator: str, *, strict: bool) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _top(data: bytes, separator: str) -> list[list[str]]:
    try:
        return list(islice(_rows(data, separator, strict=False), TOP_ROWS))
    except csv.Error:  # The separator is wrong, or the full read will name the row.
        return [line.decode(errors="replace").split(separator) for line in data.splitlines()[:TOP_ROWS]]


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and len(row) == 1


def _separator(data: bytes) -> str:
    """The one that splits the most rows."""
    tops = {each: [row for row in _top(data, each) if row and not _is_comment(row)] for each in _SEPARATORS}
    splits = {each: sum(len(row) > 1 for row in top) / max(len(top), 1) for each, top in tops.items()}
    best = max(splits, key=splits.__getitem__)
    unused = min(splits, key=splits.__getitem__)
    # One column has no separator, though its numbers may have decimal commas.
    rows = tops[best]
    if splits[best] < 0.5 and len(rows[0] if rows else ()) < 2:
        return unused
    if best == "," and len(rows[0]) == 1 and all(looks_numeric(",".join(row)) for row in rows[1:]):
        return unused
    return best


def _read_body(data: bytes, separator: str, header: Sequence[str], above: int, notes: list[str]) -> Table:
    width = len(header)
    numbers = array("q")
    broken = {}

    def even_rows() -> Iterator[list[str]]:
        number = 0
        try:
            for number, row in enumerate(islice(_rows(data, separator, strict=True), above + 1, None), 1):
                if len(row) != width or not row[0].strip():
                    # In a file of one column, "" is a row without a value.
                    if not reach(row) and (width > 1 or row != [""]):
                        continue
                    if reach(row) > width:
                        broken[number] = f"{reach(row)} values under {width} column names; is a quote missing?"
                    row = row[:width] + [""] * (width - len(row))
                numbers.append(number)
                yield row
        except csv.Error as error:
            raise Refused(f"row {number + 1}: a quote is out of place or a value too long ({error})") from None

    columns: Sequence[Cells]
    if len(data) > _COMPACT_BYTES:
        columns = _compactly(even_rows(), width)
    else:
        columns = list(zip(*even_rows(), strict=True)) or [()] * width
    table = table_of_sheet(header, columns, np.array(numbers, np.int64), notes)
    kept = broken.keys() & table.numbers.tolist() if broken else ()
    return replace(table, broken={number: broken[number] for number in kept})


def _compactly(rows: Iterator[list[str]], width: int) -> Sequence[Cells]:
    """A Python string for every cell would take four times the memory."""
    import polars as pl

    columns = [pl.Series(dtype=pl.String) for _ in range(width)]
    while block := list(islice(rows, _BLOCK_CELLS // width)):
        for column, cells in zip(columns, zip(*block, strict=True), strict=True):
            column.append(pl.Series(cells))
    return columns
