"""Each bound refuses clearly, and a flood within the real bounds cannot fill the memory."""

import http.client
import json
import resource
import time
from contextlib import suppress

import psutil
import pytest

from livegraft.intake import limits

LOW = {
    "MAX_BUFFERED_BYTES": 100_000,
    "MAX_MODELS": 2,
    "MAX_WATCHERS": 2,
}
SPARE_MEMORY = 768 << 20
SILENCE_SECONDS = 2


@pytest.fixture(scope="module")
def tight(start_module_server, remote, hourly):
    """Low limits where the real ones take long to reach, and a cap on memory."""
    server = start_module_server(limits=LOW)
    server.http.headers["Connection"] = "close"
    remote(server, "m").create(time="t").upload("/learn", "t,x,y\n2023-12-31 23:00,0.5,12\n")
    remote(server, "m").learn(hourly(500))
    cap = psutil.Process(server.process.pid).memory_info().data + SPARE_MEMORY
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
    yield server
    assert "Traceback" not in server.log(), server.log()


@pytest.fixture(scope="module")
def impatient(start_module_server, remote):
    """Apart from `tight`, or it would drop any test's client that a busy machine holds up."""
    server = start_module_server(limits={"MAX_SILENCE_SECONDS": SILENCE_SECONDS})
    remote(server, "m").create()
    yield server
    assert "Traceback" not in server.log(), server.log()


@pytest.fixture
def model(tight, remote):
    model = remote(tight, "m")
    before = model.state()
    yield model
    assert model.state() == before


def head(path, length, method="POST"):
    return f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())["error"]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("method", "path", "limit"),
    [
        ("POST", "/v1/models/m/learn", limits.MAX_BODY_BYTES),
        ("POST", "/v2/models/m/infer", limits.MAX_BODY_BYTES),
        ("POST", "/v1/models/m/swap", limits.MAX_COMMAND_BYTES),
        ("PUT", "/v1/models/other/import", limits.MAX_IMPORT_BYTES),
    ],
)
def test_a_body_that_is_too_large_is_refused_before_it_is_sent(tight, connect, method, path, limit):
    status, error = reply_on(connect(tight, head(path, limit + 1, method)))
    assert status == 413 and f"{limit >> 20:,} MiB" in error


