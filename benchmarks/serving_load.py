"""Starts servers on loopback and loads them with wrk, for serving.py."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import psutil

from benchmarks.usage import cpu_seconds

START_SECONDS = 600

# Goes round the bodies. In each, @time@ becomes an hour later than the one before, and @id@ a new id.
SCRIPT = """
local bodies, sent = {%(bodies)s}, 0
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
function request()
  sent = sent + 1
  local body = bodies[sent %% #bodies + 1]
  if %(is_template)s then
    local time = os.date("!%%Y-%%m-%%d %%H:%%M:%%S", %(start)d + 3600 * sent)
    body = body:gsub("@time@", time):gsub("@id@", sent)
  end
  return wrk.format(nil, nil, nil, body)
end
function done(run, latency)
  local errors = run.errors
  print(run.requests, errors.connect + errors.read + errors.write + errors.status + errors.timeout,
        latency:percentile(50), latency:percentile(99), latency.max)
end
"""
# Random pauses keep the connections from falling into step.
PACED = "function delay() return math.random(1, %d) end"


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    http: httpx.Client

    @property
    def url(self):
        return str(self.http.base_url)


@dataclass(frozen=True)
class Run:
    requests: int
    seconds: float
    cpu_seconds: float
    p50_ms: float
    p99_ms: float
    max_ms: float


@contextmanager
def running(command, ready_path):
    """`command` makes the command line from a free port and an empty folder."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("LIVEGRAFT_")}
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as http,
    ):
        arguments = [str(each) for each in command(port, folder)]
        process = psutil.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _answers(http, ready_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"{' '.join(arguments)} did not start:\n{log.read()}")
                time.sleep(0.1)
            yield Server(process, http)
        finally:
            if process.poll() is None:
                process.terminate()
            process.wait(30)


@contextmanager
def busy_core():
    """An endless loop at a worker's priority. It shows what the loss of a core alone costs."""
    with subprocess.Popen([sys.executable, "-c", "import os\nos.nice(10)\nwhile True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def _answers(http, path):
    try:
        return http.get(path).is_success
    except httpx.TransportError:
        return False


def load(server, path, bodies, seconds, connections, *, start=0, rate=None):
    """Posts the bodies in turn, as fast as they are answered or at about `rate` a second."""
    texts = [json.dumps(body, separators=(",", ":")) for body in bodies]
    script = SCRIPT % {
        "bodies": ",".join(f"[==[{text}]==]" for text in texts),
        "is_template": "true" if "@time@" in texts[0] else "false",
        "start": start,
    }
    if rate:
        script += PACED % (2000 * connections // rate - 1)
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        file.write(script)
        file.flush()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", file.name]
        cpu_before = cpu_seconds(server)
        output = subprocess.run([*command, server.url + path], capture_output=True, text=True, check=True)
        cpu = cpu_seconds(server) - cpu_before
    requests, errors, *microseconds = map(int, output.stdout.splitlines()[-1].split())
    if errors or not requests:
        raise SystemExit(f"{errors} of {requests} requests to {path} failed")
    return Run(requests, seconds, cpu, *(each / 1000 for each in microseconds))
