"""Many streams in one model. Each trial drives a real server on loopback.

python -m benchmarks.fleet swaps [--size STREAMS]
python -m benchmarks.fleet season|day_ahead [--size STREAMS] [--days SCORED]
"""

import time
from itertools import count

import numpy as np
import polars as pl

from benchmarks.reliability import ask, meanwhile, next_swap, predict, restart, run_trial, table, trial_parser, upload
from benchmarks.usage import peak_megabytes
from livegraft.service.samples import load


def swaps(start, size=10_000, hours=100):
    """Memory with many streams, and the longest that a request takes with and without swaps."""
    server, waits, firsts = start(), {"predict": [], "learn": []}, count(size * hours)
    ask(server.http, "PUT", json={"target": "y", "time": "time", "stream": "meter"})
    for hour in range(0, hours, 5):
        upload(server.http, table(hour * size, 5 * size, size))

    def timed(route):
        def request(http):
            first = next(firsts) if route == "learn" else size * (hours + 50) + len(waits[route]) % size
            body = table(first, 1, size).write_json()
            began = time.perf_counter()
            ask(http, "POST", f"/{route}", content=f'{{"rows":{body}}}')
            waits[route].append(time.perf_counter() - began)
            time.sleep(0.002)

        return request

    def longest(work):
        with meanwhile(server, *map(timed, waits)):
            time.sleep(0.5)
            for each in waits.values():
                each.clear()
            work()
        return {route: round(max(each) * 1e3, 1) for route, each in waits.items()}

    def swap():
        for number in range(20):
            ask(server.http, "POST", "/swap", json=next_swap(ask(server.http, "GET", "/network"), number))

    time.sleep(5)
    figures = {"longest ms, no swap": longest(lambda: time.sleep(3)), "longest ms, 20 swaps": longest(swap)}
    figures["longest ms, the 5 s after"] = longest(lambda: time.sleep(5))
    figures["peak MB"] = peak_megabytes(server)
    return figures | {"ready s after a kill": restart(start, server)[1]}


def season(start, size=10_000, days=1):
    """Meters that each have a daily shape, with labels on time. The search has four days to find it in."""
    return day_by_day(start, load(size, 4 + days)["load-history.csv"].drop("temp"), size, days)


def day_ahead(start, size=2000, days=1):
    """The job of docs/day-ahead-load.md, after three weeks of history."""
    tables = load(size, 20 + days)
    last = tables["load-tomorrow.csv"].join(tables["load-readings.csv"], on="_id", maintain_order="left")
    return day_by_day(start, pl.concat([tables["load-history.csv"], last.drop("_id")]), size, days, delay=24)


def day_by_day(start, rows, size, days, **settings):
    """Uploads all but the last days while the search runs. Each of those begins once the search rests."""
    server, day, answers = start(evolvers=1), 24 * size, []
    ask(server.http, "PUT", json={"target": "kwh", "time": "time", "stream": "meter", **settings})
    scored, truth = days * day, rows["kwh"].to_numpy()
    for part in rows[:-scored].iter_slices(100_000):
        upload(server.http, part)
    for part in rows[-scored:].with_columns(pl.col("time").cast(str)).iter_slices(day):
        ask(server.http, "PATCH", json={"frozen": False})
        while ask(server.http, "GET")["evolver"]["state"] != "idle":
            time.sleep(0.5)
        ask(server.http, "PATCH", json={"frozen": True})
        for hour in part.iter_slices(size):
            answers += predict(server.http, hour.drop("kwh").to_dicts())["predictions"]
            upload(server.http, hour)
    values, lowers, uppers = pl.DataFrame(answers)["value", "lower", "upper"].to_numpy().T
    lags = {"last hour": size, "yesterday": day, "last week": 7 * day}
    rivals = {name: truth[-scored - lag : -lag] for name, lag in lags.items() if scored + lag <= len(truth)}
    truth = truth[-scored:]
    return {
        "RMSE": {name: np.mean((each - truth) ** 2) ** 0.5 for name, each in {"ours": values, **rivals}.items()},
        "coverage": np.mean((lowers <= truth) & (truth <= uppers)),
        "subnets": [subnet["spec"][:100] for subnet in ask(server.http, "GET", "/network")["subnets"]],
        "peak MB": peak_megabytes(server),
    }


def main():
    parser = trial_parser(__doc__, swaps, season, day_ahead)
    parser.add_argument("--days", type=int)
    run_trial(parser)


if __name__ == "__main__":
    main()
