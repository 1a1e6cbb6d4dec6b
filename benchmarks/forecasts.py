"""Forecasts of 24 steps from the target and the time alone, at 100 origins in each series' second half.
The error is that of the median.

    python -m benchmarks.forecasts DATA_FOLDER
    python -m benchmarks.forecasts DATA_FOLDER --streams etth1:HUFL elec2:nswdemand --chronos

NAME:COLUMN forecasts another column of a stream. Chronos-2's MAE is from the folder's forecast_peers.jsonl,
unless --chronos runs it, which needs chronos-forecasting. `ms` is the mean CPU time of a forecast, with all
that is learned for it; `median_ms` is that of one that finds it learned.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.streams import add_suite_arguments, as_history, geometric_mean, suite
from livegraft.learner.answering.answers import Asked
from livegraft.learner.backtest import run_through
from livegraft.learner.model import Model
from livegraft.learner.warmup import compile_kernels

STREAMS = "bike_hour", "etth1", "nyc_taxi", "beijing_pm25", "santafe_laser"
STEPS, ORIGINS, CONTEXT = 24, 100, 2048


def series(folder, name):
    file, _, column = name.partition(":")
    (stream,) = suite(folder, [file])
    target = column or stream.target
    rows = stream.rows[[*filter(None, [stream.time_column]), target]].dropna()
    return replace(stream, name=name, rows=rows, target=target, task="regression")


def measure(stream, origins, **settings):
    history, settings = as_history(stream, **settings)
    model, tables, seconds = Model(settings), [], []
    for row, _ in run_through(model, history, origins):
        if row in origins:
            future = replace(history.slice(row, row + STEPS), labels=np.full(STEPS, np.nan))
            began = time.process_time()
            tables.append(model.forecast(None, None, future, fill=False, asked=Asked(0.9, (0.5,))).answers.table)
            seconds.append(time.process_time() - began)
    (_, lowers, uppers, medians), truth = np.concatenate(tables).T, truth_after(stream, origins).ravel()
    return {
        "mae": np.abs(medians - truth).mean(),
        "coverage": np.mean((lowers <= truth) & (truth <= uppers)),
        "ms": 1000 * np.mean(seconds),
        "median_ms": 1000 * np.median(seconds),
    }


def truth_after(stream, origins):
    return stream.truth[np.add.outer(origins, range(STEPS))]


def chronos_mae(stream, origins):
    from chronos import BaseChronosPipeline

    chronos = BaseChronosPipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    pasts = [stream.truth[:origin][-CONTEXT:].astype(np.float32) for origin in origins]
    _, points = chronos.predict_quantiles(pasts, prediction_length=STEPS, batch_size=10)
    return np.abs([point.numpy().ravel() for point in points] - truth_after(stream, origins)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_suite_arguments(parser)
    parser.add_argument("--chronos", action="store_true", help="run Chronos-2 too")
    arguments = parser.parse_args()
    recorded = pd.read_json(arguments.folder / "forecast_peers.jsonl", lines=True)
    recorded = recorded[recorded.peer == "chronos-2"].set_index("stream").mae
    compile_kernels()
    rows = []
    for name in arguments.streams or STREAMS:
        stream = series(arguments.folder, name)
        origins = np.linspace(len(stream.rows) // 2, len(stream.rows) - STEPS, ORIGINS).astype(int).tolist()
        theirs = chronos_mae(stream, origins) if arguments.chronos else recorded.get(name, np.nan)
        for seed in arguments.seeds:
            with threadpool_limits(1):
                ours = measure(stream, origins, seed=seed, effort=arguments.effort)
            rows.append({"stream": name, "seed": seed, "vs_chronos": ours["mae"] / theirs, **ours})
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    print(f"\nvs_chronos {geometric_mean(table.vs_chronos):.3f}, {table.ms.mean():.2f} ms a forecast")


if __name__ == "__main__":
    main()
