import asyncio
from functools import partial

import pytest

from benchmarks.reliability import PROBE
from livegraft.intake.errors import Busy, Conflict, Forbidden, Unavailable
from livegraft.learner.answering.answers import Asked
from livegraft.service.host import access
from tests.service.host.driving import converter, crash_image, learn, predict, some_rows, state_of, taught

pytestmark = pytest.mark.anyio


async def test_a_single_prediction_never_suspends(host):
    hosted = await taught(host)
    with pytest.raises(StopIteration):
        hosted.predict(*converter([PROBE], "predict")).send(None)


async def test_the_same_rows_in_any_batches_or_around_a_restart_predict_the_same(host, open_host):
    rows = some_rows(1, 3000)
    whole, cut = await taught(host, name="whole"), await taught(host, name="cut")
    await learn(whole, rows)
    await asyncio.gather(*(learn(cut, [row]) for row in rows[:100]))
    await learn(cut, rows[100:1100])
    killed = await open_host(crash_image(host))
    await learn(killed.get("cut"), rows[1100:2000])
    await killed.close()
    cut = (await open_host(killed._store.path.parent)).get("cut")
    await learn(cut, rows[2000:])
    assert await predict(cut) == await predict(whole)


async def test_many_predictions_come_back_in_order(host):
    hosted, rows = await taught(host), some_rows(1, 400)
    assert (await predict(hosted, rows))[1] == [(await predict(hosted, [row]))[1][0] for row in rows]


async def test_forecasts_and_predictions_do_not_disturb_each_other(host):
    hosted = await taught(host)
    (_, alone, _), predicted = await hosted.forecast(2000, None, None, True), await predict(hosted)
    forecast = asyncio.ensure_future(hosted.forecast(2000, None, None, True))
    while not forecast.done():
        assert await predict(hosted) == predicted
        await asyncio.sleep(0)
    assert forecast.result()[1].answers.table.tolist() == alone.answers.table.tolist()


async def test_predictions_go_on_during_an_upload(host):
    hosted = await taught(host)
    upload = asyncio.ensure_future(learn(hosted, some_rows(1, 20_000)))
    seen = set()
    while not upload.done():
        await predict(hosted, [PROBE] * 5)
        seen.add((await hosted.status())["rows_learned"])
        await asyncio.sleep(0.001)
    assert len(seen - {300, 20_300}) >= 2


async def test_an_upload_with_one_bad_row_changes_nothing(host):
    hosted = await taught(host)
    await learn(hosted, [PROBE | {"_id": "known", "y": 1}])
    before = await state_of(hosted)
    with pytest.raises(Conflict, match="row 2001"):
        await learn(hosted, [*some_rows(1, 2000), PROBE | {"_id": "known", "y": 2}])
    assert await state_of(hosted) == before


@pytest.mark.parametrize("count", [2, 2000])
async def test_a_key_is_learned_once_also_across_restarts(host, open_host, count):
    hosted, rows = await taught(host), [{"a": "warm", "y": 1}, *some_rows(1, count)]
    first, second = await asyncio.gather(*(learn(hosted, rows, key="k", skip=True) for _ in range(2)))
    assert first == second
    assert (first["learned"], [each["row"] for each in first["rejected"]]) == (count, [1])
    from_journal = crash_image(host)
    await hosted.writer.checkpoint()
    for folder in (from_journal, crash_image(host)):
        restarted = (await open_host(folder)).get("m")
        assert await learn(restarted, rows, key="k", skip=True) == first
        assert (await restarted.status())["rows_learned"] == 300 + count


@pytest.mark.parametrize("count", [1, 1000])
async def test_a_prediction_with_an_id_is_a_write(host, open_host, count):
    hosted = await taught(host)
    rows = [row | {"_id": str(number), "new": 1} for number, row in enumerate(some_rows(1, count))]
    with pytest.raises(Forbidden):
        await predict(hosted, rows, may_write=False)
    answers = await predict(hosted, rows)
    restarted = (await open_host(crash_image(host))).get("m")
    assert (await restarted.status())["pending"] == count
    assert await predict(restarted, rows) == answers


