"""Relearning while the model serves: build aside, catch up, and replace the model in the store and in memory."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

from livegraft.intake.batch import Schema
from livegraft.intake.errors import Conflict, NotFound, Refused
from livegraft.intake.inputs import mistaken_categories
from livegraft.learner.durable import Durable
from livegraft.learner.history.forgetting import selects_any
from livegraft.learner.history.kept import History
from livegraft.learner.history.matching import Matcher
from livegraft.learner.history.revision import Revision
from livegraft.learner.model import Model
from livegraft.learner.rebuilding.relearning import Relearning
from livegraft.service.host.shelf import shelve
from livegraft.service.host.writer import Writer

logger = logging.getLogger(__name__)

# Corrections share a relearning until none has come for a moment, or the first has waited long.
_QUIET_SECONDS, _LONGEST_WAIT = 1.0, 60.0
# Writers wait for the last of the catching up: for this few records, or for what is left after so many passes.
_FEW_RECORDS, _PASSES = 4096, 4


class Relearner:
    def __init__(self, writer: Writer) -> None:
        self.matcher = Matcher()
        # Clear while the settings change, under which a correction could name other rows than it did.
        self.takes_corrections = asyncio.Event()
        self.takes_corrections.set()
        self._writer = writer
        self._is_running, self._done, self._total = False, 0, 0
        self._first_correction = self._last_correction = 0.0
        self._correcting: asyncio.Future[None] | None = None
        # The newest schema in which no column was found to have the wrong kind.
        self._sound_schema: Schema | None = None

    def progress(self) -> dict[str, Any] | None:
        """None unless a relearning is under way or due."""
        history = self._writer.model.history
        if not self._is_running and history.corrections.is_empty():
            return None
        total = self._total or history.rows
        return {"rows_done": min(self._done, total), "rows": total, "corrections": len(history.corrections)}

    def note_corrections(self) -> None:
        self._last_correction = time.monotonic()
        self._first_correction = self._first_correction or self._last_correction

    def keep_up(self) -> None:
        """Begins a relearning for corrections that have waited, or a column of the wrong kind. Call it often."""
        now, writer = time.monotonic(), self._writer
        has_waited = now > min(self._last_correction + _QUIET_SECONDS, self._first_correction + _LONGEST_WAIT)
        is_idle = (self._correcting is None or self._correcting.done()) and not writer.relearning.locked()
        if has_waited and is_idle and (len(writer.model.history.corrections) or self._has_mistaken_column()):
            self._correcting = writer.to_the_end(self._correct())

    def _has_mistaken_column(self) -> bool:
        model = self._writer.model
        if model.frozen or (schema := model.schema) is self._sound_schema:
            return False
        if mistaken_categories(model.settings, schema):
            return True
        self._sound_schema = schema
        return False

    async def revise(self, plan: Callable[[Model], Revision]) -> int:
        """Gives how many records it forgot, once the result is live and they have left the store."""
        writer = self._writer
        async with writer.relearning:
            try:
                self._is_running = True
                async with writer.holding(to_write=True) as model:
                    revision = plan(model)
                    # Or the result would depend on when the last checkpoint had applied `keep_rows`.
                    await asyncio.to_thread(model.seal_history)
                    elder = await asyncio.to_thread(Durable.of, model)
                    self._first_correction = self._last_correction = 0.0
                    if revision.settings != elder.settings:
                        self.takes_corrections.clear()
                if not await asyncio.to_thread(_changes_anything, revision, elder):
                    return 0
                return await self._relearn(model, elder, await asyncio.to_thread(Relearning, elder, revision))
            finally:
                self.takes_corrections.set()
                self._is_running, self._done, self._total = False, 0, 0

    async def _relearn(self, model: Model, elder: Durable, relearning: Relearning) -> int:
        writer, history = self._writer, elder.history
        for _ in range(_PASSES):
            if await self._follow(relearning, history) <= _FEW_RECORDS:
                break
            await writer.ready()
            history = writer.model.history.copy()
        async with writer.checkpointing:
            async with writer.reshaping, writer.holding(to_write=True) as live:
                if live is not model:
                    raise Conflict("the model was reloaded during the relearning; try again")
                elder = await asyncio.to_thread(Durable.of, live)
                await self._follow(relearning, elder.history)
                await writer.replace(await asyncio.to_thread(relearning.finish, elder))
                self.matcher = Matcher()
            await writer.journal.erase_the_past()
        return relearning.forgotten

    async def _follow(self, relearning: Relearning, history: History) -> int:
        writer, steps, before = self._writer, relearning.follow(history), self._done
        self._total = max(history.rows, sum(part.records for part in history.parts))
        while count := await asyncio.to_thread(next, steps, 0):
            writer.require_open()
            full = [part for part in relearning.model.history.unshelved() if part.is_full]
            await shelve(writer.storage.store, writer.identity.key, full)
            self._done += count
        return self._done - before

    async def _correct(self) -> None:
        try:
            await self.revise(lambda model: Revision(model.settings))
        except NotFound:
            pass
        except Exception as error:
            name = self._writer.identity.name
            logger.warning(
                "Model %r cannot take its corrections: %s", name, error, exc_info=not isinstance(error, Refused)
            )
            self._first_correction = self._last_correction = time.monotonic() + _LONGEST_WAIT


def _changes_anything(revision: Revision, elder: Durable) -> bool:
    if revision.settings != elder.settings or len(elder.history.corrections):
        return True
    if mistaken_categories(elder.settings, elder.schema):
        return True
    return revision.forget is not None and selects_any(revision.forget, elder.history)
