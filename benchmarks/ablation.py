"""What each part of the search is worth: `vs_best` on the headline streams with that part turned off.

    python -m benchmarks.ablation DATA_FOLDER --seeds 0 1 2

Proposers can hide what breeding would have found. `--without-proposers` turns them off in every row.
"""

import argparse
import time
from dataclasses import replace

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.streams import (
    add_suite_arguments,
    answers_of,
    as_history,
    geometric_mean,
    recorded_peers,
    suite,
)
from livegraft.evolver import rounds
from livegraft.evolver.request import Methods
from livegraft.learner import warmup
from livegraft.learner.backtest import backtest

# Each names the switches that it turns off. None is no search at all.
VARIANTS = {
    "full": (),
    "no-search": None,
    "random-search": ("breeding",),
    "no-crossover": ("crossover",),
    "no-introns": ("introns",),
    "fixed-rates": ("evolving_rates",),
    "solo-fitness": ("teams",),
    "no-proposers": ("proposers",),
}


def measure(stream, variant, methods, **settings):
    history, settings = as_history(stream, **settings)
    methods = replace(methods, **dict.fromkeys(VARIANTS[variant] or (), False))
    began = time.process_time()
    result = backtest(history, settings, evolve=VARIANTS[variant] is not None, methods=methods)
    return {"cpu_s": time.process_time() - began, "loss": stream.loss(answers_of(stream, result))}


def report(runs):
    by_stream = runs.pivot_table("vs_best", "stream", "variant", sort=False)
    print(by_stream.round(3).to_string(), end="\n\n")
    by_seed = runs.groupby(["variant", "seed"], sort=False).agg({"vs_best": geometric_mean, "cpu_s": "sum"})
    variants = by_seed.groupby("variant", sort=False)
    summary = variants.vs_best.agg(vs_best="mean", lowest_seed="min", highest_seed="max")
    print(summary.round(3).assign(cpu_s=variants.cpu_s.mean().round(1)).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_suite_arguments(parser)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--without-proposers", action="store_true")
    arguments = parser.parse_args()
    best = recorded_peers(arguments.folder).groupby("stream").loss.min()
    methods = Methods(proposers=not arguments.without_proposers)

    warmup.compile_kernels()
    rounds.compile_kernels()
    runs = []
    with threadpool_limits(1):
        for stream in suite(arguments.folder, arguments.streams):
            for variant in arguments.variants if stream.is_headline or arguments.streams else ():
                for seed in arguments.seeds:
                    run = measure(stream, variant, methods, seed=seed, effort=arguments.effort)
                    run["vs_best"] = run["loss"] / best[stream.name]
                    runs.append({"stream": stream.name, "variant": variant, "seed": seed, **run})
    report(pd.DataFrame(runs))


if __name__ == "__main__":
    main()
