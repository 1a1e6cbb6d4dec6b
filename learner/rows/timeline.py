"""Turns rows into the steps and labels of the log: where each row falls in time, and when its label counts.

A label is *known* to its own stream once it has come and its delay is over. It *counts* when it enters the log, and
all streams learn from it. In a fleet that waits until the rows of its timestamp have all been predicted.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes, Numbers, bounded, clip, constants, inline, kernel, routine
from livegraft.builder.entries import NOBODY, Label, Step
from livegraft.learner.rows.ring import at

# A row's role is one of these, or else the position of the earlier step whose label it brings.
ADVANCES, AWAITS, REPEATS = -1, -2, -3
# A row can make three labels count: its stream's, a default one, and one that has been delayed too long.
_LABELS_A_ROW = 3
# A young model fits its scales anew at a few milestones. The first comes after this many labels.
FIRST_MILESTONE = 4
# A stream may have stopped, so its delayed labels are let go once the whole fleet has had two delays' worth of rows.
_PATIENT_DELAYS, _LEAST_PATIENCE, _MOST_PATIENCE = 2, 1 << 14, (1 << 20) - 1024
# Streams are taken to share a clock until this many timestamps in a row have had one row each.
_LONE_TIMESTAMPS = 16
# A larger label is taken as this, so that no square or sum of squares overflows.
_MAX_LABEL = 1e100
_FIRST_SLOT = 1 << 30
# A stream's time is set back after this many late rows in a row, or if it last leapt by this many gaps.
_MOST_BEHIND, _WILD_LEAP = 64, 100
_LEVEL_RATE, _LEVEL_JUMP = 0.01, 16.0


@constants
class Stream:
    """A stream is a row of float64. Before its first row, all but its code is zero."""

    CODE, AGE, TIME, SLOT = range(4)
    # The positions of its first step, its newest, and the newest whose label is known; and the slot of that one.
    FIRST, SEEN, LAST_POSITION, LAST_SLOT = range(4, 8)
    LABELS, LAST, LEVEL, SPREAD = range(8, 12)
    # The queue of its steps whose delay is not over: its length, and the positions of its ends.
    DELAYED, HEAD, TAIL = range(12, 15)
    # Its time before that last moved, and how many rows in a row have been late.
    EARLIER, BEHIND, WIDTH = range(15, 18)


@constants
class Ticket:
    """A step whose label has yet to count is a row of float64: these, and then its past columns."""

    # Its label has not come; it is in its stream's queue, before the step at NEXT; it waits for its timestamp to end.
    IS_AWAITED, IS_DELAYED, NEXT, IS_HELD = range(4)
    IS_LATE, STREAM_INDEX, SLOT, LEVEL, SPREAD, LABEL, WEIGHT, PAST = range(4, 12)


@constants
class Counter:
    """The counts of a whole model. OLDEST is the position of the oldest step that still needs its ticket."""

    ROWS, LABELS, PENDING, OLDEST, STREAMS = range(5)
    # Upkeep is due when ROWS + LABELS, the count of WILD values, or LABELS reach these.
    NEXT_CHECK, NEXT_WILD, NEXT_MILESTONE, WILD = range(5, 9)
    # Equal rows give no scales. So until two rows differ, the label from which milestones are counted moves on.
    HAS_VARIED, BORN = range(9, 11)
    # The position before which a column or the label was in another range altogether.
    JUMPED = 11
    # How many timestamps there have been, and the number of the newest that two streams shared.
    TIMESTAMPS, SHARED = range(12, 14)
    # The position at which the newest timestamp began, and how many labels are held until it ends.
    BEGAN, HELD, WIDTH = range(14, 17)


class Timeline(NamedTuple):
    streams: Numbers  # [stream, field]
    known: Numbers  # [stream, column]: the newest value that is known
    tickets: Numbers  # a ring
    counters: NDArray[np.int64]
    timestamp: Numbers  # one cell: the time of the newest step
    pasts: Indexes  # the columns that are known only afterwards
    # [low or high, column and then the label]: the values that the network's scales expect.
    limits: Numbers
    # The first value of each column, and then of the label.
    firsts: Numbers
    step: float
    delay: int
    label_window: int
    default_label: float
    classes: int


class Arrivals(NamedTuple):
    """Entries of labels, and how many rows of each table are filled."""

    counted: Numbers
    # Those that became known and are still held.
    held: Numbers
    filled: NDArray[np.int64]


_COUNTED, _HELD = range(2)


@inline
def _describe(line: Timeline, stream_index: int, time: float, values: Numbers, step: Numbers) -> None:
    """The step that this row would be, as its stream's next."""
    stream = line.streams[stream_index]
    is_first, has_labels = stream[Stream.AGE] == 0, stream[Stream.LABELS] > 0
    before = math.nan if is_first else stream[Stream.TIME]
    gap = time - before
    stride = np.rint(clip(gap / line.step, 1e9)) if line.step > 0 and not math.isnan(gap) else 1.0
    step[Step.POSITION], step[Step.STREAM_INDEX] = line.counters[Counter.ROWS], stream_index
    step[Step.STREAM], step[Step.AGE] = stream[Stream.CODE], stream[Stream.AGE]
    step[Step.TIME] = before + line.step if math.isnan(time) else time
    step[Step.GAP], step[Step.STRIDE] = clip(gap, 1e300), stride
    step[Step.SLOT] = _FIRST_SLOT if is_first else stream[Stream.SLOT] + stride
    step[Step.LAST] = stream[Stream.LAST] if has_labels else math.nan
    step[Step.LEVEL] = stream[Stream.LEVEL] if has_labels else math.nan
    step[Step.SPREAD], step[Step.SERVED], step[Step.HOLIDAY] = stream[Stream.SPREAD], math.nan, 0
    for column in range(len(step) - Step.VALUES):
        step[Step.VALUES + column] = values[column] if column < len(values) else math.nan
    for column in line.pasts:
        step[Step.VALUES + column] = line.known[stream_index, column]


