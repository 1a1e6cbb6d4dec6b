import socket
import subprocess
import sys

import pytest

from tests.service.host.driving import events_of, predict, taught, until

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.anyio


@pytest.fixture
def dask(tmp_path):
    """Starts Dask's own programs, with every listener on loopback."""
    started = []
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def start(program):
        options = {
            "scheduler": ["--port", str(port)],
            "worker": [start.address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path],
        }
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (tmp_path / "dask.log").open("a") as log:
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *options[program], *loopback]
            started.append(subprocess.Popen(command, stdout=log, stderr=log))
        return started[-1]

    start.address = f"tcp://127.0.0.1:{port}"
    yield start
    for process in started:
        process.kill()
        process.wait()


async def evolves(host, name):
    hosted = await taught(host, 1500, name)

    async def swapped():
        await predict(hosted)
        return any(event["cause"] == "evolved" for event in await events_of(host, "swap", name))

    await until(swapped)
    await hosted.configure(frozen=True)


def received(dask_worker):
    return [key for transfer in dask_worker.transfer_incoming_log for key in transfer["keys"]]


async def test_the_search_outlives_a_worker_and_the_scheduler(open_host, dask):
    scheduler, *workers = dask("scheduler"), dask("worker"), dask("worker")
    async with distributed.Client(dask.address, asynchronous=True, timeout=120) as client:
        await client.wait_for_workers(2, timeout=120)
        host = await open_host(scheduler=dask.address, evolvers=None)
        await evolves(host, "on two workers")
        executed = await client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert len(executed) == 2 and all(executed.values())
        fetched = (await client.run(received)).values()
        assert any(key.startswith("Window") for keys in fetched for key in keys)
        assert await events_of(host, "evolver_error", "on two workers") == []

    workers[0].kill()
    await evolves(host, "on one worker")

    scheduler.kill()
    scheduler.wait()
    workers[1].kill()
    hosted = await taught(host, 1500, "waiting")
    await until(lambda: events_of(host, "evolver_error", "waiting"))
    assert (await hosted.status())["evolver"]["state"] == "searching"
    dask("scheduler"), dask("worker")
    await evolves(host, "waiting")
