"""A table that only grows at its end. Other threads may read it while it grows."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers

_BLOCK_CELLS = 1 << 16


@dataclass(slots=True, eq=False)
class _Block:
    first: int
    cells: Numbers
    count: int = 0
    next: "_Block | None" = None


class Cursor:
    """A place in a ledger. It keeps the rows from there on alive, also when the ledger has dropped them."""

    def __init__(self, block: _Block, index: int) -> None:
        self._block, self.index = block, max(index, block.first)

    def parts(self, end: int) -> list[Numbers]:
        """Moves on to `end`, and returns the rows that it passed. They never change, and are not copied."""
        parts = []
        while self.index < end:
            block = self._block
            stop = min(end, block.first + block.count)
            if self.index < stop:
                parts.append(block.cells[self.index - block.first : stop - block.first])
                self.index = stop
            elif block.next:
                self._block = block.next
        return parts

    def read(self, end: int) -> Numbers:
        return joined(self.parts(end), self._block.cells.shape[1])


class Ledger:
    def __init__(self, width: int, first: int = 0) -> None:
        # Rows are numbered for life. Those before `first` are gone.
        self.first = self.end = first
        self._blocks = deque([_Block(first, np.empty((0, width)))])

    @property
    def width(self) -> int:
        return int(self._blocks[-1].cells.shape[1])

    def append(self, rows: Numbers) -> None:
        """They may be wider than the earlier ones."""
        block, (count, width) = self._blocks[-1], rows.shape
        if block.count + count > len(block.cells) or width != block.cells.shape[1]:
            room = max(count, min(_BLOCK_CELLS // width, self.end - self.first + 16))
            self._blocks.append(_Block(self.end, np.empty((room, width))))
            block.next = self._blocks[-1]
            block = block.next
        block.cells[block.count : block.count + count] = rows
        block.count += count
        self.end += count

    def drop_before(self, index: int) -> None:
        self.first = max(self.first, min(index, self.end))
        while len(self._blocks) > 1 and self._blocks[1].first <= self.first:
            self._blocks.popleft()

    def cursor(self, index: int = 0) -> Cursor:
        index = max(index, self.first)
        return Cursor(next(block for block in reversed(self._blocks) if block.first <= index), index)

    def tail(self, count: int) -> Numbers:
        return self.cursor(self.end - count).read(self.end)

    def sample(self, span: int, count: int, newest: int) -> Numbers:
        """About `count` of the last `span` rows, and all of the `newest`."""
        cursor = self.cursor(self.end - span)
        # An odd stride does not fall in step with a day.
        stride = (self.end - cursor.index) // count | 1
        index, parts = cursor.index, []
        for part in cursor.parts(self.end - newest):
            parts.append(part[-index % stride :: stride])
            index += len(part)
        return joined(parts + cursor.parts(self.end), self.width)

    def rows_at(self, indexes: NDArray[np.intp]) -> Numbers:
        """The indexes rise."""
        groups = np.split(indexes, np.searchsorted(indexes, [block.first for block in self._blocks][1:]))
        parts = [block.cells[own - block.first] for block, own in zip(self._blocks, groups, strict=True)]
        return joined(parts, self.width)

    def find(self, field: int, value: float) -> int:
        """The first row with at least this value, in a field that never falls."""
        for block in reversed(self._blocks):
            if block.count and block.cells[0, field] < value:
                return max(block.first + int(np.searchsorted(block.cells[: block.count, field], value)), self.first)
        return self.first


def joined(parts: list[Numbers], width: int) -> Numbers:
    """One new array. Narrower parts are filled up with NaN."""
    rows = np.empty((sum(map(len, parts)), max([width, *(part.shape[1] for part in parts)])))
    start = 0
    for part in parts:
        rows[start : start + len(part), : part.shape[1]] = part
        rows[start : start + len(part), part.shape[1] :] = np.nan
        start += len(part)
    return rows