@kernel
def describe(line: Timeline, stream_indexes: Indexes, times: Numbers, values: Numbers) -> Numbers:
    """Each row's step, were it the next. Changes nothing."""
    steps = np.empty((len(stream_indexes), Step.VALUES + line.known.shape[1]))
    for row in range(len(stream_indexes)):
        _describe(line, stream_indexes[row], times[row], values[row], steps[row])
    return steps


@inline
def _note(line: Timeline, column: int, value: float) -> None:
    if math.isnan(value):
        return
    if math.isnan(line.firsts[column]):
        line.firsts[column] = value
    # With classes, inputs that vary are enough: they show that the other class is rare. A number has to vary itself.
    if value != line.firsts[column] and (line.classes or column == len(line.firsts) - 1):
        line.counters[Counter.HAS_VARIED] = 1
    line.counters[Counter.WILD] += not line.limits[0, column] <= value <= line.limits[1, column]


@inline
def _follow_level(stream: Numbers, label: float) -> None:
    count, miss, spread = stream[Stream.LABELS], label - stream[Stream.LEVEL], stream[Stream.SPREAD]
    # A level or spread that dwarfs the last two labels came from a wild one.
    size = 1e4 * max(abs(label), abs(stream[Stream.LAST]))
    if count == 0 or (label != 0 and max(abs(stream[Stream.LEVEL]), spread) > size):
        stream[Stream.LABELS], stream[Stream.LEVEL], stream[Stream.SPREAD] = 1, label, 0
        return
    miss = clip(miss, _LEVEL_JUMP * spread if spread > 0 and count > 2 else 1e300)
    stream[Stream.LEVEL] += max(_LEVEL_RATE, 1 / (count + 1)) * miss
    stream[Stream.SPREAD] += max(_LEVEL_RATE, 1 / count) * (abs(miss) - spread)
    stream[Stream.LABELS] += 1


@inline
def _owner(line: Timeline, position: int) -> int:
    """The index of a step's stream, or NOBODY if that has been evicted since."""
    stream_index = bounded(at(line.tickets, position)[Ticket.STREAM_INDEX], len(line.streams))
    stream = line.streams[stream_index]
    return stream_index if stream[Stream.AGE] > 0 and position >= stream[Stream.FIRST] else NOBODY


@routine
def _write_entry(line: Timeline, position: int, entry: Numbers) -> None:
    ticket = at(line.tickets, position)
    entry[Label.POSITION], entry[Label.ARRIVAL] = position, line.counters[Counter.ROWS]
    entry[Label.VALUE], entry[Label.WEIGHT] = ticket[Ticket.LABEL], ticket[Ticket.WEIGHT]
    entry[Label.STREAM_INDEX], entry[Label.SLOT] = _owner(line, position), ticket[Ticket.SLOT]
    entry[Label.LEVEL], entry[Label.SPREAD] = ticket[Ticket.LEVEL], ticket[Ticket.SPREAD]


