"""Dicts and data frames as JSON bodies. Neither pandas nor Polars is imported: the caller has done that."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, Self

from livegraft.frames import eager, is_frame, plain_columns
from livegraft.values import plain

Row = Mapping[str, Any]

CHUNK_ROWS = 50_000
CHUNK_BYTES = 16 << 20

_CONTENT_TYPES = {
    suffix: content_type
    for content_type, suffixes in {
        "application/json": [".json"],
        "application/x-ndjson": [".jsonl", ".ndjson"],
        "application/vnd.apache.parquet": [".parquet", ".pq"],
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": [".xlsx", ".xlsm"],
    }.items()
    for suffix in suffixes
}


class Frame(Protocol):
    """A DataFrame of pandas, Polars or another library that narwhals knows."""

    @property
    def columns(self) -> Any: ...


ManyRows = Frame | Iterable[Row]
Rows = Row | ManyRows


@dataclass(frozen=True)
class File:
    """A table that the server reads: CSV, Parquet and so on. It travels whole, so it is applied whole."""

    content: bytes
    content_type: str

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Its name says what it holds. Any other ending is delimited text."""
        path = Path(path)
        return cls(path.read_bytes(), _CONTENT_TYPES.get(path.suffix.lower(), "text/csv"))


@dataclass(frozen=True)
class Chunk:
    """A JSON array of rows."""

    array: bytes
    size: int


def chunks(rows: Rows, most_rows: int = CHUNK_ROWS) -> Iterator[Chunk]:
    """At least one chunk, so that the server has its say about no rows too."""
    if most_rows < 1:
        raise ValueError("chunk_rows must be at least 1")
    if isinstance(rows, str | bytes):
        raise TypeError("expected a dict, dicts or a data frame; to send a file, use File.read(path)")
    parts = _parts(rows, most_rows)
    yield from _within_bytes(next(parts, []))
    for part in parts:
        yield from _within_bytes(part)


def as_dicts(rows: Rows) -> list[Row]:
    return [row for chunk in chunks(rows) for row in json.loads(chunk.array)]


def _parts(rows: Any, most_rows: int) -> Iterator[Any]:
    if isinstance(rows, Mapping):
        yield [rows]
    elif is_frame(rows):
        rows = eager(rows)
        for start in range(0, len(rows), most_rows):
            yield getattr(rows, "iloc", rows)[start : start + most_rows]
    else:
        remaining = iter(rows)
        while part := list(islice(remaining, most_rows)):
            yield part


def _within_bytes(part: Any) -> Iterator[Chunk]:
    array = _array(part)
    if len(array) <= CHUNK_BYTES or len(part) == 1:
        yield Chunk(array, len(part))
    else:
        for half in _parts(part, math.ceil(len(part) / 2)):
            yield from _within_bytes(half)


def _array(part: Any) -> bytes:
    if is_frame(part):
        columns = plain_columns(part)
        if hasattr(part, "write_json"):
            return str(type(part)(columns).write_json()).encode()
        part = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    try:
        return encode(part)
    except ValueError:
        # JSON has no NaN. Looking for one is slow, so it is done only when there is one.
        return encode([{name: plain(value) for name, value in row.items()} for row in part])


def encode(value: object) -> bytes:
    return json.dumps(value, allow_nan=False, default=plain, separators=(",", ":")).encode()
