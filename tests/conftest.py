"""Real servers for the tests: each is a process of its own, on a free loopback port."""

import os
import re
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from threadpoolctl import threadpool_limits

# The first start compiles the kernels.
START_SECONDS = 240
SERVE = """
from livegraft.intake import limits
vars(limits).update({limits})
from livegraft.service.serve import ServeOptions, serve
serve(ServeOptions())
"""


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    data: Path
    log_file: Path
    # Sends the server's token, if it has one.
    http: httpx.Client

    @property
    def port(self):
        return httpx.URL(self.url).port

    def log(self):
        return self.log_file.read_text()

    def stop(self, timeout=20):
        """Ask the server to shut down, and return its exit code."""
        self.process.terminate()
        try:
            return self.process.wait(timeout)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.http.close()


class StartFailed(Exception):
    """The server exited before it was ready. The message is all that it printed."""


def launch(folder, preexec_fn=None, limits=None, **options):
    """`limits` replaces values of intake/limits.py, to bring a bound within reach of a quick test."""
    options = {"port": 0, "evolvers": 0, "data": folder / "data"} | options
    environment = {key: value for key, value in os.environ.items() if not key.startswith("LIVEGRAFT_")}
    environment |= {f"LIVEGRAFT_{key.upper()}": str(value) for key, value in options.items()}
    log_file = folder / "server.log"
    with log_file.open("w") as log:
        command = [sys.executable, "-c", SERVE.format(limits=limits or {})]
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, preexec_fn=preexec_fn)
    deadline = time.monotonic() + START_SECONDS
    while not (ready := re.search(r"serving on (http\S+)\s", log_file.read_text())):
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            process.wait()
            raise StartFailed(log_file.read_text())
        time.sleep(0.02)
    headers = {"Authorization": f"Bearer {options['token']}"} if options.get("token") else {}
    http = httpx.Client(base_url=ready[1], headers=headers, timeout=60, trust_env=False)
    return Server(process, ready[1], Path(options["data"]), log_file, http)


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """As in a server. Idle BLAS threads spin, and would take the other tests' core."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all tests, with the search off. Give each test's model its own `name`."""
    shared = launch(tmp_path_factory.mktemp("server"))
    yield shared
    shared.stop()
    assert "Traceback" not in shared.log(), shared.log()


@pytest.fixture
def name(server):
    """A model name that no other test uses. The model is deleted from the shared server afterwards."""
    fresh = f"model-{uuid.uuid4().hex[:8]}"
    yield fresh
    server.http.delete(f"/v1/models/{fresh}")


def _starter(tmp_path_factory):
    started = []

    def start(**options):
        started.append(launch(tmp_path_factory.mktemp("server"), **options))
        return started[-1]

    start.Failed = StartFailed
    yield start
    for each in started:
        each.stop()


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts servers with the given options of `serve`. To restart one, pass `data=earlier.data`."""
    yield from _starter(tmp_path_factory)


@pytest.fixture(scope="module")
def start_module_server(tmp_path_factory):
    """The same, for a server that the tests of one module share."""
    yield from _starter(tmp_path_factory)
