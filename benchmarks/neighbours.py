"""How long a small model's predictions wait while one of 500 columns does each kind of heavy work.

python -m benchmarks.neighbours [--rows N]

A process of its own asks for one prediction after another. It drives a real server on loopback, with the search off.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import httpx
import numpy as np
import polars as pl

from benchmarks.history import PARQUET, as_parquet
from benchmarks.reliability import PROBE, ask, predict, servers, table, upload

WIDE, COLUMNS, HOUR = "/v1/models/wide", 500, 3600
# The asking process ends by itself after this long.
LONGEST_SECONDS = 300


def wide(first, rows):
    values = np.random.default_rng(first).normal(size=(rows, COLUMNS)).round(2)
    frame = pl.DataFrame(values, schema=[f"x{number}" for number in range(COLUMNS)])
    return frame.with_columns(time=(np.arange(first, first + rows) * HOUR), y=values[:, :5].sum(axis=1))


def with_ids(frame):
    return frame.drop("y").with_columns(_id=pl.col("time").cast(str))


class Wide:
    """Each kind of work makes its bodies first, and gives what is to be timed."""

    def __init__(self, http, rows):
        self.http, self.size, self.rows = http, rows, 0
        self.send("PUT", "", json={"target": "y", "time": "time"})
        self.large_learn()()

    def send(self, method, route, **request):
        reply = self.http.request(method, route if route.startswith("/v2") else WIDE + route, **request)
        assert reply.is_success, reply.text
        return reply

    def next_rows(self, count):
        self.rows += count
        return wide(self.rows - count, count)

    def posting(self, route, frame):
        body = as_parquet(frame)
        return lambda: self.send("POST", route, content=body, headers=PARQUET)

    def one_by_one_until(self, cause, frame):
        bodies, version = [json.dumps([row]) for row in frame.to_dicts()], self.send("GET", "").json()["version"]

        def work():
            assert any(self.send("POST", "/learn", content=body).json()["version"] > version for body in bodies)
            assert self.send("GET", "/versions").json()["versions"][-1]["cause"] == cause

        return work

    def quiet(self):
        return lambda: time.sleep(2)

    def large_learn(self):
        return self.posting("/learn", self.next_rows(self.size))

    def new_column(self):
        return self.one_by_one_until("rescaled", self.next_rows(100).with_columns(new=pl.col("x0") ** 2))

    def swap(self):
        subnets = self.send("GET", "/network").json()["subnets"]
        worse = {"remove": [subnet["id"] for subnet in subnets if "x0" in subnet["reads"] or "x1" in subnet["reads"]]}
        return lambda: self.send("POST", "/swap", json=worse)

    def guard_replay(self):
        return self.one_by_one_until("rollback", self.next_rows(300))

    def forecast(self):
        body = json.dumps({"rows": wide(self.rows, 200).drop("y").to_dicts(), "fill": "last"})
        return lambda: self.send("POST", "/forecast", content=body)

    def far_predict_with_id(self):
        body = json.dumps(with_ids(self.next_rows(24)[-1]).to_dicts())
        return lambda: self.send("POST", "/predict", content=body)

    def large_infer(self):
        columns = wide(self.rows, 2000).drop("y", "time")
        inputs = [{"name": each.name, "shape": [2000], "datatype": "FP64", "data": each.to_list()} for each in columns]
        body = json.dumps({"inputs": inputs})
        return lambda: self.send("POST", "/v2/models/wide/infer", content=body)

    def views(self):
        routes = "/network", "/recent?limit=10000", "/population", "/versions"
        return lambda: [self.send("GET", route) for route in routes]

    def report(self):
        return lambda: self.send("GET", "/report")

    def export(self):
        return lambda: self.send("GET", "/export?history=true")

    def relearning(self):
        return lambda: self.send("POST", "/forget", json={"to": 10 * HOUR})

    def large_predict_with_ids(self):
        return self.posting("/predict", with_ids(self.next_rows(self.size // 2)).drop("time"))


KINDS = (
    *("quiet", "large_learn", "new_column", "swap", "guard_replay", "forecast", "far_predict_with_id"),
    *("large_infer", "views", "report", "export", "relearning", "large_predict_with_ids"),
)


def ask_until(url, stop):
    """When each prediction began and ended."""
    spans, deadline = [], time.monotonic() + LONGEST_SECONDS
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        while (len(spans) % 100 or not stop.exists()) and (began := time.monotonic()) < deadline:
            predict(http, [PROBE])
            spans.append((began, time.monotonic()))
            time.sleep(0.002)
    return np.array(spans)


def neighbours(start, rows):
    server, periods = start(), {}
    server.http.timeout, stop = LONGEST_SECONDS, server.data.parent / "stop"
    ask(server.http, "PUT", json={"target": "y"})
    upload(server.http, table(0, 2000))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        asking = pool.submit(ask_until, server.url, stop)
        try:
            model = Wide(server.http, rows)
            for kind in KINDS:
                work, began = getattr(model, kind)(), time.monotonic()
                work()
                periods[kind] = began, time.monotonic()
        finally:
            stop.touch()
        starts, ends = asking.result().T
    waits = {kind: (ends - starts)[(ends > began) & (starts < ended)] for kind, (began, ended) in periods.items()}
    usual = np.median(waits["quiet"])
    print(f"quiet median {usual * 1e3:.2f} ms\n{'':24}  work s  slowest ms  times the median")
    for kind, (began, ended) in periods.items():
        slowest = waits[kind].max(initial=0)
        print(f"{kind:24}{ended - began:8.2f}{slowest * 1e3:12.1f}{slowest / usual:18.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5000, help="Of each large upload.")
    with servers() as start:
        neighbours(start, parser.parse_args().rows)
