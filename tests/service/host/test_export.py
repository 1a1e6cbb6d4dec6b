import pickle
import random
import struct
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.reliability import PROBE, SPECS
from livegraft.intake.errors import Conflict, Refused, TooLarge
from livegraft.intake.settings import Settings
from livegraft.learner.codec import pack, unpack
from livegraft.learner.export import read_export, write_export
from livegraft.learner.history.frames import ARRIVAL, BATCH, IS_LATE, stored_name
from livegraft.learner.history.parts import Part, parts_of, parts_tree
from tests.service.host.driving import converter, crash_image, learn, predict, some_rows, taught

pytestmark = pytest.mark.anyio


def metered(first, count):
    return [row | {"meter": number % 3} for number, row in enumerate(some_rows(first, count))]


@pytest.fixture
async def hosted(host):
    hosted, _ = await host.create("m", Settings(target="y", stream="meter"))
    await learn(hosted, metered(0, 300))
    await hosted.swap(SPECS, [], None)
    await predict(hosted, [PROBE | {"_id": "awaited", "meter": 1}])
    return hosted


async def test_an_import_carries_on_as_the_original_does(host, hosted, open_host, tmp_path):
    other = await open_host(tmp_path / "other")
    await other.import_model("m", b"".join(await hosted.export()))
    copy = (await open_host(crash_image(other))).get("m")
    for each in (hosted, copy):
        await learn(each, [{"_id": "awaited", "y": 2}, *metered(2, 100)])
    assert await copy.status() == await hosted.status()
    assert await predict(copy, metered(3, 3)) == await predict(hosted, metered(3, 3))
    assert (await copy.versions())[0]["cause"] == "imported"


async def test_an_import_replaces_nothing(host, hosted):
    with pytest.raises(Conflict):
        await host.import_model("m", b"".join(await hosted.export()))


async def test_other_files_are_refused_by_cause(host, hosted):
    good = b"".join(await hosted.export())
    for data, cause in [
        (b"", "not a livegraft export"),
        (pickle.dumps({"target": "y"}) * 5, "not a livegraft export"),
        (good[:16] + struct.pack("<I", 3) + good[20:], "newer livegraft: it has export format 3"),
        (good[:-1], "cut short"),
        (b"".join(write_export(["a tree", "but no model"])), "damaged"),
    ]:
        with pytest.raises(Refused, match=cause):
            await host.import_model("copy", data)
    assert [each.name for each in host.models()] == ["m"]


async def test_an_export_takes_no_second_copy_of_the_model(host):
    hosted = await taught(host, 30_000, "large")
    await hosted.writer.checkpoint()
    tracemalloc.start()
    try:
        size = sum(map(len, await hosted.export()))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size


def part_of_text(text, records):
    """A sound part, which is small however much its records repeat."""
    own = {BATCH: 1, ARRIVAL: 0, IS_LATE: False, stored_name("note"): text}
    (part,) = parts_of(pl.DataFrame(own)[[0] * records])
    return part


async def test_a_history_that_unpacks_past_its_limits_is_refused_without_being_read_in_the_server(
    host, hosted, monkeypatch
):
    good, small, bomb = hosted.writer.model.exported(), part_of_text("a", 32_768), part_of_text("a" * 9000, 32_768)
    assert len(bomb.data) < 20_000
    monkeypatch.setattr(Part, "read", lambda *_: pytest.fail("it was read in this process"))
    for forged, cause in [
        ({"parts": parts_tree([bomb])}, "unpacks to more than 256 MiB"),
        ({"parts": parts_tree([replace(small, records=10**9)])}, "more than 100,000,000 rows"),
        ({"corrections": parts_tree([part_of_text("a" * 5000, 32_768)] * 2)}, "too many corrections"),
    ]:
        with pytest.raises(TooLarge, match=cause):
            await host.import_model("copy", b"".join(write_export(good | {"history": good["history"] | forged})))


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def forge(value, draw):
    if not isinstance(value, np.ndarray) or not value.size or draw.random() < 0.1:
        return draw.choice([None, -1, 0, 3, 2**40, 1e300, np.nan, "", "y[9]", [], {}, True, np.zeros(2)])
    if draw.random() < 0.3:
        return draw.choice([value[:-1], value[..., :1], value.ravel(), value.astype(bool), value[None]])
    wild = [-1, 0, 99, 1e9, -1e9, 1e18, np.nan, np.inf] if value.dtype.kind == "f" else [-1, 0, 99, 2**31 - 1]
    where = draw.choice([slice(None), draw.randrange(value.size), draw.randrange(min(value.size, 16))])
    value.reshape(-1)[where] = np.array(draw.choice(wild)).astype(value.dtype)
    return value


def exercise(model):
    rows = [{"_id": "awaited", "y": 2}, *metered(2, 20)]
    model.predict(converter(rows[1:], "predict")[0](model.settings, model.schema))
    model.learn(converter(rows, "learn", skip=True)[0](model.settings, model.schema), True)
    model.status(), model.network(), model.population(), model.recent(10), model.streams(None, 10)
    model.forecast(3, None, None, True)
    graft = model.graft(model.plan_swap(["y[5]"], [], None)())
    graft.catch_up()
    model.commit(graft)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
async def test_a_forged_file_is_refused_or_gives_a_working_model(hosted):
    packed, refused = pack(hosted.writer.model.exported()), 0
    for seed in range(400):
        draw, tree = random.Random(seed), unpack(packed)
        found = list(places(tree))
        arrays = [(owner, key) for owner, key in found if isinstance(owner[key], np.ndarray)]
        owner, key = draw.choice(draw.choice([found, arrays]))
        owner[key] = forge(owner[key], draw)
        try:
            model = read_export(b"".join(write_export(tree)))
        except Refused:
            refused += 1
            continue
        with suppress(Refused):
            exercise(model)
    assert 100 < refused < 400
