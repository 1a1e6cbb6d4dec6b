"""What follows an abrupt change of the generating rule, and the old rule's return.

    python -m benchmarks.adaptation --seeds 0 1 2

A stream follows one rule, then another, then the first again. Needs the `peers` extra.

excess   the squared error or log loss over the 2,000 rows after the first change, less the true rule's
peer     the lowest excess of any peer, with or without hand-made lags
stale    how many of the subnets evolved for the first rule are still live after those rows
found    the row by which the first rule's main subnets had come, ensembles aside
back     how many rows after the rule's return those very subnets were live again
drifts   for each drift event, the rows since the last change
"""

import argparse
import math
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.peers import FEATURES, PEERS, run_peer
from benchmarks.streams import FLOOR, Stream, answers_of, as_history
from livegraft.builder.subnet import Subnet
from livegraft.learner.backtest import backtest

REGIME, JUDGED = 4000, 2000
NOISE = 0.3
# A subnet is a main one if it has this share of the network's gain.
MAIN_SHARE = 0.1


def _past(values, steps):
    return np.append(np.zeros(steps), values[:-steps])


# For each: the task, and two rules over the columns a to f. For classes, a rule gives their log-odds.
CHANGES = {
    "products": ("regression", lambda x: 2 * x.a * x.b + x.c, lambda x: 2 * x.d * x.e - x.c),
    "slopes": ("regression", lambda x: x.a + 2 * x.b - x.c, lambda x: -x.a + x.c + 2 * x.d),
    "simpler": ("regression", lambda x: 2 * x.a * x.b + abs(x.c), lambda x: x.a - 2 * x.d),
    "thresholds": (
        "regression",
        lambda x: 3.0 * (x.a > 0.5) + 2 * abs(x.b),
        lambda x: 3.0 * (x.c > 0) * (x.d > 0) + np.maximum(x.e, x.f),
    ),
    "lags": (
        "regression",
        lambda x: 2 * _past(x.a, 3) + x.b * x.c,
        lambda x: 2 * _past(x.d, 1) * x.e + 3 * x.f.ewm(alpha=0.2).mean(),
    ),
    "waves": (
        "regression",
        lambda x: 2 * np.sin(2 * x.a) + x.b**2,
        lambda x: 2 * np.tanh(2 * x.c) * x.d + np.cos(2 * x.b),
    ),
    "planes": (
        "classification",
        lambda x: [0 * x.a, 4 * x.a + 3 * x.b],
        lambda x: [0 * x.a, 4 * x.c - 3 * x.a],
    ),
    "shapes": (
        "classification",
        lambda x: [0 * x.a, 6 * x.a * x.b],
        lambda x: [0 * x.a, 3 * (x.c**2 + x.d**2 - 1.5)],
    ),
    "three-classes": (
        "classification",
        lambda x: [0 * x.a, 4 * x.a * x.b, 4 * x.c],
        lambda x: [4 * x.d, 4 * abs(x.e) - 3, -3 * x.c],
    ),
}


def changing_stream(name, seed, regime=REGIME):
    """The stream, and the true rule's loss on each row."""
    task, first, second = CHANGES[name]
    random, rows = np.random.default_rng(seed), 3 * regime
    x = pd.DataFrame(random.normal(size=(rows, 6)).round(4), columns=list("abcdef"))
    truth = np.where(np.arange(rows) // regime == 1, np.array(second(x)), np.array(first(x))).T
    if task == "regression":
        noise = random.normal(0, NOISE, rows)
        return Stream(name, x.assign(y=truth + noise)), noise**2
    labels = (truth + random.gumbel(size=truth.shape)).argmax(axis=1)
    given = np.exp(truth[np.arange(rows), labels]) / np.exp(truth).sum(axis=1)
    return Stream(name, x.assign(y=labels), task=task), -np.log(np.maximum(given, FLOOR))


def excess(stream, answers, least, regime=REGIME):
    return float((stream.losses(answers) - least[: len(answers)])[regime : regime + JUDGED].mean())


def best_peer(stream, least, names):
    head = replace(stream, rows=stream.rows.head(REGIME + JUDGED))
    runs = {f"{name}, {each}": run_peer(name, head, each)[0] for name in names for each in FEATURES}
    return min((excess(head, answers, least), name) for name, answers in runs.items() if answers is not None)


def evolved_at(events, row):
    """The specs of the evolved subnets that serve this row."""
    live = set()
    for event in events:
        if event["type"] == "swap" and event["row"] <= row:
            live -= {subnet["spec"] for subnet in event["removed"]}
            live |= {subnet["spec"] for subnet in event["added"] if subnet["origin"] == "evolved"}
    return live


def rows_until_live(specs, events, start):
    rows = [start, *(event["row"] for event in events if event["row"] > start)]
    return next((row - start for row in rows if specs <= evolved_at(events, row)), math.inf)


def measure(stream, least, seed, regime=REGIME):
    history, settings = as_history(stream, seed=seed)
    result, first = backtest(history, settings), backtest(history.slice(0, regime), settings)
    events, evolved = result.events, evolved_at(result.events, regime)
    main = evolved & {each["spec"] for each in first.summary["subnets"] if each["share"] >= MAIN_SHARE}
    main = {spec for spec in main if not Subnet(spec).fitted_kind}
    return {
        "excess": excess(stream, answers_of(stream, result), least, regime),
        "evolved": len(evolved),
        "stale": len(evolved & evolved_at(events, regime + JUDGED)),
        "found": rows_until_live(main, events, 0) if main else math.nan,
        "back": rows_until_live(main, events, 2 * regime) if main else math.nan,
        "drifts": [event["row"] % regime for event in events if event["type"] == "drift"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=list(CHANGES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    runs = {}
    with threadpool_limits(1):
        for name in arguments.changes:
            for seed in arguments.seeds:
                stream, least = changing_stream(name, seed)
                ours, (theirs, peer) = measure(stream, least, seed), best_peer(stream, least, arguments.peers)
                runs[name, seed] = {
                    "best peer": peer,
                    "peer": theirs,
                    "ratio": ours["excess"] / theirs,
                    **ours,
                }
    print(pd.DataFrame.from_dict(runs, orient="index").to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
