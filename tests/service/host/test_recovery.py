import sqlite3
from contextlib import closing

import pytest

from benchmarks.reliability import PROBE
from livegraft.intake.errors import Unavailable
from livegraft.service.host import journal
from livegraft.service.host.database import FILE_NAME
from tests.service.host.driving import crash_image, events_of, learn, predict, some_rows, state_of, taught

pytestmark = pytest.mark.anyio

NEWEST = "id = (SELECT max(id) FROM records WHERE kind = '{}')"


async def with_checkpoints(host, count):
    hosted = await taught(host)
    for number in range(count):
        await hosted.swap([f"y[{number + 7}]"], [], None)
        await hosted.writer.checkpoint()
        await learn(hosted, some_rows(number, 50))
    return hosted


async def test_a_crash_after_any_commit_leaves_a_state_that_the_model_has_had(host, open_host, monkeypatch):
    hosted, images = await taught(host), []
    write = host._store._write

    def write_and_copy(group):
        write(group)
        images.append((len(states), crash_image(host)))

    states = [await state_of(hosted)]
    monkeypatch.setattr(host._store, "_write", write_and_copy)
    for step in (
        lambda: learn(hosted, some_rows(1, 12_000)),
        hosted.writer.checkpoint,
        lambda: predict(hosted, [PROBE | {"_id": "late"}]),
        lambda: hosted.swap(['x["a"] x["b"] mul'], [], None),
        lambda: learn(hosted, [{"_id": "late", "y": 1}]),
        hosted.writer.checkpoint,
        lambda: hosted.configure(frozen=True),
    ):
        await step()
        states.append(await state_of(hosted))
    monkeypatch.undo()

    for step, folder in images:
        restarted = await open_host(folder)
        state = await state_of(restarted.get("m"))
        assert state in states[step - 1 : step + 1]
        history = await restarted.get("m").versions()
        assert history[-1]["version"] == state[0]["version"]
        assert len(await events_of(restarted, "swap")) == len(history) - 1
        await restarted.close()


@pytest.mark.parametrize("checkpoints", [1, 3])
async def test_a_damaged_checkpoint_falls_back_with_nothing_lost(host, open_host, checkpoints):
    hosted = await with_checkpoints(host, checkpoints)
    restarted = await open_host(
        crash_image(host, f"UPDATE records SET data = x'00', bundle = NULL WHERE {NEWEST.format('checkpoint')}")
    )
    assert await state_of(restarted.get("m")) == await state_of(hosted)
    assert "checkpoint" in (await events_of(restarted, "store_damage"))[0]["error"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE records SET checksum = 0 WHERE kind = 'checkpoint'",
        f"UPDATE records SET checksum = 0 WHERE {NEWEST.format('journal')}",
        "DELETE FROM records WHERE kind = 'checkpoint'",
    ],
)
async def test_a_model_that_would_lack_rows_is_not_served_but_others_are(host, open_host, damage):
    await taught(host, name="other")
    await with_checkpoints(host, 3)
    restarted = await open_host(crash_image(host, damage))
    with pytest.raises(Unavailable, match="restore a backup"):
        restarted.get("m")
    assert await state_of(restarted.get("other")) == await state_of(host.get("other"))
    await restarted.delete("m")
    await taught(restarted)


async def test_a_long_replay_is_not_repeated_after_a_crash_straight_after_the_start(host, open_host, monkeypatch):
    hosted = await taught(host)
    folder = crash_image(host)
    monkeypatch.setattr(journal, "_REPLAY_SECONDS", 0)
    restarted = await open_host(folder)
    with closing(sqlite3.connect(crash_image(restarted) / FILE_NAME)) as store:
        found = store.execute("SELECT max(position) FROM records WHERE kind = 'checkpoint'").fetchone()
    assert found == (hosted.writer.journal.cursor.position,)


async def test_the_store_keeps_two_checkpoints_and_the_journal_since_the_older(host):
    await with_checkpoints(host, 5)
    kept = await host._store.query("SELECT position FROM records WHERE kind = 'checkpoint' ORDER BY position")
    assert len(kept) == 2
    assert await host._store.query("SELECT min(position) FROM records WHERE kind = 'journal'") == kept[:1]
