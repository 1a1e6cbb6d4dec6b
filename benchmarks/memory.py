"""Tasks that need memory, beside a 100-unit reservoirpy network with an online readout.

    python -m benchmarks.memory --seeds 0 1 2

The error is the RMSE of all rows but the first tenth, each predicted before its label is learned. The peer's
is the lowest of several leak rates, with and without hand-made lags. Needs the `peers` extra.
"""

import argparse
import functools

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.streams import Stream, run_command

LEAK_RATES = 1.0, 0.5, 0.05
SHORTEST_HOLD, LONGEST_HOLD = 10, 200
AHEAD = 10


def narma(rows, random):
    """NARMA-10 (Atiya and Parlos, 2000). Some inputs make it diverge, and are drawn again."""
    u, y = random.uniform(0, 0.5, rows + 10), np.zeros(rows + 10)
    for t in range(10, len(y)):
        y[t] = 0.3 * y[t - 1] + 0.05 * y[t - 1] * y[t - 10 : t].sum() + 1.5 * u[t - 9] * u[t] + 0.1
        if y[t] > 2:
            return narma(rows, random)
    return {"u": u[10:], "y": y[10:]}


def mackey_glass(rows, random, ahead=1):
    """The chaotic series with a delay of 17 (Mackey and Glass, 1977), from its value now to a later one."""
    substeps, settling = 10, 500
    x = [random.uniform(0.8, 1.3)] * (17 * substeps + 1)
    for _ in range((settling + rows + ahead) * substeps):
        past = x[-17 * substeps - 1]
        x.append(x[-1] + (0.2 * past / (1 + past**10) - 0.1 * x[-1]) / substeps)
    series = np.array(x[::substeps][-rows - ahead :])
    return {"x": series[:-ahead], "y": series[ahead:]}


def _pulses(rows, random):
    times = np.cumsum(random.integers(SHORTEST_HOLD, LONGEST_HOLD + 1, rows // SHORTEST_HOLD))
    return times[times < rows]


def flip_flop(rows, random):
    """The label is the sign of the newest pulse."""
    pulse, times = np.zeros(rows), _pulses(rows, random)
    pulse[times] = random.choice([-1, 1], len(times))
    return {"pulse": pulse, "y": pd.Series(pulse).replace(0, np.nan).ffill().fillna(0)}


def recall(rows, random):
    """One of a run of random bits is marked, and later asked for. All other labels are 0."""
    bit, (store, ask, y) = random.choice([-1, 1], rows), np.zeros((3, rows))
    asked = _pulses(rows, random)
    stored = np.append(0, asked[:-1]) + 1
    store[stored], ask[asked], y[asked] = 1, 1, bit[stored]
    return {"bit": bit, "store": store, "ask": ask, "y": y}


# Each has its generator, and how many rows late its labels come.
TASKS = {
    "narma-10": (narma, 0),
    "mackey-glass": (mackey_glass, 0),
    f"mackey-glass-{AHEAD}": (functools.partial(mackey_glass, ahead=AHEAD), AHEAD - 1),
    "flip-flop": (flip_flop, 0),
    "recall": (recall, 0),
}


def task(name, rows, seed):
    generate, delay = TASKS[name]
    return Stream(name, pd.DataFrame(generate(rows, np.random.default_rng(seed)))), delay


def reservoir_loss(stream, delay):
    """Late labels cannot be its inputs. It still learns from them at once, which is to its advantage."""
    tables = [peers.table(stream, lags) for lags in (False, True)]
    if delay:
        tables[1] = (tables[1][0].filter(regex=r"^(?!_(d?y|mean))"), *tables[1][1:])
    return min(stream.loss(peers.esn(*table, leak_rate=rate)) for table in tables for rate in LEAK_RATES)


def measure(name, rows, seed):
    stream, delay = task(name, rows, seed)
    answers, _, seconds = run_command(stream, "--seed", seed, "--delay", delay)
    ours, theirs = stream.loss(answers), reservoir_loss(stream, delay)
    return {"livegraft": ours, "reservoirpy": theirs, "ratio": ours / theirs, "cpu_s": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        runs = {
            (name, seed): measure(name, arguments.rows, seed) for name in arguments.tasks for seed in arguments.seeds
        }
    print(pd.DataFrame.from_dict(runs, orient="index").to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
