"""Does the service keep its promises under kills, swaps and bulk? Each trial drives real servers on loopback.

    python -m benchmarks.reliability kills|swaps|endurance [--size N]
    python -m benchmarks.reliability footprint FILE --target COLUMN --time COLUMN

A broken promise is an AssertionError. The tests run the first two trials at a small size.
"""

import argparse
import json
import random
import signal
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from benchmarks.usage import cpu_seconds, megabytes
from livegraft.learner.track import DEFAULT_LABEL_WINDOW
from tests.conftest import launch

MODEL = "/v1/models/trial"
CSV = {"Content-Type": "text/csv"}
PROBE = {"a": 0.3, "b": -0.7}
SPECS = ['x["a"] x["b"] mul', "y[3] ema[0.1]", 'x["a"] y[2] mul', "y[7]", 'x["b"] ema[0.3]']
# A request without a key that is repeated after a kill changes no row, but takes a batch number of its own.
_ANY_BATCH = {"last_batch": None}


def table(first, rows, streams=0):
    """Rows of an endless hourly series with a daily season. The same arguments give the same rows."""
    a, b, noise = np.random.default_rng(first).normal(size=(3, rows))
    hours, stream = np.divmod(np.arange(first, first + rows), max(streams, 1))
    columns = {"a": a, "b": b, "y": a + a * b + 2 * np.sin(hours * np.pi / 12 + stream) + 0.1 * noise}
    if streams:
        columns |= {"meter": stream, "time": (hours * 3_600_000 + 1_767_225_600_000).astype("datetime64[ms]")}
    return pl.DataFrame(columns)


def ask(http, method, route="", **request):
    response = http.request(method, MODEL + route, **request)
    assert response.is_success, f"{method} {route}: {response.status_code} {response.text}"
    return response.json()


def upload(http, frame):
    return ask(http, "POST", "/learn", content=frame.write_csv(), headers=CSV)


def predict(http, rows):
    return ask(http, "POST", "/predict", json={"rows": rows})


def next_swap(network, number):
    """Adds a subnet, and from the third on removes the oldest that was added."""
    manual = [subnet for subnet in network["subnets"] if subnet["origin"] == "manual"]
    oldest = [subnet["id"] for subnet in sorted(manual, key=lambda subnet: subnet["since"])[:-1]]
    return {"add": [SPECS[number % len(SPECS)]], "remove": oldest, "if_version": network["version"]}


def timed_start(start, **options):
    """A server, and the seconds until it was ready."""
    began = time.perf_counter()
    server = start(**options)
    wall, cpu = time.perf_counter() - began, cpu_seconds(server)
    return server, {"wall": round(wall, 2), "CPU": round(cpu, 2)}


def restart(start, server, **options):
    server.kill()
    return timed_start(start, data=server.data, **options)


@contextmanager
def meanwhile(server, *jobs):
    """Calls each job over and over, with a connection and a thread of its own."""
    done = threading.Event()

    def repeat(job):
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as http:
            while not done.is_set():
                job(http)

    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(repeat, job) for job in jobs]
        try:
            yield
        finally:
            done.set()
    for each in running:
        each.result()


