"""Trees of plain values and arrays as bytes, for the store and the export file. Nothing is pickled.

A packed tree is the length of its outline, the outline in MessagePack, and then the bytes of each array
in the order of the outline. Arrays stay out of the outline so that packing a large model copies nothing.
"""

import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from livegraft.intake.errors import Refused, TooLarge

Piece = bytes | memoryview

_LENGTH = struct.Struct("<Q")
_ARRAY = 1  # MessagePack extension code
_NAMES = {
    np.dtype(name): name
    for name in ("|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<u8", "<f2", "<f4", "<f8")
}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}
# What follows a MessagePack marker: bytes of a fixed count, and the width of a number that gives more.
_FIXED_BYTES = {
    **{0xA0 + size: size for size in range(32)},  # short text
    **dict.fromkeys(range(0xC7, 0xCA), 1),  # an extension's code
    **dict(enumerate((4, 8, 1, 2, 4, 8, 1, 2, 4, 8), 0xCA)),  # numbers
    **dict(enumerate((2, 3, 5, 9, 17), 0xD4)),  # short extensions
    **dict(enumerate((2, 4, 2, 4), 0xDC)),  # the lengths of lists and maps
}
_LENGTH_WIDTHS = {first + power: 2**power for first in (0xC4, 0xC7, 0xD9) for power in range(3)}
_encode = msgspec.msgpack.encode
_decode_layout = msgspec.msgpack.Decoder(tuple[str, tuple[int, ...]]).decode


def pack(tree: Any) -> bytes:
    outline, arrays = _take_apart(tree)
    return b"".join([outline, *arrays])


def pack_pieces(tree: Any, size: int) -> Iterator[Piece]:
    """What `pack` gives, in pieces of `size` bytes. Each is read from the tree's arrays only when it is asked for."""
    outline, arrays = _take_apart(tree)
    buffers = [memoryview(outline), *(array.reshape(-1).view(np.uint8).data for array in arrays)]
    return _cut(buffers, size)


def checksum_of(pieces: Iterable[Piece]) -> int:
    """The CRC-32 of the pieces joined."""
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return checksum


def unpack(data: Piece | bytearray, max_values: int | None = None) -> Any:
    """The tree, with arrays of its own. Any other bytes raise Refused.

    `max_values` bounds the memory that untrusted data can unfold into. An array counts as one value.
    """
    view, offset = memoryview(data), 0

    def read_array(code: int, layout: memoryview) -> NDArray[Any]:
        nonlocal offset
        name, shape = _decode_layout(layout)
        if code != _ARRAY or name not in _DTYPES or len(shape) > 8 or min(shape, default=0) < 0:
            raise ValueError("not an array")
        array = np.frombuffer(view, _DTYPES[name], math.prod(shape), offset).reshape(shape)
        offset += array.nbytes
        # Compiled code takes a boolean for 0 or 1, whatever byte it holds.
        return np.array(array.view(np.uint8) != 0) if array.dtype == np.bool_ else array.copy()

    try:
        (length,) = _LENGTH.unpack_from(view)
        offset = _LENGTH.size + length
        outline = view[_LENGTH.size : offset]
        if max_values is not None and _has_more_values(outline, max_values):
            raise TooLarge(f"the data holds more than {max_values:,} values outside its arrays")
        tree = msgspec.msgpack.decode(outline, ext_hook=read_array)
        if offset != len(view):
            raise ValueError("the length is wrong")
    except (
        ValueError,
        TypeError,
        OverflowError,
        RecursionError,
        struct.error,
        msgspec.MsgspecError,
    ) as error:
        raise Refused(f"damaged data: {error}") from error
    return tree


def _has_more_values(outline: memoryview, limit: int) -> bool:
    """Steps from one MessagePack marker to the next, without building anything."""
    at = 0
    for _ in range(limit):
        if at >= len(outline):
            break
        marker = outline[at]
        width = _LENGTH_WIDTHS.get(marker, 0)
        at += 1 + _FIXED_BYTES.get(marker, 0) + width + int.from_bytes(outline[at + 1 : at + 1 + width])
    return at < len(outline)


def _take_apart(tree: Any) -> tuple[bytes, list[Any]]:
    arrays = []

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value if value.flags.c_contiguous else value.copy())
            return msgspec.msgpack.Ext(_ARRAY, _encode((_NAMES[value.dtype], value.shape)))
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"a {type(value).__name__} cannot be packed")

    outline = _encode(tree, enc_hook=set_aside)
    return _LENGTH.pack(len(outline)) + outline, arrays


def _cut(buffers: Iterable[memoryview], size: int) -> Iterator[Piece]:
    parts: list[memoryview] = []
    room = size
    for buffer in buffers:
        while len(buffer) >= room:
            yield b"".join([*parts, buffer[:room]]) if parts else buffer[:room]
            buffer, parts, room = buffer[room:], [], size
        if buffer:
            parts.append(buffer)
            room -= len(buffer)
    if parts:
        yield b"".join(parts)
