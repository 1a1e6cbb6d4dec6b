"""Backtests tables whose label follows a known rule with the `livegraft` command, beside LightGBM.

    python -m benchmarks.concepts DATA_FOLDER [--only parity]

The folder holds monks-N-train.csv, monks-N-test.csv and tic_tac_toe.csv. Figures are means over the runs of
a problem, on its test rows. `over_rule` is the log loss above that of the generating rule. `found` counts the
runs that end with the rule: a subnet over just its columns, or one built from two others. CPU time is the
slowest run's, start-up included. Needs the `peers` extra.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.concept_problems import board, both_pairs, line_and_gate, monk, parity, tasks, tic_tac_toe, tree_alone
from benchmarks.streams import FLOOR, livegraft


def problems(folder):
    """For each name: what makes the problem from a seed, and how many seeds are run."""
    return {
        "monk 1, unseen": (lambda seed: monk(folder, 1, unseen_only=True), 5),
        "monk 2, unseen": (lambda seed: monk(folder, 2, unseen_only=True), 5),
        "monk 3": (lambda seed: monk(folder, 3, unseen_only=False), 5),
        "tic-tac-toe": (partial(tic_tac_toe, folder), 5),
        "tic-tac-toe, grid": (partial(tic_tac_toe, folder, has_grid=True), 5),
        "parity 5 of 16": (parity, 20),
        "parity 3 of 8": (partial(parity, size=3, inputs=8), 3),
        "parity 5 of 32": (partial(parity, inputs=32), 3),
        "parity 12 of 32": (partial(parity, size=12, inputs=32), 3),
        "board 6x6": (board, 5),
        "board 4x5, 20 % flipped": (partial(board, height=4, width=5, share=0.4, flipped=0.2), 3),
        "sequence of 20": (partial(board, height=1, width=20, pieces=((0, 0), (0, 1), (0, 4))), 3),
        "both pairs": (both_pairs, 5),
        "add and xor": (tasks, 20),
        "subtract and and": (partial(tasks, first="subtract", second="and"), 3),
        "distance and or": (partial(tasks, first="distance", second="or"), 3),
        "line and gate": (line_and_gate, 20),
        "max and mean": (partial(tasks, first="max", second="mean", rows=15), 3),
    }


def run_livegraft(problem, seed):
    """A number or the chance of the true label for each test row, the subnets, and the CPU-seconds."""
    target, task = problem.train.columns[-1], "regression" if problem.is_number else "classification"
    options = ["--target", target, "--task", task, "--unordered", "--seed", seed, "--json"]
    options += [part for row in problem.grid for part in ("--grid", ",".join(row))]
    with tempfile.TemporaryDirectory() as folder:
        train, test, out = (Path(folder, name) for name in ("train.csv", "test.csv", "out.csv"))
        problem.train.to_csv(train, index=False)
        problem.test.drop(columns=target).to_csv(test, index=False)
        printed, seconds = livegraft("backtest", train, "--test", test, "--predictions", out, *options)
        table = pd.read_csv(out)
    names = ["prediction" if problem.is_number else f"p:{label}" for label in problem.test[target]]
    answers = table.to_numpy()[np.arange(len(table)), table.columns.get_indexer(names)].astype(float)
    return answers, json.loads(printed)["subnets"], seconds


def run_lightgbm(problem):
    """Its defaults, but for leaves that are small enough for a small table."""
    table, rows = pd.concat([problem.train, problem.test]), len(problem.train)
    inputs, labels = table.iloc[:, :-1], table.iloc[:, -1]
    inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
    labels = labels.to_numpy(float) if problem.is_number else pd.factorize(labels)[0]
    options = {"objective": "regression" if problem.is_number else "binary", "num_threads": 1, "verbose": -1}
    options |= {"min_data_in_leaf": min(20, rows // 16), "min_data_in_bin": 1}
    answers = lightgbm.train(options, lightgbm.Dataset(inputs[:rows], labels[:rows])).predict(inputs[rows:])
    return answers if problem.is_number else np.where(labels[rows:], answers, 1 - answers)


def scores(problem, answers):
    if problem.is_number:
        return {"mae": np.abs(answers - problem.test.iloc[:, -1]).mean()}
    return {"accuracy": np.mean(answers > 0.5), "log_loss": -np.log(np.maximum(answers, FLOOR)).mean()}


def measure(problem, seed):
    answers, subnets, seconds = run_livegraft(problem, seed)
    line = scores(problem, answers) | {"cpu": seconds}
    line |= {f"lightgbm_{name}": score for name, score in scores(problem, run_lightgbm(problem)).items()}
    if problem.is_number:
        return line | {"worst_mae": line["mae"]}
    line["over_rule"] = line["worst_over_rule"] = line["log_loss"] - problem.rule_loss
    if problem.reads:
        leader = max(subnets, key=lambda subnet: subnet["share"])
        line["found"] = int(set(leader["reads"]) == problem.reads and len(leader["built_from"]) >= problem.parts)
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", metavar="TEXT", help="the problems with this in their name")
    arguments = parser.parse_args()
    # Compiles the kernels, which is not to be timed.
    for problem in (both_pairs(0, rows=200), tasks(0)):
        run_livegraft(problem, 0)
    for name, (make, runs) in problems(arguments.folder).items():
        if arguments.only in name:
            lines = pd.DataFrame(measure(make(seed), seed) for seed in range(runs)).dropna(axis=1)
            how = {"found": "sum", "cpu": "max", "worst_mae": "max", "worst_over_rule": "max"}
            figures = (f"{column} {lines[column].agg(how.get(column, 'mean')):.4g}" for column in lines)
            print(f"{name}: runs {runs},", ", ".join(figures), flush=True)
    if arguments.only in "the tree alone":
        errors = np.array([tree_alone(tasks(seed), seed) for seed in range(20)])
        print(f"the tree alone: runs 20, mae under 0.01 in {(errors < 0.01).sum()}, worst {errors.max():.2g}")


if __name__ == "__main__":
    main()
