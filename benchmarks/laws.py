"""Laws from a random grammar, among eight columns: the error against the noiseless label, in units of the noise.

    python -m benchmarks.laws --families static memory --laws 6
    python -m benchmarks.laws --families sums --laws 4 --seeds 0 1 2 3 4 --work 0.8 --variants full no-crossover

By default each law is backtested on 6,000 rows, and the last 2,000 predictions are scored. Below 0.25 counts as found.
With `--work`, only the search for a law runs, on 4,000 rows, for about that many CPU-seconds whatever the variant.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.ablation import VARIANTS
from benchmarks.grammar import RUN_IN, random_law
from benchmarks.streams import Stream, as_history, geometric_mean
from livegraft.evolver.gate import searchable
from livegraft.evolver.laws import LawSearch
from livegraft.evolver.profile import Profile
from livegraft.evolver.request import Methods, RoundRequest
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay
from livegraft.learner.backtest import backtest

FIRST_SCORED, FOUND = 4000, 0.25


def backtested(law, methods, seed, effort):
    result = backtest(*as_history(Stream("law", law.frame()), seed=seed, effort=effort), methods=methods)
    return law.excess(result.answers.table[FIRST_SCORED:, 0])


def searched(law, live, methods, seed, work):
    """The best law's outputs get their weights by least squares, and are scored on the rows that were held back."""
    search = LawSearch(live, Profile(live, RoundRequest(())), methods, np.random.default_rng(seed))
    for _ in search.stints():
        if search.work > work * 1e9:
            break
    outputs = [live.replay.outputs([search.best.spec])[0][0]] if search.best else []
    design, seen = np.vstack([np.ones(FIRST_SCORED), *outputs]).T, slice(RUN_IN, searchable(FIRST_SCORED))
    weights = np.linalg.lstsq(design[seen], law.frame().y[seen])[0]
    return replace(law, truth=law.truth[:FIRST_SCORED]).excess(design[seen.stop :] @ weights)


def bare_trial(law):
    model = backtest(*as_history(Stream("law", law.frame()[:FIRST_SCORED])), evolve=False).model
    return Trial(Replay.of(model.search_job().window()), [])


def runs(arguments):
    for family in arguments.families:
        for number in range(arguments.first, arguments.first + arguments.laws):
            law = random_law(family, number)
            live = bare_trial(law) if arguments.work else None
            for variant in arguments.variants:
                methods = Methods(**dict.fromkeys(VARIANTS[variant], False))
                for seed in arguments.seeds:
                    began = time.process_time()
                    if live:
                        excess = searched(law, live, methods, seed, arguments.work)
                    else:
                        excess = backtested(law, methods, seed, arguments.effort)
                    yield family, law.text, variant, seed, excess, time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--families", nargs="+", choices=["static", "memory", "sums"], default=["static", "memory"])
    parser.add_argument("--laws", type=int, default=6, help="of each family")
    parser.add_argument("--first", type=int, default=100, help="the defaults were tuned on the laws below 14")
    parser.add_argument(
        "--variants", nargs="+", choices=[name for name in VARIANTS if name != "no-search"], default=["full"]
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--work", type=float)
    with threadpool_limits(1):
        table = pd.DataFrame(runs(parser.parse_args()), columns=["family", "law", "variant", "seed", "excess", "cpu_s"])
    print(table.pivot_table(["excess", "cpu_s"], "law", "variant", "median", sort=False).round(2).to_string(), "\n")
    groups = ["family", "variant"]
    by_seed = table.groupby([*groups, "seed"], sort=False).excess.agg(geometric_mean).groupby(groups, sort=False)
    summary = by_seed.agg(excess=geometric_mean, lowest_seed="min", highest_seed="max")
    means = table.assign(found=table.excess < FOUND).groupby(groups, sort=False)[["found", "cpu_s"]].mean()
    print(summary.join(means).round(2).to_string())


if __name__ == "__main__":
    main()
