"""Forecasts of many steps: copies of some streams run on, with each prediction standing in for its label."""

from typing import NamedTuple

import numpy as np

from builder.compiled import Numbers
from builder.entries import NOBODY, Step
from service.errors import NotFound, Refused, TooLarge
from service.intake.batch import Batch
from service.intake.cells import shown
from service.limits import MAX_FORECAST_ROWS, MAX_FORECAST_STEPS
from service.model.answers import Answers
from service.model.scoring import with_bounds
from service.model.timeline import ADVANCES, Clock, advance
from service.model.track import Track


class Forecast(NamedTuple):
    # A row for each answer. Streams are None without a stream setting, and times are as a batch has them.
    streams: list[str | None]
    times: Numbers
    horizons: list[int]
    answers: Answers


def forecast(
    track: Track,
    steps: int | None,
    streams: list[str] | None,
    rows: Batch | None,
    fill: bool,
    coverage: float,
) -> tuple[list[str], Numbers, list[int], Numbers]:
    columns = track.schema.columns
    if rows is None:
        streams = list(track.lanes.of_name) if streams is None else list(dict.fromkeys(streams))
        if (steps or 1) > MAX_FORECAST_STEPS or (steps or 1) * len(streams) > MAX_FORECAST_ROWS:
            raise TooLarge(f"a forecast may have {MAX_FORECAST_STEPS:,} steps and {MAX_FORECAST_ROWS:,} rows")
        names = [name for name in streams for _ in range(steps or 1)]
        times, values = np.full(len(names), np.nan), np.full((len(names), len(columns)), np.nan)
    else:
        names, times, values = (
            rows.streams or [""] * len(rows),
            rows.times,
            rows.values[:, : len(columns)].copy(),
        )
    lanes = track.lanes.find(names, len(names))
    if (lanes == NOBODY).any():
        raise NotFound(f"stream {shown(names[int(lanes.argmin())])} has no rows yet")
    read = {name for subnet in track.engine.network.subnets for name in subnet.reads}
    lacking = [
        column.name
        for column, own in zip(columns, values.T, strict=True)
        if column.name in read and not column.is_past and np.isnan(own).all()
    ]
    if fill:
        values = np.where(np.isnan(values), track.line.known[lanes], values)
    elif lacking and len(names):
        raise Refused(f"the forecast needs future values of {', '.join(map(shown, lacking))}, or fill 'last'")
    chosen, own = np.unique(np.append(NOBODY, lanes), return_inverse=True)
    line, clock = track.line, track.line.clock.copy()
    clock[[Clock.NEXT_CHECK, Clock.NEXT_WILD]], clock[Clock.OLDEST] = 1 << 62, clock[Clock.ROWS]
    tickets = np.zeros((1, line.tickets.shape[1]))
    line = line._replace(
        streams=line.streams[chosen], known=line.known[chosen], tickets=tickets, clock=clock, delay=0
    )
    unknown, roles = np.full(len(names), np.nan), np.full(len(names), ADVANCES)
    _, taken, labels, _ = advance(
        line, own[1:].astype(np.int32), times, np.ascontiguousarray(values), unknown, roles
    )
    answers = track.engine.fork(chosen).advance(track.history[chosen], taken, labels)
    horizons = taken[:, Step.AGE] - track.line.streams[lanes, 1] + 1
    taken[:, Step.LANE] = lanes
    table = answers if line.classes else with_bounds(track.scoring, taken, answers, coverage)
    return names, taken[:, Step.TIME], horizons.astype(int).tolist(), table
