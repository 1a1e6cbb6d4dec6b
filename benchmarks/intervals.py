"""How often the 90 % intervals of each regression stream hold its label, and how wide they are.

    python -m benchmarks.intervals DATA_FOLDER

`vs_fixed` divides their mean width by that of one fixed width with the same coverage, chosen in hindsight.
All rows but the first tenth are scored.
"""

import argparse

import numpy as np

from benchmarks.streams import add_suite_arguments, as_history, suite
from livegraft.learner.backtest import backtest


def measure(stream, **settings):
    """The coverage, and the width over a fixed one."""
    start = len(stream.rows) // 10
    values, lowers, uppers = backtest(*as_history(stream, **settings)).answers.table[start:].T
    truth = stream.truth[start:]
    coverage = np.mean((lowers <= truth) & (truth <= uppers))
    return coverage, np.mean(uppers - lowers) / (2 * np.quantile(np.abs(values - truth), coverage))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_suite_arguments(parser)
    arguments = parser.parse_args()
    print(f"{'stream':16}{'seed':>5}{'coverage':>10}{'vs_fixed':>10}")
    for stream in suite(arguments.folder, arguments.streams):
        for seed in arguments.seeds if stream.task == "regression" else ():
            coverage, width = measure(stream, seed=seed, effort=arguments.effort)
            print(f"{stream.name:16}{seed:5}{coverage:10.3f}{width:10.3f}", flush=True)


if __name__ == "__main__":
    main()
