"""Runs of records as Parquet, and the shelf that keeps them out of memory."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl

from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.limits import MAX_COLUMNS, MAX_UNPACKED_BYTES
from livegraft.learner.history.frames import ARRIVAL, BATCH, IS_LATE, MARK, OWN_TYPES, joined_frames

# Gives the bytes that were stored under a part's key. Any thread or process may call it.
Shelf = Callable[[str], bytes]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**50)]

# Larger parts compress a little better. Smaller ones take less memory, and the last is rewritten until it is full.
_MOST_RECORDS, _MOST_CELLS = 1 << 15, 1 << 19
_CELL_BYTES = 8


@dataclass
class Part:
    # The digest of its bytes.
    key: str
    records: Count
    # How many of them are no late labels.
    rows: Count
    first_batch: Count
    last_batch: Count
    is_full: bool
    # None once it is on the shelf.
    data: bytes | None = None

    def stored(self, shelf: Shelf | None) -> bytes:
        data = self.data or (shelf(self.key) if shelf else b"")
        if _digest(data) != self.key:
            raise Refused("a part of the history is damaged")
        return data

    def read(self, shelf: Shelf | None) -> pl.DataFrame:
        frame = pl.read_parquet(self.stored(shelf))
        numbers = (name for name, kind in frame.schema.items() if kind.is_numeric() and name not in (BATCH, ARRIVAL))
        return joined_frames([frame.cast(dict.fromkeys(numbers, pl.Float64))])

    def rewritten(self) -> tuple["Part", int]:
        """For one that is not trusted: the same records in bytes that are, and the memory that they unpack to.

        A forged file can take any memory to read, so a server calls this in a process of its own.
        """
        try:
            scan = pl.scan_parquet(self.stored(None))
            width, count = scan.collect_schema().len(), scan.select(pl.len()).collect().item()
            is_sound = 0 < count == self.records <= _MOST_RECORDS and count * width <= _MOST_CELLS
            is_sound = is_sound and width <= 2 * MAX_COLUMNS and _is_sound(frame := self.read(None), self)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            is_sound = False
        if not is_sound:
            raise Refused("a part of the history is damaged")
        texts = (column.str.len_bytes().cast(pl.Int64).sum() for column in frame if column.dtype == pl.String)
        size = _CELL_BYTES * count * width + int(sum(texts))
        if size > MAX_UNPACKED_BYTES:
            raise TooLarge(f"a part of the history unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        data = _encoded(frame)
        return replace(self, key=_digest(data), data=data), size


def parts_of(frame: pl.DataFrame) -> Iterator[Part]:
    room = min(_MOST_RECORDS, _MOST_CELLS // frame.width)
    for run in frame.iter_slices(room):
        data, rows = _encoded(run), len(run) - int(run[IS_LATE].sum())
        yield Part(_digest(data), len(run), rows, run[BATCH][0], run[BATCH][-1], len(run) == room, data)


def parts_tree(parts: Iterable[Part]) -> list[dict[str, Any]]:
    """Their bytes go as arrays, which packing does not copy."""
    return [vars(part) | {"data": None if part.data is None else np.frombuffer(part.data, np.uint8)} for part in parts]


def parts_from(tree: Any) -> list[Part]:
    plain = [each | {"data": None if each["data"] is None else each["data"].tobytes()} for each in tree]
    return msgspec.convert(plain, list[Part])


def _encoded(frame: pl.DataFrame) -> bytes:
    """Empty columns are left out, and each number takes the narrowest type that holds it exactly."""
    columns = [_narrowed(column) for column in frame if column.null_count() < len(column)]
    out = io.BytesIO()
    pl.DataFrame(columns).write_parquet(out, compression="zstd", compression_level=1, statistics=False)
    return out.getvalue()


def _narrowed(column: pl.Series) -> pl.Series:
    for kind in (pl.Int32, pl.Float32) if column.dtype == pl.Float64 else ():
        if all(part.cast(kind, strict=False).cast(pl.Float64).equals(part) for part in (column[:16], column)):
            return column.cast(kind)
    return column


def _is_sound(frame: pl.DataFrame, part: Part) -> bool:
    kinds = frame.schema.items()
    return (
        all(
            kind in (pl.Float64, pl.String) if name[:1] == MARK else kind == OWN_TYPES.get(name) for name, kind in kinds
        )
        and not any(frame[name].has_nulls() for name in (BATCH, ARRIVAL, IS_LATE))
        and (frame[BATCH].is_sorted(), frame[BATCH][0], frame[BATCH][-1]) == (True, part.first_batch, part.last_batch)
        and part.rows == len(frame) - frame[IS_LATE].sum()
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
