"""Backtests with labels that come late, beside refitted LightGBM given only the lags that are known by then.

    python -m benchmarks.delay DATA_FOLDER --delay 24

LightGBM runs twice, on the label and on its change since the newest known one, and the better run counts.
Needs the `peers` extra.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.streams import add_suite_arguments, answers_of, as_history, suite
from livegraft.learner.backtest import backtest

STREAMS = "bike_hour", "nyc_taxi", "beijing_pm25"


def lightgbm_loss(stream, delay):
    frame, y, _, _ = peers.table(stream, lags=True)
    frame = frame.drop(columns=frame.filter(regex=r"^_(d?y|mean)\d+$").columns)
    entity = stream.rows[stream.stream_column] if stream.stream_column else np.zeros(len(y))
    step = pd.to_datetime(stream.rows[stream.time_column]).groupby(entity).diff().median()
    seasons = [round(pd.Timedelta(days=days) / step) for days in (1, 7)]
    # Lags count from the newest known label. A season's is that of its newest known round.
    known = pd.Series(y).groupby(entity).shift(delay).groupby(entity)
    peers.add_past_labels(frame, known, 0, [season - delay % season for season in seasons if season > 4])
    bases = np.zeros(len(y)), known.shift().fillna(0).to_numpy()
    return min(stream.loss(peers.lightgbm(frame, y, base, 0)) for base in bases)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_suite_arguments(parser)
    parser.add_argument("--delay", type=int, default=24, metavar="ROWS")
    arguments = parser.parse_args()
    print(f"{'stream':16}{'seed':>5}{'rmse':>10}{'lightgbm':>10}{'ratio':>8}{'coverage':>10}")
    for stream in suite(arguments.folder, arguments.streams or STREAMS):
        theirs = lightgbm_loss(stream, arguments.delay)
        for seed in arguments.seeds:
            result = backtest(*as_history(stream, delay=arguments.delay, seed=seed, effort=arguments.effort))
            ours, coverage = stream.loss(answers_of(stream, result)), result.summary["coverage"]
            print(
                f"{stream.name:16}{seed:5}{ours:10.4g}{theirs:10.4g}{ours / theirs:8.3f}{coverage:10.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
