"""Evolved swaps on shuffled labels, where there is nothing to find.

    python -m benchmarks.invention DATA_FOLDER

Each stream is 10,000 rows of a real one, with its labels in random order. `backtest` is the schedule of the
command. `service` is that of a server that is left running: the rows come in parts, and after each the
search goes on until it is idle. Without a folder the streams are generated, some with heavy tails.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.streams import Stream, as_history, suite
from livegraft.learner.backtest import backtest, search_once
from livegraft.learner.model import Model

ROWS, STREAMS = 10_000, 10

# For each: the task, and how its labels are drawn.
NOISES = {
    "normal": ("regression", lambda random, rows: random.normal(size=rows)),
    "student-2": ("regression", lambda random, rows: random.standard_t(2, rows)),
    "cauchy": ("regression", lambda random, rows: random.standard_cauchy(rows)),
    "lognormal": ("regression", lambda random, rows: random.lognormal(0, 1.5, rows)),
    "counts": ("regression", lambda random, rows: random.poisson(0.3, rows)),
    "mostly-zero": ("regression", lambda random, rows: random.pareto(2, rows) * (random.random(rows) < 0.05)),
    "coin": ("classification", lambda random, rows: random.integers(2, size=rows)),
    "rare": ("classification", lambda random, rows: (random.random(rows) < 0.02).astype(int)),
    "three": ("classification", lambda random, rows: random.choice(3, rows, p=[0.7, 0.2, 0.1])),
    "ten": ("classification", lambda random, rows: random.integers(10, size=rows)),
}


def generated(name, seed, rows=ROWS):
    task, draw = NOISES[name]
    random = np.random.default_rng([seed, *name.encode()])
    columns = {
        "time": pd.date_range("2024-01-01", periods=rows, freq="h"),
        "normal": random.normal(size=rows),
        "skewed": random.lognormal(size=rows),
        "walk": random.normal(size=rows).cumsum(),
        "flag": random.integers(2, size=rows),
        "group": random.choice(list("abcdefgh"), rows),
    }
    return Stream(name, pd.DataFrame({**columns, "y": draw(random, rows)}), task=task, time_column="time")


def shuffled(folder, seed):
    long_enough = [stream for stream in suite(folder) if len(stream.rows) >= ROWS and stream.is_headline]
    for stream in long_enough[:STREAMS]:
        rows = stream.rows.head(ROWS).copy()
        rows[stream.target] = np.random.default_rng(seed).permutation(rows[stream.target])
        yield replace(stream, rows=rows)


def left_running(history, settings, part):
    """The model's events, and how many rounds it ran."""
    model = Model(settings)
    for start in range(0, len(history), part):
        model.learn(history.slice(start, start + part))
        while model.search_due:
            search_once(model)
    return model.take_events(), model.search.rounds


def evolved_swaps(events):
    return sum(event.get("cause") == "evolved" for event in events)


def measure(stream, seed, part):
    history, settings = as_history(stream, seed=seed)
    events, rounds = left_running(history, settings, part)
    return {
        "backtest": evolved_swaps(backtest(history, settings).events),
        "service": evolved_swaps(events),
        "rounds": rounds,
        "drifts": sum(event["type"] == "drift" for event in events),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", help="holds manifest.json and the streams' files")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--part", type=int, default=500, help="how many rows come at a time")
    arguments = parser.parse_args()
    runs = {}
    with threadpool_limits(1):
        for seed in arguments.seeds:
            made = (generated(name, seed) for name in NOISES)
            for stream in shuffled(arguments.folder, seed) if arguments.folder else made:
                runs[stream.name, seed] = measure(stream, seed, arguments.part)
    table = pd.DataFrame.from_dict(runs, orient="index")
    print(table.to_string(), table.sum().to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
