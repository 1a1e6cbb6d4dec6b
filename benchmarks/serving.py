"""Serving speed and latency, beside MLServer, FastAPI + River and bare uvicorn. Needs Linux and wrk.

    python -m benchmarks.serving DATA_FOLDER --peers .venv-peers/bin/python

livegraft serves the network that it evolves on bike_hour.csv. The peers serve a trivial model, and are
spared the timestamp. CPU time is that of the server, with all its threads and child processes.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, timedelta
from pathlib import Path
from unittest import mock

import polars as pl

from benchmarks.serving_load import busy_core, load, running
from benchmarks.usage import cpu_seconds, peak_megabytes
from livegraft import Client

TARGET, TIME = "cnt", "datetime"
MODEL = "/v1/models/bike"
UNEVOLVED = "predict, never searched"
CONNECTIONS = 32
RUNS = 3
BATCH_ROWS = 1000
UPLOAD_ROWS = 200_000
PACED_RATE = 1000
COMMAND = Path(sys.executable).with_name("livegraft")
CONTENT_TYPES = {"JSON": "application/json", "CSV": "text/csv", "Parquet": "application/vnd.apache.parquet"}


class Bike:
    """The rows, and the model evolved on them."""

    def __init__(self, folder):
        self.history = pl.read_csv(folder / "bike_hour.csv", infer_schema_length=None)
        self.next_time = self.history[TIME].str.to_datetime().max() + timedelta(hours=1)
        with livegraft(evolvers=1) as server:
            create(server, MODEL)
            post(server, f"{MODEL}/learn", self.history, "CSV")
            await_search(server)
            network = server.http.get(f"{MODEL}/network").json()
            megabytes = peak_megabytes(server)
            self.exported = server.http.get(f"{MODEL}/export").content
        evolved = sum(subnet["origin"] == "evolved" for subnet in network["subnets"])
        print(f"The network has {network['features']} features; {evolved} of its subnets were evolved.")
        print(f"The server and one evolver took at most {megabytes:,.0f} MB together.")

    def future(self, rows):
        """The history over and over, at the hours that follow it."""
        last = self.next_time + timedelta(hours=rows - 1)
        times = pl.datetime_range(self.next_time, last, "1h", eager=True).dt.to_string("%Y-%m-%d %H:%M:%S")
        repeated = pl.concat([self.history] * (rows // len(self.history) + 1)).head(rows)
        return repeated.with_columns(times.alias(TIME))

    def restore(self, server, path=MODEL):
        server.http.delete(path)
        server.http.put(f"{path}/import", content=self.exported).raise_for_status()


def livegraft(evolvers):
    return running(
        lambda port, data: [COMMAND, "serve", "--port", port, "--data", data, "--evolvers", evolvers],
        "/readyz",
    )


def create(server, path):
    server.http.delete(path)
    server.http.put(path, json={"target": TARGET, "time": TIME}).raise_for_status()


def await_search(server):
    deadline = time.monotonic() + 300
    while server.http.get(MODEL).json()["evolver"]["state"] == "searching":
        if time.monotonic() > deadline:
            raise SystemExit("the search did not come to rest")
        time.sleep(0.2)


def evolved_swaps(server):
    return sum(each["cause"] == "evolved" for each in server.http.get(f"{MODEL}/versions").json()["versions"])


def encoded(frame, form):
    file = io.BytesIO()
    {"JSON": frame.write_json, "CSV": frame.write_csv, "Parquet": frame.write_parquet}[form](file)
    return b'{"rows":%b}' % file.getvalue() if form == "JSON" else file.getvalue()


def post(server, path, rows, form):
    content = rows if isinstance(rows, bytes) else encoded(rows, form)
    server.http.post(path, content=content, headers={"Content-Type": CONTENT_TYPES[form]}).raise_for_status()


def bodies(frame, rows):
    return [{"rows": part.to_dicts()} for part in frame.iter_slices(rows)]


def tensors(frame, rows):
    def tensor(part):
        flat = part.to_numpy().ravel().tolist()
        return {"name": "x", "datatype": "FP64", "shape": part.shape, "data": flat}

    return [{"inputs": [tensor(part)]} for part in frame.iter_slices(rows)]


def table(*lines):
    header, *rows = [[f"{cell:,.0f}" if isinstance(cell, float) else cell for cell in line] for line in lines]
    print("\n" + "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *rows)))


def throughput(bike, options):
    """Rows a second and a CPU-second, for single rows and for batches: the best of a few runs of each."""
    labelled = bike.future(BATCH_ROWS)
    inputs, rates = labelled.drop(TARGET), {}
    next_rows = inputs.with_columns(pl.col(TIME).first())

    def measure(name, server, path, sent, rows):
        last = int(bike.next_time.replace(tzinfo=UTC).timestamp()) - 3600
        run = load(server, path, sent, options.seconds, CONNECTIONS if rows == 1 else 2, start=last)
        rate = run.requests * rows / run.seconds, run.requests * rows / run.cpu_seconds
        rates[name, rows] = max(rate, rates.get((name, rows), rate), key=lambda each: each[1])

    peers = {
        "bare uvicorn": ("/", "/", bodies),
        "FastAPI + River": ("/docs", "/predict", bodies),
        "MLServer": ("/v2/models/sum/ready", "/v2/models/sum/infer", tensors),
    }
    script = Path(__file__).with_name("serving_peers.py")
    for name, (ready, path, make) in peers.items():
        with running(lambda port, _, name=name: [options.peers.absolute(), script, name, port], ready) as server:
            for rows in RUNS * ([1] if name == "bare uvicorn" else [1, BATCH_ROWS]):
                measure(name, server, path, make(inputs.drop(TIME), rows), rows)
    with livegraft(evolvers=0) as server:
        ever_later = pl.lit("@time@").alias(TIME)
        for name, route, frame, rows in RUNS * (
            ("predict", "predict", next_rows, 1),
            ("predict", "predict", next_rows, BATCH_ROWS),
            ("predict up to 1,000 steps ahead", "predict", inputs, 1),
            ("predict up to 1,000 steps ahead", "predict", inputs, BATCH_ROWS),
            ("predict with _id", "predict", inputs.with_columns(ever_later, _id=pl.lit("@id@")), 1),
            ("learn", "learn", labelled.with_columns(ever_later), 1),
        ):
            bike.restore(server)
            measure(name, server, f"{MODEL}/{route}", bodies(frame, rows), rows)
        create(server, MODEL)
        post(server, f"{MODEL}/learn", bike.history, "CSV")
        for _ in range(RUNS):
            measure(UNEVOLVED, server, f"{MODEL}/predict", bodies(next_rows, BATCH_ROWS), BATCH_ROWS)
    report_throughput(rates)


def report_throughput(rates):
    table(
        ("Server or call", "Rows a request", "Rows a second", "Rows a CPU-second"),
        *((name, f"{rows:,}", *rate) for (name, rows), rate in sorted(rates.items(), key=lambda each: each[0][1])),
    )
    aims = (
        ("predict", "MLServer", 1, 4),
        ("predict", "FastAPI + River", 1, 2),
        ("predict", "bare uvicorn", 1, 0.45),
        ("predict with _id", "FastAPI + River", 1, 1),
        ("learn", "FastAPI + River", 1, 1),
        ("predict", "FastAPI + River", BATCH_ROWS, 2),
        (UNEVOLVED, "FastAPI + River", BATCH_ROWS, 2),
    )
    table(
        ("Call", "Against", "Rows a request", "Ratio of rows a CPU-second", "Aim"),
        *(
            (ours, peer, f"{rows:,}", f"{rates[ours, rows][1] / rates[peer, rows][1]:.2f}", str(aim))
            for ours, peer, rows, aim in aims
        ),
    )


def uploads(bike, options):
    """One client that waits for each reply. Every learn is on disk before its reply."""
    rows = bike.future(UPLOAD_ROWS // 2)
    batches = [encoded(part, "JSON") for part in rows.iter_slices(BATCH_ROWS)]
    files = {form: encoded(rows, form) for form in CONTENT_TYPES}
    single = rows.drop(TARGET).row(0, named=True)
    forecast = json.dumps({"steps": 24, "fill": "last"}).encode()
    lines = [("Call", "Rows", "Milliseconds", "Rows a second", "Rows a CPU-second of the server")]
    with livegraft(evolvers=0) as server:
        client = Client(server.url).model("bike")

        def measure(name, size, call, arguments):
            bike.restore(server)
            cpu_before, began = cpu_seconds(server), time.perf_counter()
            for argument in arguments:
                call(argument)
            seconds, cpu = time.perf_counter() - began, max(cpu_seconds(server) - cpu_before, 0.01)
            total = size * len(arguments)
            each = f"{1000 * seconds / len(arguments):.1f}"
            lines.append((name, f"{size:,}", each, total / seconds, total / cpu))

        def posting(route, form):
            return lambda body: post(server, MODEL + route, body, form)

        # The first file of each form loads its reader.
        for form in CONTENT_TYPES:
            bike.restore(server)
            post(server, f"{MODEL}/learn", rows.head(BATCH_ROWS), form)
        measure("learn, JSON", BATCH_ROWS, posting("/learn", "JSON"), batches)
        for form, file in files.items():
            measure(f"learn, {form}", len(rows), posting("/learn", form), [file])
        measure("forecast", 24, posting("/forecast", "JSON"), [forecast] * 500)
        measure("Python client: learn a frame", len(rows), client.learn, [rows])
        measure("Python client: predict", 1, client.predict, [single] * 2000)
        status = [COMMAND, "status", "--url", server.url]
        starts = [(" ".join(each[1:2]), command_seconds(each)) for each in ([COMMAND, "--help"], status)]
    table(*lines)
    table(("Command", "Milliseconds"), *((f"livegraft {name}", 1000 * seconds) for name, seconds in starts))


def command_seconds(command):
    def once():
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began

    return min(once() for _ in range(3))


def latency(bike, options):
    """Predictions of the next row at a fixed rate, while the server has other work."""
    sent = bodies(bike.future(BATCH_ROWS).drop(TARGET, TIME), 1)
    seconds = 4 * options.seconds
    lines = [("Meanwhile", "Requests a second", "p50 ms", "p99 ms", "Slowest ms", "Evolved swaps")]

    def measure(name, server, background):
        swaps_before = evolved_swaps(server)
        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(background, time.monotonic() + seconds)
            run = load(server, f"{MODEL}/predict", sent, seconds, 8, rate=PACED_RATE)
            work.result()
        times = (f"{each:.2f}" for each in (run.p50_ms, run.p99_ms, run.max_ms))
        lines.append((name, run.requests / seconds, *times, str(evolved_swaps(server) - swaps_before)))

    for name, evolvers, neighbour in RUNS * (
        ("it learns, search off", 0, nullcontext),
        ("it learns, searches and swaps", 1, nullcontext),
        ("it learns, search off, another program takes a core", 0, busy_core),
    ):
        with livegraft(evolvers) as server, neighbour():
            measure(name, server, feeding(server, bike.history))
    with livegraft(evolvers=0) as server:
        bike.restore(server)
        measure("nothing", server, lambda _: None)
        for form in CONTENT_TYPES:
            file = encoded(bike.future(UPLOAD_ROWS), form)
            measure(
                f"{form} uploads of {UPLOAD_ROWS:,} rows to another model",
                server,
                uploading(server, file, form),
            )
    table(*lines)


def feeding(server, history):
    """Starts a model on a little history, and then gives it ten rows every 10 ms, so the search has work."""
    create(server, MODEL)
    post(server, f"{MODEL}/learn", history.head(BATCH_ROWS), "CSV")
    rest = [encoded(part, "JSON") for part in history.slice(BATCH_ROWS).iter_slices(10)]
    # By then the worker has started.
    await_search(server)

    def feed(until):
        for rows in rest:
            if time.monotonic() > until:
                break
            post(server, f"{MODEL}/learn", rows, "JSON")
            time.sleep(0.01)

    return feed


def uploading(server, file, form):
    def upload(until):
        while time.monotonic() < until:
            create(server, "/v1/models/other")
            post(server, "/v1/models/other/learn", file, form)

    return upload


def start(bike, options):
    """Until /readyz says so: with nothing compiled yet, and then with."""
    lines = [("Start", "Seconds", "CPU-seconds")]
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, XDG_CACHE_HOME=cache):
        for name in ("first", "later"):
            began = time.perf_counter()
            with livegraft(evolvers=0) as server:
                lines.append((name, f"{time.perf_counter() - began:.1f}", f"{cpu_seconds(server):.1f}"))
    table(*lines)


def main():
    parts = {part.__name__: part for part in (throughput, uploads, latency, start)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with bike_hour.csv")
    parser.add_argument("--peers", type=Path, default=".venv-peers/bin/python", help="the peers' Python")
    parser.add_argument("--seconds", type=int, default=2, help="of each run of wrk")
    parser.add_argument("--only", choices=parts, action="append", help="run this part alone")
    options = parser.parse_args()
    bike = Bike(options.data)
    for name in options.only or parts:
        parts[name](bike, options)


if __name__ == "__main__":
    main()
