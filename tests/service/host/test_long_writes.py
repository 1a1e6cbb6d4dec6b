"""The long part of a write is held at a barrier, while the test sees who else gets an answer."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

from benchmarks.reliability import table
from livegraft.builder.engine import Engine
from livegraft.evolver.trial import Trial
from livegraft.intake.settings import Settings
from livegraft.learner import views
from livegraft.learner.forecasting.forecaster import Forecaster
from livegraft.learner.report.figures import Report
from livegraft.learner.rows.ids import Ids
from livegraft.learner.track import Track
from tests.service.host.driving import crash_image, events_of, learn, predict, some_rows, taught, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def held_at(monkeypatch):
    @asynccontextmanager
    async def hold(owner, method, work):
        """Enters once `work` has come to the method, which it must do in a thread."""
        reached, passed, original = threading.Event(), threading.Event(), getattr(owner, method)

        def barrier(*arguments, **options):
            if not reached.is_set():
                assert threading.current_thread() is not threading.main_thread(), "it runs on the event loop"
                reached.set()
                passed.wait()
            return original(*arguments, **options)

        async def has_come():
            return reached.is_set() or task.done()

        monkeypatch.setattr(owner, method, barrier)
        task = asyncio.ensure_future(work)
        try:
            await until(has_come)
            assert reached.is_set(), task.result()
            async with asyncio.timeout(60):
                yield
        finally:
            passed.set()
            await task

    return hold


def timed_rows(first, count, streams=1):
    return table(first, count, streams).cast({"time": str}).to_dicts()


async def fleet(host, streams, steps):
    hosted, _ = await host.create("m", Settings(target="y", time="time", stream="meter"))
    await learn(hosted, timed_rows(0, streams * steps, streams))
    return hosted


async def one_by_one(hosted, rows):
    for row in rows:
        await learn(hosted, [row])


async def check_answers(hosted, neighbour):
    assert (await predict(hosted))[0] == (await hosted.status())["version"]
    assert (await learn(neighbour, some_rows(1, 1)))["learned"] == 1


async def test_a_row_that_rescales_holds_up_only_later_writes_of_its_model(host, open_host, held_at):
    hosted, twin, neighbour = [await taught(host, name=name) for name in ("m", "twin", "neighbour")]
    rows = [row | {"new": number} for number, row in enumerate(some_rows(1, 60))]
    # Every third goes alone, so that writes of both kinds queue behind the long one.
    writes = asyncio.gather(*(learn(hosted, [row], skip=row["new"] % 3 == 0) for row in rows))
    async with held_at(Trial, "__init__", writes):
        await check_answers(hosted, neighbour)
        assert (await hosted.network())["subnets"]
    await learn(twin, rows)
    assert (await events_of(host, "swap"))[-1]["cause"] == "rescaled"
    restarted = (await open_host(crash_image(host))).get("m")
    assert await predict(hosted, rows[:3]) == await predict(restarted, rows[:3]) == await predict(twin, rows[:3])


async def test_a_replay_of_the_guard_holds_up_no_read(host, held_at):
    hosted, neighbour = await taught(host, 1), await taught(host, name="neighbour")
    rows = [row | {"y": row["a"]} for row in some_rows(1, 2300)]
    await learn(hosted, rows[:2000])
    await hosted.swap(['x["b"]'], [subnet["id"] for subnet in (await hosted.network())["subnets"]], None)
    async with held_at(Trial, "__init__", one_by_one(hosted, rows[2000:])):
        await check_answers(hosted, neighbour)
    assert (await events_of(host, "swap"))[-1]["cause"] == "rollback"


async def test_the_forecast_for_a_far_row_with_an_id_holds_up_no_read(host, held_at):
    hosted, neighbour = await fleet(host, 1, 500), await taught(host, name="neighbour")
    (far,) = timed_rows(520, 1)
    expected = await predict(hosted, [far])
    promise = asyncio.ensure_future(predict(hosted, [far | {"_id": "far"}]))
    async with held_at(Forecaster, "predict", promise):
        await check_answers(hosted, neighbour)
    assert promise.result() == expected


async def test_reads_have_turns_all_through_a_large_predict_with_ids(host, held_at, monkeypatch):
    hosted, neighbour = await taught(host), await taught(host, name="neighbour")
    monkeypatch.setattr("livegraft.service.host.slices._TURN_SECONDS", 0)
    rows = [row | {"_id": str(number)} for number, row in enumerate(some_rows(1, 5000))]
    promises, seen = asyncio.ensure_future(predict(hosted, rows)), set()

    async def watch():
        while not promises.done():
            seen.add((await hosted.status())["pending"])
            await asyncio.sleep(0)

    async with held_at(Ids, "plan", asyncio.gather(promises, watch())):
        await check_answers(hosted, neighbour)
    assert len(seen) >= 10


async def test_the_row_that_ends_a_large_timestamp_runs_in_a_thread(host, held_at):
    hosted, neighbour, rows = (
        await fleet(host, 200, 10),
        await taught(host, name="neighbour"),
        timed_rows(2000, 200, 200),
    )
    await learn(hosted, rows[:-1])
    async with held_at(Engine, "advance", learn(hosted, rows[-1:])):
        assert (await predict(neighbour))[1]


@pytest.mark.parametrize(
    ("owner", "method", "work"),
    [
        (Forecaster, "forecast", lambda hosted: hosted.forecast(3, None, None, True)),
        (Report, "of_live", lambda hosted: hosted.report()),
        (Ids, "to_tree", lambda hosted: hosted.export()),
        (Track, "advance", lambda hosted: hosted.configure(revise=lambda old: old.model_copy(update={"delay": 2}))),
    ],
    ids=["forecast", "report", "export", "relearning"],
)
async def test_other_long_work_holds_up_no_read(host, held_at, owner, method, work):
    hosted, neighbour = await taught(host), await taught(host, name="neighbour")
    async with held_at(owner, method, work(hosted)):
        await check_answers(hosted, neighbour)


async def test_a_view_runs_in_a_thread_and_sees_no_write_happen(host, held_at):
    hosted = await taught(host)
    async with held_at(views, "network", hosted.network()):
        writes = asyncio.gather(learn(hosted, some_rows(1, 1)), learn(hosted, some_rows(2, 2000)))
        await check_answers(hosted, await taught(host, name="neighbour"))
        assert (await hosted.status())["rows_learned"] == 300
    assert [reply["learned"] for reply in await writes] == [1, 2000]


async def test_nearly_all_single_rows_stay_on_the_event_loop(host, monkeypatch):
    hosted, threads, advance = await taught(host, 2000), [], Track.advance

    def noted(*arguments):
        threads.append(threading.current_thread())
        return advance(*arguments)

    monkeypatch.setattr(Track, "advance", noted)
    await one_by_one(hosted, some_rows(1, 100))
    assert threads.count(threading.main_thread()) >= 99
