"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from service.errors import Refused
from service.intake.numerals import written_number
from service.intake.sheets import TOP_ROWS, find_header, reach, table_of_sheet
from service.intake.table import Table, check_size

# On a tie the first wins: text between tabs often has commas, and text between commas seldom has tabs.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_TOP_CHARACTERS = 1 << 20
# Polars reads five times as fast as the csv module, but takes as long to import as that does for this much.
_POLARS_CHARACTERS = 8 << 20


def read_delimited(text: str) -> Table:
    if "\0" in text:
        raise Refused("the file is not text; Parquet and xlsx need their own extension or Content-Type")
    separator = _separator(text[:_TOP_CHARACTERS])
    top = _top(text[:_TOP_CHARACTERS], separator)
    above = find_header(top)
    header = top[above]
    check_size(max(text.count("\n"), text.count("\r")) - above - 1, len(header))
    check_size(text.count(separator) // len(header), len(header))
    notes = [f"separated by {_SEPARATORS[separator]}"] * (len(header) > 1)
    notes += [f"header on line {above + 1}"] * (above > 0)
    if len(text) > _POLARS_CHARACTERS and len(header) > 1:
        table = _read_with_polars(text, separator, header, above, notes)
        if table is not None:
            return table
    return _read_with_csv(text, separator, header, above, notes)


def _rows(text: str, separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _top(text: str, separator: str) -> list[list[str]]:
    try:
        return list(islice(_rows(text, separator, strict=False), TOP_ROWS))
    except csv.Error:
        return [line.split(separator) for line in text.splitlines()[:TOP_ROWS]]


def _separator(text: str) -> str:
    """The one that splits the most rows."""
    tops = {each: [row for row in _top(text, each) if row] for each in _SEPARATORS}
    splits = {each: sum(len(row) > 1 for row in top) / max(len(top), 1) for each, top in tops.items()}
    best = max(splits, key=splits.__getitem__)
    unused = min(splits, key=splits.__getitem__)
    # One column has no separator, though its numbers may have decimal commas.
    rows = tops[best]
    if splits[best] < 0.5 and len(rows[0] if rows else ()) < 2:
        return unused
    if (
        best == ","
        and len(rows[0]) == 1
        and all(written_number(",".join(row), ",") is not None for row in rows[1:])
    ):
        return unused
    return best


def _read_with_csv(text: str, separator: str, header: Sequence[str], above: int, notes: list[str]) -> Table:
    rows, numbers, broken = [], [], {}
    width, number = len(header), 0
    try:
        for number, row in enumerate(islice(_rows(text, separator, strict=True), above + 1, None), 1):
            if len(row) != width or not row[0].strip():
                # In a file of one column, "" is a row without a value.
                if not reach(row) and (width > 1 or row != [""]):
                    continue
                if reach(row) > width:
                    broken[number] = (
                        f"{reach(row)} values under a header of {width}; quote text that has {separator!r}"
                    )
                row = row[:width] + [""] * (width - len(row))
            rows.append(row)
            numbers.append(number)
    except csv.Error as error:
        raise Refused(f"row {number + 1}: a quote is not closed, or a value is too long ({error})") from None
    columns = list(zip(*rows, strict=True)) or [()] * width
    return replace(table_of_sheet(header, columns, np.array(numbers, np.int64), notes), broken=broken)


def _read_with_polars(
    text: str, separator: str, header: Sequence[str], above: int, notes: list[str]
) -> Table | None:
    """None for a file on which the two readers could differ."""
    import polars as pl

    from service.intake.frames import table_of_frame

    edge = re.escape(separator) + r"\r\n"
    unquoted = re.sub(rf'"(?<![^{edge}]")(?:[^"]|"")*+"(?![^{edge}])', "", text) if '"' in text else text
    if '"' in unquoted or text.count("\r") != text.count("\r\n"):
        return None
    try:
        frame = pl.read_csv(
            text.encode(),
            has_header=False,
            separator=separator,
            skip_rows=above + 1,
            schema={str(place): pl.String for place in range(len(header))},
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError:
        return None
    return table_of_frame(frame, header, notes)
