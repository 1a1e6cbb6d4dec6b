"""A store that another engine wrote, and a relearning that is cut short."""

import pytest

from benchmarks.reliability import PROBE
from livegraft.learner import durable, snapshot
from livegraft.learner.history.forgetting import Selection
from livegraft.learner.rebuilding import opening
from livegraft.learner.swapping import upkeep
from livegraft.service.host import host as hosting
from livegraft.service.host import recovery
from tests.service.host.driving import crash_image, learn, predict, some_rows, state_of, taught

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("has_checkpoint", [False, True])
async def test_a_killed_store_opens_after_a_constant_was_retuned(host, open_host, monkeypatch, has_checkpoint):
    hosted = await taught(host)
    if has_checkpoint:
        await hosted.writer.checkpoint()
    await learn(hosted, [row | {"c": 1e3 * row["a"]} for row in some_rows(1, 600)], key="once")
    await hosted.swap(['x["a"] x["b"] mul'], [], None)
    _, served = await predict(hosted, [PROBE | {"_id": "late"}])
    folder, (status, network, (_, answers)) = crash_image(host), await state_of(hosted)

    monkeypatch.setattr(upkeep, "_MILESTONE_RATIO", 2)
    for module in (durable, snapshot, opening, recovery, hosting):
        monkeypatch.setattr(module, "engine_stamp", lambda: "retuned")
    upgraded = await open_host(folder)
    # The second start finds a checkpoint of its own engine.
    for each in (upgraded.get("m"), (await open_host(crash_image(upgraded))).get("m")):
        new_status, new_network, (_, new_answers) = await state_of(each)
        assert new_status | {"metrics": None} == status | {"metrics": None}
        assert [(s["spec"], s["since"]) for s in new_network["subnets"]] == [
            (s["spec"], s["since"]) for s in network["subnets"]
        ]
        assert new_answers[0][0] == pytest.approx(answers[0][0], abs=0.2)
        assert (await predict(each, [PROBE | {"_id": "late"}]))[1] == served
        assert (await learn(each, [], key="once"))["learned"] == 600
        assert (await learn(each, [{"_id": "late", "y": 1}]))["learned"] == 1


async def test_a_crash_during_a_forgetting_leaves_the_model_before_or_after_it(host, open_host, monkeypatch):
    hosted, images, write = await taught(host), [], host._store._write
    await learn(hosted, [row | {"y": 50} for row in some_rows(1, 100)])
    await hosted.writer.checkpoint()
    before = await state_of(hosted)
    monkeypatch.setattr(host._store, "_write", lambda group: (write(group), images.append(crash_image(host))))
    await hosted.forget(lambda *_: Selection(batches=(2,)))
    monkeypatch.undo()
    after, found = await state_of(hosted), []
    for folder in images:
        restarted = await open_host(folder)
        found.append(await state_of(restarted.get("m")))
        if found[-1] == after:
            assert await restarted._store.query("SELECT count(*) FROM parts") == [(1,)]
        assert (await restarted.get("m").versions())[-1]["version"] == found[-1][0]["version"]
        await restarted.close()
    assert found == [before] * found.count(before) + [after] * found.count(after)
    assert (found[0], found[-1]) == (before, after)
