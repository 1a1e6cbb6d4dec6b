"""Bytes become a table, by the same code for an upload and for a file on the command line."""

from pathlib import PurePath
from typing import Literal

from livegraft.intake.cells import shown
from livegraft.intake.errors import Refused
from livegraft.intake.json_rows import pieces_of_json, pieces_of_json_lines
from livegraft.intake.table import Table, table_of_pieces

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
        from livegraft.intake.parquet import read_parquet

        return read_parquet(data)
    if form == "xlsx":
        from livegraft.intake.workbook import read_workbook

        return read_workbook(data)
    if form == "csv":
        from livegraft.intake.delimited import read_delimited

        return read_delimited(_as_utf8(data))
    pieces = pieces_of_json_lines if form == "jsonl" else pieces_of_json
    return table_of_pieces(pieces(_as_utf8(data)))


def _as_utf8(data: bytes) -> bytes:
    # By the byte-order mark, or else the first encoding that fits. Statistical guessers garble some UTF-8.
    from bs4.dammit import UnicodeDammit

    return (UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or "").encode()
