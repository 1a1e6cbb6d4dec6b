"""Long writes, cut so that nobody waits long for the model."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from livegraft.intake.batch import Batch
from livegraft.learner.phases import Done, Phase, Work, next_phase
from livegraft.service.host.writer import Writer

T = TypeVar("T")

_INLINE_SECONDS = 0.002
_SLICE_SECONDS = 0.004
# After this long in a thread, a write lets readers have a turn. A slice should fit well within it.
_TURN_SECONDS = 0.01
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


async def in_slices(
    writer: Writer, pace: Pace, batch: Batch, work: Callable[[Batch], Work[T]]
) -> AsyncIterator[tuple[T, float]]:
    """The result and the CPU-seconds of each slice, of which there is at least one. The caller holds the model."""
    start = 0
    while True:
        stop = min(start + pace.slice_rows, len(batch))
        result, seconds = await in_phases(writer, work(batch.slice(start, stop)))
        # A short last slice is mostly overhead.
        if stop < len(batch) or not start:
            pace.note(stop - start, seconds)
        yield result, seconds
        if (start := stop) == len(batch):
            return


async def in_phases(writer: Writer, work: Work[T], phase: Phase = Phase.WRITES) -> tuple[T, float]:
    """Ends a write in threads, and gives its result and CPU-seconds. The caller holds the model."""
    state: Phase | Done[T] = phase
    total = 0.0
    while isinstance(state, Phase):
        if state is Phase.READS:
            state, seconds = await asyncio.to_thread(timed, writer.change, next_phase, work)
        else:
            state, seconds = await writer.alone(timed, writer.change, _write_for_a_moment, work)
        total += seconds
    return state.result, total


def _write_for_a_moment(work: Work[T]) -> Phase | Done[T]:
    deadline = time.monotonic() + _TURN_SECONDS
    while (state := next_phase(work)) is Phase.WRITES and time.monotonic() < deadline:
        pass
    return state


def timed(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """The result, and the CPU-seconds that this thread spent on it."""
    began = time.thread_time()
    return work(*arguments), time.thread_time() - began
