import asyncio
import base64
from itertools import count

import pytest

from benchmarks.reliability import PROBE, SPECS, next_swap
from livegraft.builder.spec import word
from livegraft.builder.subnet import Subnet
from livegraft.intake.errors import Conflict, NotFound, Refused
from livegraft.learner.history.forgetting import Selection
from livegraft.service.host import journal, recovery, versions
from tests.builder.kinds.test_stack import Parts
from tests.service.host.driving import converter, crash_image, learn, predict, some_rows, state_of, taught

pytestmark = pytest.mark.anyio


async def while_repeating(work, *jobs):
    async def repeat(job):
        while not working.done():
            await job()
            await asyncio.sleep(0.001)

    working = asyncio.ensure_future(work)
    await asyncio.gather(working, *map(repeat, jobs))


async def swap_often(hosted, times):
    for number in range(times):
        await hosted.swap(**next_swap(await hosted.network(), number) | {"if_version": None})


async def test_under_concurrent_swaps_every_answer_is_that_of_exactly_one_version(host, open_host, monkeypatch):
    monkeypatch.setattr(journal.Journal, "checkpoint_due", False)
    hosted, served, firsts = await taught(host), set(), count(1)

    async def read(rows):
        version, answers = await predict(hosted, [PROBE] * rows)
        served.update((version, *answer) for answer in answers)

    await while_repeating(
        swap_often(hosted, 15),
        lambda: read(1),
        lambda: read(400),
        lambda: learn(hosted, some_rows(next(firsts), 1)),
    )

    # A replay of the journal, with nothing else going on, passes through every state that may be seen.
    possible, apply = set(), recovery._Replay._apply

    def apply_and_ask(replay, entry):
        apply(replay, entry)
        model = replay._state.model
        batch = converter([PROBE], "predict")[0](model.settings, model.schema)
        possible.add((model.version, *model.predict(batch).table[0]))

    monkeypatch.setattr(recovery._Replay, "_apply", apply_and_ask)
    await open_host(crash_image(host))
    assert served <= possible
    assert len({version for version, *_ in served}) > 10


async def test_ceaseless_uploads_do_not_starve_a_swap(host, open_host):
    hosted, rows = await taught(host), some_rows(1, 3000)
    async with asyncio.timeout(60):
        await while_repeating(swap_often(hosted, 3), *[lambda: learn(hosted, rows)] * 3)
    assert [each["cause"] for each in await hosted.versions()].count("manual") == 3
    assert await state_of((await open_host(crash_image(host))).get("m")) == await state_of(hosted)


async def test_of_two_swaps_for_one_version_one_wins(host):
    hosted = await taught(host)
    version = (await hosted.status())["version"]
    swaps = (hosted.swap([spec], [], version) for spec in SPECS[:2])
    won, lost = await asyncio.gather(*swaps, return_exceptions=True)
    assert won["version"] == version + 1
    assert isinstance(lost, Conflict)


async def test_a_bad_spec_changes_nothing(host):
    hosted = await taught(host)
    before = await state_of(hosted)
    with pytest.raises(Refused):
        await hosted.swap(["y[7]", "no such token"], [], None)
    assert await state_of(hosted) == before


async def test_a_rollback_brings_back_each_kept_version_after_a_restart(host, open_host, monkeypatch):
    monkeypatch.setattr(versions, "MAX_KEPT_VERSIONS", 4)
    hosted, specs = await taught(host), {}
    for number in range(7):
        network = await hosted.swap(**next_swap(await hosted.network(), number))
        specs[network["version"]] = sorted(subnet["spec"] for subnet in network["subnets"])
    kept = [each["version"] for each in await hosted.versions()]
    assert kept == list(specs)[-4:]
    with pytest.raises(NotFound, match=f"{kept[0]} to {kept[-1]}"):
        await hosted.rollback(kept[0] - 1)
    for version in kept[:-1]:
        network = await (await open_host(crash_image(host))).get("m").rollback(version)
        assert sorted(subnet["spec"] for subnet in network["subnets"]) == specs[version]
        assert network["version"] == kept[-1] + 1


async def test_stored_weights_leave_the_store_with_the_rows_that_they_were_fitted_to(host):
    hosted, parts = await taught(host), Parts(1)
    fit = Subnet(f'x["a"] x["b"] x["a"] {word("stack", 3, 1, 0, parts.weights.name)}')
    await learn(hosted, some_rows(1, 50))
    before = await hosted._swap(lambda model: model.plan_rollback([*model.subnets, fit]))
    trace = base64.b64encode(parts.weights.data)[:64]

    def is_stored():
        return any(trace in file.read_bytes() for file in host._store.path.parent.iterdir())

    assert is_stored()
    await hosted.forget(lambda *_: Selection(batches=(2,)))
    assert not is_stored()
    after = await hosted.rollback(before["version"])
    assert {each["id"] for each in after["subnets"]} == {each["id"] for each in before["subnets"]} - {fit.id}
