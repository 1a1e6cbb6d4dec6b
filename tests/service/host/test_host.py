import asyncio

import pytest

from livegraft.intake.errors import Conflict, NotFound, Refused, TooLarge, Unavailable
from livegraft.intake.settings import Settings
from livegraft.service.host import host as module
from livegraft.service.host.reserve import RESERVE_BYTES
from tests.service.host.driving import crash_image, learn, predict, some_rows, taught

pytestmark = pytest.mark.anyio


async def test_creating_again_is_harmless_unless_the_settings_differ(host):
    made = await asyncio.gather(*(host.create("m", Settings(target="y")) for _ in range(3)))
    assert [new for _, new in made] == [True, False, False]
    await made[0][0].configure(revise=lambda settings: settings.model_copy(update={"effort": 2.0}))
    assert await host.create("m", Settings(target="y")) == (made[0][0], False)
    with pytest.raises(Conflict, match="delay is 0"):
        await host.create("m", Settings(target="y", delay=3))


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\nb", "x" * 129, "\ud800"])
async def test_a_name_that_no_address_can_hold_is_refused(host, name):
    with pytest.raises(Refused, match="name"):
        await host.create(name, Settings(target="y"))


async def test_a_name_stays_text(host, open_host):
    name = "'; DROP TABLE models; -- <b>é"
    await taught(host, name=name)
    assert [each.name for each in (await open_host(crash_image(host))).models()] == [name]


async def test_the_number_of_models_is_bounded(host, monkeypatch):
    monkeypatch.setattr(module, "MAX_MODELS", 1)
    await host.create("a", Settings(target="y"))
    with pytest.raises(TooLarge):
        await host.create("b", Settings(target="y"))


async def test_a_delete_stops_an_upload_and_leaves_nothing(host):
    hosted = await taught(host, 20_000)
    await hosted.swap(["y[7]"], [], None)
    await hosted.writer.checkpoint()
    upload = asyncio.ensure_future(learn(hosted, some_rows(1, 20_000)))
    await asyncio.sleep(0)
    await host.delete("m")
    with pytest.raises(NotFound):
        await upload
    with pytest.raises(NotFound):
        host.get("m")
    await host._storage.records.sweep()
    for table in ("models", "records", "pieces", "versions", "subnets", "events"):
        assert await host._store.query(f"SELECT count(*) FROM {table}") == [(0,)], table
    assert (await (await taught(host, 5)).status())["rows_learned"] == 5


async def test_a_delete_on_a_full_disk_frees_space(host, open_host):
    large, small, store = await taught(host, 20_000), await taught(host, name="small"), host._store
    await large.writer.checkpoint()
    await store.empty_log()
    size, [(pages,)] = store.path.stat().st_size, await store.query("PRAGMA page_count")
    assert store._reserve.path.stat().st_size == RESERVE_BYTES
    store._connection.execute(f"PRAGMA max_page_count = {pages}")
    with pytest.raises(Unavailable, match="full"):
        await learn(small, some_rows(1, 50_000))

    await host.delete("m")
    assert not store._reserve.path.exists()
    assert store.path.stat().st_size < size / 2
    await learn(small, some_rows(1, 10))
    assert store._reserve.path.stat().st_size == RESERVE_BYTES
    restarted = await open_host(crash_image(host))
    assert [(await each.status())["rows_learned"] for each in restarted.models()] == [310]


async def test_a_shutdown_checkpoints_every_changed_model(host, open_host, monkeypatch):
    # How long they take is for the benchmark to say.
    monkeypatch.setattr(module, "_LAST_CHECKPOINT_SECONDS", 240)
    models = await asyncio.gather(*(taught(host, 3, f"m{number:02}") for number in range(100)))
    before = [await predict(each) for each in models]
    await host.close()
    restarted = await open_host()
    query = "SELECT count(DISTINCT model) FROM records WHERE kind = 'checkpoint'"
    assert await restarted._store.query(query) == [(100,)]
    assert not any(each.writer.journal.has_news for each in restarted.models())
    assert [await predict(each) for each in restarted.models()] == before
