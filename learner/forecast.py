"""Forecasts of many steps: the network's rollout, blended with a direct forecast as rehearsals advise."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Step
from livegraft.evolver.window import Rows
from livegraft.intake.batch import Batch
from livegraft.learner.answers import Answers, Asked
from livegraft.learner.forecasting.blend import Blend, margins, tethered
from livegraft.learner.forecasting.calibration import Calibration
from livegraft.learner.forecasting.direct import REACH, Questions, direct, predictors
from livegraft.learner.forecasting.future import Future, future_of_rows, future_of_steps
from livegraft.learner.forecasting.rollout import Rollout
from livegraft.learner.forecasting.series import unroll
from livegraft.learner.lineage import Lineage
from livegraft.learner.timeline import Stream
from livegraft.learner.track import Track

# A fleet is forecast in parts of about this many rows, or streams, which bounds the memory that it takes.
_PART_ROWS, _PART_STREAMS = 16_384, 256


class Forecast(NamedTuple):
    # A row for each answer. Streams are None without a stream setting, and times are as a batch has them.
    streams: list[str | None]
    times: Numbers
    horizons: list[int]
    answers: Answers
    # Whether each time is the second of two that the wall clock shows alike.
    second_passes: NDArray[np.bool_]


def forecast(
    track: Track,
    steps: int | None,
    streams: list[str] | None,
    rows: Batch | None,
    fill: bool,
    wanted: Asked,
    lineage: Lineage,
    calibration: Calibration,
) -> tuple[list[str | None], Numbers, list[int], Numbers]:
    """The stream, time, horizon and answer of each row. Any thread may call it between two writes."""
    future = future_of_steps(track, steps or 1, streams, fill) if rows is None else future_of_rows(track, rows, fill)
    wanted.check(track.schema, len(future.stream_indexes))
    rollout = Rollout(track.engine, track.line.delay)
    table = np.empty((len(future.stream_indexes), track.line.classes or wanted.width))
    for part in _parts(future):
        taken, firsts = future.steps(track, part), np.flatnonzero(future.horizons[part] == 1)
        stream_indexes, own = future.stream_indexes[part].astype(np.intp), table[part]
        answers = rollout.run(track.history, stream_indexes[firsts], taken, firsts)
        own[:] = answers if track.line.classes else track.with_bounds(taken, answers, wanted)
        aheads = (taken[:, Step.SLOT] - track.line.streams[stream_indexes, Stream.SLOT]).astype(np.intp)
        # The next step is a plain prediction, and so is every row that is independent of the one before.
        later = np.flatnonzero(
            (aheads > 1) & (stream_indexes > 0) & track.scales.is_ordered & track.scales.target.is_known
        )
        if not len(later):
            continue
        blends = calibration.blends(track, lineage, aheads.max(), future.held)
        if track.line.classes:
            own[later] = _classes(blends, own[later], aheads[later])
        else:
            own[later] = _numbers(track, blends, taken[later], own[later], aheads[later], wanted)
    asked = np.argsort(future.places)
    names: list[str | None] = [future.names[row] for row in asked.tolist()]
    return names, future.times[asked], future.horizons[asked].tolist(), table[asked]


def _parts(future: Future) -> list[slice]:
    firsts = np.flatnonzero(future.horizons == 1)
    count = min(max(_PART_ROWS // int(future.horizons.max(initial=1)), 1), _PART_STREAMS)
    return [slice(*ends) for ends in pairwise([*firsts[::count].tolist(), len(future.stream_indexes)])]


def _owners(blends: list[Blend], aheads: Rows) -> list[tuple[Blend, Rows]]:
    """Each blend with the rows that it answers. The last one also answers those beyond it."""
    owners = np.searchsorted([blend.furthest for blend in blends[:-1]], aheads)
    return [(blend, np.flatnonzero(owners == index)) for index, blend in enumerate(blends)]


def _classes(blends: list[Blend], chances: Numbers, aheads: Rows) -> Numbers:
    for blend, rows in _owners(blends, aheads):
        bands = blend.bands(aheads[rows])
        chances[rows] += (1 - blend.shares[bands, None]) * (blend.weights[bands] - chances[rows])
    return chances


def _numbers(track: Track, blends: list[Blend], steps: Numbers, table: Numbers, aheads: Rows, wanted: Asked) -> Numbers:
    """`table` holds the rollout, with the intervals of one step."""
    stream_indexes, streams = np.unique(steps[:, Step.STREAM_INDEX].astype(np.intp), return_inverse=True)
    length, target = min(track.history.shape[1], REACH + track.line.delay), track.scales.target
    series = unroll(
        track.history, stream_indexes, track.line.streams[stream_indexes, Stream.SLOT], length, target.season
    )
    values = tethered(table[:, 0], steps, series, streams, aheads, target)
    # Until there are rehearsals to go by, errors are taken to add up as a random walk's do.
    reach = (table[:, 1:] - table[:, :1]) * np.sqrt((aheads + track.line.delay) / (1 + track.line.delay))[:, None]
    waits = _waits(track, stream_indexes)[streams]
    for blend, rows in _owners(blends, aheads):
        asked = Questions(streams[rows], length - 1 - waits[rows], waits[rows], aheads[rows])
        bands = blend.bands(asked.aheads)
        straight = direct(predictors(series, asked, blend.seasons, blend.furthest), blend.weights[bands])
        values[rows] += (1 - blend.shares[bands]) * np.nan_to_num(straight - values[rows])
        usual = margins(track.scoring, steps[rows], values[rows])
        for column, side in enumerate(2 * wanted.chances - 1):
            reach[rows, column] = np.sign(side) * usual * blend.widths(asked.aheads, abs(side)) if side else 0
    return track.support.finish(np.column_stack([values, values[:, None] + reach]), wanted.chances)


def _waits(track: Track, stream_indexes: Rows) -> Rows:
    """Slots from each stream's newest known label to its last row."""
    streams, log = track.line.streams[stream_indexes], track.log.steps
    positions = streams[:, Stream.LAST_POSITION].astype(np.intp)
    waits = np.where(positions == streams[:, Stream.SEEN], 0, track.line.delay)
    logged = np.flatnonzero((positions < streams[:, Stream.SEEN]) & (log.first <= positions) & (positions < log.end))
    if len(logged):
        logged = logged[np.argsort(positions[logged])]
        waits[logged] = streams[logged, Stream.SLOT] - log.rows_at(positions[logged])[:, Step.SLOT]
    return waits
