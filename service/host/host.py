"""All models of one server, by name."""

import asyncio
import gc
import sys
from contextlib import nullcontext, suppress
from functools import partial
from itertools import count
from pathlib import Path

from threadpoolctl import threadpool_limits

from livegraft.intake.errors import Conflict, NotFound, Refused, TooLarge, Unavailable
from livegraft.intake.limits import MAX_MODEL_NAME_LENGTH, MAX_MODELS
from livegraft.intake.settings import Settings
from livegraft.learner.durable import engine_stamp
from livegraft.learner.export import read_export
from livegraft.learner.history.parts import Part
from livegraft.learner.model import Model
from livegraft.learner.warmup import compile_kernels
from livegraft.service.host.events import Events
from livegraft.service.host.hosted import HostedModel
from livegraft.service.host.journal import Checkpoint
from livegraft.service.host.readers import Readers
from livegraft.service.host.records import Records
from livegraft.service.host.recovery import Recovered
from livegraft.service.host.search import SearchScheduler
from livegraft.service.host.shelf import clear_shelf
from livegraft.service.host.store import Statement, Store
from livegraft.service.host.threads import background_threads
from livegraft.service.host.versions import forget_versions
from livegraft.service.host.workers import Workers
from livegraft.service.host.writer import Identity, Storage, Writer, load

_TICK_SECONDS = 0.1
# After a failure of the store, the search resumes even if no write comes to find that it is over.
_TICKS_A_PROBE = 50
# At a shutdown. Checkpoints that are written together share their syncs. Docker kills a process after ten seconds.
_CHECKPOINTS_AT_ONCE, _LAST_CHECKPOINT_SECONDS = 16, 6.0
# Enough that one model's long work never keeps another's from starting.
_THREADS = 64
# How long a thread may keep the interpreter from the event loop. A request waits for it several times.
_SWITCH_SECONDS = 50e-6