class Script:
    """A seeded series of writes. One whose reply was lost can be repeated, with the same result."""

    def __init__(self, seed):
        self.seed = seed
        self.results = []
        self.kind = None
        self._rows = 0
        # The position of each prediction that awaits its label, and the row that brings it.
        self._awaited = []
        self._swap = None
        # The batches of the uploads that could be forgotten, and the last label that came late.
        self._uploads, self._labelled = [], None

    def step(self, http):
        number = len(self.results)
        self._awaited = [each for each in self._awaited if self._rows - each[0] <= DEFAULT_LABEL_WINDOW]
        kinds = {"upload": 1, "swap": 2, "learn": 8, "predict": 4, "label": 4 * bool(self._awaited)}
        kinds |= {"forget": len(self._uploads) > 1, "replace": bool(self._labelled), "configure": 0.5}
        draw = random.Random(f"{self.seed} {number}")
        self.kind = draw.choices(list(kinds), list(kinds.values()))[0] if number else "upload"
        rows = table(self.seed + number, draw.randrange(500, 9000) if self.kind == "upload" else 1)
        self.results.append(getattr(self, f"_{self.kind}_step")(http, rows, f"step-{number}"))

    def _upload_step(self, http, rows, key):
        reply = ask(http, "POST", "/learn", content=rows.write_csv(), headers=CSV | {"Idempotency-Key": key})
        self._rows += len(rows)
        self._uploads += [reply["batch"]] * (len(rows) > 1)
        # A repeat is not read again, so its reply does not say what was inferred about the file.
        # Repeats without a key use up batch numbers.
        return reply | {"inferred": None, "batch": None}

    _learn_step = _upload_step

    def _predict_step(self, http, rows, key):
        reply = predict(http, [rows.row(0, named=True) | {"_id": key}])
        self._awaited.append((self._rows, {"_id": key, "y": rows["y"][0]}))
        self._rows += 1
        return reply["predictions"]

    def _label_step(self, http, rows, key):
        reply = ask(http, "POST", "/learn", json={"rows": [self._awaited[-1][1]]})
        self._labelled = self._awaited.pop()[1]
        return reply["learned"] + reply["duplicates"]

    def _forget_step(self, http, rows, key):
        version = ask(http, "POST", "/forget", json={"batches": self._uploads[:1]})["version"]
        del self._uploads[0]
        return version

    def _replace_step(self, http, rows, key):
        query, headers = {"on_conflict": "replace", "wait": True}, {"Idempotency-Key": key}
        reply = ask(http, "POST", "/learn", json=[self._labelled | {"y": rows["y"][0]}], params=query, headers=headers)
        return reply["replaced"], reply["version"]

    def _configure_step(self, http, rows, key):
        return ask(http, "PATCH", json={"missing": [key]}) | _ANY_BATCH

    def _swap_step(self, http, rows, key):
        network = ask(http, "GET", "/network")
        self._swap = self._swap or next_swap(network, network["version"])
        if network["version"] == self._swap["if_version"]:
            network = ask(http, "POST", "/swap", json=self._swap)
        self._swap = None
        return network


def final_state(http):
    events = ask(http, "GET", "/events", params={"limit": 10_000})["events"]
    return {
        "status": ask(http, "GET") | _ANY_BATCH,
        "prediction": predict(http, [PROBE]),
        "rows": http.get(f"{MODEL}/rows").text,
        "events": [event | {"time": None} for event in events],
        "versions": [version | {"time": None} for version in ask(http, "GET", "/versions")["versions"]],
    }


def kills(start, size=200, seed=0):
    """SIGKILL at random moments. Every reply, and the final state, must equal those of an undisturbed run."""
    draw, script, struck = random.Random(seed), Script(seed), Counter()
    server = start()
    ask(server.http, "PUT", json={"target": "y"})
    for _ in range(size):
        for _ in range(draw.randrange(2, 8)):
            script.step(server.http)
        # A shutdown begins a checkpoint, so that some kills land in one.
        moment = draw.uniform(0, 0.15)
        signals = [threading.Timer(moment + 0.11, server.process.kill)]
        signals += [threading.Timer(moment, server.process.terminate)] * (draw.random() < 0.25)
        for each in signals:
            each.start()
        with suppress(httpx.TransportError):
            while True:
                script.step(server.http)
        signals[0].join()
        struck[script.kind if len(signals) == 1 else "shutdown"] += 1
        server, _ = restart(start, server)
    script.step(server.http)

    calm, undisturbed = start(), Script(seed)
    ask(calm.http, "PUT", json={"target": "y"})
    for number, result in enumerate(script.results):
        undisturbed.step(calm.http)
        assert undisturbed.results[-1] == result, f"step {number}, a {undisturbed.kind}, differs"
    state = final_state(server.http)
    assert state == final_state(calm.http)
    return {
        "kills during": dict(struck),
        "writes": len(script.results),
        "rows": state["status"]["rows_learned"],
        "events": len(state["events"]),
    }


