"""Bytes become a table, by the same code for an upload and for a file on the command line."""

from pathlib import PurePath
from typing import Any, Literal

import msgspec
import pydantic_core

from service.errors import Refused, TooLarge
from service.intake.cells import shown
from service.intake.table import Table, table_of_rows
from service.limits import MAX_CELLS, MAX_ROWS

Form = Literal["csv", "json", "jsonl", "parquet", "xlsx"]

# The first content type of each form is the one to send.
CONTENT_TYPES: dict[Form, tuple[str, ...]] = {
    "csv": ("text/csv", "text/tab-separated-values", "application/csv"),
    "json": ("application/json",),
    "jsonl": (
        "application/x-ndjson",
        "application/ndjson",
        "application/jsonl",
        "application/x-jsonlines",
        "application/jsonlines",
    ),
    "parquet": ("application/vnd.apache.parquet", "application/x-parquet", "application/parquet"),
    "xlsx": ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",),
}
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_SUFFIXES: dict[str, Form] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}


def form_of_path(path: str | PurePath) -> Form:
    """Delimited text goes by many names: .csv, .tsv, .txt, .data, or none."""
    return _SUFFIXES.get(PurePath(path).suffix.lower(), "csv")


def form_of_content_type(text: str) -> Form:
    wanted = text.partition(";")[0].strip().lower()
    for form, content_types in CONTENT_TYPES.items():
        if wanted in content_types:
            return form
    usual = ", ".join(content_types[0] for content_types in CONTENT_TYPES.values())
    raise Refused(f"cannot read rows of Content-Type {shown(wanted)}; send one of {usual}")


def read_table(data: bytes, form: Form) -> Table:
    """Each reader is imported when it is first needed."""
    if form == "parquet":
        from service.intake.frames import read_parquet

        return read_parquet(data)
    if form == "xlsx":
        from service.intake.workbook import read_workbook

        return read_workbook(data)
    if form == "csv":
        from service.intake.delimited import read_delimited

        return read_delimited(_as_utf8(data))
    return table_of_rows(_json_lines(_as_utf8(data)) if form == "jsonl" else _json_rows(_as_utf8(data)))


def decode_json(data: bytes) -> Any:
    """Takes the NaN, Infinity and 1e999 that Python writes. What would fill the memory is refused."""
    _check_json_size(data)
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        try:
            return pydantic_core.from_json(data, allow_inf_nan=True)
        except ValueError as error:
            raise Refused(f"not valid JSON: {error}") from None


def _check_json_size(data: bytes) -> None:
    if len(data) > MAX_ROWS:
        if data.count(b"{") + data.count(b"[") > MAX_ROWS + 2:
            raise TooLarge(f"more than {MAX_ROWS:,} rows or nested values; send them in parts")
        if data.count(b",") > MAX_CELLS:
            raise TooLarge(f"more than {MAX_CELLS:,} values; send them in parts")


def _as_utf8(data: bytes) -> bytes:
    # By the byte-order mark, or else the first encoding that fits. Statistical guessers garble some UTF-8.
    from bs4.dammit import UnicodeDammit

    return (UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or "").encode()


def _json_rows(data: bytes) -> list[Any]:
    body = decode_json(data)
    rows = body.get("rows") if isinstance(body, dict) else body
    if not isinstance(rows, list):
        raise Refused('expected an array of rows, or {"rows": [...]}')
    return rows


def _json_lines(data: bytes) -> list[Any]:
    _check_json_size(data)
    if data.count(b"\n") > MAX_ROWS:
        raise TooLarge(f"more than {MAX_ROWS:,} lines; send them in parts")
    rows = []
    for line in filter(bytes.strip, data.splitlines()):
        try:
            rows.append(decode_json(line))
        except Refused as error:
            raise Refused(f"row {len(rows) + 1}: expected one object a line; {error}") from None
    return rows