@routine
def _reveal(line: Timeline, position: int, arrivals: Arrivals) -> None:
    """Makes a step's label and past columns known to its stream, if it has them."""
    ticket, stream_index = at(line.tickets, position), _owner(line, position)
    stream, label = line.streams[stream_index], ticket[Ticket.LABEL]
    is_late = ticket[Ticket.IS_LATE] > 0 and stream[Stream.LABELS] > 0
    is_newest = stream_index != NOBODY and position >= stream[Stream.LAST_POSITION] and not is_late
    for index in range(len(line.pasts)):
        if is_newest and not math.isnan(ticket[Ticket.PAST + index]):
            line.known[stream_index, line.pasts[index]] = ticket[Ticket.PAST + index]
    if math.isnan(label) or ticket[Ticket.IS_HELD]:
        return
    if stream_index != NOBODY:
        _follow_level(stream, label)
    if is_newest:
        stream[Stream.LAST], stream[Stream.LAST_POSITION] = label, position
        stream[Stream.LAST_SLOT] = ticket[Ticket.SLOT]
    line.counters[Counter.PENDING] -= 1
    if position >= line.counters[Counter.BEGAN] and _is_timestamp_open(line):
        ticket[Ticket.IS_HELD] = 1
        line.counters[Counter.HELD] += 1
        _write_entry(line, position, arrivals.held[bounded(arrivals.filled[_HELD], len(arrivals.held))])
        arrivals.filled[_HELD] += 1
    else:
        _count(line, position, arrivals)


@routine
def _count(line: Timeline, position: int, arrivals: Arrivals) -> None:
    """Enters a known label in the log."""
    ticket, counters = at(line.tickets, position), line.counters
    _write_entry(line, position, arrivals.counted[bounded(arrivals.filled[_COUNTED], len(arrivals.counted))])
    arrivals.filled[_COUNTED] += 1
    counters[Counter.LABELS] += 1
    _note(line, line.limits.shape[1] - 1, ticket[Ticket.LABEL])
    if not counters[Counter.HAS_VARIED] and counters[Counter.LABELS] > 1:
        counters[Counter.BORN] = counters[Counter.LABELS] - 1
        counters[Counter.NEXT_MILESTONE] = counters[Counter.BORN] + FIRST_MILESTONE
    if line.classes and ticket[Ticket.LABEL] >= line.classes:
        counters[Counter.NEXT_CHECK] = 0
    ticket[Ticket.LABEL], ticket[Ticket.IS_HELD] = math.nan, 0


@inline
def _is_timestamp_open(line: Timeline) -> bool:
    """Whether more streams may report at the newest timestamp. The very first is not, so that a model can start."""
    counters = line.counters
    is_shared = 0 < counters[Counter.SHARED] > counters[Counter.TIMESTAMPS] - _LONE_TIMESTAMPS
    is_short = counters[Counter.ROWS] - counters[Counter.BEGAN] < counters[Counter.STREAMS]
    return bool(counters[Counter.TIMESTAMPS] > 1 and is_shared and is_short)


@routine
def _count_held(line: Timeline, arrivals: Arrivals) -> None:
    counters = line.counters
    for position in range(max(counters[Counter.BEGAN], counters[Counter.OLDEST]), counters[Counter.ROWS]):
        if at(line.tickets, position)[Ticket.IS_HELD]:
            _count(line, position, arrivals)
    counters[Counter.HELD] = arrivals.filled[_HELD] = 0


@kernel
def held_entries(line: Timeline) -> Numbers:
    counters, count = line.counters, 0
    entries = np.full((counters[Counter.HELD], Label.WIDTH), np.nan)
    for position in range(max(counters[Counter.BEGAN], counters[Counter.OLDEST]), counters[Counter.ROWS]):
        if count < len(entries) and at(line.tickets, position)[Ticket.IS_HELD]:
            _write_entry(line, position, entries[count])
            count += 1
    return entries[:count]


