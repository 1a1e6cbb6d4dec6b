"""CPU time at each size of table: of learning a row, and of a round with every fit.

    python -m benchmarks.width [--rows 16384] [--sizes 100x0 500x0 120x128]

A size is columns by classes; 0 classes is a number. The columns share ten factors, and the label has a product in it.
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from livegraft.evolver.rounds import run_round
from livegraft.intake.convert import convert_columns
from livegraft.intake.settings import Settings
from livegraft.learner.model import Model

SIZES, TIMED_ROWS = ["10x0", "100x0", "500x0", "500x2", "500x8", "30x128", "120x128"], 500


def table(rows, columns, classes):
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, 10)) @ random.normal(size=(10, columns)) / 3
    values += random.normal(size=values.shape)
    margins = values @ random.normal(size=(columns, max(classes, 1))) * 2 / columns**0.5
    margins[:, 0] += values[:, 0] * values[:, 1]
    margins += random.gumbel(size=margins.shape)
    labels = [f"class {index}" for index in margins.argmax(axis=1)] if classes else margins[:, 0]
    return {**{f"x{index}": column for index, column in enumerate(values.T)}, "y": labels}


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(rows, columns, classes):
    """Microseconds a row, and seconds a round."""
    model = Model(Settings(target="y"))
    batch = convert_columns(table(rows, columns, classes), model.settings, model.schema, "learn")
    model.learn(batch.slice(0, rows - 3 * TIMED_ROWS))
    parts = [batch.slice(start, start + TIMED_ROWS) for start in range(rows - 3 * TIMED_ROWS, rows, TIMED_ROWS)]
    a_row = min(seconds(lambda part=part: model.learn(part)) for part in parts) / TIMED_ROWS
    job = model.search_job()
    return a_row * 1e6, seconds(lambda: run_round(job.window(), job.request))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=16_384)
    parser.add_argument("--sizes", nargs="+", default=SIZES)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        # Loads the kernels, which is not to be timed.
        measure(2000, 3, 2), measure(2000, 3, 0)
        for size in arguments.sizes:
            a_row, a_round = measure(arguments.rows, *map(int, size.split("x")))
            print(f"{size}: {a_row:.1f} µs a row, {a_round:.1f} s a round", flush=True)


if __name__ == "__main__":
    main()
