"""A swap while the model serves: build aside, catch up, change one reference.

The journal gets an entry where the graft begins and one where it is committed. A replay of the two gives the
same network, so a swap needs no checkpoint, and no write waits for one.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from livegraft.evolver.challenger import Challenger
from livegraft.intake.errors import Conflict
from livegraft.learner.history.taught import Taught
from livegraft.learner.model import Model
from livegraft.learner.swapping.graft import Graft
from livegraft.service.host.entries import BeginSwap, CommitSwap
from livegraft.service.host.slices import timed
from livegraft.service.host.writer import Writer

Plan = Callable[[], Challenger]

_FEW_ROWS = 64
_PASSES = 4
_TRIES = 8


async def swap_by_plan(writer: Writer, make_plan: Callable[[Model], Plan]) -> dict[str, Any]:
    """A manual swap or a rollback. Gives the new network."""
    async with writer.reshaping:
        for _ in range(_TRIES):
            await writer.ready()
            model, plan = writer.model, make_plan(writer.model)
            # Rows can change the network meanwhile, by a rescaling for one.
            with suppress(Conflict):
                committed = await _swap(writer, model, await asyncio.to_thread(plan))
                break
        else:
            raise Conflict("rows keep changing the network during the swap; try again")
        network = await writer.view(Model.network)
    await committed
    return network


async def swap_evolved(writer: Writer, model: Model, challenger: Challenger) -> None:
    """Raises Conflict if the challenger has been overtaken, and Refused if it is unsound."""
    async with writer.reshaping:
        committed = await _swap(writer, model, challenger)
    await committed


async def _swap(writer: Writer, model: Model, challenger: Challenger) -> Awaitable[None]:
    """Returns in the moment in which the challenger goes live, with the commit under way."""
    # The scales are there a second time, in terms that any engine can read.
    tree = challenger.to_tree() | {"taught": Taught.of_scales(challenger.scales).to_tree()}
    async with writer.storage.records.staged(tree) as attachment:
        await writer.ready()
        _require_wanted(writer, model, challenger)
        graft = model.graft(challenger)
        await writer.commit(BeginSwap(), 0.0, attachment)
    seconds = await _catch_up(graft)
    # Writers wait for the rest, or rows that come faster than it goes would put the swap off for ever.
    async with writer.holding(to_write=True):
        seconds += await _catch_up(graft)
        _require_wanted(writer, model, challenger)
        await writer.alone(writer.change, model.commit, graft)
        return writer.commit(CommitSwap(), seconds)


async def _catch_up(graft: Graft) -> float:
    """The CPU-seconds that it took."""
    total = 0.0
    for _ in range(_PASSES):
        behind, seconds = await asyncio.to_thread(timed, graft.catch_up)
        total += seconds
        if behind <= _FEW_ROWS:
            break
    return total


def _require_wanted(writer: Writer, model: Model, challenger: Challenger) -> None:
    if writer.model is not model or (model.frozen and challenger.cause == "evolved"):
        raise Conflict("the model was reloaded or frozen during the swap")
