import asyncio
import json

import pytest

from livegraft.service.host import events as module
from livegraft.service.host.events import Events
from livegraft.service.host.store import Store

pytestmark = pytest.mark.anyio


@pytest.fixture
async def events(tmp_path):
    store = Store(tmp_path)
    opened = Events(store)
    await opened.start()
    yield opened
    await store.close()


async def report(events, *models):
    await asyncio.gather(*(events.report(model, {"type": "drift", "loss": float("nan")}) for model in models))


async def test_a_watcher_resumes_and_then_follows(events):
    await report(events, "a", "b", "a", "a")
    resumed, fresh = events.follow("a", 1), events.follow(None, None)
    assert [(await anext(resumed)).id for _ in range(2)] == [3, 4]
    waiting = asyncio.ensure_future(anext(resumed))
    await report(events, "b", "a")
    assert (await waiting).id == 6
    event = json.loads((await anext(fresh)).data)
    assert event | {"time": ""} == {"id": 5, "type": "drift", "model": "b", "time": "", "loss": None}


async def test_a_watcher_that_never_reads_holds_nobody_up(events):
    stuck, reading = events.follow(None, 0), events.follow(None, 0)
    await report(events, "a")
    await anext(stuck)
    await report(events, *["a"] * 999)
    assert [(await anext(reading)).id for _ in range(1000)] == list(range(1, 1001))
    assert (await anext(stuck)).id == 2


async def test_closing_ends_the_watchers(events):
    waiting = asyncio.ensure_future(anext(events.follow(None, None), "ended"))
    await asyncio.sleep(0)
    events.close()
    assert await waiting == "ended"


async def test_each_model_keeps_its_newest(events, monkeypatch):
    monkeypatch.setattr(module, "MAX_KEPT_EVENTS", 50)
    await report(events, "quiet", *["busy"] * 500)
    busy = await events.read("busy")
    assert 50 <= len(busy) <= 151 and busy[-1].id == 501
    assert len(await events.read("quiet")) == 1


async def test_ids_are_not_used_again(events):
    await report(events, "a", "a")
    await events._store.commit([events.forget("a")])
    restarted = Events(events._store)
    await restarted.start()
    await report(restarted, "b")
    assert [event.id for event in await restarted.read(None)] == [3]
