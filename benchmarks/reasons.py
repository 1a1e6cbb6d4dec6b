"""Whether reasons find the true drivers of simulated labels, and how long an explained prediction takes.

    python -m benchmarks.reasons [DATA_FOLDER --streams bike_hour adult]

Each simulation has 4,000 rows, with four drivers among ten columns, and is searched until idle. `noise` is the other
columns' share of the importance, and `in reasons` their share of the absolute effects in 200 new rows.
With a folder, it also times models of its streams. Times are medians, in the learner's own process.
"""

import argparse
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import pandas as pd

from benchmarks.streams import suite
from livegraft import Learner

ROWS, NEW_ROWS = 4000, 200
DRIVERS, NOISE = ["a", "b", "c", "shop"], [f"noise{index}" for index in range(6)]


def simulated(kind, seed):
    random, count = np.random.default_rng(seed), ROWS + NEW_ROWS
    rows = pd.DataFrame(random.normal(size=(count, 9)), columns=["a", "b", "c", *NOISE])
    rows["shop"] = random.choice(["north", "south", "east"], count)
    a, b, c, is_east = rows["a"], rows["b"], rows["c"], rows["shop"] == "east"
    signal, noise = 3 * a + 2 * np.abs(b) + 1.5 * a * c + 2 * is_east, random.normal(0, 0.5, count)
    if kind == "series":
        return rows.assign(y=(signal + noise).ewm(alpha=0.5, adjust=False).mean())
    return rows.assign(y=signal + noise if kind == "numbers" else signal + random.logistic(size=count) > 2)


def milliseconds(learner, rows):
    """Of CPU time for the first explained prediction after a swap, and of wall time for the later ones."""
    began, times = process_time(), []
    learner.predict(rows[0], explain=True)
    first = process_time() - began
    for row in rows:
        began = perf_counter()
        learner.predict(row, explain=True)
        times.append(perf_counter() - began)
    return f"first {1e3 * first:5.0f} ms, then {1e3 * np.median(times):5.2f} ms"


def measure(kind, seed):
    rows, learner = simulated(kind, seed), Learner(target="y", ordered=kind == "series", seed=seed, progress=False)
    learner.learn(rows[:ROWS])
    learner.search()
    new = rows[ROWS:].drop(columns="y")
    took = milliseconds(learner, new.to_dict("records"))
    shares = {entry["column"]: entry["importance"] for entry in learner.importance()}
    are_first = set([name for name in shares if name != "y"][: len(DRIVERS)]) == set(DRIVERS)
    effects = learner.predict(new, explain=True).filter(like="why:").abs().sum()
    noise, in_reasons = sum(shares.get(name, 0) for name in NOISE), effects.filter(like="noise").sum() / effects.sum()
    return f"drivers first: {are_first}, noise {noise:.2%}, in reasons {in_reasons:.2%}; {took}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--streams", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--seeds", nargs="*", type=int, default=range(5), metavar="SEED")
    arguments = parser.parse_args()
    for kind in "numbers", "classes", "series":
        for seed in arguments.seeds:
            print(f"{kind:16}{seed}", measure(kind, seed), flush=True)
    for stream in suite(arguments.folder, arguments.streams) if arguments.folder else ():
        settings = {"task": stream.task, "time": stream.time_column, "stream": stream.stream_column}
        learner = Learner(target=stream.target, progress=False, **settings)
        learner.learn(stream.rows[:-1])
        learner.search()
        last = stream.rows[-1:].drop(columns=stream.target).to_dict("records")
        print(f"{stream.name:16}{len(last[0]):4} columns,", milliseconds(learner, last * NEW_ROWS), flush=True)


if __name__ == "__main__":
    main()
