"""Distinct candidates built and scored a CPU-second on 8,000 rows, beside neat-python on the same rows.

    python -m benchmarks.search_speed DATA_FOLDER --streams bike_hour

`breeding` is the time of the generations, from genome to score; they are scored on a slice of the rows.
`exploring` adds the replay of the live network. `whole rounds` adds the finalists' scores on all rows and the
gate, but no fitted proposer. A candidate counts once a round. Then the same rounds run on one worker and two,
without the fitted proposers and with all of them.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import scaled, table
from benchmarks.streams import add_suite_arguments, as_history, suite
from livegraft.evolver import rounds
from livegraft.evolver.laws import LAW
from livegraft.evolver.proposers import FITTERS
from livegraft.learner.backtest import backtest

ROWS = 8000
NEAT_GENERATIONS = 5


def searches(stream, seeds, effort, count):
    """The window of the model that has learned the stream, and the requests of some rounds on it."""
    job = backtest(*as_history(stream)).model.search_job()
    request = replace(job.request, effort=effort, fits=(), since=0, is_unconfirmed=False)
    return job.window(), [replace(request, seed=(seed, each)) for seed in seeds for each in range(count)]


def candidates_a_second(window, requests):
    candidates, seconds = 0, np.zeros(3)
    for request in requests:
        times = [time.process_time()]
        search = rounds.Round(window, request)
        times.append(time.process_time())
        brood = search.breed()
        times.append(time.process_time())
        candidates += search.select(brood, search.breed_law()).candidates
        seconds += times[2] - times[1], times[2] - times[0], time.process_time() - times[0]
    return dict(zip(("breeding", "exploring", "whole rounds"), candidates / seconds, strict=True))


def neat_a_second(stream):
    """Every genome counts, distinct or not."""
    import neat

    rows, truth = scaled(table(stream, lags=False)[0]), stream.truth
    rows = (rows if rows.shape[1] else np.ones((len(truth), 1))).tolist()
    truth, scored = (truth - truth.mean()) / truth.std(), []

    def score(genomes, config):
        for key, genome in genomes:
            network = neat.nn.FeedForwardNetwork.create(genome, config)
            genome.fitness = -float(np.mean((truth - [network.activate(row)[0] for row in rows]) ** 2))
            scored.append(key)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "neat.cfg")
        path.write_text(Path(__file__).with_name("neat.cfg").read_text().format(inputs=len(rows[0])))
        parts = neat.DefaultGenome, neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
        population = neat.Population(neat.Config(*parts, str(path)))
    began = time.process_time()
    population.run(score, NEAT_GENERATIONS)
    return len(scored) / (time.process_time() - began)


def start_worker():
    rounds.compile_kernels()
    threadpool_limits(1)


def on_workers(window, requests, workers):
    """Candidates a second of wall time. The rounds run one after another, each shared as in the service."""

    def run(request):
        if workers == 1:
            return pool.submit(rounds.run_round, window, request).result().candidates
        shards = [pool.submit(rounds.explore, window, request, shard, workers) for shard in range(workers)]
        findings = [shard.result() for shard in shards]
        return pool.submit(rounds.conclude, window, request, findings).result().candidates

    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), start_worker) as pool:
        for request in requests[:3]:
            run(request)
        began = time.perf_counter()
        return sum(map(run, requests)) / (time.perf_counter() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_suite_arguments(parser)
    parser.add_argument("--rounds", type=int, default=20, help="for each seed")
    arguments = parser.parse_args()
    start_worker()
    for whole in suite(arguments.folder, arguments.streams or ["bike_hour"]):
        stream = replace(whole, rows=whole.rows.head(ROWS))
        window, requests = searches(stream, arguments.seeds, arguments.effort, arguments.rounds)
        print(f"{stream.name}, {len(window.labels):,} rows: candidates a CPU-second")
        for name, speed in {
            **candidates_a_second(window, requests),
            "neat-python": neat_a_second(stream),
        }.items():
            print(f"  {name:14}{speed:9,.0f}")
        fitting = [replace(request, fits=(LAW, *FITTERS)) for request in requests[: len(requests) // 4 + 1]]
        for name, some in ("a wall-second", requests), ("with every fit", fitting):
            one, two = (on_workers(window, some, workers) for workers in (1, 2))
            print(f"  {name}: {one:,.0f} on one worker, {two:,.0f} on two ({two / one:.2f} times)")


if __name__ == "__main__":
    main()
