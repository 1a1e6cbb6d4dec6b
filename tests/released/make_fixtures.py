"""Writes fixtures of a release's stores and exports from simulated data, with the `livegraft` on PATH.

    python tests/released/make_fixtures.py tests/released/VERSION

Run it once for a release, with that release installed. The search is timed, so no two runs give the same files.
It speaks only HTTP to the server, and reads the killed store only to check what its journal holds.
"""

import json
import lzma
import math
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from itertools import count, islice
from pathlib import Path

import httpx
import msgspec

# The first start compiles the kernels.
START_SECONDS = 600
SEARCH_SECONDS = 25
NEXT_ROWS = 200
COUNTS = ("version", "rows_learned", "pending", "streams")
# The log keeps 65,536 rows, or as far back as the newest 4,096 labels. Rows without labels compress best.
LONG_EARLY, LONG_UNLABELLED, LONG_LATE = 600, 80_000, 4_400


@contextmanager
def serving(data, command="livegraft", evolvers=0, kill=False):
    """Gives a client of a server on that folder, which is then shut down or killed."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("LIVEGRAFT_")}
    arguments = [command, "serve", "--port", "0", "--data", str(data), "--evolvers", str(evolvers)]
    log_file = data.with_suffix(".log")
    with log_file.open("w") as log:
        process = subprocess.Popen(arguments, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not (ready := re.search(r"serving on (http\S+)\s", log_file.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log_file.read_text()
            time.sleep(0.02)
        with httpx.Client(base_url=f"{ready[1]}/v1/models/", timeout=120, trust_env=False) as http:
            yield http
        if not kill:
            process.terminate()
            process.wait(60)
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in log_file.read_text(), log_file.read_text()


def call(http, method, path, **options):
    reply = http.request(method, path, **options)
    assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
    return reply.json()


def learn(http, name, rows):
    return call(http, "POST", f"{name}/learn", json={"rows": rows})


def send_keyed(http, name, request):
    headers = {"Idempotency-Key": request["key"], "Content-Type": "application/json"}
    return call(http, "POST", f"{name}/learn", params=request["query"], content=request["body"], headers=headers)


def events_of(http, name):
    events = []
    while page := call(http, "GET", f"{name}/events", params={"after": events[-1]["id"] if events else 0})["events"]:
        events += page
    return events


def without(row, column):
    return {key: value for key, value in row.items() if key != column}


def prequential_loss(http, name, target, rows):
    """Predicts each row and then learns it. Gives the RMSE of a number, or the log loss of classes."""
    total = 0.0
    for row in rows:
        (answer,) = call(http, "POST", f"{name}/predict", json={"rows": [without(row, target)]})["predictions"]
        if is_class := "probabilities" in answer:
            total -= math.log(max(answer["probabilities"].get(row[target], 0.0), 1e-12))
        else:
            total += (answer["value"] - row[target]) ** 2
        learn(http, name, [row])
    return total / len(rows) if is_class else math.sqrt(total / len(rows))


def _hour(step):
    return (datetime(2025, 1, 6) + timedelta(hours=step)).isoformat()


def _number(rng):
    for step in count():
        weather, price = rng.choice(["sun", "cloud", "rain"]), rng.randint(4, 16) / 2
        slope, rush = {"sun": 6, "cloud": 0, "rain": -4}[weather], 25 * (step % 24 in (8, 9, 17))
        sold = round(60 + slope * (price - 5) + rush + rng.gauss(0, 2))
        yield {"at": _hour(step), "weather": weather, "price": price, "sold": sold}


def _classes(rng):
    while True:
        a, b, channel = rng.randint(-9, 9), rng.randint(-9, 9), rng.choice(["web", "shop", "phone"])
        verdict = "review" if channel == "phone" and a > 2 else "accept" if a * b > 0 else "refuse"
        if rng.random() < 0.05:
            verdict = rng.choice(["review", "accept", "refuse"])
        yield {"a": a, "b": b, "channel": channel, "verdict": verdict}


def _fleet(rng):
    for step in count():
        for meter in range(4):
            load = (meter + 1) * (20 + 8 * math.sin(2 * math.pi * (step + 3 * meter) / 24) + rng.gauss(0, 1))
            yield {"at": _hour(step), "meter": f"m{meter}", "load": round(load)}


def _young(rng):
    while True:
        size = rng.randint(1, 20)
        yield {"size": size, "cost": round(5 + 3 * size + rng.gauss(0, 2), 1)}


def _long(rng):
    """Items 4 to 19 occur only in rows that the log has dropped, and again in the rows after the fixture."""
    worth = [rng.randint(10, 90) for _ in range(20)]
    unlabelled = range(LONG_EARLY, LONG_EARLY + LONG_UNLABELLED)
    for step in count():
        item = step % 4 if LONG_EARLY <= step < HISTORY["long"] + 40 else rng.randrange(20)
        yield {"item": f"i{item}", "worth": None if step in unlabelled else worth[item] + rng.choice([-2, 2])}


SOURCES = {"number": _number, "classes": _classes, "fleet": _fleet, "young": _young, "long": _long}
HISTORY = {"number": 700, "classes": 700, "fleet": 800, "young": 2, "long": LONG_EARLY + LONG_UNLABELLED + LONG_LATE}
SETTINGS = {
    "number": {"target": "sold", "time": "at", "columns": {"weather": "category"}, "seed": 1},
    "classes": {"target": "verdict", "task": "classification", "ordered": False, "seed": 2},
    "fleet": {"target": "load", "time": "at", "stream": "meter", "label_window": 5000, "seed": 3},
    "young": {"target": "cost", "task": "regression"},
    "long": {"target": "worth", "task": "regression", "ordered": False},
}
SEARCHED = ("number", "classes", "fleet")
SWAPS = {
    "number": 'x["price"] ema[0.25]',
    "classes": 'x["a"] hinge[1.5]',
    "fleet": "y[1] ema[0.25]",
    "long": 'is["item","i1"]',
}


def _keyed(http, name, key, rows, **query):
    request = {"key": key, "query": query, "body": json.dumps({"rows": rows})}
    return request | {"reply": send_keyed(http, name, request)}


def _teach_history(http, rows):
    """Gives the receipts of each model."""
    receipts = {}
    for name, settings in SETTINGS.items():
        call(http, "PUT", name, json=settings)
        history = rows[name][: HISTORY[name]]
        if name == "long":
            call(http, "PATCH", name, json={"frozen": True})
            learn(http, name, history[:300])
            call(http, "POST", f"{name}/swap", json={"add": ['key["item"] drawers[1,100]']})
            history = history[300:]
        if history[:-2]:
            learn(http, name, history[:-2])
        receipts[name] = [_keyed(http, name, f"{name}-history", history[-2:])]

    def evolved(name):
        return any(event.get("cause") == "evolved" for event in events_of(http, name))

    began = time.monotonic()
    while time.monotonic() - began < SEARCH_SECONDS or not all(map(evolved, SEARCHED)):
        assert time.monotonic() - began < 5 * SEARCH_SECONDS, "a model did not evolve"
        if all(evolved(name) and call(http, "GET", name)["evolver"]["state"] == "idle" for name in SEARCHED):
            break
        time.sleep(0.5)
    oldest = call(http, "GET", "long/recent", params={"limit": 10_000})["rows"][0]["row"]
    assert oldest > LONG_EARLY, "the log still holds the early rows"
    return receipts


def _write_tail(http, name, rows):
    """The last writes, which a killed store has only in its journal."""
    target, rows = SETTINGS[name]["target"], iter(rows[HISTORY[name] :])
    receipts, entries = [], []
    if name != "young":
        good = list(islice(rows, 8))
        receipts.append(_keyed(http, name, f"{name}-tail", good))
        entries.append("Learn")
    served = [row | {"_id": f"{name}-{n}"} for n, row in enumerate(islice(rows, 3 if name == "young" else 8))]
    call(http, "POST", f"{name}/predict", json={"rows": [without(row, target) for row in served]})
    labels = [{"_id": row["_id"], target: row[target]} for row in served]
    late = len(labels) // 2
    receipts.append(_keyed(http, name, f"{name}-late", labels[:late]))
    entries += ["Predict", "Learn"]
    if name in SWAPS:
        call(http, "POST", f"{name}/swap", json={"add": [SWAPS[name]]})
        good = list(islice(rows, 24))
        bad = [good[-1] | {"price": "dear"}] if name == "number" else []
        receipts.append(_keyed(http, name, f"{name}-skip", good + bad, on_error="skip"))
        entries += ["BeginSwap", "CommitSwap", "Learn"]
    if name == "fleet":
        call(http, "PATCH", name, json={"effort": 2})
        entries.append("Configure")
    return {"receipts": receipts, "awaited": labels[late:], "next_rows": list(islice(rows, NEXT_ROWS))}, entries


def _journal_after_checkpoint(data, name):
    """The kinds of the entries that a start must replay. Give it a copy: SQLite folds in its log on closing."""
    query = """
        SELECT data FROM records JOIN models ON key = model WHERE name = ? AND kind = 'journal' AND position >=
        (SELECT ifnull(max(position), 0) FROM records WHERE model = key AND kind = 'checkpoint') ORDER BY position
    """
    with closing(sqlite3.connect(data / "livegraft.db")) as connection:
        groups = [msgspec.msgpack.decode(group) for (group,) in connection.execute(query, (name,))]
    return [msgspec.msgpack.decode(entry)[0] for group in groups for entry in group]


def _observe(http, name, written):
    """What the release reports on opening a fixture, and how it goes on from there."""
    status = call(http, "GET", name)
    observed = {
        "settings": {key: status[key] for key in status if key not in (*COUNTS, "metrics", "evolver")},
        "counts": {key: status[key] for key in COUNTS},
        "metrics": status["metrics"],
        "evolver": status["evolver"],
        "versions": call(http, "GET", f"{name}/versions")["versions"],
        "events": events_of(http, name),
        "subnets": call(http, "GET", f"{name}/network")["subnets"],
    }
    for receipt in written["receipts"]:
        assert send_keyed(http, name, receipt) == receipt["reply"]
    assert learn(http, name, written["awaited"])["learned"] == len(written["awaited"])
    return observed | written | {"loss": prequential_loss(http, name, status["target"], written["next_rows"])}


def _archive(folder, path):
    with tarfile.open(path, "w:xz", preset=9) as archive:
        for file in sorted(folder.iterdir()):
            member = tarfile.TarInfo(file.name)
            member.size = file.stat().st_size
            with file.open("rb") as content:
                archive.addfile(member, content)


def make(out, work):
    rows = {
        name: list(islice(source(random.Random(name)), HISTORY[name] + 40 + NEXT_ROWS))
        for name, source in SOURCES.items()
    }
    with serving(work / "history", evolvers=2) as http:
        receipts = _teach_history(http, rows)
    (work / "exports").mkdir()
    expected = {}
    for store in ("killed", "stopped"):
        data, written, entries = shutil.copytree(work / "history", work / store), {}, {}
        with serving(data, kill=store == "killed") as http:
            for name in SETTINGS:
                written[name], entries[name] = _write_tail(http, name, rows[name])
                written[name]["receipts"] += receipts[name]
                if store == "stopped":
                    (work / "exports" / f"{name}.livegraft").write_bytes(http.get(f"{name}/export").content)
        _archive(data, out / f"{store}.tar.xz")
        copy = shutil.copytree(data, work / f"{store}-copy")
        for name in SETTINGS:
            found = _journal_after_checkpoint(copy, name)
            assert found == (entries[name] if store == "killed" else []), (store, name, found)
        with serving(data) as http:
            expected[store] = {name: _observe(http, name, written[name]) for name in SETTINGS}
    _archive(work / "exports", out / "exports.tar.xz")
    with serving(work / "imported") as http:
        expected["exports"] = {}
        for name in SETTINGS:
            call(http, "PUT", f"{name}/import", content=(work / "exports" / f"{name}.livegraft").read_bytes())
            expected["exports"][name] = _observe(http, name, written[name] | {"receipts": []})
    (out / "expected.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        make(destination, Path(scratch))