async def test_a_cancelled_upload_runs_to_its_end(host, open_host):
    hosted = await taught(host)
    upload = asyncio.ensure_future(learn(hosted, some_rows(1, 5000)))
    while not hosted.writer.access.held:
        await asyncio.sleep(0)
    upload.cancel()
    await learn(hosted, some_rows(2, 1))
    assert (await (await open_host(crash_image(host))).get("m").status())["rows_learned"] == 5301


async def test_a_full_queue_refuses_more(host, monkeypatch):
    hosted = await taught(host)
    monkeypatch.setattr(access, "MAX_WAITING_REQUESTS", 3)
    async with hosted.writer.holding(to_write=True):
        waiting = asyncio.gather(*(learn(hosted, some_rows(1, 1)) for _ in range(3)))
        await asyncio.sleep(0)
        with pytest.raises(Busy):
            await learn(hosted, some_rows(1, 1))
    assert [reply["learned"] for reply in await waiting] == [1, 1, 1]


async def test_a_write_that_misses_the_disk_is_taken_back(host):
    hosted, store = await taught(host), host._store._connection
    before = await state_of(hosted)
    store.execute("PRAGMA query_only = ON")
    for rows in (1, 1, 2000):
        with pytest.raises(Unavailable):
            await learn(hosted, some_rows(1, rows), key="k")
        assert await state_of(hosted) == before
    store.execute("PRAGMA query_only = OFF")
    await learn(hosted, some_rows(1, 1), key="k")
    assert (await hosted.status())["rows_learned"] == 301


async def test_a_write_that_fails_half_way_is_taken_back(host):
    hosted = await taught(host)
    before, model = await state_of(hosted), hosted.writer.model

    def fail_afterwards(*arguments, advance=model.track.advance):
        advance(*arguments)
        raise MemoryError

    model.track.advance = fail_afterwards
    with pytest.raises(MemoryError):
        await learn(hosted, some_rows(1, 2000))
    await hosted.writer.ready()
    assert await state_of(hosted) == before


async def test_writes_that_arrive_together_get_what_they_would_one_by_one(host, open_host):
    rows = [row | {"_id": str(number)} for number, row in enumerate(some_rows(1, 12))]
    calls = [
        *(partial(predict, rows=[row]) for row in rows[:4]),
        partial(predict, rows=rows[4:6], asked=Asked(0.5)),
        partial(learn, rows=[{"_id": "0", "y": 1}]),
        partial(learn, rows=[{"_id": "0", "y": 1}, rows[6] | {"y": None}, rows[7]]),
        partial(learn, rows=some_rows(2, 2)),
        partial(learn, rows=[PROBE | {"y": None}]),
        partial(learn, rows=[PROBE | {"y": 1, "new": 1}]),
        *(partial(learn, rows=[row]) for row in (rows[8], {"_id": "0", "y": 2}, rows[9])),
    ]
    together, apart = await taught(host, name="together"), await taught(host, name="apart")
    replies = await asyncio.gather(*(call(together) for call in calls), return_exceptions=True)
    expected = [(await asyncio.gather(call(apart), return_exceptions=True))[0] for call in calls]
    assert list(map(repr, replies)) == list(map(repr, expected))
    assert [type(reply) for reply in replies[-3:]] == [dict, Conflict, dict]
    assert together.writer.journal.cursor.position < apart.writer.journal.cursor.position
    restarted = (await open_host(crash_image(host))).get("together")
    assert await predict(restarted) == await predict(together) == await predict(apart)


async def test_writes_that_miss_the_disk_together_are_all_refused(host):
    hosted = await taught(host)
    before = await state_of(hosted)
    host._store._connection.execute("PRAGMA query_only = ON")
    replies = await asyncio.gather(*(learn(hosted, [row]) for row in some_rows(1, 3)), return_exceptions=True)
    assert list(map(type, replies)) == [Unavailable] * 3
    assert await state_of(hosted) == before


async def test_a_small_write_goes_ahead_of_an_upload_that_came_after_it(host):
    rows, together, apart = some_rows(1, 2001), await taught(host, name="together"), await taught(host, name="apart")
    await asyncio.gather(learn(together, rows[:1]), learn(together, rows[1:]))
    await learn(apart, rows)
    assert await predict(together) == await predict(apart)
