"""What can be asked of one named model. Every method is for the event loop, and may raise Refused.

A write is on disk before it returns, and once begun it runs to its end even if its caller is cancelled.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from livegraft.intake.batch import Batch, Schema
from livegraft.intake.errors import Conflict, Forbidden, TooLarge
from livegraft.intake.limits import MAX_EXPLAINED_ROWS
from livegraft.intake.settings import Settings
from livegraft.learner.answering.answers import USUAL, Answers, Asked
from livegraft.learner.codec import Piece
from livegraft.learner.explaining.reasons import Reasons, explain_forecast, explain_predictions
from livegraft.learner.export import write_export
from livegraft.learner.forecasting.forecaster import Forecast
from livegraft.learner.history.forgetting import Selection
from livegraft.learner.history.reading import KeptRows
from livegraft.learner.history.revision import QUICK_SETTINGS, Revision, differences
from livegraft.learner.model import Model
from livegraft.learner.oddness import Scorer
from livegraft.learner.report.figures import Report
from livegraft.service.host.entries import Configure
from livegraft.service.host.incoming import INLINE_BYTES, Rows, unless_grown
from livegraft.service.host.relearner import Relearner
from livegraft.service.host.reporter import Reporter
from livegraft.service.host.slices import Pace, timed
from livegraft.service.host.swap import Plan, swap_by_plan
from livegraft.service.host.writer import Writer
from livegraft.service.host.writes import Writes

T = TypeVar("T")
Json = dict[str, Any]


class HostedModel:
    def __init__(self, writer: Writer, *, searched: bool) -> None:
        self.name = writer.identity.name
        self.writer = writer
        # True from the start of a round until its challenger is live or dropped.
        self.in_round = False
        # Rounds that have failed in a row.
        self.failures = 0
        self._searched = searched
        self._access = writer.access
        self.relearner = Relearner(writer)
        self._writes = Writes(writer, self.relearner)
        self._reporter = Reporter(writer)
        self._predict_pace = Pace(256)

    @property
    def settings(self) -> Settings:
        return self.writer.model.settings

    @property
    def schema(self) -> Schema:
        return self.writer.model.schema

    async def learn(
        self,
        rows: Rows,
        size: int,
        *,
        skip: bool = False,
        key: str | None = None,
        replaces: bool = False,
        scores: bool = False,
    ) -> Json:
        """The reply to a learn whose body has `size` bytes. A key seen before gets its first reply again."""
        scorer = Scorer() if scores else None
        teach = scorer.learning if scorer else Model.learning
        receipt = await (
            self._writes.replace(rows, skip, key) if replaces else self._writes.learn(rows, size, skip, key, teach)
        )
        reply: Json = {
            "learned": receipt.learned,
            "duplicates": receipt.duplicates,
            "version": receipt.version,
            "batch": receipt.batch,
        }
        if scorer:
            reply["scores"] = scorer.scores()
        if replaces:
            reply["replaced"] = receipt.replaced
        if skip:
            reply["rejected"] = [{"row": row, "error": error} for row, error in receipt.rejected]
        return reply

    async def predict(
        self, rows: Rows, size: int, asked: Asked = USUAL, *, may_write: bool = True
    ) -> tuple[int, Answers]:
        """The answers, and the one version that gave them. Rows with `_id` make it a write."""
        model = self._access.shown or await self._access.readable()
        schema = model.schema
        if size <= INLINE_BYTES:
            batch = rows(model.settings, schema)
        else:
            batch = await asyncio.to_thread(rows, model.settings, schema)
            model = await self._access.readable()
        count = len(batch)
        asked.check(batch.schema, count)
        if batch.ids is not None:
            if not may_write:
                raise Forbidden("a prediction with `_id` changes the model, and this token may only read")
            version, answers = await self._writes.predict(batch, schema, rows, asked)
            was_turned_round = batch.numbers[0] > batch.numbers[-1]
            return version, answers._replace(table=answers.table[::-1]) if was_turned_round else answers
        if model.schema is schema and count <= self._predict_pace.inline_rows:
            if count == 1:
                next_answers = model.predict_next(batch, asked)
            else:
                next_answers, seconds = timed(model.predict_next, batch, asked)
                self._predict_pace.note(count, seconds)
            if next_answers is not None:
                return model.version, next_answers
        convert = unless_grown(batch, schema, rows)
        return await self._read_in_thread(
            lambda model: (model.version, model.predict(convert(model.settings, model.schema), asked))
        )

    async def explain(
        self, rows: Rows, size: int, asked: Asked = USUAL, *, may_write: bool = True
    ) -> tuple[int, Answers, Reasons]:
        """As `predict`, with reasons. Rows with `_id` are explained first, and then written."""

        def compute(model: Model) -> tuple[int, Batch, Answers, Reasons]:
            batch = rows(model.settings, model.schema)
            _check_explained(len(batch))
            return model.version, batch, *explain_predictions(model, batch, asked)

        version, batch, answers, reasons = await self._read_in_thread(compute)
        if batch.ids is not None:
            version, answers = await self.predict(rows, size, asked, may_write=may_write)
        return version, answers, reasons.part(batch.numbers.argsort())

    async def forecast(
        self,
        steps: int | None,
        streams: list[str] | None,
        rows: Rows | None,
        fill: bool,
        asked: Asked = USUAL,
        explain: bool = False,
    ) -> tuple[int, Forecast, Reasons | None]:
        """A version, its forecast and perhaps the reasons. Writers wait for it; predictions do not."""

        def compute(model: Model) -> tuple[int, Forecast, Reasons | None]:
            batch = None if rows is None else rows(model.settings, model.schema)
            found = model.forecast(steps, streams, batch, fill, asked)
            if not explain:
                return model.version, found, None
            _check_explained(len(found.times))
            return model.version, found, explain_forecast(model, found, batch, fill)

        return await self._read_in_thread(compute)

    async def status(self) -> Json:
        """Its name, settings, counts and metrics."""
        model = await self._access.readable()
        status = model.status()
        status["evolver"] = {"state": self._search_state(model), "failures": self.failures, **status["evolver"]}
        status["relearning"], status["last_batch"] = self.relearner.progress(), model.history.last_batch
        return {"name": self.name, **model.settings.model_dump(mode="json"), **status}

    async def network(self) -> Json:
        return await self._view(Model.network)

    async def population(self) -> Json:
        return await self._view(Model.population)

    async def recent(self, limit: int, stream: str | None = None) -> Json:
        return await self._view(lambda model: model.recent(limit, stream))

    async def streams(self, after: str | None, limit: int) -> Json:
        return await self._view(lambda model: model.streams(after, limit))

    async def report(self) -> Report:
        self._access.admit()
        return await self.writer.to_the_end(self._reporter.report())

    async def versions(self) -> list[Json]:
        """Oldest first."""
        return await self.writer.versions.history()

    async def configure(
        self, frozen: bool | None = None, revise: Callable[[Settings], Settings] = lambda settings: settings
    ) -> Json:
        """Gives the new status, once the change is live. `revise` makes the new settings from the present ones."""
        self._access.admit()
        if differences(self.settings, revise(self.settings)).keys() - QUICK_SETTINGS:
            await self.writer.to_the_end(self.relearner.revise(lambda model: Revision(revise(model.settings))))
        await self.writer.ready()
        changes = differences(self.settings, revise(self.settings))
        if changes.keys() - QUICK_SETTINGS:
            raise Conflict("another request has changed the settings meanwhile; try again")
        entry = Configure(frozen, changes.pop("effort", None), changes)
        self.writer.change(partial(self.writer.model.configure, frozen, entry.effort, **changes))
        await self.writer.commit(entry, 0.0)
        if "keep_rows" in changes:
            await self.writer.to_the_end(self.writer.checkpoint())
        return await self.status()

    async def forget(self, select: Callable[[Settings, Schema], Selection]) -> Json:
        """Answers once a version that never saw the rows is live, and they have left the store."""
        self._access.admit()
        forgetting = self.relearner.revise(lambda model: Revision(model.settings, select(model.settings, model.schema)))
        return {"forgotten": await self.writer.to_the_end(forgetting), "version": self.writer.model.version}

    async def take_corrections(self) -> int:
        """Gives the version, once every correction so far is in it."""
        await self.writer.to_the_end(self.relearner.revise(lambda model: Revision(model.settings)))
        return self.writer.model.version

    async def kept_rows(self) -> KeptRows:
        self._access.admit()
        await self._access.free(to_hold=False)
        return self.writer.model.kept_rows()

    async def swap(self, add: list[str], remove: list[str], if_version: int | None) -> Json:
        """Gives the new network, once it is live and on disk."""
        return await self._swap(lambda model: model.plan_swap(add, remove, if_version))

    async def rollback(self, version: int) -> Json:
        """Brings back the subnets of an earlier version, as a new version. Gives the new network."""
        await self.writer.storage.store.settle()
        subnets = await self.writer.versions.subnets(version)
        return await self._swap(lambda model: model.plan_rollback(subnets, version))

    async def export(self, with_history: bool = False) -> list[Piece]:
        tree = await self._read_in_thread(lambda model: model.exported(with_history))
        return await asyncio.to_thread(write_export, tree)

    async def _view(self, reading: Callable[[Model], T]) -> T:
        return await self.writer.to_the_end(self.writer.view(reading))

    async def _read_in_thread(self, reading: Callable[[Model], T]) -> T:
        """For what the model allows beside predictions, but not beside writes."""

        async def held() -> T:
            async with self.writer.holding(to_write=False) as model:
                return await asyncio.to_thread(reading, model)

        self._access.admit()
        return await self.writer.to_the_end(held())

    async def _swap(self, make_plan: Callable[[Model], Plan]) -> Json:
        self._access.admit()
        return await self.writer.to_the_end(swap_by_plan(self.writer, make_plan))

    def _search_state(self, model: Model) -> str:
        if model.frozen:
            return "frozen"
        if not self._searched:
            return "off"
        return "searching" if self.in_round or model.search_due else "idle"


def _check_explained(rows: int) -> None:
    if rows > MAX_EXPLAINED_ROWS:
        raise TooLarge(f"a reply may explain at most {MAX_EXPLAINED_ROWS:,} rows; ask for fewer")
