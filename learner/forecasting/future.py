"""Checks what a forecast is asked for, and turns it into the steps that the streams would take."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.calendar import HOUR
from livegraft.builder.columns import category_code
from livegraft.builder.compiled import Indexes, Numbers
from livegraft.builder.entries import NOBODY, Step
from livegraft.builder.readout import NOISE
from livegraft.evolver.window import Rows
from livegraft.intake.batch import Batch
from livegraft.intake.cells import shown
from livegraft.intake.errors import NotFound, Refused, TooLarge
from livegraft.intake.limits import MAX_FORECAST_ROWS, MAX_FORECAST_STEPS
from livegraft.learner.answering.recalibration import reliance_on_inputs
from livegraft.learner.rows.clock_changes import instants_of, wall_times
from livegraft.learner.rows.timeline import ADVANCES, Counter, Stream, advance
from livegraft.learner.track import Track

# An input is taken to be constant if it has not changed in this many rows, and in so many of each stream at least.
_CONSTANT_ROWS, _CONSTANT_A_STREAM = 32_768, 8
# A fleet is forecast in parts of about this many rows, or streams, which bounds the memory that it takes.
_PART_ROWS, _PART_STREAMS = 16_384, 512
# An input hardly matters if it moves an answer by less than this share of the usual error, after so many labels.
_SLIGHT, _FEWEST_JUDGED = 0.3, 64
_FAR, _USUAL_ROWS = 1e9, 256


class Future(NamedTuple):
    """Rows to forecast. Those of one stream are together, in the order they were asked for."""

    names: list[str]
    # NOBODY for a stream that has no rows yet.
    stream_indexes: Indexes
    # From 1 in each stream.
    horizons: Rows
    # NaN where it cannot be known.
    times: Numbers
    values: Numbers
    # Where each row stood in the request; -1 for one that only bridges a gap.
    places: Rows
    # The columns that keep their last known value throughout.
    held: tuple[int, ...]

    def steps(self, track: Track) -> Numbers:
        """Copies of the streams move on, and no label comes."""
        is_first, line = self.horizons == 1, track.line
        chosen, counters = np.append(NOBODY, self.stream_indexes[is_first]), line.counters.copy()
        counters[[Counter.NEXT_CHECK, Counter.NEXT_WILD]], counters[Counter.HELD] = 1 << 62, 0
        counters[Counter.OLDEST], streams = counters[Counter.ROWS], line.streams[chosen]
        for new in np.flatnonzero(chosen[1:] == NOBODY).tolist():
            streams[1 + new, Stream.CODE] = category_code(self.names[np.flatnonzero(is_first)[new]])
        line = line._replace(streams=streams, known=line.known[chosen], counters=counters, delay=0)
        copies = np.zeros((1, line.tickets.shape[1])), line.timestamp.copy(), line.firsts.copy()
        line = line._replace(tickets=copies[0], timestamp=copies[1], firsts=copies[2])
        unknown, roles = np.full(len(is_first), np.nan), np.full(len(is_first), ADVANCES)
        owners = is_first.cumsum(dtype=np.int32)
        steps = advance(line, owners, self.times, self.values, unknown, unknown, roles)[1]
        steps[:, Step.STREAM_INDEX] = self.stream_indexes
        return track.with_holidays(steps)


def future_of_steps(track: Track, count: int, streams: list[str] | None, fill: bool) -> Future:
    """A name alone that is not known is more likely misspelt than new."""
    names = list(track.stream_index.of_name if streams is None else dict.fromkeys(streams))
    _check_size(count, count * len(names))
    _check_known(track, names)
    owners = np.arange(len(names)).repeat(count)
    values = np.broadcast_to(np.nan, (len(owners), len(track.schema.columns)))
    return _future(track, names, owners, np.full(len(owners), np.nan), values, fill)


def future_of_rows(track: Track, rows: Batch, fill: bool) -> Future:
    streams = rows.streams or [""] * len(rows)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(streams))}
    owners = np.fromiter(map(numbers.__getitem__, streams), np.intp, len(streams))
    _check_size(int(np.bincount(owners).max(initial=0)), len(owners))
    if not track.rows:
        _check_known(track, list(numbers))
    future = _future(track, list(numbers), owners, rows.times, rows.values[:, : len(track.schema.columns)], fill)
    # The clocks go back an hour each autumn.
    is_early = future.times < _times_before(track, future) - (HOUR if track.schema.has_calendar else 0)
    if track.scales.is_ordered and is_early.any():
        row = rows.numbers[future.places[is_early]].min()
        raise Refused(f"row {row}: its time is before its stream's previous row; a forecast only goes forward")
    return future


def future_of_predictions(track: Track, steps: Numbers) -> Future:
    """The rows of a prediction, in order of time. The second row of one stream and time starts a path of its own."""
    streams, times = steps[:, Step.STREAM_INDEX].astype(np.int32), steps[:, Step.TIME]
    order, rows = np.lexsort((times, streams)), np.arange(len(steps))
    is_new = (np.diff(streams[order], prepend=-1) != 0) | (np.diff(times[order], prepend=np.nan) != 0)
    repeats = rows - np.maximum.accumulate(np.where(is_new, rows, 0))
    paths = repeats * len(track.stream_index.names) + streams[order]
    order, paths = order[np.argsort(paths, kind="stable")], np.sort(paths)
    horizons, values = rows - paths.searchsorted(paths) + 1, steps[order, Step.VALUES :]
    values[:, track.line.pasts] = np.nan
    held = np.flatnonzero(_absent(track, values))
    values[:, held] = track.line.known[streams[order]][:, held]
    named = [track.stream_index.names[stream] or "" for stream in streams[order].tolist()]
    return Future(named, streams[order], horizons, times[order], values, order, tuple(held.tolist()))


def paths(track: Track, future: Future) -> Iterator[Future]:
    """In parts of whole streams, with a row for each step that was left out: the network has to pass through them."""
    gaps, firsts = _gaps(track, future), np.flatnonzero(future.horizons == 1)
    longest = int(np.add.reduceat(gaps + 1, firsts).max()) if len(firsts) else 1
    count = min(max(_PART_ROWS // longest, 1), _PART_STREAMS)
    for start, stop in pairwise([*firsts[::count].tolist(), len(gaps)]):
        rows = np.arange(start, stop).repeat(gaps[start:stop] + 1)
        is_asked = np.diff(rows, append=stop) > 0
        owners = (future.horizons[start:stop] == 1).cumsum()[rows - start]
        horizons, streams = np.arange(len(rows)) - owners.searchsorted(owners) + 1, future.stream_indexes[rows]
        times, values = future.times[rows], future.values[rows]
        if not is_asked.all():
            times = _times(track, streams, np.where(is_asked, times, np.nan), horizons)
            # Until a row says otherwise, the inputs stay as they were.
            before = np.where(future.horizons[rows, None] > 1, future.values[rows - 1], track.line.known[streams])
            values = np.where(is_asked[:, None], values, before)
        names = [future.names[row] for row in rows.tolist()]
        yield Future(names, streams, horizons, times, values, np.where(is_asked, future.places[rows], -1), future.held)


def _gaps(track: Track, future: Future) -> Rows:
    """The steps that can have rows between each row and the one before, up to the furthest that a forecast goes."""
    if not (track.line.step and track.scales.is_ordered):
        return np.zeros(len(future.times), np.intp)
    slots = np.rint((future.times - _times_before(track, future)) / track.line.step).clip(1, _FAR)
    gaps = track.schedule.distances(future.times, np.nan_to_num(slots, nan=1)).astype(np.intp) - 1
    passed = gaps.cumsum()
    since_first = passed - (passed - gaps)[np.arange(len(gaps)) + 1 - future.horizons]
    return np.where(since_first + future.horizons <= MAX_FORECAST_STEPS, gaps, 0)


def _times_before(track: Track, future: Future) -> Numbers:
    newest = np.where(future.stream_indexes == NOBODY, np.nan, track.line.streams[future.stream_indexes, Stream.TIME])
    return np.where(future.horizons > 1, np.roll(future.times, 1), newest)


def second_passes(track: Track, names: Sequence[str | None], times: Numbers) -> NDArray[np.bool_]:
    """Which of a forecast's times are in the hour that the wall clock repeats, and come round for the second time."""
    is_second, latest = np.zeros(len(times), np.bool_), dict[str, float]()
    if track.zone and track.schema.has_calendar:
        for row in np.flatnonzero(instants_of(times, track.zone)[1]).tolist():
            stream_index = track.stream_index.of_name.get(name := names[row] or "", NOBODY)
            latest.setdefault(name, track.line.streams[stream_index, Stream.TIME])
            is_second[row], latest[name] = times[row] <= latest[name], max(times[row], latest[name])
    return is_second


