import asyncio
import os
import signal

import pytest

from livegraft.service.host.workers import Worker, WorkerFailed, Workers

pytestmark = pytest.mark.anyio


@pytest.fixture
async def worker():
    started = Worker("os:getpid")
    yield started
    await started.close()


async def test_it_has_low_priority_one_thread_and_no_token(worker, monkeypatch):
    monkeypatch.setenv("LIVEGRAFT_TOKEN", "secret")
    assert await worker.call("os:nice", 0, (), 30) >= 10
    assert await worker.call("os:getenv", "OPENBLAS_NUM_THREADS", (), 30) == "1"
    assert await worker.call("os:getenv", "LIVEGRAFT_TOKEN", (), 30) is None


async def test_it_keeps_the_window_and_may_print(worker):
    await worker.call("builtins:print", [1, 2], (), 30)
    assert await worker.call("operator:add", None, ([3],), 30) == [1, 2, 3]


@pytest.mark.parametrize(
    ("function", "argument", "seconds", "message"),
    [("time:sleep", 600, 1, "no answer in 1 s"), ("os:_exit", 3, 30, "code 3"), ("math:sqrt", -1, 30, "ValueError")],
)
async def test_after_a_failure_a_new_process_takes_over(worker, function, argument, seconds, message):
    await worker.start()
    first = worker.process
    with pytest.raises(WorkerFailed, match=message):
        await worker.call(function, argument, (), seconds)
    assert await worker.call("builtins:abs", -2, (), 30) == 2
    assert first.returncode is not None and worker.process.pid != first.pid


async def test_a_stopped_worker_that_takes_no_input_misses_its_deadline(worker):
    await worker.start()
    os.kill(worker.process.pid, signal.SIGSTOP)
    with pytest.raises(WorkerFailed, match="no answer"):
        await worker.call("builtins:len", bytes(1 << 22), (), 0.2)


async def test_closing_ends_a_worker_that_is_still_starting():
    worker = Worker("signal:pause")
    worker.start()
    await asyncio.sleep(0)
    async with asyncio.timeout(30):
        await worker.close()
    assert worker.process is None


def test_by_default_one_core_is_left_for_serving():
    assert 1 <= Workers(None, None).count <= max(1, os.cpu_count() - 1)
