"""Arrays with a row for each recent position: row `position` modulo their length, a power of two."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers, view


def room_for(rows: int) -> int:
    return 1 << max(rows - 1, 0).bit_length()


def enlarged(ring: NDArray[Any], rows: int) -> NDArray[Any]:
    """With room for so many rows. Repeating it puts each row where the longer ring will look for it."""
    return np.tile(ring, (room_for(rows) // len(ring), 1)) if rows > len(ring) else ring


def between(ring: NDArray[Any], start: int, end: int) -> NDArray[Any]:
    return ring.take(np.arange(start, end) & (len(ring) - 1), axis=0)


def ring_from(rows: NDArray[Any], end: int) -> NDArray[Any]:
    """The inverse of `between`."""
    length = room_for(len(rows))
    ring = np.zeros((length, rows.shape[1]), rows.dtype)
    ring[np.arange(end - len(rows), end) & (length - 1)] = rows
    return ring


@view
def at(ring: Numbers, position: float) -> Numbers:
    return ring[int(position) & (len(ring) - 1)]  # type: ignore[no-any-return]