def _check_size(steps: int, rows: int) -> None:
    if steps > MAX_FORECAST_STEPS:
        raise TooLarge(f"a forecast may have at most {MAX_FORECAST_STEPS:,} steps of a stream")
    if rows > MAX_FORECAST_ROWS:
        raise TooLarge(f"a forecast may have at most {MAX_FORECAST_ROWS:,} steps in all; name fewer streams")


def _check_known(track: Track, names: list[str]) -> None:
    for name in names:
        if name not in track.stream_index.of_name:
            advice = "; give its future rows to get the fleet's answer" if track.rows else ""
            raise NotFound(f"{f'stream {shown(name)}' if name else 'the stream'} has no rows to forecast from{advice}")


def _future(track: Track, names: list[str], owners: Rows, times: Numbers, values: Numbers, fill: bool) -> Future:
    """Each row's owner is a place in `names`."""
    places = np.argsort(owners, kind="stable")
    owners, columns = owners[places], track.schema.columns
    stream_indexes = track.stream_index.find(names, len(names))[owners]
    horizons = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
    is_past = np.array([column.is_past for column in columns], bool)
    is_absent = np.isnan(values).all(axis=0) if fill else _absent(track, values)
    is_filled = np.full(len(columns), True) if fill or not len(owners) else _dispensable(track, is_absent & ~is_past)
    values = np.ascontiguousarray(values[places])
    values[:, is_past] = np.nan
    for column in np.flatnonzero(is_filled):
        values[:, column] = _carried(values[:, column], track.line.known[stream_indexes, column], horizons)[0]
    held = tuple(np.flatnonzero(is_past | is_absent).tolist())
    times = _times(track, stream_indexes, times[places], horizons)
    return Future([names[owner] for owner in owners.tolist()], stream_indexes, horizons, times, values, places, held)


