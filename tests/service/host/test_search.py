import asyncio
import os
import signal

import pytest

from livegraft.evolver.rounds import run_round
from livegraft.learner.codec import pack
from tests.service.host.driving import crash_image, events_of, predict, taught, until

pytestmark = pytest.mark.anyio


async def rounds(hosted):
    return (await hosted.status())["evolver"]["rounds"]


async def state(hosted):
    return (await hosted.status())["evolver"]["state"]


async def evolved(host, name="m"):
    return [event for event in await events_of(host, "swap", name) if event["cause"] == "evolved"]


async def is_idle(hosted):
    return await state(hosted) == "idle"


async def test_models_take_turns_until_each_is_idle_and_a_frozen_one_has_none(open_host):
    host = await open_host(evolvers=1)
    frozen = await taught(host, 1, "frozen")
    await frozen.configure(frozen=True)
    await taught(host, 1500, "frozen")
    first, second = await asyncio.gather(taught(host, 1500, "first"), taught(host, 1500, "second"))
    assert await state(first) == "searching"

    async def both_are_idle():
        if not (await is_idle(first) or await is_idle(second)):
            assert abs(await rounds(first) - await rounds(second)) <= 2
        return await is_idle(first) and await is_idle(second)

    await until(both_are_idle)
    assert await evolved(host, "first") and await evolved(host, "second")
    assert (await state(frozen), await rounds(frozen)) == ("frozen", 0)


async def test_a_restart_in_the_middle_of_a_search_carries_on(open_host):
    host = await open_host(evolvers=1)
    hosted = await taught(host, 1500)
    saved, save = [], hosted.writer.journal.save_search

    async def save_and_copy(tree, position):
        await save(tree, position)
        saved.append((pack(tree), await predict(hosted), host.events.last_id, crash_image(host)))

    hosted.writer.journal.save_search = save_and_copy
    await until(lambda: is_idle(hosted))
    search, prediction, last_id, folder = saved[0]

    stopped = await open_host(folder)
    assert pack(stopped.get("m").writer.model.search_state()) == search
    assert (await predict(stopped.get("m")), stopped.events.last_id) == (prediction, last_id)
    assert await state(stopped.get("m")) == "off"
    await stopped.close()

    resumed = await open_host(folder, evolvers=1)
    await until(lambda: is_idle(resumed.get("m")))
    assert await resumed.get("m").population() == await hosted.population()
    assert [each["id"] for each in await evolved(resumed)] == [each["id"] for each in await evolved(host)]


async def test_of_two_workers_a_killed_or_hung_one_is_replaced_alone(open_host):
    host = await open_host(evolvers=2)
    steady, unlucky = host.workers.all
    await asyncio.gather(steady.start(), unlucky.start())
    steady_process = steady.process
    unlucky.process.kill()
    hosted = await taught(host, 1500)
    [error] = await until(lambda: events_of(host, "evolver_error"))
    assert "ended with code -9" in error["error"]
    await until(lambda: evolved(host))
    await until(lambda: is_idle(hosted))

    # Only the stopped one gets a short deadline, which a busy machine could make the other miss.
    call = unlucky.call
    unlucky.call = lambda function, window, arguments, _: call(function, window, arguments, 1)
    os.kill(unlucky.process.pid, signal.SIGSTOP)
    await taught(host, 1500, "next")
    errors = await until(lambda: events_of(host, "evolver_error", "next"))
    assert "no answer" in errors[0]["error"]
    assert steady.process is steady_process


async def test_a_challenger_that_gives_nan_is_dropped_with_an_event(open_host, monkeypatch):
    host = await open_host(evolvers=1)

    async def poisoned_round(team, window, request, patience):
        outcome = run_round(window, request)
        if outcome.challenger:
            outcome.challenger.readout["weights"][:] = float("nan")
        return outcome

    monkeypatch.setattr(host.workers, "run_round", poisoned_round)
    hosted = await taught(host, 500)
    before = await predict(hosted)
    errors = await until(lambda: events_of(host, "evolver_error"))
    assert "unsound" in errors[0]["error"]
    assert await predict(hosted) == before
