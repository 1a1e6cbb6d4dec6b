"""A large body is read in another process, and means what a small one does."""

import json

import psutil
import pytest

from benchmarks.reliability import ask, table, upload
from livegraft.service.http.bodies import SHORT_BYTES

INFER, FORECAST = "/v2/models/trial/infer", "/v1/models/trial/forecast"
TENSOR = {"name": "a", "shape": [9000], "datatype": "FP64", "data": table(0, 9000)["a"].to_list()}


@pytest.fixture(scope="module")
def taught(start_module_server):
    server = start_module_server()
    ask(server.http, "PUT", json={"target": "y"})
    upload(server.http, table(0, 300))
    return server


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        (INFER, {"id": "7", "parameters": {"coverage": 0.5}, "inputs": [TENSOR]}, 200),
        (INFER, {"inputs": [TENSOR], "outputs": [{"name": "none"}]}, 400),
        (FORECAST, {"rows": [{"a": 1}, {"a": 2}], "fill": "last"}, 200),
        (FORECAST, {"steps": 2, "fill": "last"}, 200),
        (FORECAST, {"rows": [{"a": "warm", "b": 1}]}, 400),
    ],
)
def test_padding_changes_no_reply(taught, route, body, status):
    small, large = (taught.http.post(route, content=json.dumps(body) + " " * pad) for pad in (0, SHORT_BYTES))
    assert (large.status_code, large.json()) == (status, small.json())
    assert psutil.Process(taught.process.pid).children()
