"""The network's rolling-origin backtest: forecasts that it could have made at earlier rows of the log."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.engine import Engine
from livegraft.builder.entries import Label, Step
from livegraft.builder.history import blank_history
from livegraft.builder.readout import KEEPS, PRIOR, blank_readout
from livegraft.evolver.window import Rows
from livegraft.learner.forecasting.rollout import Rollout
from livegraft.learner.rows.ring import room_for
from livegraft.learner.track import Track

# The replay stops this often in the window's second half, and each time rolls out some of its streams.
_STOPS, _FEWEST_STOPS, _STEPS_A_STOP = 128, 32, 512


class Rolled(NamedTuple):
    """Steps that were forecast. Those of one origin are together, and positions are the model's own."""

    stops: Rows
    origins: Rows
    # The position of the origin's first step: it knows the labels that had come by then.
    known_by: Numbers
    positions: Numbers
    answers: Numbers


def roll(track: Track, steps: Numbers, labels: Numbers, horizon: int, held: tuple[int, ...]) -> Rolled:
    """A blank copy of the live network learns a window. The `held` columns keep their last value in each forecast."""
    positions = steps[:, Step.POSITION].copy()
    for field in (Label.POSITION, Label.ARRIVAL):
        labels[:, field] = positions.searchsorted(labels[:, field])
    steps[:, Step.POSITION], streams = np.arange(len(steps)), steps[:, Step.STREAM_INDEX].astype(np.intp)
    count = int(streams.max(initial=0)) + 1
    engine, history = _blank(track, count, labels), blank_history(count, track.history.shape[1])
    rollout, done, learned, parts, numbered = Rollout(engine, track.line.delay), 0, 0, [], 0
    columns = [Step.VALUES + column for column in held if Step.VALUES + column < steps.shape[1]]
    # A step has a past column's newest known value, but an input's own.
    pasts = [Step.VALUES + column for column in track.line.pasts if Step.VALUES + column in columns]
    arrivals, future_steps = labels[:, Label.ARRIVAL].copy(), steps.copy()
    for number, (stop, lasts, rows, origins) in enumerate(_stops(streams, horizon)):
        due = int(arrivals.searchsorted(stop, "right"))
        engine.advance(history, steps[done:stop], labels[learned:due])
        done, learned, future, firsts = stop, due, future_steps[rows], np.flatnonzero(np.diff(origins, prepend=-1))
        future[:, columns] = future_steps[lasts[origins]][:, columns]
        for field in (Step.LAST, Step.LEVEL, Step.SPREAD, *pasts):
            future[:, field] = future_steps[rows[firsts][origins], field]
        answers = rollout.run(history, streams[lasts], future, firsts)
        parts.append(
            (
                np.full(len(rows), number),
                numbered + origins,
                np.full(len(rows), positions[stop]),
                positions[rows],
                answers,
            )
        )
        numbered += len(lasts)
    empty = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty((0, engine.width))
    return Rolled(*map(np.concatenate, zip(empty, *parts, strict=True)))


def _stops(streams: Rows, horizon: int) -> Iterator[tuple[int, Rows, Rows, Rows]]:
    """Each stop, the last step before it of some streams, their next steps, and which of the streams each is of."""
    random, total, names = np.random.default_rng(0), len(streams), np.unique(streams)
    by_stream = np.sort(streams * total + np.arange(total))
    starts, ends = by_stream.searchsorted(names * total), by_stream.searchsorted((names + 1) * total)
    count = min(max(total // horizon, _FEWEST_STOPS), _STOPS) if len(names) == 1 else _FEWEST_STOPS
    # At random within each stretch, so that they do not fall in step with a season.
    for stop in np.unique(((1 + (np.arange(count) + random.random(count)) / count) * total / 2).astype(int)).tolist():
        nexts = by_stream.searchsorted(names * total + stop)
        chosen = random.permutation(np.flatnonzero((starts < nexts) & (nexts < ends)))[: _STEPS_A_STOP // horizon + 1]
        origins, offsets = np.nonzero(nexts[chosen, None] + np.arange(horizon) < ends[chosen, None])
        if len(chosen):
            yield (
                stop,
                by_stream[nexts[chosen] - 1] % total,
                by_stream[nexts[chosen][origins] + offsets] % total,
                origins,
            )


def _blank(track: Track, stream_count: int, labels: Numbers) -> Engine:
    network = track.engine.network
    scalars = np.empty((0, len(network.scalar_owners)), np.float32)
    readout = blank_readout(scalars, len(network.vote_owners), network.scales)
    readout.scaling[:] = track.engine.readout.scaling
    readout.bank[:, [KEEPS, PRIOR]] = track.engine.readout.bank[:, [KEEPS, PRIOR]]
    awaited = room_for(int((labels[:, Label.ARRIVAL] - labels[:, Label.POSITION]).max(initial=0)) + 1)
    return Engine(network, readout, stream_count, awaited)
