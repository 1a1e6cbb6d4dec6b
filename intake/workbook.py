"""Excel workbooks."""

import io
import logging
import re
import zipfile
import zlib

import fastexcel
import polars as pl

from livegraft.intake.cells import shown
from livegraft.intake.errors import Refused
from livegraft.intake.frames import table_of_frame
from livegraft.intake.sheets import TOP_ROWS, find_header
from livegraft.intake.table import Table, check_size, check_unpacked

# The address of a cell that has content. Empty ones, which formatting leaves behind, cost nothing.
_LETTERS = re.compile(rb"""r\s*=\s*["']([A-Za-z]++)\d(?![^<>]{0,200}/>)""")
_DIGITS = re.compile(rb"""r\s*=\s*["'][A-Za-z]*+(\d{1,12}+)(?![^<>]{0,200}/>)""")
_SHEETS = 10
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s>/]")
_SHARED_USE = re.compile(rb"""\st\s*=\s*["']s["'][^<]{0,200}<(?:\w+:)?v>(\d{1,9})""")

# It warns of every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def read_workbook(data: bytes) -> Table:
    try:
        _check_unpacked_size(data)
        workbook = fastexcel.read_excel(data)
        sheet = _sheet_with_table(workbook)
        top = [[cell or "" for cell in row] for row in sheet.to_polars().rows()]
        above = find_header(top)
        body = workbook.load_sheet(sheet.name, header_row=above, schema_sample_rows=None).to_polars()
        notes = [f"sheet {shown(sheet.name)}", *[f"header on row {above + 1}"] * (above > 0)]
        return table_of_frame(body, top[above], notes)
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError),
        *(fastexcel.FastExcelError, pl.exceptions.PolarsError),
    ) as error:
        raise Refused(f"not a readable xlsx file: {str(error).partition(chr(10))[0][:200]}") from None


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


def _check_unpacked_size(data: bytes) -> None:
    """The reader fills the rectangle out to the farthest cell, and copies a shared text for each use."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()))
        parts = {}
        for member in archive.infolist():
            with archive.open(member) as file:  # A part that understates its size fails its checksum.
                parts[member.filename.lower()] = file.read(member.file_size + 1)
    sizes = [len(text) for text in _SHARED_TEXT.split(parts.get("xl/sharedstrings.xml", b""))[1:]]
    for sheet in (part for part in parts.values() if b"sheetData" in part):
        check_size(
            max(map(int, set(_DIGITS.findall(sheet))), default=0),
            max(map(_column_number, set(_LETTERS.findall(sheet))), default=0),
        )
        check_unpacked(sum(sizes[use] for use in map(int, _SHARED_USE.findall(sheet)) if use < len(sizes)))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[:4].upper()[::-1]))
