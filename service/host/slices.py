"""Work on many rows, cut so that nobody waits long for the model."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from livegraft.intake.batch import Batch
from livegraft.service.host.writer import Writer

T = TypeVar("T")

_INLINE_SECONDS = 0.002
_SLICE_SECONDS = 0.004
_SLICE_ROWS = 8192


class Pace:
    """How many rows fit in a moment. A row can cost a microsecond or milliseconds, so it is measured."""

    def __init__(self, first_guess: int, max_inline_rows: int = _SLICE_ROWS) -> None:
        # On the event loop, and in one turn of a thread.
        self.inline_rows = self.slice_rows = first_guess
        self._max_inline_rows = max_inline_rows

    def note(self, rows: int, seconds: float) -> float:
        """Gives the seconds back. The time of a single row is mostly overhead, and tells nothing."""
        if rows > 1 or self.slice_rows == 1:
            rate = rows / max(seconds, 1e-9)
            # Growth is gradual, as rows that were cheap (duplicates, say) tell little about the next.
            self.slice_rows = max(1, min(int(rate * _SLICE_SECONDS), 2 * self.slice_rows, _SLICE_ROWS))
            self.inline_rows = max(1, min(int(rate * _INLINE_SECONDS), self.slice_rows, self._max_inline_rows))
        return seconds


async def in_slices(writer: Writer, pace: Pace, batch: Batch, work: Callable[[Batch], T]) -> tuple[list[T], float]:
    """The result of each slice, and the CPU-seconds of all. The caller holds the model."""
    results: list[T] = []
    start, total = 0, 0.0
    while start < len(batch) or not results:
        stop = min(start + pace.slice_rows, len(batch))
        result, seconds = await writer.alone(timed, work, batch.slice(start, stop))
        # A short last slice is mostly overhead.
        if stop < len(batch) or not results:
            pace.note(stop - start, seconds)
        results.append(result)
        start, total = stop, total + seconds
    return results, total


def timed(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """The result, and the CPU-seconds that this thread spent on it."""
    began = time.thread_time()
    return work(*arguments), time.thread_time() - began
