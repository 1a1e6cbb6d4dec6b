import asyncio

import pytest

from livegraft.intake.batch import Schema
from livegraft.intake.errors import Refused, Unavailable
from livegraft.intake.settings import Settings
from livegraft.service.host import readers as module
from livegraft.service.host.readers import Readers
from tests.service.host.driving import until

pytestmark = pytest.mark.anyio

FILE = b"x,y\n1,2.5\n3,4.5\n"
SETTINGS, BLANK = Settings(target="y"), Schema()


@pytest.fixture
async def readers():
    made = Readers()
    yield made
    await made.close()


def read(readers, file=FILE, schema=BLANK):
    return asyncio.to_thread(readers.read, file, "csv", SETTINGS, schema, "learn", False)


def processes(readers):
    return [worker.process for worker in readers.all if worker.process]


async def test_a_batch_comes_back_fit_for_the_kernels_and_with_the_very_schema_that_did_not_grow(readers):
    batch, inferred = await read(readers)
    assert (batch.values.tolist(), batch.labels.tolist()) == ([[1], [3]], [2.5, 4.5])
    assert batch.values.flags.carray and inferred[0].startswith("2 rows")
    assert (await read(readers, schema=batch.schema))[0].schema is batch.schema


async def test_a_bad_file_is_refused_and_costs_no_process(readers):
    batch, _ = await read(readers)
    before = processes(readers)
    with pytest.raises(Refused, match="row 3, column 'x'") as refusal:
        await read(readers, FILE + b"warm,1\n", batch.schema)
    assert refusal.value.status == 400 and processes(readers) == before


async def test_a_reader_that_dies_fails_one_upload(readers):
    await read(readers)
    [process] = processes(readers)
    process.kill()
    with pytest.raises(Unavailable, match="code -9"):
        await read(readers)
    assert len((await read(readers))[0]) == 2


async def test_an_idle_reader_ends_and_another_starts_when_needed(readers, monkeypatch):
    async def is_empty():
        return not processes(readers)

    monkeypatch.setattr(module, "_IDLE_SECONDS", 0)
    for _ in range(2):
        assert len((await read(readers))[0]) == 2
        await until(is_empty)
