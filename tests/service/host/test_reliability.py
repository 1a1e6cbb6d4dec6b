"""Whole servers, killed and starved. `benchmarks/reliability.py` runs the first two at full size."""

import resource
import sys
import time

import psutil
import pytest

from benchmarks import reliability
from benchmarks.reliability import CSV, MODEL, PROBE, ask, predict, table, upload


def test_kills_lose_and_repeat_nothing(start_server):
    assert reliability.kills(start_server, 2, seed=1)["writes"] > 2


def test_swaps_under_load_fail_no_request(start_server):
    figures = reliability.swaps(start_server, 15)
    assert figures["predict requests"] and figures["rows learned meanwhile"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_refuses_writes_while_reads_go_on(start_server):
    server = start_server()
    ask(server.http, "PUT", json={"target": "y"})
    rows = upload(server.http, table(0, 500))["learned"]
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
    for _ in range(1000):
        reply = server.http.post(f"{MODEL}/learn", content=table(rows, 10).write_csv(), headers=CSV)
        if not reply.is_success:
            break
        rows += 10
    assert reply.status_code == 503
    assert server.http.post(f"{MODEL}/swap", json={"add": ["y[7]"]}).status_code == 503
    assert predict(server.http, [PROBE])["predictions"][0]["value"] is not None

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    upload(server.http, table(rows, 10))
    assert ask(server.http, "GET")["rows_learned"] == rows + 10
    before = predict(server.http, [PROBE])
    assert predict(reliability.restart(start_server, server)[0].http, [PROBE]) == before


def test_a_second_server_on_the_same_folder_is_refused(server, start_server):
    with pytest.raises(start_server.Failed, match="another server is already using"):
        start_server(data=server.data)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker ends with its round")
def test_not_even_a_hung_worker_outlives_a_killed_server(start_server):
    server = start_server(evolvers=1)
    [worker] = psutil.Process(server.process.pid).children()
    worker.suspend()
    server.kill()
    deadline = time.monotonic() + 60
    while not has_ended(worker) and time.monotonic() < deadline:
        time.sleep(0.02)
    if not has_ended(worker):
        worker.kill()
        pytest.fail("the worker lives on")
