"""Checks what a forecast is asked for, and turns it into the steps that the streams would take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes, Numbers
from livegraft.builder.entries import NOBODY, Step
from livegraft.builder.sources import HOUR, YEAR
from livegraft.evolver.window import Rows
from livegraft.intake.batch import Batch
from livegraft.intake.cells import shown
from livegraft.intake.errors import NotFound, Refused, TooLarge
from livegraft.intake.limits import MAX_FORECAST_ROWS, MAX_FORECAST_STEPS
from livegraft.learner.timeline import ADVANCES, Clock, Stream, advance
from livegraft.learner.track import Track

_MONTHS_A_STEP = {YEAR / 12: 1, YEAR / 4: 3, YEAR: 12}
_LAST_SECOND = 2.5e11


class Future(NamedTuple):
    """Rows to forecast. Those of one stream are together, in the order they were asked for."""

    stream_indexes: Indexes
    # From 1 in each stream.
    horizons: Rows
    # NaN where it cannot be known.
    times: Numbers
    values: Numbers
    # Where each row stood in the request.
    places: Rows
    # The columns that keep their last known value throughout.
    held: tuple[int, ...]

    def steps(self, track: Track, part: slice) -> Numbers:
        """For some whole streams. Copies of their clocks move on, and no label comes."""
        chosen, own = np.unique(np.append(NOBODY, self.stream_indexes[part]), return_inverse=True)
        line, clock = track.line, track.line.clock.copy()
        clock[[Clock.NEXT_CHECK, Clock.NEXT_WILD]], clock[Clock.OLDEST] = 1 << 62, clock[Clock.ROWS]
        tickets = np.zeros((1, line.tickets.shape[1]))
        line = line._replace(
            streams=line.streams[chosen], known=line.known[chosen], tickets=tickets, clock=clock, delay=0
        )
        stream_indexes = own[1:].astype(np.int32)
        unknown, roles = np.full(len(stream_indexes), np.nan), np.full(len(stream_indexes), ADVANCES)
        steps = advance(line, stream_indexes, self.times[part], self.values[part], unknown, roles)[1]
        steps[:, Step.STREAM_INDEX] = self.stream_indexes[part]
        return steps


def future_of_steps(track: Track, count: int, streams: list[str] | None, fill: bool) -> Future:
    names = list(track.stream_index.of_name if streams is None else dict.fromkeys(streams))
    _check_size(count, count * len(names))
    stream_indexes = _stream_indexes(track, names).repeat(count)
    values = np.broadcast_to(np.nan, (len(stream_indexes), len(track.schema.columns)))
    return _future(track, stream_indexes, np.full(len(stream_indexes), np.nan), values, fill)


def future_of_rows(track: Track, rows: Batch, fill: bool) -> Future:
    stream_indexes = _stream_indexes(track, rows.streams or [""] * len(rows))
    _check_size(int(np.bincount(stream_indexes).max(initial=0)), len(stream_indexes))
    future = _future(track, stream_indexes, rows.times, rows.values[:, : len(track.schema.columns)], fill)
    before = np.where(
        future.horizons > 1, np.roll(future.times, 1), track.line.streams[future.stream_indexes, Stream.TIME]
    )
    # The clocks go back an hour each autumn.
    is_early = future.times < before - (HOUR if track.schema.has_calendar else 0)
    if track.scales.is_ordered and is_early.any():
        row = rows.numbers[future.places[is_early]].min()
        raise Refused(f"row {row}: its time is before its stream's previous row; a forecast only goes forward")
    return future


def _check_size(steps: int, rows: int) -> None:
    if steps > MAX_FORECAST_STEPS:
        raise TooLarge(f"a forecast may have at most {MAX_FORECAST_STEPS:,} steps of a stream")
    if rows > MAX_FORECAST_ROWS:
        raise TooLarge(f"a forecast may have at most {MAX_FORECAST_ROWS:,} steps in all; name fewer streams")


def _stream_indexes(track: Track, names: list[str]) -> Indexes:
    stream_indexes = track.stream_index.find(names, len(names))
    if (stream_indexes == NOBODY).any():
        name = names[int(stream_indexes.argmin())]
        raise NotFound(f"{f'stream {shown(name)}' if name else 'the stream'} has no rows to forecast from")
    return stream_indexes


def _future(track: Track, stream_indexes: Indexes, times: Numbers, values: Numbers, fill: bool) -> Future:
    places = np.argsort(stream_indexes, kind="stable")
    stream_indexes, columns = stream_indexes[places], track.schema.columns
    horizons = np.arange(len(stream_indexes)) - np.searchsorted(stream_indexes, stream_indexes) + 1
    is_past = np.array([column.is_past for column in columns], bool)
    is_absent = np.isnan(values).all(axis=0)
    if is_absent.any() and len(stream_indexes) and not fill:
        read = {name for subnet in track.engine.network.subnets for name in subnet.reads}
        absent = (columns[index].name for index in np.flatnonzero(is_absent & ~is_past))
        if lacking := [shown(name) for name in absent if name in read]:
            raise Refused(f"the forecast needs future values of {', '.join(lacking)}, or fill 'last'")
    values = np.ascontiguousarray(values[places])
    values[:, is_past] = np.nan
    for column in range(len(columns) if fill else 0):
        values[:, column] = _carried(values[:, column], track.line.known[stream_indexes, column], horizons)[0]
    held = tuple(np.flatnonzero(is_past | is_absent).tolist())
    return Future(
        stream_indexes, horizons, _times(track, stream_indexes, times[places], horizons), values, places, held
    )


def _carried(values: Numbers, before: Numbers, horizons: Rows) -> tuple[Numbers, Rows]:
    """The newest value at each row, else the one from `before` its stream's first; and its age in rows."""
    rows = np.arange(len(values))
    ages = np.minimum(rows - np.maximum.accumulate(np.where(np.isnan(values), -1, rows)), horizons)
    return np.where(ages < horizons, values[rows - ages], before), ages


def _times(track: Track, stream_indexes: Indexes, given: Numbers, horizons: Rows) -> Numbers:
    """A row without a time is one step after the row before it, if the stream has a regular step."""
    start, steps = _carried(given, track.line.streams[stream_indexes, Stream.TIME], horizons)
    step = track.line.step
    times = start + steps * step if step else given
    if step in _MONTHS_A_STEP and track.schema.has_calendar:
        dated = (steps > 0) & (np.abs(start) < _LAST_SECOND)
        times[dated] = _months_later(start[dated], steps[dated] * _MONTHS_A_STEP[step])
    return times


def _months_later(times: Numbers, months: Rows) -> Numbers:
    """The same day and time of a later month. A month's last day stays its last."""

    def last_day(month: NDArray[np.datetime64]) -> NDArray[np.datetime64]:
        return np.asarray((month + 1).astype("M8[D]") - 1)

    day = np.floor(times).astype("M8[s]").astype("M8[D]")
    month = day.astype("M8[M]")
    end = last_day(month + months)
    later = np.where(day == last_day(month), end, np.minimum(month + months + (day - month), end))
    return np.asarray(times + (later - day) / np.timedelta64(1, "s"))
