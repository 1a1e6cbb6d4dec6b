"""Models take turns at the search workers, a round at a time."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from livegraft.intake.errors import Conflict, NotFound, Refused, Unavailable
from livegraft.service.host.hosted import HostedModel
from livegraft.service.host.swap import swap_evolved
from livegraft.service.host.workers import Worker, WorkerFailed, Workers
from livegraft.service.host.writer import Writer

logger = logging.getLogger(__name__)

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 10.0
_LONGEST_PATIENCE = 16
# A round that fits the whole history gets so many times as long.
_HISTORY_PATIENCE = 20


@dataclass
class _Turns:
    last: float = 0.0
    not_before: float = 0.0


class SearchScheduler:
    def __init__(self, workers: Workers, models: Iterable[HostedModel]) -> None:
        """`models` is a live view."""
        self._workers = workers
        self._models = models
        self._turns: WeakKeyDictionary[HostedModel, _Turns] = WeakKeyDictionary()
        self._rounds: set[asyncio.Task[None]] = set()
        self._stopped = False

    def give_turns(self) -> None:
        """Shares the free workers among the models that have waited longest."""
        if self._stopped or not self._workers.free:
            return
        due = sorted(filter(self._is_due, self._models), key=lambda hosted: self._turns[hosted].last)
        del due[self._workers.free :]
        for served, hosted in enumerate(due):
            team = self._workers.take(self._workers.free // (len(due) - served))
            hosted.in_round = True
            task = asyncio.create_task(self._take_turn(hosted, team))
            self._rounds.add(task)
            task.add_done_callback(self._rounds.discard)

    async def stop(self) -> None:
        self._stopped = True
        for task in self._rounds:
            task.cancel()
        await asyncio.gather(*self._rounds, return_exceptions=True)

    def _is_due(self, hosted: HostedModel) -> bool:
        turns = self._turns.setdefault(hosted, _Turns())
        if hosted.in_round or time.monotonic() < turns.not_before:
            return False
        writer = hosted.writer
        sound = not writer.journal.cursor.broken and not writer.storage.store.failure
        if writer.relearning.locked():
            return False
        # A model that is hidden now is learning, and so is worth asking once it is free.
        return sound and (writer.access.shown is None or writer.model.search_due)

    async def _take_turn(self, hosted: HostedModel, team: list[Worker]) -> None:
        turns = self._turns[hosted]
        try:
            # A model that was deleted, reloaded or changed meanwhile just has another turn, or none.
            with suppress(Conflict, NotFound, Unavailable):
                await self._round(hosted.writer, team, min(2**hosted.failures, _LONGEST_PATIENCE))
            hosted.failures = 0
        except Exception as error:
            hosted.failures += 1
            pause = min(_FIRST_PAUSE * 2 ** min(hosted.failures - 1, 16), _LONGEST_PAUSE)
            turns.not_before = time.monotonic() + pause
            await _report(hosted.writer, error, hosted.failures)
        finally:
            self._workers.give_back(team)
            turns.last = time.monotonic()
            hosted.in_round = False
        asyncio.get_running_loop().call_soon(self.give_turns)

    async def _round(self, writer: Writer, team: list[Worker], patience: float) -> None:
        await writer.ready()
        model = writer.model
        if not model.search_due:
            return
        job = model.search_job()
        window = await asyncio.to_thread(job.window)
        patience *= max(1.0, model.settings.effort) * (_HISTORY_PATIENCE if window.history else 1)
        outcome = await self._workers.run_round(team, window, job.request, patience)
        del window
        self._workers.give_back(team)
        self.give_turns()
        await writer.ready()
        if writer.model is not model:
            return
        challenger = model.finish_search(outcome)
        # The state is saved after the swap, so that a crash in between repeats the round.
        if challenger is not None:
            with suppress(Conflict):
                await writer.to_the_end(swap_evolved(writer, model, challenger))
        await writer.ready()
        await writer.journal.save_search(writer.model.search_state(), writer.journal.cursor.position)


async def _report(writer: Writer, error: Exception, failures: int) -> None:
    """A failure that lasts is reported ever more rarely, so that it does not push other events out."""
    if writer.closed or (failures > 4 and failures.bit_count() > 1):
        return
    expected = isinstance(error, WorkerFailed | Refused)
    message = str(error) if expected else f"{type(error).__name__}: {error}"
    name = writer.identity.name
    logger.warning("A search round of model %r failed: %s", name, message, exc_info=not expected)
    event = {"type": "evolver_error", "error": message[:1000], "failures": failures}
    await writer.storage.events.report(name, event)
