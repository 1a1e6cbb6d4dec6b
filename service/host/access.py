"""Who may touch a model, and when."""

import asyncio

from livegraft.intake.errors import Busy
from livegraft.intake.limits import MAX_WAITING_REQUESTS
from livegraft.learner.model import Model

_Queue = list[asyncio.Future[None]]


class ModelLock:
    """Quick work runs on the event loop between two awaits, so it needs no lock, only a moment at which
    the model is not held. Slow work holds the model, which keeps other writers out. Readers go on, except
    while the holder hides the model to use it in a thread. A slow view keeps writes out too, but need not wait for
    the holder to end: it takes turns with the hiding.
    """

    def __init__(self, model: Model) -> None:
        self.held = self.viewed = False
        # Taken to hide the model, and to view it.
        self.turn = asyncio.Lock()
        self.shown: Model | None = model
        self._readers: _Queue = []
        self._quick: _Queue = []
        self._slow: _Queue = []

    @property
    def is_taken(self) -> bool:
        return self.held or self.viewed

    async def readable(self) -> Model:
        """The model, to be read before the caller next awaits."""
        while self.shown is None:
            await _wait(self._readers)
        return self.shown

    async def free(self, *, to_hold: bool) -> None:
        """Returns at a moment when nobody holds or views the model. Quick work goes ahead of the next holder."""
        while self.is_taken:
            await _wait(self._slow if to_hold else self._quick)

    def admit(self) -> None:
        """Refuses a request that would have to wait in a full queue."""
        if len(self._quick) + len(self._slow) >= MAX_WAITING_REQUESTS:
            raise Busy(f"{MAX_WAITING_REQUESTS:,} requests already wait for this model; try again shortly")

    def show(self, model: Model) -> None:
        self.shown = model
        _wake(self._readers)

    def wake_writers(self) -> None:
        _wake(self._quick)
        _wake(self._slow)


async def _wait(queue: _Queue) -> None:
    waiter = asyncio.get_running_loop().create_future()
    queue.append(waiter)
    await waiter


def _wake(queue: _Queue) -> None:
    for waiter in queue:
        if not waiter.done():
            waiter.set_result(None)
    queue.clear()
