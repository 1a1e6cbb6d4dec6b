"""Excel workbooks."""

import io
import logging
import re
import zipfile
import zlib

import fastexcel
import numpy as np
import polars as pl
from numpy.typing import NDArray

from livegraft.frames import plain_series
from livegraft.intake.cells import shown
from livegraft.intake.errors import Refused
from livegraft.intake.sheets import TOP_ROWS, find_header, table_of_sheet
from livegraft.intake.table import Table, check_size, check_unpacked

# The address of a cell that has content. Empty ones, which formatting leaves behind, cost nothing.
_LETTERS = re.compile(rb"""r\s*=\s*["']([A-Za-z]++)\d(?![^<>]{0,200}/>)""")
_DIGITS = re.compile(rb"""r\s*=\s*["'][A-Za-z]*+(\d{1,12}+)(?![^<>]{0,200}/>)""")
_SHEETS = 10
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s>/]")
_SHARED_USE = re.compile(rb"""\st\s*=\s*["']s["'][^<]{0,200}<(?:\w+:)?v>(\d{1,9})""")
# The reader refuses a workbook with an error value that is newer than it, such as #SPILL!.
_NEWER_ERROR = re.compile(rb"(<(?:\w+:)?v>)#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)[A-Z_]{3,20}[!?](?=</)")

# It warns of every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def read_workbook(data: bytes) -> Table:
    try:
        parts = _unpacked(data)
        _check_size_when_read(parts)
        workbook = fastexcel.read_excel(_with_known_errors(parts) or data)
        sheet = _sheet_with_table(workbook)
        header = find_header([[cell or "" for cell in row] for row in sheet.to_polars().rows()])
        notes = [f"sheet {shown(sheet.name)}", *[f"header on row {header.above + 1}"] * (header.above > 0)]
        columns = _columns(workbook, sheet.name, header.above)
        rows = _filled_rows(columns)
        return table_of_sheet(header.names, [cells.gather(rows) for cells in columns], rows + 1, notes)
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError),
        *(fastexcel.FastExcelError, pl.exceptions.PolarsError),
    ) as error:
        raise Refused(f"not a readable xlsx file: {str(error).partition(chr(10))[0][:200]}") from None


def _columns(workbook: fastexcel.ExcelReader, sheet: str, above: int) -> list[pl.Series]:
    """In a column with any text the reader rounds numbers to nine decimals, so those are read once more."""
    body = workbook.load_sheet(sheet, header_row=above, schema_sample_rows=None).to_polars()
    columns = [plain_series(series) for series in body]
    rounded = {
        place: cells.cast(float, strict=False) for place, cells in enumerate(columns) if cells.dtype == pl.String
    }
    mixed = [place for place, numbers in rounded.items() if numbers.count()]
    numbers = workbook.load_sheet(sheet, header_row=above, dtypes="float").to_polars() if mixed else body
    for place in mixed:
        exact = numbers.to_series(place)
        columns[place] = exact.cast(str).zip_with((exact != rounded[place]).fill_null(False), columns[place])
    return columns


def _filled_rows(columns: list[pl.Series]) -> NDArray[np.intp]:
    filled = (cells.str.strip_chars() != "" if cells.dtype == pl.String else cells.is_not_null() for cells in columns)
    return np.flatnonzero(np.any([each.fill_null(False).to_numpy() for each in filled], axis=0))


def _sheet_with_table(workbook: fastexcel.ExcelReader) -> fastexcel.ExcelSheet:
    """Its top rows, as text. A cover sheet has one column or one row."""
    narrow = []
    for name in workbook.sheet_names[:_SHEETS]:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, n_rows=TOP_ROWS, dtypes="string")
        if sheet.visible == "visible" and sheet.width:
            if min(sheet.width, sheet.height) > 1:
                return sheet
            narrow.append(sheet)
    if not narrow:
        raise Refused("the file is empty")
    return max(narrow, key=lambda sheet: sheet.height)


def _unpacked(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()))
        parts = {}
        for member in archive.infolist():
            with archive.open(member) as file:  # A part that understates its size fails its checksum.
                parts[member.filename] = file.read(member.file_size + 1)
    return parts


def _with_known_errors(parts: dict[str, bytes]) -> bytes | None:
    """The workbook with #N/A in place of each newer error. None if it has none."""
    if not any(map(_NEWER_ERROR.search, parts.values())):
        return None
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, _NEWER_ERROR.sub(rb"\1#N/A", part))
    return out.getvalue()


def _check_size_when_read(parts: dict[str, bytes]) -> None:
    """The reader fills the rectangle out to the farthest cell, and copies a shared text for each use."""
    shared = next((part for name, part in parts.items() if name.lower() == "xl/sharedstrings.xml"), b"")
    sizes = [len(text) for text in _SHARED_TEXT.split(shared)[1:]]
    for sheet in (part for part in parts.values() if b"sheetData" in part):
        check_size(
            max(map(int, set(_DIGITS.findall(sheet))), default=0),
            max(map(_column_number, set(_LETTERS.findall(sheet))), default=0),
        )
        check_unpacked(sum(sizes[use] for use in map(int, _SHARED_USE.findall(sheet)) if use < len(sizes)))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[:4].upper()[::-1]))
