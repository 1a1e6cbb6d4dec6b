"""Simulated streams with a spell of bad data, beside a twin that got the clean rows. The search is on.

    python -m benchmarks.recovery [--seeds 0 1 2] [--faults stuck-label ...]

A figure is the error over the twin's, on the 500 rows that begin so many rows after the fault has ended.
"""

import argparse

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.streams import Stream, answers_of, as_history
from livegraft.learner.backtest import backtest

START, LONGEST, JUDGED, AFTER = 2000, 3000, 500, (500, 2000)


def simulated(rows, seed):
    """An hourly label with a level, a day, memory, a product of two inputs, and a category."""
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, rows))
    kinds = random.integers(5, size=rows)
    driven = 2 * a - b + a * b + kinds / 2 + 2 * np.sin(np.arange(rows) * 2 * np.pi / 24) + 0.5 * noise
    labels = random.choice([0, 30]) + 2 * pd.Series(driven).ewm(alpha=0.5, adjust=False).mean()
    times = pd.date_range("2024-01-01", periods=rows, freq="h")
    return pd.DataFrame({"time": times, "a": 20 + 3 * a, "b": b, "kind": np.array(list("vwxyz"))[kinds], "y": labels})


def _changed(columns, change):
    def fault(spell, random):
        return spell.assign(**{column: change(spell[column], random) for column in columns})

    return fault


def _spiked(values, random):
    return values + (random.random(len(values)) < 0.02) * 10 ** random.uniform(1.5, 4, len(values))


# Each turns the rows of a spell into those that arrive, with their index kept.
FAULTS = {
    "zero-label": _changed("y", lambda values, random: 0.0),
    "stuck-label": _changed("y", lambda values, random: values.iloc[0]),
    "stuck-input": _changed("a", lambda values, random: values.iloc[0]),
    "stuck-row": _changed(["a", "b", "kind", "y"], lambda values, random: values.iloc[0]),
    "error-code": _changed("a", lambda values, random: -9999.0),
    "large-label": _changed("y", lambda values, random: values * 1000),
    "small-label": _changed("y", lambda values, random: values / 1000),
    "large-input": _changed("b", lambda values, random: values * 1000),
    "small-input": _changed("a", lambda values, random: values / 1000),
    "spikes": _changed("ay", _spiked),
    "outage": lambda spell, random: spell.iloc[:0],
    "backfill": lambda spell, random: pd.concat([spell.iloc[len(spell) // 2 :], spell.iloc[: len(spell) // 2]]),
}


def misses(rows, seed):
    stream = Stream("simulated", rows.reset_index(drop=True), time_column="time")
    return pd.Series(answers_of(stream, backtest(*as_history(stream, seed=seed))) - stream.truth, rows.index)


def spoiled(clean, faults, end, random):
    """The last fault ends at `end`, and each of the others a little before the next begins."""
    rows = clean
    for fault in reversed(faults):
        start = end - int(np.exp(random.uniform(np.log(20), np.log(LONGEST / len(faults) - 100))))
        before, spell, after = rows[rows.index < start], clean.iloc[start:end], rows[rows.index >= end]
        rows, end = pd.concat([before, FAULTS[fault](spell, random), after]), start - 100
    return rows


def measure(mixes, seed):
    """For each mix of faults, the figure at each of AFTER."""
    end = START + LONGEST
    clean = simulated(end + max(AFTER) + JUDGED, seed)
    twin = misses(clean, seed)
    for faults in mixes:
        ours = misses(spoiled(clean, faults, end, np.random.default_rng([seed, *"".join(faults).encode()])), seed)
        judged = [np.arange(end + after, end + after + JUDGED) for after in AFTER]
        yield [float(np.linalg.norm(ours[rows]) / np.linalg.norm(twin[rows])) for rows in judged]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--faults", nargs="+", default=list(FAULTS), help="join several with +")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for seed in arguments.seeds:
            mixes = [name.split("+") for name in arguments.faults]
            for name, figures in zip(arguments.faults, measure(mixes, seed), strict=True):
                print(f"seed {seed}, {name}:", *(f"{figure:.3f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