class Host:
    def __init__(self, folder: Path, evolvers: int | None = None, scheduler: str | None = None) -> None:
        """Locks the data folder and opens the store. `evolvers=None` is one fewer than the cores."""
        self.workers = Workers(evolvers, scheduler)
        self.readers = Readers()
        self._store = Store(folder)
        self.events = Events(self._store)
        self._storage = Storage(self._store, Records(self._store), self.events)
        self._models: dict[str, HostedModel] = {}
        # Models that the store holds only in part: the key, and what is wrong. They can only be deleted.
        self._damaged: dict[str, tuple[int, str]] = {}
        self._last_key = 0
        self._naming = asyncio.Lock()
        self._search = SearchScheduler(self.workers, self._models.values())
        self._ticking: asyncio.Task[None] | None = None

    @property
    def writable(self) -> bool:
        return self._store.failure is None

    async def start(self) -> None:
        """Loads the kernels, recovers every model and starts the search."""
        asyncio.get_running_loop().set_default_executor(background_threads(_THREADS, "model"))
        sys.setswitchinterval(_SWITCH_SECONDS)
        self.workers.start()
        await asyncio.to_thread(compile_kernels)
        # A full collection would otherwise walk all of numba's objects, and stall every request meanwhile.
        gc.freeze()
        # More threads would compete with serving, and could change the last digits of a replay.
        threadpool_limits(1)
        await self.events.start()
        self._last_key = await self._store.last_key("models")
        for key, name, settings in await self._store.query("SELECT key, name, settings FROM models"):
            await self._recover(Identity(key, name, Settings.model_validate_json(settings)))
        with suppress(Unavailable):
            await self._storage.records.discard("model NOT IN (SELECT key FROM models)")
            for (key,) in await self._store.query("SELECT model FROM parts EXCEPT SELECT key FROM models"):
                await clear_shelf(self._store, key)
        # A server that kept dying soon after its start would never finish a checkpoint, and replay more each time.
        for hosted in self._models.values():
            await hosted.writer.finish_upkeep()
        await self._store.empty_log()
        self._ticking = asyncio.create_task(self._tick())

    async def close(self) -> None:
        """Call it after the last request. It only makes the next start quicker: all is on disk already."""
        self.events.close()
        if self._ticking is not None:
            self._ticking.cancel()
        await self._search.stop()
        await self.workers.close()
        await self.readers.close()
        writers = [hosted.writer for hosted in self._models.values()]
        turns = asyncio.Semaphore(_CHECKPOINTS_AT_ONCE)

        async def checkpoint(writer: Writer) -> None:
            async with turns:
                with suppress(Refused):
                    await writer.to_the_end(writer.checkpoint())

        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_CHECKPOINT_SECONDS):
                await asyncio.gather(*(checkpoint(writer) for writer in writers if writer.journal.has_news))
        for writer in writers:
            await writer.stop()
        await self._store.close()

    def get(self, name: str) -> HostedModel:
        try:
            return self._models[name]
        except KeyError:
            if name in self._damaged:
                raise Unavailable(self._damaged[name][1]) from None
            raise NotFound(f"there is no model {name[:MAX_MODEL_NAME_LENGTH]!r}") from None

    def models(self) -> list[HostedModel]:
        return [self._models[name] for name in sorted(self._models)]

    def damaged(self) -> dict[str, str]:
        """What is wrong with each model that could not be loaded."""
        return {name: self._damaged[name][1] for name in sorted(self._damaged)}

    async def create(self, name: str, settings: Settings) -> tuple[HostedModel, bool]:
        """The model, and whether it is new. Raises Conflict if it exists with other settings."""
        return await asyncio.shield(self._create(name, settings))

    async def import_model(self, name: str, data: bytes) -> HostedModel:
        """A new model from an export file, which need not be trusted."""
        self._require_room_for(name)
        model = await asyncio.to_thread(read_export, data, partial(self.readers.run, Part.rewritten))
        return await asyncio.shield(self._import(name, model))

    async def delete(self, name: str) -> None:
        """Removes a model with its history, versions and events."""
        await asyncio.shield(self._delete(name))

    async def _create(self, name: str, settings: Settings) -> tuple[HostedModel, bool]:
        async with self._naming:
            if hosted := self._models.get(name):
                _require_alike(hosted, settings)
                return hosted, False
            self._require_room_for(name)
            return await self._add(name, Recovered(Model(settings)), "created"), True

    async def _import(self, name: str, model: Model) -> HostedModel:
        async with self._naming:
            self._require_room_for(name)
            # Position 0 would stand for an empty model.
            state = Recovered(model, checkpoint=1, position=1)
            return await self._add(name, state, "imported")

    async def _add(self, name: str, state: Recovered, cause: str) -> HostedModel:
        await self._store.require_writable()
        key = self._last_key = self._last_key + 1
        writer = Writer(self._storage, Identity(key, name, state.model.settings), state)
        statements: list[Statement] = [
            (
                "INSERT INTO models VALUES (?, ?, ?, ?)",
                (key, name, state.model.settings.model_dump_json(), engine_stamp()),
            ),
            *await asyncio.to_thread(writer.versions.begin, state.model, cause),
        ]
        if state.checkpoint:
            checkpoint = await asyncio.to_thread(Checkpoint.of, state.model, state.receipts)
            await writer.journal.start_over(checkpoint, lambda: statements)
        else:
            await self._store.commit(statements)
        return self._serve(writer)

    async def _delete(self, name: str) -> None:
        async with self._naming:
            writer = None if name in self._damaged else self.get(name).writer
            key = writer.identity.key if writer else self._damaged[name][0]
            forget = [("DELETE FROM models WHERE key = ?", (key,)), self.events.forget(name)]
            with writer.retiring() if writer else nullcontext():
                await self._store.delete([*forget, *forget_versions(key)])
            self._models.pop(name, None)
            self._damaged.pop(name, None)
        # What is left if this fails goes at the next start.
        with suppress(Unavailable):
            await self._storage.records.discard("model = ?", key)
            await clear_shelf(self._store, key)
            await self._store.shrink()
        await self._store.empty_log()

    async def _recover(self, identity: Identity) -> None:
        try:
            self._serve(Writer(self._storage, identity, await load(self._storage, identity)))
        except Unavailable as error:
            self._damaged[identity.name] = identity.key, f"{error}; restore a backup, or delete the model"
            await self.events.report(identity.name, {"type": "store_damage", "error": str(error)})

    def _serve(self, writer: Writer) -> HostedModel:
        hosted = self._models[writer.identity.name] = HostedModel(writer, searched=self.workers.count > 0)
        return hosted

    def _require_room_for(self, name: str) -> None:
        if not 0 < len(name) <= MAX_MODEL_NAME_LENGTH or "/" in name or not name.isprintable() or name in (".", ".."):
            raise Refused(f"a model's name is 1 to {MAX_MODEL_NAME_LENGTH} printable characters without '/'")
        if name in self._models or name in self._damaged:
            raise Conflict(f"model {name!r} exists already; delete it first")
        if len(self._models) >= MAX_MODELS:
            raise TooLarge(f"a server holds at most {MAX_MODELS:,} models")

    async def _tick(self) -> None:
        """Looking a few times a second keeps all this out of the path of a request."""
        for tick in count():
            for hosted in self._models.values():
                hosted.writer.keep_up()
                hosted.relearner.keep_up()
            self._search.give_turns()
            if tick % _TICKS_A_PROBE == 0:
                with suppress(Unavailable):
                    await self._store.require_writable()
            await asyncio.sleep(_TICK_SECONDS)


def _require_alike(hosted: HostedModel, settings: Settings) -> None:
    if settings not in (hosted.settings, hosted.writer.identity.settings):
        given, has = settings.model_dump(mode="json"), hosted.settings.model_dump(mode="json")
        differences = "; ".join(f"{key} is {has[key]!r}" for key in has if has[key] != given[key])
        raise Conflict(f"model {hosted.name!r} exists with other settings: {differences[:400]}")
