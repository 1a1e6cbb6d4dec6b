"""Rows that change a model. A few are applied on the event loop. Many, or a few that cause long work, in threads."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter, time
from typing import Any, TypeVar

from livegraft.intake.batch import Batch, Rejected, Schema
from livegraft.learner.answering.answers import Answers, Asked
from livegraft.learner.codec import pack
from livegraft.learner.history.frames import Arrival
from livegraft.learner.history.matching import Matcher, Matches
from livegraft.learner.history.parts import parts_tree
from livegraft.learner.model import Learned, Model
from livegraft.learner.phases import Phase, Work, next_phase
from livegraft.service.host.entries import Entry, Learn, Predict, Receipt, Requests, rows_tree
from livegraft.service.host.incoming import INLINE_BYTES, Rows, unless_grown
from livegraft.service.host.pool import Applied, Results
from livegraft.service.host.relearner import Relearner
from livegraft.service.host.slices import Pace, in_phases, in_slices
from livegraft.service.host.writer import Writer

# Rows on the event loop go into their journal entry, which must stay small.
_MAX_INLINE_ROWS = 256

T = TypeVar("T")
R = TypeVar("R")
# `Model.learning`, or something that calls it.
Teach = Callable[[Model, Batch, bool, Arrival], Work[Learned]]
# From the result of a write: its journal entry, and what each request of its pool came to.
Conclusion = Callable[[T], tuple[Entry, Results[R]]]
# Of some rows: how many were learned, how many were duplicates, and those rejected.
_Counts = tuple[int, int, Sequence[Rejected]]


class Writes:
    def __init__(self, writer: Writer, relearner: Relearner) -> None:
        self._writer, self._relearner = writer, relearner
        self._pace = Pace(16, _MAX_INLINE_ROWS)

    async def learn(self, rows: Rows, size: int, skip: bool, key: str | None, teach: Teach = Model.learning) -> Receipt:
        writer = self._writer
        if size <= INLINE_BYTES:
            if not writer.is_ready:
                writer.access.admit()
                await writer.ready()
            if key is not None and (receipt := writer.receipts.get(key)):
                await writer.all_committed()
                return receipt
            model = writer.model
            batch = rows(model.settings, model.schema)
            if len(batch) <= self._pace.inline_rows:
                room = 0 if skip or key is not None or teach is not Model.learning else self._room_beside(batch)
                return await writer.pool.join(room, self._learn_few, batch, skip, key, teach)
            rows = unless_grown(batch, model.schema, rows)
        writer.access.admit()
        return await writer.to_the_end(self._learn_many(rows, skip, key, teach))

    async def replace(self, rows: Rows, skip: bool, key: str | None) -> Receipt:
        """As `learn`, but a known row takes the place of the earlier one, with the next relearning."""
        self._writer.access.admit()
        return await self._writer.to_the_end(self._learn_many(rows, skip, key, Model.learning, replaces=True))

    async def predict(self, batch: Batch, converted_for: Schema, rows: Rows, asked: Asked) -> tuple[int, Answers]:
        """For rows of which some have an `_id`."""
        writer = self._writer
        writer.access.admit()
        if len(batch) <= self._pace.inline_rows:
            if not writer.is_ready:
                await writer.ready()
            if writer.model.schema is converted_for:
                return await writer.pool.join(self._room_beside(batch), self._predict_few, batch, asked)
        return await writer.to_the_end(self._predict_many(unless_grown(batch, converted_for, rows), asked))

    def _room_beside(self, batch: Batch) -> int:
        """Rows that add to the schema cannot wait, as the next are converted for it."""
        return self._pace.inline_rows if batch.schema is self._writer.model.schema else 0

    def _requests(self, sizes: list[int]) -> Requests:
        return Requests(self._writer.model.history.last_batch + 1, int(time()), sizes)

    def _learn_few(self, batch: Batch, skip: bool, key: str | None, teach: Teach) -> Applied[Receipt]:
        writer, model = self._writer, self._writer.model
        packed, requests = pack(rows_tree(batch, model.schema)), self._requests(writer.pool.sizes)

        def conclude(learned: Learned) -> tuple[Entry, Results[Receipt]]:
            whole = _receipt([learned[:3]], model.version, requests.first)
            taken, repeats = learned.taken.tolist(), learned.repeats.tolist()
            return self._entry(packed, skip, key, whole, requests), lambda place, rows: Receipt(
                sum(taken[rows]), sum(repeats[rows]), whole.version, whole.rejected, requests.first + place
            )

        return self._apply(teach(model, batch, skip, requests.arrival()), len(batch), conclude)

    def _predict_few(self, batch: Batch, asked: Asked) -> Applied[tuple[int, Answers]]:
        writer, model = self._writer, self._writer.model
        packed, requests = pack(rows_tree(batch, model.schema)), self._requests(writer.pool.sizes)

        def conclude(answers: Answers) -> tuple[Entry, Results[tuple[int, Answers]]]:
            entry, version = Predict(packed, asked.coverage, requests, answers.table.tobytes()), model.version
            return entry, lambda _, rows: (version, answers.part(rows))

        return self._apply(model.predicting(batch, asked, requests.arrival()), len(batch), conclude)

    def _apply(self, work: Work[T], rows: int, conclude: Conclusion[T, R]) -> Applied[R]:
        """On the event loop, as far as the write goes without a pause. Then it holds the model, for threads."""
        writer, began = self._writer, perf_counter()
        state = writer.change(next_phase, work)
        if isinstance(state, Phase):
            writer.access.held = True
            return self._carry_on(work, state, conclude)
        entry, results = conclude(state.result)
        return _once_committed(writer.commit(entry, self._pace.note(rows, perf_counter() - began)), results)

    async def _carry_on(self, work: Work[T], phase: Phase, conclude: Conclusion[T, R]) -> Results[R]:
        writer = self._writer
        try:
            result, seconds = await in_phases(writer, work, phase)
            entry, results = conclude(result)
            committed = writer.commit(entry, seconds)
        except BaseException:
            writer.distrust()
            raise
        finally:
            writer.release()
        return await _once_committed(committed, results)

    async def _learn_many(
        self, rows: Rows, skip: bool, key: str | None, teach: Teach, replaces: bool = False
    ) -> Receipt:
        writer, takes_corrections = self._writer, self._relearner.takes_corrections
        while True:
            async with writer.holding(to_write=True) as model:
                if key is not None and (receipt := writer.receipts.get(key)):
                    committed = writer.all_committed()
                    break
                if takes_corrections.is_set() or not replaces:
                    receipt, committed = await self._learn_held(model, rows, skip, key, teach, replaces)
                    break
            await takes_corrections.wait()
        await committed
        return receipt

    async def _learn_held(
        self, model: Model, rows: Rows, skip: bool, key: str | None, teach: Teach, replaces: bool
    ) -> tuple[Receipt, Awaitable[None]]:
        writer, requests = self._writer, self._requests([])
        matcher, arrival = self._relearner.matcher if replaces else None, requests.arrival()
        (batch, corrections, replaced, duplicates), tree = await asyncio.to_thread(
            _checked, rows, model, skip, matcher, arrival
        )
        # The rows go to disk first, so that a lack of room is found before the model has changed.
        async with writer.storage.records.staged(tree) as attachment:
            try:
                if corrections:
                    self._relearner.note_corrections()
                    await asyncio.to_thread(model.history.correct, corrections)
                slices = in_slices(writer, self._pace, batch, lambda part: teach(model, part, skip, arrival))
                parts, times = zip(*[(learned[:3], seconds) async for learned, seconds in slices], strict=True)
            except BaseException:
                writer.distrust()
                raise
            receipt = _receipt([*parts, (0, duplicates, ())], model.version, requests.first)
            receipt.replaced = replaced
            return receipt, writer.commit(self._entry(None, skip, key, receipt, requests), sum(times), attachment)

    async def _predict_many(self, rows: Rows, asked: Asked) -> tuple[int, Answers]:
        """As one write, not in slices, so that it is refused whole or not at all."""
        writer = self._writer
        async with writer.holding(to_write=True) as model:
            batch = await asyncio.to_thread(rows, model.settings, model.schema)
            async with writer.storage.records.staged(rows_tree(batch, model.schema)) as attachment:
                requests = self._requests([])
                answers, seconds = await in_phases(writer, model.predicting(batch, asked, requests.arrival()))
                entry = Predict(None, asked.coverage, requests, answers.table.tobytes())
                version, committed = model.version, writer.commit(entry, seconds, attachment)
        self._pace.note(len(batch), seconds)
        await committed
        return version, answers

    def _entry(self, rows: bytes | None, skip: bool, key: str | None, receipt: Receipt, requests: Requests) -> Learn:
        if key is None:
            return Learn(rows, skip, None, None, requests)
        self._writer.receipts.add(key, receipt)
        return Learn(rows, skip, key, receipt, requests)


async def _once_committed(committed: Awaitable[None], result: T) -> T:
    await committed
    return result


def _checked(rows: Rows, model: Model, skip: bool, matcher: Matcher | None, arrival: Arrival) -> tuple[Matches, Any]:
    batch = rows(model.settings, model.schema)
    matches = model.match(batch, matcher, arrival) if matcher else Matches(batch, [], 0, 0)
    if not skip:
        model.check(matches.rest)
    return matches, rows_tree(matches.rest, model.schema) | {"corrections": parts_tree(matches.corrections)}


def _receipt(parts: Sequence[_Counts], version: int, batch: int) -> Receipt:
    receipt = Receipt(0, 0, version, [], batch)
    for learned, duplicates, rejected in parts:
        receipt.learned += learned
        receipt.duplicates += duplicates
        if rejected:
            receipt.rejected += [(each.row, each.error) for each in rejected]
    receipt.rejected.sort()
    return receipt
