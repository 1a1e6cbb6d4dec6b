"""The one writer of a model. It keeps the model in memory and the model in the store the same.

A write is applied, then committed, then answered. If anything fails in between, memory is ahead of the
store: the journal takes no further entry until the model has been loaded again.
"""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from livegraft.intake.errors import NotFound, Refused, Unavailable
from livegraft.intake.settings import Settings
from livegraft.learner.model import Model
from livegraft.service.host.access import ModelLock
from livegraft.service.host.entries import Entry
from livegraft.service.host.events import Events
from livegraft.service.host.journal import Checkpoint, Journal
from livegraft.service.host.pool import Pool
from livegraft.service.host.receipts import Receipts
from livegraft.service.host.records import Records, Staged
from livegraft.service.host.recovery import Recovered, recover
from livegraft.service.host.shelf import StoredParts
from livegraft.service.host.store import JournalEnd, Statement, Store
from livegraft.service.host.versions import Versions

logger = logging.getLogger(__name__)

T = TypeVar("T")
Commit = Coroutine[Any, Any, None]


@dataclass(frozen=True)
class Storage:
    """What all models share."""

    store: Store
    records: Records
    events: Events


@dataclass(frozen=True)
class Identity:
    key: int
    name: str
    # As it was created; they may have changed since.
    settings: Settings


async def load(storage: Storage, identity: Identity) -> Recovered:
    """Raises Unavailable if the store does not hold all of the model."""
    shelf = StoredParts(storage.store.path, identity.key)
    try:
        state = await storage.store.read_at_length(lambda db: recover(db, identity.key, identity.settings, shelf))
    except Exception as error:
        message = f"model {identity.name!r} cannot be loaded from the store: {error}"
        logger.error("%s", message, exc_info=not isinstance(error, Refused))
        raise Unavailable(message) from error
    for damage in state.damage:
        logger.warning("Model %r: %s; an earlier state and the journal were used", identity.name, damage)
        await storage.events.report(identity.name, {"type": "store_damage", "error": damage})
    return state


