"""JSON and JSON Lines, decoded a piece at a time.

One call of the decoder keeps every other thread waiting, and its objects are far larger than the text.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import pydantic_core

from livegraft.intake.cells import shown
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.limits import MAX_JSON_ROW_BYTES, MAX_ROWS

PIECE_BYTES = 512 << 10

_EXPECTED = 'expected {"rows": [...]}, with an object for each row'
_OPENING = re.compile(rb'[ \t\r\n]*+(?P<wrapped>\{[ \t\r\n]*+"rows"[ \t\r\n]*+:[ \t\r\n]*+)?\[')
_BETWEEN_ROWS = re.compile(rb"\}\s*+,\s*+(?=\{)")


def decode_json(data: bytes) -> Any:
    """Takes the NaN, Infinity and 1e999 that Python writes."""
    if len(data) > MAX_ROWS and data.count(b"{") + data.count(b"[") > MAX_ROWS:
        raise TooLarge(f"more than {MAX_ROWS:,} rows or nested values; send them in parts")
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        try:
            return pydantic_core.from_json(data, allow_inf_nan=True)
        except ValueError as error:
            raise Refused(f"not valid JSON: {error}") from None


def rows_of_json(data: bytes) -> list[Any]:
    """In one piece, from `{"rows": [...]}` or a bare array."""
    body = decode_json(data)
    if type(body) is dict and "rows" in body:
        if len(body) > 1:
            raise Refused(f"unknown key {shown(next(key for key in body if key != 'rows'))}; {_EXPECTED}")
        body = body["rows"]
    if type(body) is not list:
        raise Refused(_EXPECTED)
    return body


def text_of_rows(data: bytes) -> memoryview | None:
    """What stands between the brackets of the rows, if the body has no more than that."""
    opening, end = _OPENING.match(data), data.rfind(b"]")
    if opening is None or data[end:].translate(None, b" \t\r\n") != (b"]}" if opening["wrapped"] else b"]"):
        return None
    return memoryview(data)[opening.end() : end]


def pieces_of_json(data: bytes) -> Iterator[list[Any]]:
    if len(data) <= PIECE_BYTES:
        yield rows_of_json(data)
        return
    opening = _OPENING.match(data)
    if opening is None:
        raise Refused(_EXPECTED)
    start: int | None = opening.end()
    rows = 0
    while start is not None:
        try:
            piece, start = _piece(data, start, b'{"rows":[' if opening["wrapped"] else b"[")
        except Refused as error:
            raise type(error)(f"from row {rows + 1} on: {error}") from None
        rows += len(piece)
        yield piece


def _piece(data: bytes, start: int, opening: bytes) -> tuple[list[Any], int | None]:
    """Some rows, and where the next begins. A cut in the wrong place, as in a text, does not decode."""
    error: Refused = _row_too_large()
    size, last = PIECE_BYTES, start + MAX_JSON_ROW_BYTES
    while cut := _BETWEEN_ROWS.search(data, start + size, last):
        try:
            return decode_json(b"[%b}]" % data[start : cut.start()]), cut.end()
        except Refused as invalid:
            error, size = invalid, cut.end() - start + size // 2
    if last < len(data):
        raise error
    return rows_of_json(opening + data[start:]), None


def pieces_of_json_lines(data: bytes) -> Iterator[list[Any]]:
    if data.count(b"\n") > MAX_ROWS:
        raise TooLarge(f"more than {MAX_ROWS:,} lines; send them in parts")
    file = io.BytesIO(data if b"\n" in data else data.replace(b"\r", b"\n"))
    rows = 0
    while lines := file.readlines(PIECE_BYTES):
        piece = []
        for line in filter(bytes.strip, lines):
            rows += 1
            if len(line) > MAX_JSON_ROW_BYTES:
                raise _row_too_large()
            try:
                piece.append(decode_json(line))
            except Refused as error:
                raise Refused(f"row {rows}: expected one object a line; {error}") from None
        yield piece


def _row_too_large() -> TooLarge:
    return TooLarge(f"expected each row to be an object of at most {MAX_JSON_ROW_BYTES >> 20} MiB")
