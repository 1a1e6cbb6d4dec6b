"""A model as one file: a mark, the format version, a checksum, and the packed snapshot."""

import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.limits import MAX_CELLS, MAX_IMPORT_RECORDS, MAX_IMPORT_VALUES, MAX_UNPACKED_BYTES
from livegraft.learner import snapshot
from livegraft.learner.codec import Piece, checksum_of, pack_pieces, unpack
from livegraft.learner.history.parts import Part, parts_from, parts_tree
from livegraft.learner.model import Model
from livegraft.learner.rebuilding import release_0_1
from livegraft.learner.rebuilding.opening import open_model

# `Part.rewritten`, or something that calls it.
Rewrite = Callable[[Part], tuple[Part, int]]

EXPORT_FORMAT = 2
_PIECE_BYTES = 1 << 16
_MARK = b"livegraft model\n"
_HEAD = struct.Struct(f"<{len(_MARK)}sII")


def write_export(tree: Any) -> list[Piece]:
    """The file in pieces, which mostly share their memory with the snapshot."""
    pieces = list(pack_pieces(tree, _PIECE_BYTES))
    return [_HEAD.pack(_MARK, EXPORT_FORMAT, checksum_of(pieces)), *pieces]


def read_export(data: bytes, rewrite: Rewrite = Part.rewritten) -> Model:
    """The checksum only finds accidents. All that a forger could change is checked as it is read."""
    if len(data) < _HEAD.size or not data.startswith(_MARK):
        raise Refused("this is not a livegraft export file")
    _, found, checksum = _HEAD.unpack_from(data)
    if found > EXPORT_FORMAT:
        raise Refused(f"the file is from a newer livegraft: it has export format {found}, not {EXPORT_FORMAT}")
    packed = memoryview(data)[_HEAD.size :]
    if zlib.crc32(packed) != checksum:
        raise Refused("the export file is damaged or cut short")
    tree = unpack(packed, MAX_IMPORT_VALUES)
    with snapshot.refusing_damage("model"):
        if tree["format"] != release_0_1.FORMAT:
            snapshot.check_formats(tree)
            tree["history"] |= _trusted_parts(tree["history"], rewrite)
    return open_model(tree)


def _trusted_parts(history: Any, rewrite: Rewrite) -> dict[str, Any]:
    parts = parts_from(history["parts"])
    if sum(part.records for part in parts) > MAX_IMPORT_RECORDS:
        raise TooLarge(f"the history has more than {MAX_IMPORT_RECORDS:,} rows and late labels; export without it")
    corrections = parts_tree(_trusted_corrections(parts_from(history["corrections"]), rewrite))
    return {"parts": parts_tree(rewrite(part)[0] for part in parts), "corrections": corrections}


def _trusted_corrections(parts: list[Part], rewrite: Rewrite) -> Iterator[Part]:
    """Unlike other parts, these become one table in memory, with every column that any of them has."""
    columns: set[str] = set()
    records = total = 0
    for part, size in map(rewrite, parts):
        columns.update(pl.read_parquet_schema(part.stored(None)))
        records, total = records + part.records, total + size
        if total > MAX_UNPACKED_BYTES or records * len(columns) > MAX_CELLS:
            raise TooLarge("the file has too many corrections; export the model once it has relearned them")
        yield part