class Writer:
    model: Model
    receipts: Receipts
    journal: Journal

    def __init__(self, storage: Storage, identity: Identity, state: Recovered) -> None:
        self.storage = storage
        self.identity = identity
        self.access = ModelLock(state.model)
        # Held from the start of a swap to its commit. A replay needs both, so no checkpoint may part them.
        self.reshaping = asyncio.Lock()
        # Each is held for the whole of one. Take them in this order, and before `reshaping`.
        self.relearning, self.checkpointing = asyncio.Lock(), asyncio.Lock()
        self.pool = Pool(self._spawn, self.access)
        self.closed = False
        self._tasks: set[asyncio.Task[Any]] = set()
        self._upkeep: asyncio.Task[None] | None = None
        self._adopt(state)

    @property
    def is_ready(self) -> bool:
        """Whether a quick write may run now."""
        return not (self.access.is_taken or self.journal.cursor.broken or self.storage.store.failure)

    async def ready(self, *, to_hold: bool = False) -> None:
        """Returns at a moment when a write may run."""
        while not self.is_ready:
            self.require_open()
            if self.storage.store.failure:
                await self.storage.store.require_writable()
            elif self.access.is_taken:
                await self.access.free(to_hold=to_hold)
            else:
                await self.to_the_end(self._reload())

    def require_open(self) -> None:
        if self.closed:
            raise NotFound(f"there is no model {self.identity.name!r} any more")

    @asynccontextmanager
    async def holding(self, *, to_write: bool) -> AsyncIterator[Model]:
        """Keeps other writers out. Use it only within `to_the_end`, as a thread cannot be cancelled."""
        while True:
            await (self.ready(to_hold=True) if to_write else self.access.free(to_hold=True))
            # Small writes that came earlier go first, and one of them may come to hold the model itself.
            self.pool.flush()
            if not self.access.is_taken:
                break
        self.access.held = True
        try:
            yield self.model
        finally:
            self.release()

    def release(self) -> None:
        self.access.held = False
        self._resume_writes()

    def _resume_writes(self) -> None:
        self.access.wake_writers()
        self.pool.flush()

    async def alone(self, work: Callable[..., T], *arguments: Any) -> T:
        """Lets the holder use the model in a thread. Readers wait, and have their turn straight after."""
        async with self.access.turn:
            self.require_open()
            self.access.shown = None
            try:
                return await asyncio.to_thread(work, *arguments)
            finally:
                self.access.show(self.model)
                await asyncio.sleep(0)

    async def view(self, reading: Callable[[Model], T]) -> T:
        """Reads in a thread, beside predictions and between the slices of a long write. Use it within `to_the_end`."""
        async with self.access.turn:
            self.pool.flush()
            self.access.viewed = True
            try:
                return await asyncio.to_thread(reading, self.model)
            finally:
                self.access.viewed = False
                self._resume_writes()

    def change(self, method: Callable[..., T], *arguments: Any) -> T:
        """Calls a method that changes the model. Follow it with `commit` before anyone else may write."""
        try:
            return method(*arguments)
        except Refused:
            raise
        except BaseException:
            self.distrust()
            raise

    def commit(self, entry: Entry, seconds: float, attachment: Staged | None = None) -> Commit:
        """Journals a change that the model has made, with its events. Await it without holding the model."""
        self.require_open()
        events = self.model.take_events()
        along = self.change(self._statements, events) if events else ()
        committed = self.journal.append(entry, seconds, attachment, along)
        if events:
            self.storage.events.announce()
        return self._or_take_back(committed)

    def all_committed(self) -> Awaitable[None]:
        return self._or_take_back(self.storage.store.commit_at(self.journal.cursor))

    def distrust(self) -> None:
        """The model may hold a change that the journal does not."""
        self.journal.cursor.broken = True

    def to_the_end(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Runs work that goes on even if whoever awaits it is cancelled."""
        return asyncio.shield(self._spawn(work))

    def keep_up(self) -> None:
        """Begins a reload or a checkpoint if one is due. Call it a few times a second."""
        if self._upkeep is not None and not self._upkeep.done():
            return
        if self.journal.cursor.broken:
            if not self._reload_failed:
                self._upkeep = self._spawn(self._attend(self._reload()))
        elif self.journal.checkpoint_due and not self.storage.store.failure:
            self._upkeep = self._spawn(self._attend(self.checkpoint()))

    async def finish_upkeep(self) -> None:
        self.keep_up()
        if self._upkeep is not None:
            await self._upkeep

    async def checkpoint(self) -> None:
        async with self.checkpointing:
            async with self.reshaping, self.holding(to_write=True) as model:
                journal, position = self.journal, self.journal.begin_checkpoint()
                # A relearning reads the oldest parts, and shelves new ones that no checkpoint lists yet.
                is_alone = not self.relearning.locked()
                checkpoint = await asyncio.to_thread(Checkpoint.of, model, self.receipts, is_alone)
            await journal.save_checkpoint(checkpoint, position)
        if not self.relearning.locked():
            async with self.relearning, self.checkpointing:
                if self.journal is journal:
                    await journal.clear_shelf(model.history.parts)

    async def replace(self, model: Model) -> None:
        """Puts a relearned model in the place of the one that the caller holds: in the store, and then in memory."""
        events, position = model.take_events(), self.journal.cursor.position + 1
        journal = Journal(self.storage.store, self.storage.records, JournalEnd(self.identity.key, position), position)
        checkpoint = await asyncio.to_thread(Checkpoint.of, model, self.receipts)

        def along() -> list[Statement]:
            if self.journal.cursor.broken:
                raise Unavailable("the store lost a write during the relearning; nothing was changed")
            # Should the commit fail, the model is loaded again. Should it not, the old journal must take no more.
            self.distrust()
            asyncio.get_running_loop().call_soon(self.storage.events.announce)
            has_forgotten = model.lineage.relearned_at == model.version
            return self._statements(events) + [self.versions.drop_fits()] * has_forgotten

        await self.storage.store.commit_at(self.journal.cursor)
        await journal.start_over(checkpoint, along)
        self.require_open()
        self.model, self.journal = model, journal
        self.access.show(model)

    @contextmanager
    def retiring(self) -> Iterator[None]:
        """No write succeeds from here on, unless the block fails."""
        self.closed = True
        self.distrust()
        try:
            yield
        except BaseException:
            self.closed = False
            raise

    async def stop(self) -> None:
        self.closed = True
        self.distrust()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _or_take_back(self, committed: asyncio.Future[None]) -> None:
        try:
            await committed
        except Unavailable:
            # The refusal says that nothing has changed, so no later read may show the change.
            await self.to_the_end(self._reload())
            raise

    def _statements(self, events: list[dict[str, Any]]) -> list[Statement]:
        swaps = [event for event in events if event["type"] == "swap"]
        versions = [statement for swap in swaps for statement in self.versions.record(swap)]
        return versions + self.storage.events.issue(self.identity.name, events)

    def _adopt(self, state: Recovered) -> None:
        store, key = self.storage.store, self.identity.key
        self.model = state.model
        self.receipts = state.receipts
        self.versions = Versions(store, key, state.model)
        self.journal = Journal(store, self.storage.records, JournalEnd(key, state.position), state.checkpoint)
        self.journal.checkpoint_bytes, self.journal.parts = state.checkpoint_bytes, state.parts
        self.model.history.shelf = StoredParts(store.path, key)
        self.journal.replay_seconds = math.inf if state.damage else state.replay_seconds
        self.access.show(state.model)
        self._reload_failed = False

    async def _reload(self) -> None:
        """Readers keep the old model meanwhile."""
        async with self.holding(to_write=False):
            if self.journal.cursor.broken and not self.closed:
                await self.storage.store.settle()
                self._reload_failed = True
                state = await load(self.storage, self.identity)
                self.require_open()
                self._adopt(state)

    async def _attend(self, upkeep: Coroutine[Any, Any, None]) -> None:
        try:
            # The store has logged why it cannot be written, and the next write finds out again.
            with suppress(Refused):
                await upkeep
        except Exception:
            logger.exception("The upkeep of model %r failed", self.identity.name)

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