@inline
def _enter_timestamp(line: Timeline, stream: Numbers, time: float, arrivals: Arrivals) -> None:
    """Another time ends the newest timestamp, and so does a stream's second row at it."""
    counters = line.counters
    if time == line.timestamp[0] and (stream[Stream.AGE] == 0 or stream[Stream.SEEN] < counters[Counter.BEGAN]):
        counters[Counter.SHARED] = counters[Counter.TIMESTAMPS]
        return
    if counters[Counter.HELD]:
        _count_held(line, arrivals)
    line.timestamp[0], counters[Counter.BEGAN] = time, counters[Counter.ROWS]
    counters[Counter.TIMESTAMPS] += 1


@inline
def _take_label(line: Timeline, ticket: Numbers, label: float, weight: float, values: Numbers) -> None:
    ticket[Ticket.IS_AWAITED], ticket[Ticket.LABEL] = 0, clip(label, _MAX_LABEL)
    if not math.isnan(weight):
        ticket[Ticket.WEIGHT] = weight
    for index in range(len(line.pasts)):
        if not math.isnan(values[line.pasts[index]]):
            ticket[Ticket.PAST + index] = values[line.pasts[index]]


@inline
def _move_time(stream: Numbers, step: Numbers, time_step: float) -> None:
    """A late row leaves its stream's time where it is, unless that time has proved wrong."""
    time, ahead = step[Step.TIME], stream[Stream.TIME] - step[Step.TIME]
    was_wild = time >= stream[Stream.EARLIER] and ahead > _WILD_LEAP * (time - stream[Stream.EARLIER])
    if (
        step[Step.GAP] < 0
        and stream[Stream.BEHIND] < _MOST_BEHIND
        and not (was_wild and ahead > _WILD_LEAP * time_step)
    ):
        stream[Stream.BEHIND] += 1
        if time_step == 0:
            stream[Stream.SLOT] = step[Step.SLOT]
    else:
        stream[Stream.EARLIER], stream[Stream.BEHIND] = min(stream[Stream.TIME], time), 0
        stream[Stream.TIME], stream[Stream.SLOT] = time, step[Step.SLOT]


@routine
def _take_step(line: Timeline, stream_index: int, step: Numbers) -> None:
    """Moves a stream on, and puts a blank ticket for the step at the end of its queue."""
    stream, position = line.streams[stream_index], line.counters[Counter.ROWS]
    if stream[Stream.AGE] == 0:
        stream[Stream.FIRST] = position
        line.counters[Counter.STREAMS] += 1
    stream[Stream.AGE], stream[Stream.SEEN] = stream[Stream.AGE] + 1, position
    _move_time(stream, step, line.step)
    for column in range(len(step) - Step.VALUES):
        value = step[Step.VALUES + column]
        _note(line, column, value)
        if not math.isnan(value):
            line.known[stream_index, column] = value
    ticket = at(line.tickets, position)
    for field in range(Ticket.PAST, len(ticket)):
        ticket[field] = math.nan
    ticket[Ticket.IS_DELAYED], ticket[Ticket.IS_HELD], ticket[Ticket.WEIGHT] = 1, 0, 1
    ticket[Ticket.IS_LATE] = step[Step.SLOT] < stream[Stream.SLOT]
    ticket[Ticket.STREAM_INDEX], ticket[Ticket.SLOT] = stream_index, step[Step.SLOT]
    ticket[Ticket.LEVEL], ticket[Ticket.SPREAD] = step[Step.LEVEL], step[Step.SPREAD]
    line.counters[Counter.ROWS] += 1
    if stream[Stream.DELAYED] > 0 and stream[Stream.HEAD] >= line.counters[Counter.OLDEST]:
        at(line.tickets, stream[Stream.TAIL])[Ticket.NEXT] = position
    else:
        stream[Stream.HEAD], stream[Stream.DELAYED] = position, 0
    stream[Stream.TAIL], stream[Stream.DELAYED] = position, stream[Stream.DELAYED] + 1


@inline
def _end_delay(line: Timeline, stream: Numbers) -> int:
    """For the oldest step in a stream's queue. Returns its position."""
    due = bounded(stream[Stream.HEAD], line.counters[Counter.ROWS])
    ticket = at(line.tickets, due)
    ticket[Ticket.IS_DELAYED] = 0
    stream[Stream.HEAD], stream[Stream.DELAYED] = ticket[Ticket.NEXT], stream[Stream.DELAYED] - 1
    return due