def _absent(track: Track, values: Numbers) -> NDArray[np.bool_]:
    """The columns that no row gives, but for inputs that are usually blank, such as the name of a promotion."""
    is_absent, steps = np.asarray(np.isnan(values).all(axis=0)), track.log.steps
    if is_absent.any() and steps.end > steps.first:
        is_usual = np.isnan(steps.tail(_USUAL_ROWS)[:, Step.VALUES :]).mean(axis=0) > 0.5
        is_usual[track.line.pasts[track.line.pasts < len(is_usual)]] = False
        is_absent[: len(is_usual)] &= ~is_usual
    return is_absent


def guesses_inputs(track: Track, future: Future) -> bool:
    """Whether it holds an input that has been seen to change."""
    is_held = np.isin(np.arange(len(track.schema.columns)), np.setdiff1d(future.held, track.line.pasts))
    return bool((is_held & ~_constant(track, is_held)).any())


def _constant(track: Track, is_absent: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The absent inputs that have not changed within any stream."""
    is_constant, log = is_absent.copy(), track.log.steps
    if not is_absent.any():
        return is_constant
    fewest = _CONSTANT_A_STREAM * len(track.stream_index.of_name)
    is_constant &= log.end - log.first >= fewest
    for part in log.cursor(log.end - max(_CONSTANT_ROWS, fewest)).parts(log.end):
        values = part[:, Step.VALUES :]
        newest = track.line.known[part[:, Step.STREAM_INDEX].astype(np.intp), : values.shape[1]]
        is_constant[: values.shape[1]] &= ((values == newest) | np.isnan(values)).all(axis=0)
    return is_constant


def _slight(track: Track, columns: Rows) -> Rows:
    """Those that hardly moved the answers at the last swap, and still do not: the readout has learned on since."""
    least, at_swap = (_SLIGHT * track.engine.readout.tally[NOISE]) ** 2, track.scoring.intervals.reliance
    columns = np.intersect1d(columns, np.flatnonzero(at_swap < least))
    if not len(columns):
        return columns
    now = reliance_on_inputs(track.engine, track.history, track.log.steps.tail(_USUAL_ROWS))
    return np.setdiff1d(columns, np.flatnonzero(now >= least))


def _dispensable(track: Track, is_absent: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The absent inputs that are constant in each stream, or hardly matter. Refuses others that the network reads."""
    is_constant, columns = _constant(track, is_absent), track.schema.columns
    if track.family.is_number and track.labels >= _FEWEST_JUDGED:
        slight = _slight(track, np.flatnonzero(is_absent & ~is_constant))
        is_constant[slight] = True
    read = {name for subnet in track.engine.network.subnets for name in subnet.reads}
    varying = (columns[index].name for index in np.flatnonzero(is_absent & ~is_constant))
    if lacking := [shown(name) for name in varying if name in read]:
        raise Refused(f"the forecast needs future values of {', '.join(lacking)}, or fill 'last'")
    return is_constant


def _carried(values: Numbers, before: Numbers, horizons: Rows) -> tuple[Numbers, Rows]:
    """The newest value at each row, else the one from `before` its stream's first; and its age in rows."""
    rows = np.arange(len(values))
    ages = np.minimum(rows - np.maximum.accumulate(np.where(np.isnan(values), -1, rows)), horizons)
    return np.where(ages < horizons, values[rows - ages], before), ages


def _times(track: Track, stream_indexes: Indexes, given: Numbers, horizons: Rows) -> Numbers:
    """A row without a time is at the next one that can have rows. A new stream starts from the fleet's newest."""
    if not np.isnan(given).any():
        return given
    streams, schedule = track.line.streams, track.schedule
    newest = np.where(stream_indexes == NOBODY, track.line.timestamp[0], streams[stream_indexes, Stream.TIME])
    start, counts = _carried(given, newest, horizons)
    if not (track.zone and track.schema.has_calendar and schedule.is_even and 0 < schedule.step <= HOUR):
        return schedule.later(start, counts)
    # Short steps follow real time through a change of the clocks. A stream's time stands still in a repeated hour.
    instants, is_twice = instants_of(start, track.zone)
    has_caught_up = streams[:, Stream.EARLIER] == streams[:, Stream.TIME]
    repeated = np.where(has_caught_up, HOUR, streams[:, Stream.BEHIND] * schedule.step)[stream_indexes]
    instants += np.where(is_twice & (counts == horizons), repeated, 0)
    return np.where(counts, wall_times(instants + counts * schedule.step, track.zone), given)