def test_a_body_without_a_length_is_refused_at_the_limit(server, name):
    pieces = (b" " * (1 << 20) for _ in range(limits.MAX_COMMAND_BYTES // (1 << 20) + 1))
    assert server.http.put(f"/v1/models/{name}", content=pieces).status_code == 413


def test_a_compressed_body_is_refused(model):
    assert "compressed" in model.learn([], headers={"Content-Encoding": "gzip"}, status=400)


def test_large_bodies_share_a_bound_that_short_ones_pass(tight, model, connect):
    def status_of_a_large_one():
        return tight.http.post(f"{model.path}/predict", content=b"[]".ljust(600_000)).status_code

    unfinished = connect(tight, head("/v1/models/m/predict", 1 << 20) + b" " * 600_000)
    eventually(lambda: unfinished.send(b" ") and status_of_a_large_one() == 429)
    assert model.predict({})
    unfinished.close()
    eventually(lambda: status_of_a_large_one() == 200)


def test_a_client_that_leaves_a_request_unfinished_is_dropped(impatient, connect):
    starts = [
        b"",
        b"GET /healthz HTTP/1.1\r\nHost: loc",
        head("/v1/models/m/swap", 9),
        head("/v1/models/m/learn", 9),
    ]
    for connection in [connect(impatient, start) for start in starts]:
        assert connection.recv(1) == b""


def test_a_slow_client_and_a_quiet_feed_are_kept(impatient, connect):
    feed = connect(impatient, b"GET /v1/events?model=late HTTP/1.1\r\nHost: localhost\r\n\r\n")
    body = b"[]".ljust(45)
    slow = connect(impatient, head("/v1/models/m/predict", len(body)))
    for byte in body:
        time.sleep(SILENCE_SECONDS / 20)
        slow.send(bytes([byte]))
    assert slow.recv(4096).startswith(b"HTTP/1.1 200")
    assert any(line.startswith(b"id: ") for line in feed.makefile("rb"))
    feed.setblocking(False)
    with pytest.raises(BlockingIOError):
        feed.recv(1)


def test_a_client_that_runs_far_ahead_of_its_replies_is_dropped(server, connect):
    eager = connect(server, b"GET /healthz HTTP/1.1\r\n\r\n" * 2 * limits.MAX_PIPELINED_REQUESTS)
    with suppress(ConnectionError):
        assert eager.makefile("rb").read().count(b"200 OK") < limits.MAX_PIPELINED_REQUESTS


def test_a_client_that_stops_reading_is_dropped(impatient, connect):
    reader = connect(impatient, b"GET /static/plotly.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 4)
    assert reader.recv(12) == b"HTTP/1.1 200"
    process = psutil.Process(impatient.process.pid)
    eventually(lambda: all(each.raddr != reader.getsockname() for each in process.net_connections()))


@pytest.mark.parametrize(
    "start",
    [
        b"GET / HTTP/1.1\r\nLong: ",
        b"POST /v1/models/m/learn HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nTrailer: ",
    ],
)
def test_endless_headers_are_refused(tight, connect, start):
    assert reply_on(connect(tight, start.ljust(limits.MAX_HEADER_BYTES + 1, b"a")))[0] == 431


def test_what_is_not_http_is_refused_in_json(tight, connect):
    assert reply_on(connect(tight, b"hello\r\n\r\n")) == (400, "the request is not valid HTTP")


def test_watchers_are_limited_and_give_their_place_back(tight, connect):
    def watch():
        connection = connect(tight, b"GET /v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return connection, int(connection.recv(4096).split()[1])

    watchers, statuses = zip(watch(), watch(), watch(), strict=True)
    assert statuses == (200, 200, 429)
    watchers[0].close()
    eventually(lambda: watch()[1] == 200)


def test_models_are_limited(tight, remote):
    remote(tight, "second").create()
    assert "2 models" in remote(tight, "third").ask("PUT", "", {"target": "y"}, 413)


FLOODS = {
    "rows": lambda: ("/learn", b'{"rows":[%b{}]}' % (b"{}," * 20_000_000)),
    "arrays": lambda: ("/predict", b'{"rows":[{"x":[%b[]]}]}' % (b"[]," * 20_000_000)),
    "texts": lambda: ("/predict", b'{"rows":[{"x":[%b1]}]}' % (b'"ab",' * 20_000_000)),
    "nesting": lambda: ("/predict", b"[" * 1_000_000),
    "columns": lambda: ("/learn", {"rows": [{"t": "2025-01-01", "y": 1} | {f"c{i}": 1 for i in range(600)}]}),
    "a column a row": lambda: ("/predict", {"rows": [{f"c{i}": 1} for i in range(100_000)]}),
    "steps": lambda: ("/forecast", {"steps": limits.MAX_FORECAST_STEPS + 1, "fill": "last"}),
    "steps as rows": lambda: ("/forecast", {"rows": [{"x": 1}] * (limits.MAX_FORECAST_STEPS + 1)}),
    "streams": lambda: ("/forecast", {"steps": 1, "streams": [None] * 1_000_000}),
    "spec length": lambda: ("/swap", {"add": ["y[1] " + "y[1] add " * 800_000]}),
    "spec size": lambda: ("/swap", {"add": ["y[2000000000]"]}),
    "specs": lambda: ("/swap", {"add": [f"y[1] ema[0.{i + 1}1]" for i in range(5000)]}),
    "forecast values": lambda: ("/forecast", b'{"streams":[%b1]}' % (b'"ab",' * 20_000_000)),
    "keys": lambda: ("/swap", {f"k{i}": 1 for i in range(500_000)}),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_is_refused_under_a_cap_on_memory(tight, model, flood):
    route, body = FLOODS[flood]()
    response = tight.http.post(model.path + route, **{"content" if type(body) is bytes else "json": body})
    assert response.status_code in (400, 413), response.text
    assert len(response.json()["error"]) < 300


def test_a_tensor_is_refused_by_its_shape_alone(tight):
    inputs = [{"name": "x", "shape": [10**12], "datatype": "FP64", "data": []}]
    assert tight.http.post("/v2/models/m/infer", json={"inputs": inputs}).status_code == 413
    padded = b'{"inputs": []}'.ljust(limits.MAX_COMMAND_BYTES + 1)
    assert "binary" in tight.http.post("/v2/models/m/infer", content=padded).json()["error"]
