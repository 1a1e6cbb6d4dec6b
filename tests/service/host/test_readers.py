import asyncio
import io
import resource
import sys

import polars as pl
import psutil
import pytest

from livegraft.intake.batch import Schema
from livegraft.intake.errors import Refused, TooLarge, Unavailable
from livegraft.intake.limits import MAX_READER_BYTES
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


def read(readers, file=FILE, schema=BLANK, form="csv"):
    return asyncio.to_thread(readers.read, file, form, SETTINGS, schema, "learn", False)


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


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_a_file_that_unpacks_past_the_memory_limit_is_too_large_and_the_next_is_read(readers):
    def read_parquet(cell):
        pl.DataFrame({"y": [cell]}).write_parquet(file := io.BytesIO(), statistics=False)
        return read(readers, file.getvalue(), form="parquet")

    await read_parquet(2.5)
    [process] = processes(readers)
    assert resource.prlimit(process.pid, resource.RLIMIT_DATA)[0] == MAX_READER_BYTES
    # A lower limit spares this test the gigabytes.
    lower = psutil.Process(process.pid).memory_info().data + (16 << 20)
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (lower, MAX_READER_BYTES))
    with pytest.raises(TooLarge, match="memory"):
        await read_parquet("a" * 100_000_000)
    assert (await read_parquet(2.5))[0].labels.tolist() == [2.5]


async def test_an_idle_reader_ends_and_another_starts_when_needed(readers, monkeypatch):
    async def is_empty():
        return not processes(readers)

    monkeypatch.setattr(module, "_IDLE_SECONDS", 0)
    for _ in range(2):
        assert len((await read(readers))[0]) == 2
        await until(is_empty)
