"""The processes that read large bodies and compressed files.

In a thread, each pass over the file would keep the interpreter from the event loop for as long as it took.
"""

import asyncio
import signal
from collections.abc import Callable
from typing import Any, TypeVar, cast

from livegraft.intake.batch import Batch, Schema
from livegraft.intake.convert import Purpose
from livegraft.intake.errors import Refused, Unavailable
from livegraft.intake.files import Form
from livegraft.intake.settings import Settings
from livegraft.intake.upload import Read, out_of_memory, read_upload
from livegraft.service.host.workers import Worker, WorkerFailed

T = TypeVar("T")

_READERS = 4
_READ_SECONDS = 300.0
# A reader that has had no work for this long ends, and so gives its memory back.
_IDLE_SECONDS = 10.0


class Readers:
    """Made on the event loop. A process starts when it is needed."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.all = [Worker("livegraft.intake.upload:prepare_process") for _ in range(_READERS)]
        self._free: asyncio.LifoQueue[Worker] = asyncio.LifoQueue()
        self._endings: dict[Worker, asyncio.TimerHandle] = {}
        for worker in self.all:
            self._free.put_nowait(worker)

    def run(self, reader: Callable[..., T], body: Any, *arguments: Any) -> T:
        """Calls a module's function in a process whose memory is limited. It blocks: not for the event loop."""
        result = asyncio.run_coroutine_threadsafe(self._in_worker(body, (reader, *arguments)), self._loop).result()
        if isinstance(result, Refused):
            # A copy, or this frame and the error would keep each other and the body alive.
            raise type(result)(*result.args)
        return cast(T, result)

    def read(self, body: bytes, form: Form, settings: Settings, schema: Schema, purpose: Purpose, skip: bool) -> Read:
        batch, inferred = self.run(read_upload, body, form, settings, schema, purpose, skip)
        return with_own_schema(batch, schema), inferred

    async def close(self) -> None:
        for ending in self._endings.values():
            ending.cancel()
        await asyncio.gather(*(worker.close() for worker in self.all))

    async def _in_worker(self, body: Any, arguments: tuple[Any, ...]) -> Any:
        worker = await self._free.get()
        if ending := self._endings.get(worker):
            ending.cancel()
        try:
            return await worker.call("livegraft.intake.upload:read_or_refusal", body, arguments, _READ_SECONDS)
        except WorkerFailed as failure:
            # Polars and the xlsx reader abort when they are denied memory.
            if failure.exit_code == -signal.SIGABRT:
                return out_of_memory()
            raise Unavailable(f"the rows could not be read: {failure}") from None
        finally:
            self._endings[worker] = self._loop.call_later(_IDLE_SECONDS, worker.end)
            self._free.put_nowait(worker)


def with_own_schema(batch: Batch, schema: Schema) -> Batch:
    """For one from a reader, which had a copy. The host knows by its identity that a schema has not grown."""
    if batch.schema == schema:
        batch.schema = schema
    return batch
