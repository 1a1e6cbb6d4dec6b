"""How well the `p` of `learn(scores=True)` is calibrated, and how well it finds faults that were put into real streams.

    python -m benchmarks.anomalies DATA_FOLDER --streams nyc_taxi etth1 bike_hour

The first 8,000 rows are learned 50 at a time, with a search after every 1,000. All but the first 1,000 are scored.
About 1 % of them get a fault, a third each in spikes, dips and stuck stretches. A spike adds 1 to 3 of the label's
standard deviations, a dip takes as much away but stops at the lowest label, and a stuck label repeats 8 times.
The peers are River's HalfSpaceTrees, on the label alone or with its change and the other numbers, and a rolling
z-score over 24, 100 or 500 rows. Each gets its best variant, in hindsight.
"""

import argparse

import numpy as np
from river import anomaly, preprocessing
from sklearn.metrics import average_precision_score

from benchmarks.streams import add_suite_arguments, suite
from livegraft import Learner

ROWS, UNSCORED, SEARCH_EVERY, AT_ONCE, STUCK_ROWS = 8000, 1000, 1000, 50, 8
KINDS = "spike", "dip", "stuck"


def with_faults(labels, seed):
    """The labels, and each row's kind of fault."""
    random, labels, kinds = np.random.default_rng(seed), labels.copy(), np.full(len(labels), "", object)
    each, spread, lowest = (len(labels) - UNSCORED) // 300, labels.std(), labels.min()
    faults = ["spike"] * each + ["dip"] * each + ["stuck"] * max(each // STUCK_ROWS, 1)
    rows = random.permutation(np.arange(UNSCORED, len(labels) - STUCK_ROWS, 2 * STUCK_ROWS + 1))
    for kind, row in zip(faults, rows, strict=False):
        span, size = slice(row, row + (STUCK_ROWS if kind == "stuck" else 1)), random.uniform(1, 3) * spread
        kinds[span] = kind
        labels[span] = {"spike": labels[row] + size, "dip": max(labels[row] - size, lowest)}.get(kind, labels[row - 1])
    return labels, kinds


def chances(stream, rows, **settings):
    learner, scores = Learner(target=stream.target, time=stream.time_column, progress=False, **settings), []
    for start in range(0, len(rows), AT_ONCE):
        if start % SEARCH_EVERY == 0:
            learner.search()
        scores += learner.learn(rows[start : start + AT_ONCE], scores=True)["scores"]
    return np.array([score["p"] for score in scores], float)


def half_space_trees(numbers, seed):
    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=seed), []
    for row in numbers.ffill().fillna(0).to_dict("records"):
        scores.append(model.score_one(row))
        model.learn_one(row)
    return np.array(scores)


def rolling_z(labels, window):
    before = labels.shift().rolling(window)
    return ((labels - before.mean()).abs() / (before.std() + 1e-9)).to_numpy()


def precision(scores, kinds, wanted=KINDS):
    scores, kinds = np.nan_to_num(scores[UNSCORED:]), kinds[UNSCORED:]
    counts = np.isin(kinds, ["", *wanted])
    return average_precision_score(kinds[counts] != "", scores[counts])


def measure(stream, seed, effort):
    rows = stream.rows[:ROWS]
    clean = (chances(stream, rows, seed=seed, effort=effort)[UNSCORED:] < 0.01).mean()
    labels, kinds = with_faults(stream.truth[:ROWS], seed)
    rows = rows.assign(**{stream.target: labels})
    ours, labels = -chances(stream, rows, seed=seed, effort=effort), rows[stream.target]
    variants = labels.to_frame(), labels.to_frame().assign(change=labels.diff()), rows.select_dtypes("number")
    trees = max(precision(half_space_trees(numbers, seed), kinds) for numbers in variants)
    z_score = max(precision(rolling_z(labels, window), kinds) for window in (24, 100, 500))
    return clean, precision(ours, kinds), trees, z_score, *(precision(ours, kinds, [kind]) for kind in KINDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_suite_arguments(parser)
    arguments = parser.parse_args()
    print(f"{'stream':16}{'seed':>5}", *(f"{name:>9}" for name in ("p<0.01", "ours", "trees", "z-score", *KINDS)))
    for stream in suite(arguments.folder, arguments.streams):
        for seed in arguments.seeds if stream.task == "regression" and not stream.stream_column else ():
            figures = measure(stream, seed, arguments.effort)
            print(f"{stream.name:16}{seed:5}", *(f"{figure:9.3f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
