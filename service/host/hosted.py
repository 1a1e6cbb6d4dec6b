"""What can be asked of one named model. Every method is for the event loop, and may raise Refused.

A write is on disk before it returns, and once begun it runs to its end even if its caller is cancelled.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from time import perf_counter
from typing import Any

import numpy as np

from service.codec import pack
from service.errors import Forbidden
from service.host import entries
from service.host.entries import Receipt
from service.host.export import write_export
from service.host.slices import Pace, in_slices, timed
from service.host.swap import Plan, swap_by_plan
from service.host.writer import Writer
from service.intake.batch import Batch, Rejected, Schema
from service.model.answers import Answers
from service.model.model import Forecast, Learned, Model
from service.settings import Settings

Json = dict[str, Any]
# Converts a request's rows. It is called once the schema is settled, and again if that grew meanwhile.
Rows = Callable[[Settings, Schema], Batch]

# A body up to this size is converted on the event loop, a larger one in a thread.
INLINE_BYTES = 16 << 10


class HostedModel:
    def __init__(self, writer: Writer, *, searched: bool) -> None:
        self.name = writer.identity.name
        self.writer = writer
        # True from the start of a round until its challenger is live or dropped.
        self.in_round = False
        self._searched = searched
        self._access = writer.access
        self._write_pace = Pace()
        self._read_pace = Pace()

    @property
    def settings(self) -> Settings:
        return self.writer.model.settings

    @property
    def schema(self) -> Schema:
        return self.writer.model.schema

    async def learn(self, rows: Rows, size: int, *, skip: bool = False, key: str | None = None) -> Json:
        """The reply to a learn whose body has `size` bytes. A key seen before gets its first reply again."""
        writer = self.writer
        if size <= INLINE_BYTES:
            if not writer.is_ready:
                self._access.admit()
                await writer.ready()
            if key is not None and (receipt := writer.receipts.get(key)):
                await writer.storage.store.commit_at(writer.journal.cursor)
                return _reply(receipt, skip)
            model = writer.model
            batch = rows(model.settings, model.schema)
            if len(batch) <= self._write_pace.inline_rows:
                packed = pack(entries.rows_tree(batch, model.schema))
                began = perf_counter()
                receipt = _receipt(batch, [writer.change(model.learn, batch, skip)], model.version)
                await writer.commit(self._learn_entry(packed, skip, key, receipt), perf_counter() - began)
                return _reply(receipt, skip)
            rows = _unless_grown(batch, model.schema, rows)
        self._access.admit()
        return _reply(await writer.to_the_end(self._learn_many(rows, skip, key)), skip)

    async def predict(
        self, rows: Rows, size: int, coverage: float = 0.9, *, may_write: bool = True
    ) -> tuple[int, Answers]:
        """The answers, and the one version that gave them. Rows with `_id` make it a write."""
        if size <= INLINE_BYTES:
            model = self._access.shown or await self._access.readable()
            batch = rows(model.settings, model.schema)
            if batch.ids is None and len(batch) <= self._read_pace.inline_rows:
                return model.version, model.predict(batch, coverage)
            rows = _unless_grown(batch, model.schema, rows)
            if batch.ids is not None and may_write and len(batch) <= self._write_pace.inline_rows:
                return await self._predict_few(rows, coverage)
        self._access.admit()
        return await self.writer.to_the_end(self._predict_many(rows, coverage, may_write))

    async def forecast(
        self,
        steps: int | None,
        streams: list[str] | None,
        rows: Rows | None,
        size: int,
        fill: bool,
        coverage: float = 0.9,
    ) -> tuple[int, Forecast]:
        """The forecast, and the one version that gave it."""

        async def work() -> tuple[int, Forecast]:
            async with self.writer.holding(to_write=False) as model:
                batch = None if rows is None else await _convert(rows, model, size)
                forecast = await self.writer.alone(model.forecast, steps, streams, batch, fill, coverage)
                return model.version, forecast

        self._access.admit()
        return await self.writer.to_the_end(work())

    async def status(self) -> Json:
        """Its name, settings, counts and metrics."""
        model = await self._access.readable()
        status = model.status()
        status["evolver"] = {"state": self._search_state(model), **status["evolver"]}
        return {"name": self.name, **model.settings.model_dump(mode="json"), **status}

    async def network(self) -> Json:
        return (await self._access.readable()).network()

    async def population(self) -> Json:
        return (await self._access.readable()).population()

    async def recent(self, limit: int, stream: str | None = None) -> Json:
        return (await self._access.readable()).recent(limit, stream)

    async def streams(self, after: str | None, limit: int) -> Json:
        return (await self._access.readable()).streams(after, limit)

    async def versions(self) -> list[Json]:
        """Oldest first."""
        return await self.writer.versions.history()

    async def configure(self, frozen: bool | None = None, effort: float | None = None) -> Json:
        """Gives the new status."""
        self._access.admit()
        await self.writer.ready()
        self.writer.change(self.writer.model.configure, frozen, effort)
        await self.writer.commit(entries.Configure(frozen, effort), 0.0)
        return await self.status()

    async def swap(self, add: list[str], remove: list[str], if_version: int | None) -> Json:
        """Gives the new network, once it is live and on disk."""
        return await self._swap(lambda model: model.plan_swap(add, remove, if_version))

    async def rollback(self, version: int) -> Json:
        """Brings back the subnets of an earlier version, as a new version. Gives the new network."""
        await self.writer.storage.store.settle()
        subnets = await self.writer.versions.subnets(version)
        return await self._swap(lambda model: model.plan_rollback(subnets, version))

    async def export(self) -> bytes:
        async def snapshot() -> Any:
            async with self.writer.holding(to_write=False) as model:
                return await asyncio.to_thread(model.snapshot)

        self._access.admit()
        return await asyncio.to_thread(write_export, await self.writer.to_the_end(snapshot()))

    async def _swap(self, make_plan: Callable[[Model], Plan]) -> Json:
        self._access.admit()
        return await self.writer.to_the_end(swap_by_plan(self.writer, make_plan))

    async def _learn_many(self, rows: Rows, skip: bool, key: str | None) -> Receipt:
        writer = self.writer
        async with AsyncExitStack() as until_committed:
            async with writer.holding(to_write=True) as model:
                if key is not None and (receipt := writer.receipts.get(key)):
                    await writer.storage.store.commit_at(writer.journal.cursor)
                    return receipt
                batch, tree = await asyncio.to_thread(_checked, rows, model, skip)
                # The rows go to disk first, so that a lack of room is found before the model has changed.
                attachment = await until_committed.enter_async_context(writer.storage.records.staged(tree))
                try:
                    parts, seconds = await in_slices(
                        writer,
                        self._write_pace,
                        batch,
                        lambda part: _without_answers(model.learn(part, skip)),
                    )
                    receipt = _receipt(batch, parts, model.version)
                    committed = writer.commit(
                        self._learn_entry(None, skip, key, receipt), seconds, attachment
                    )
                except BaseException:
                    writer.distrust()
                    raise
            await committed
        return receipt

    async def _predict_few(self, rows: Rows, coverage: float) -> tuple[int, Answers]:
        writer = self.writer
        if not writer.is_ready:
            self._access.admit()
            await writer.ready()
        model = writer.model
        batch = rows(model.settings, model.schema)
        packed = pack(entries.rows_tree(batch, model.schema))
        began = perf_counter()
        answers = writer.change(model.predict, batch, coverage)
        version = model.version
        await writer.commit(entries.Predict(packed, coverage), perf_counter() - began)
        return version, answers

    async def _predict_many(self, rows: Rows, coverage: float, may_write: bool) -> tuple[int, Answers]:
        writer = self.writer
        async with writer.holding(to_write=False) as model:
            batch = await asyncio.to_thread(rows, model.settings, model.schema)
            if batch.ids is None:
                parts, _ = await in_slices(
                    writer, self._read_pace, batch, lambda part: model.predict(part, coverage)
                )
                return model.version, parts[0]._replace(table=np.concatenate([each.table for each in parts]))
            rows = _unless_grown(batch, model.schema, rows)
        if not may_write:
            raise Forbidden("a prediction with `_id` changes the model, and this token may only read")
        async with writer.holding(to_write=True) as model:
            batch = await asyncio.to_thread(rows, model.settings, model.schema)
            async with writer.storage.records.staged(entries.rows_tree(batch, model.schema)) as attachment:
                answers, seconds = await writer.alone(timed, writer.change, model.predict, batch, coverage)
                await writer.commit(entries.Predict(None, coverage), seconds, attachment)
            return model.version, answers

    def _learn_entry(
        self, rows: bytes | None, skip: bool, key: str | None, receipt: Receipt
    ) -> entries.Learn:
        if key is None:
            return entries.Learn(rows, skip, None, None)
        self.writer.receipts.add(key, receipt)
        return entries.Learn(rows, skip, key, receipt)

    def _search_state(self, model: Model) -> str:
        if model.frozen:
            return "frozen"
        if not self._searched:
            return "off"
        return "searching" if self.in_round or model.search_due else "idle"


async def _convert(rows: Rows, model: Model, size: int) -> Batch:
    if size <= INLINE_BYTES:
        return rows(model.settings, model.schema)
    return await asyncio.to_thread(rows, model.settings, model.schema)


def _unless_grown(batch: Batch, converted_for: Schema, rows: Rows) -> Rows:
    return lambda settings, schema: batch if schema is converted_for else rows(settings, schema)


def _checked(rows: Rows, model: Model, skip: bool) -> tuple[Batch, Any]:
    batch = rows(model.settings, model.schema)
    if not skip:
        model.check(batch)
    return batch, entries.rows_tree(batch, model.schema)


def _without_answers(learned: Learned) -> Learned:
    return learned._replace(answers=Answers(np.empty((0, 0)), None))


def _receipt(batch: Batch, parts: Sequence[Learned], version: int) -> Receipt:
    receipt = Receipt(0, 0, version, [])
    rejected: list[Rejected] = list(batch.rejected)
    for part in parts:
        receipt.learned += part.learned
        receipt.duplicates += part.duplicates
        rejected += part.rejected
    if rejected:
        receipt.rejected = sorted({(int(each.row), each.error) for each in rejected})
    return receipt


def _reply(receipt: Receipt, skip: bool) -> Json:
    reply: Json = {"learned": receipt.learned, "duplicates": receipt.duplicates, "version": receipt.version}
    if skip:
        reply["rejected"] = [{"row": row, "error": error} for row, error in receipt.rejected]
    return reply
