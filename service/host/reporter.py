"""One model's report, computed once for each state of the model however many ask for it."""

import asyncio
import weakref

from livegraft.learner.model import Model
from livegraft.learner.report.figures import Report
from livegraft.learner.report.live import plan_outcomes
from livegraft.service.host.writer import Writer

# A report holds up to some hundred thousand rows, so one that nobody asks for is let go.
_KEPT_SECONDS = 60.0


class Reporter:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._turn = writer, asyncio.Lock()
        self._kept: tuple[object, Report] | None = None
        self._expiry: asyncio.TimerHandle | None = None

    async def report(self) -> Report:
        async with self._turn:
            model = await self._writer.access.readable()
            state = _state(model)
            if self._kept is None or self._kept[0] != state:
                self._kept = state, await self._computed(model)
            if self._expiry:
                self._expiry.cancel()
            self._expiry = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._drop)
            return self._kept[1]

    async def _computed(self, model: Model) -> Report:
        """Writers wait only for the parts that read the model itself."""
        version, outcomes = model.version, await asyncio.to_thread(plan_outcomes(model))
        async with self._writer.holding(to_write=False) as held:
            return await asyncio.to_thread(Report.of_live, held, outcomes if held.version == version else None)

    def _drop(self) -> None:
        self._kept = None


def _state(model: Model) -> object:
    return weakref.ref(model), model.version, model.rows, model.labels, model.settings