@routine
def _expire(line: Timeline, arrivals: Arrivals) -> None:
    """Gives up on a label that has been awaited for the whole window, and on a delay that has lasted too long."""
    rows, oldest = line.counters[Counter.ROWS], line.counters[Counter.OLDEST]
    position = rows - 1 - line.label_window
    ticket = at(line.tickets, position)
    if position >= oldest and ticket[Ticket.IS_AWAITED]:
        ticket[Ticket.IS_AWAITED], ticket[Ticket.LABEL] = 0, clip(line.default_label, _MAX_LABEL)
        line.counters[Counter.PENDING] -= math.isnan(line.default_label)
        _reveal(line, position, arrivals)
    position = rows - min(max(_PATIENT_DELAYS * line.delay * len(line.streams), _LEAST_PATIENCE), _MOST_PATIENCE)
    ticket = at(line.tickets, position)
    if position >= oldest and ticket[Ticket.IS_DELAYED]:
        stream = line.streams[bounded(ticket[Ticket.STREAM_INDEX], len(line.streams))]
        if stream[Stream.DELAYED] > 0 and stream[Stream.HEAD] == position:
            _end_delay(line, stream)
        ticket[Ticket.IS_DELAYED] = 0
        _reveal(line, position, arrivals)


@inline
def _free_tickets(line: Timeline) -> None:
    counters = line.counters
    while counters[Counter.OLDEST] < counters[Counter.ROWS]:
        ticket = at(line.tickets, counters[Counter.OLDEST])
        if ticket[Ticket.IS_AWAITED] or ticket[Ticket.IS_DELAYED] or ticket[Ticket.IS_HELD]:
            break
        counters[Counter.OLDEST] += 1


@inline
def _is_check_due(counters: NDArray[np.int64], has_new_labels: bool) -> bool:
    return bool(
        counters[Counter.ROWS] + counters[Counter.LABELS] >= counters[Counter.NEXT_CHECK]
        or counters[Counter.WILD] >= counters[Counter.NEXT_WILD]
        or (has_new_labels and counters[Counter.LABELS] >= counters[Counter.NEXT_MILESTONE])
    )


@kernel
def advance(
    line: Timeline,
    stream_indexes: Indexes,
    times: Numbers,
    values: Numbers,
    truths: Numbers,
    weights: Numbers,
    roles: NDArray[np.int64],
) -> tuple[int, Numbers, Numbers, Numbers, bool]:
    """Takes rows until a check is due.

    Returns how many, their steps, the labels that now count, those newly held, and whether a check is due.
    """
    counters, room = line.counters, _LABELS_A_ROW * len(stream_indexes)
    steps = np.empty((len(stream_indexes), Step.VALUES + line.known.shape[1]))
    counted, held = np.empty((room + counters[Counter.HELD], Label.WIDTH)), np.empty((room, Label.WIDTH))
    arrivals, row, stepped, is_due = Arrivals(counted, held, np.zeros(2, np.int64)), 0, 0, False
    while row < len(stream_indexes) and not is_due:
        role, stream = roles[row], line.streams[stream_indexes[row]]
        if role >= 0:
            _take_label(line, at(line.tickets, role), truths[row], weights[row], values[row])
            _reveal(line, role, arrivals)
        elif role != REPEATS:
            _describe(line, stream_indexes[row], times[row], values[row], steps[stepped])
            _enter_timestamp(line, stream, steps[stepped, Step.TIME], arrivals)
            _take_step(line, stream_indexes[row], steps[stepped])
            ticket = at(line.tickets, counters[Counter.ROWS] - 1)
            _take_label(line, ticket, truths[row], weights[row], values[row])
            ticket[Ticket.IS_AWAITED] = role == AWAITS
            counters[Counter.PENDING] += role == AWAITS or not math.isnan(truths[row])
            if counters[Counter.HELD] and not _is_timestamp_open(line):
                _count_held(line, arrivals)
            if stream[Stream.DELAYED] > line.delay:
                _reveal(line, _end_delay(line, stream), arrivals)
            _expire(line, arrivals)
            stepped += 1
        _free_tickets(line)
        row, is_due = row + 1, _is_check_due(counters, arrivals.filled[_COUNTED] > 0)
    return row, steps[:stepped], counted[: arrivals.filled[_COUNTED]], held[: arrivals.filled[_HELD]], is_due
