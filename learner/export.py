"""A model as one file: a mark, the format version, a checksum, and the packed snapshot."""

import struct
import zlib
from typing import Any

from livegraft.intake.errors import Refused
from livegraft.intake.limits import MAX_IMPORT_VALUES
from livegraft.learner.codec import Piece, checksum_of, pack_pieces, unpack
from livegraft.learner.history.opening import open_model
from livegraft.learner.model import Model

EXPORT_FORMAT = 2
_PIECE_BYTES = 1 << 16
_MARK = b"livegraft model\n"
_HEAD = struct.Struct(f"<{len(_MARK)}sII")


def write_export(snapshot: Any) -> list[Piece]:
    """The file in pieces, which mostly share their memory with the snapshot."""
    pieces = list(pack_pieces(snapshot, _PIECE_BYTES))
    return [_HEAD.pack(_MARK, EXPORT_FORMAT, checksum_of(pieces)), *pieces]


def read_export(data: bytes) -> Model:
    """The checksum only finds accidents. `unpack` and `open_model` check what a forger could change."""
    if len(data) < _HEAD.size or not data.startswith(_MARK):
        raise Refused("this is not a livegraft export file")
    _, found, checksum = _HEAD.unpack_from(data)
    if found > EXPORT_FORMAT:
        raise Refused(f"the file is from a newer livegraft: it has export format {found}, not {EXPORT_FORMAT}")
    packed = memoryview(data)[_HEAD.size :]
    if zlib.crc32(packed) != checksum:
        raise Refused("the export file is damaged or cut short")
    return open_model(unpack(packed, MAX_IMPORT_VALUES))
