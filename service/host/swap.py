"""A swap while the model serves: build aside, catch up, change one reference."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

from evolver.challenger import Challenger

from service.errors import Conflict
from service.host.entries import BeginSwap, CommitSwap
from service.host.writer import Writer
from service.model.model import Model

Json = dict[str, Any]
Plan = Callable[[], Challenger]

# The commit replays the last rows on the event loop, so they must be few.
_FEW_ROWS = 64
_CATCH_UP_PASSES = 4


async def swap_by_plan(writer: Writer, make_plan: Callable[[Model], Plan]) -> Json:
    """A manual swap or a rollback. Gives the new network."""
    async with writer.reshaping:
        await writer.ready()
        model, plan = writer.model, make_plan(writer.model)
        try:
            return await _graft(writer, model, await asyncio.to_thread(plan), held=False)
        except Conflict:
            # Rows changed the network meanwhile. This time they wait.
            async with writer.holding(to_write=True) as model:
                return await _graft(writer, model, await asyncio.to_thread(make_plan(model)), held=True)


async def swap_evolved(writer: Writer, model: Model, challenger: Challenger) -> None:
    """Raises Conflict if the challenger has been overtaken, and Refused if it is unsound."""
    async with writer.reshaping:
        await _graft(writer, model, challenger, held=False, unless_frozen=True)


async def _graft(
    writer: Writer, model: Model, challenger: Challenger, *, held: bool, unless_frozen: bool = False
) -> Json:
    async def turn() -> None:
        if not held:
            await writer.ready()
        if writer.model is not model or (unless_frozen and model.frozen):
            raise Conflict("the model changed during the swap; try again")

    async with writer.storage.records.staged(await asyncio.to_thread(challenger.to_tree)) as attachment:
        await turn()
        graft = writer.change(model.graft, challenger)
        await writer.commit(BeginSwap(), 0.0, attachment)

    seconds = 0.0

    def catch_up() -> int:
        nonlocal seconds
        began = time.thread_time()
        behind = graft.catch_up()
        seconds += time.thread_time() - began
        return behind

    for _ in range(_CATCH_UP_PASSES):
        if await asyncio.to_thread(catch_up) <= _FEW_ROWS:
            break
    async with AsyncExitStack() as stack:
        # Writers wait for the last pass, or rows that come faster than it would put the swap off for ever.
        if not held:
            await stack.enter_async_context(writer.holding(to_write=True))
            held = True
        while await asyncio.to_thread(catch_up) > _FEW_ROWS:
            pass
        await turn()
        writer.change(model.commit, graft)
        committed = writer.commit(CommitSwap(), seconds)
        network = model.network()
    await committed
    return network