def swaps(start, size=1000):
    """Swaps under predictions and learning: no request fails, and no answer mixes two networks."""
    server, tally, firsts = start(), Counter(), count(2000)
    ask(server.http, "PUT", json={"target": "y"})
    upload(server.http, table(0, 2000))

    def reader(rows):
        def read(http):
            reply = predict(http, [PROBE] * rows)
            assert reply["predictions"] == reply["predictions"][:1] * rows, "an answer mixes networks"
            assert reply["version"] >= tally[f"version {rows}"], "a version went back"
            tally[f"version {rows}"] = reply["version"]
            tally[f"predictions of {rows}"] += 1

        return read

    def learn(http):
        tally["rows"] += upload(http, table(next(firsts), 20))["learned"]

    memory, began = [], time.perf_counter()
    with meanwhile(server, reader(1), reader(600), learn):
        for number in range(size):
            swap = next_swap(ask(server.http, "GET", "/network"), number) | {"if_version": None}
            ask(server.http, "POST", "/swap", json=swap)
            if (number + 1) % max(size // 5, 1) == 0:
                memory.append(megabytes(server))
    assert ask(server.http, "GET")["rows_learned"] == 2000 + tally["rows"]
    history = ask(server.http, "GET", "/versions")["versions"]
    assert sum(version["cause"] == "manual" for version in history) == size
    return {
        "swaps a second": round(size / (time.perf_counter() - began), 1),
        "predict requests": tally["predictions of 1"] + tally["predictions of 600"],
        "rows learned meanwhile": tally["rows"],
        "MB after each fifth": memory,
    }


def endurance(start, size=5_000_000, batch=10_000):
    """After each fifth of the rows: CPU time a row, memory, disk, and recovery from a kill."""
    server, fifths = start(), []
    ask(server.http, "PUT", json={"target": "y"})
    for fifth in range(5):
        before = cpu_seconds(server)
        for first in range(fifth * size // 5, (fifth + 1) * size // 5, batch):
            upload(server.http, table(first, batch))
        figures = {
            "CPU us a row": round((cpu_seconds(server) - before) / (size // 5) * 1e6, 2),
            "memory MB": megabytes(server),
            "disk MB": round(sum(file.stat().st_size for file in server.data.iterdir()) / 1e6),
        }
        fifths.append(figures | {"ready s": recovery_seconds(start, server)})
    assert ask(server.http, "GET")["rows_learned"] == size
    return fifths


def recovery_seconds(start, server):
    """How long a start from the store takes as it is now, measured on a copy."""
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(server.data / "livegraft.db")) as store:
            store.execute("VACUUM INTO ?", (f"{folder}/livegraft.db",))
        copy, seconds = timed_start(start, data=folder)
        assert predict(copy.http, [PROBE]) == predict(server.http, [PROBE])
        copy.kill()
    return seconds


def footprint(start, file, **settings):
    """Memory of the server and one worker while it searches a file, and the time of a warm start."""
    server = start(evolvers=1)
    ask(server.http, "PUT", json=settings)
    ask(server.http, "POST", "/learn", content=file.read_bytes(), headers=CSV)
    peak, deadline = megabytes(server), time.monotonic() + 120
    while (status := ask(server.http, "GET"))["evolver"]["state"] != "idle" and time.monotonic() < deadline:
        peak = max(peak, megabytes(server))
        time.sleep(0.05)
    seconds = restart(start, server, evolvers=1)[1]
    return {"peak MB": peak, "version": status["version"], **status["evolver"], "ready s": seconds}


@contextmanager
def servers():
    """Gives a function that starts one. They are ended with the block, or when this process is."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:

        def start(**serve_options):
            server = launch(Path(stack.enter_context(tempfile.TemporaryDirectory())), **serve_options)
            stack.callback(server.kill)
            return server

        yield start


def trial_parser(description, *trials):
    """A command line that names one of the trials. Options that are left out keep the trial's defaults."""
    parser = argparse.ArgumentParser(description=description, argument_default=argparse.SUPPRESS)
    by_name = {trial.__name__: trial for trial in trials}
    parser.add_argument("trial", choices=by_name)
    parser.add_argument("--size", type=int)
    parser.set_defaults(trials=by_name)
    return parser


def run_trial(parser):
    options = {key: value for key, value in vars(parser.parse_args()).items() if value is not None}
    trial = options.pop("trials")[options.pop("trial")]
    with servers() as start:
        print(json.dumps(trial(start, **options), indent=2))


def main():
    parser = trial_parser(__doc__, kills, swaps, endurance, footprint)
    parser.add_argument("file", nargs="?", type=Path, default=None)
    parser.add_argument("--target")
    parser.add_argument("--time")
    run_trial(parser)


if __name__ == "__main__":
    main()
