"""What the history costs, and what a relearning does. Each trial drives a real server on loopback.

python -m benchmarks.history relearning|size|twins [--size N]
"""

import io
import json
import sqlite3
import time
from contextlib import closing
from itertools import count

import numpy as np
import polars as pl

from benchmarks.reliability import ask, meanwhile, predict, run_trial, trial_parser
from benchmarks.usage import cpu_seconds, megabytes

PARQUET = {"Content-Type": "application/vnd.apache.parquet"}
SETTINGS = {"target": "sold", "time": "time", "stream": "shop"}
SHOPS, BATCH = 50, 100_000


def sales(first, rows):
    """Hourly rows of a few shops, with the kinds of column that tables have. The same arguments give the same rows."""
    draw = np.random.default_rng(first)
    hours, shop = np.divmod(np.arange(first, first + rows), SHOPS)
    price, weather = draw.integers(199, 999, rows) / 100, draw.integers(4, size=rows)
    temperature, offer = draw.normal(12, 6, rows).round(1), draw.random(rows) < 0.2
    mean = 60 + 15 * np.sin(hours * np.pi / 12) - 4 * price * offer + (weather == 0) * temperature + 8 * (price < 4)
    columns = {
        "time": (hours * 3_600_000 + 1_577_836_800_000).astype("datetime64[ms]"),
        "shop": pl.Series([f"shop {number}" for number in range(SHOPS)]).gather(shop),
        "weather": pl.Series(["sun", "cloud", "rain", "snow"]).gather(weather),
    }
    numbers = {"price": price, "temperature": temperature, "offer": offer, "sold": draw.normal(mean, 3).round()}
    return pl.DataFrame(columns | numbers)


def as_parquet(frame):
    out = io.BytesIO()
    frame.write_parquet(out)
    return out.getvalue()


def upload(http, frame, **query):
    return ask(http, "POST", "/learn", content=as_parquet(frame), headers=PARQUET, params=query)


def as_json(frame):
    return json.loads(frame.write_json())


def measured(server, work):
    wall, cpu = time.perf_counter(), cpu_seconds(server)
    work()
    return {"wall": round(time.perf_counter() - wall, 2), "CPU": round(cpu_seconds(server) - cpu, 2)}


def relearning(start, size=1_000_000):
    """An upload, a relearning alone, one under requests, and a thousand corrections sent one by one."""
    server = start()
    http, files = server.http, [as_parquet(sales(first, BATCH)) for first in range(0, size, BATCH)]
    http.timeout = 600
    ask(http, "PUT", json=SETTINGS)
    figures = {
        "upload s": measured(server, lambda: [ask(http, "POST", "/learn", content=f, headers=PARQUET) for f in files]),
        "relearning s": measured(server, lambda: ask(http, "POST", "/forget", json={"to": "2020-01-01 05:00"})),
    }
    waits, firsts, before = [], count(size, 10), ask(http, "GET")["rows_learned"]

    def read(http):
        began = time.perf_counter()
        predict(http, [{"shop": "shop 1"}])
        waits.append(time.perf_counter() - began)
        time.sleep(0.01)

    def write(http):
        ask(http, "POST", "/learn", json={"rows": as_json(sales(next(firsts), 10))})
        time.sleep(0.05)

    with meanwhile(server, read, write):
        ask(http, "PATCH", json={"columns": {"temperature": "ignore"}})
    written = next(firsts) - size
    assert ask(http, "GET")["rows_learned"] == before + written, "a write was lost"
    figures |= {"rows meanwhile": written, "prediction ms": (np.quantile(waits, [0.5, 1]) * 1e3).round(1).tolist()}

    def correct():
        for row in as_json(sales(BATCH, BATCH)[:: BATCH // 1000].with_columns(pl.col("sold") + 1)):
            assert ask(http, "POST", "/learn", json=[row], params={"on_conflict": "replace"})["replaced"] == 1
        while ask(http, "GET")["relearning"]:
            time.sleep(0.1)

    version = ask(http, "GET")["version"]
    figures["1,000 corrections s"] = measured(server, correct)
    return figures | {"their relearnings": ask(http, "GET")["version"] - version}


def size(start, size=5_000_000):
    """Memory, and the bytes of the history's parts, beside those of the same rows as one Parquet file."""
    server, frames = start(), [sales(first, BATCH) for first in range(0, size, BATCH)]
    ask(server.http, "PUT", json=SETTINGS)
    memory = []
    for frame in frames:
        upload(server.http, frame)
        memory.append(megabytes(server))
    server.stop()
    with closing(sqlite3.connect(server.data / "livegraft.db")) as store:
        (parts,) = store.execute("SELECT sum(length(data)) FROM parts").fetchone()
    sizes = {"history": parts, "Parquet": len(as_parquet(pl.concat(frames)))}
    sizes["store"] = sum(file.stat().st_size for file in server.data.iterdir())
    fifths = {"most memory in each fifth, MB": [int(each.max()) for each in np.array_split(memory, 5)]}
    return fifths | {f"{name} MB": round(size / 1e6, 1) for name, size in sizes.items()}


def twins(start, size=3):
    """With the search on, by seed: RMSE on 2,000 new rows after forgetting a bad batch, and in a twin without it."""
    server, found = start(evolvers=1), []
    http = server.http

    def search():
        while ask(http, "GET")["evolver"]["state"] != "idle":
            time.sleep(0.2)

    def loss(rows):
        ask(http, "PATCH", json={"frozen": True})
        errors = []
        for hour in rows.iter_slices(SHOPS):
            answers = predict(http, as_json(hour.drop("sold")))["predictions"]
            errors += [answer["value"] - sold for answer, sold in zip(answers, hour["sold"], strict=True)]
            ask(http, "POST", "/learn", json=as_json(hour))
        return round(float(np.sqrt(np.mean(np.square(errors)))), 3)

    for seed in range(size):
        good, later = sales(seed * BATCH, 8000).iter_slices(6000)
        wrong, losses = good[3000:4500].with_columns(pl.col("sold") * 3, pl.col("price") * 100), {}
        for name, batches in ("twin", [good]), ("forgotten", [good[:4500], wrong, good[4500:]]):
            http.delete("/v1/models/trial")
            ask(http, "PUT", json=SETTINGS | {"seed": seed})
            for batch in batches:
                upload(http, batch)
            search()
            ask(http, "POST", "/forget", json={"batches": [2]})
            search()
            losses[name] = loss(later)
        found.append(losses)
    return found


def main():
    run_trial(trial_parser(__doc__, relearning, size, twins))


if __name__ == "__main__":
    main()
