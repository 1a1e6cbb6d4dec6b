"""Turns rows into the steps and labels of the log: each stream's clock, and when each label becomes known."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes, Numbers, bounded, clip, constants, inline, kernel, routine
from livegraft.builder.entries import NOBODY, Label, Step
from livegraft.learner.ring import at

# What a row does, if it is not the label of the step at that position.
ADVANCES, AWAITS, REPEATS = -1, -2, -3
# Each row can make this many labels known: its stream's, a default one, and one held too long.
LABELS_A_ROW = 3
# Labels from the birth of a model to its first milestone.
FIRST_MILESTONE = 4
# A stream may have stopped, so a delayed label waits only for a few delays of every stream index, within bounds.
_HELD_DELAYS, _FEWEST_HELD_ROWS, _MOST_HELD_ROWS = 2, 1 << 14, (1 << 20) - 1024
# A larger label is taken as this, so that no square or sum of squares overflows.
_MAX_LABEL = 1e100
_FIRST_SLOT = 1 << 30
# This many rows in a row behind a clock show that it is wrong; so does a leap of this many times the next gap.
_MOST_BEHIND, _WILD_LEAP = 64, 100
_LEVEL_RATE, _LEVEL_JUMP = 0.01, 16.0


@constants
class Stream:
    """A stream is a row of float64. All zero, but for its code, it has had no rows."""

    CODE, AGE, TIME, SLOT = range(4)
    # The positions of its first step, its newest, and the newest that has a label.
    FIRST, SEEN, LAST_POSITION = range(4, 7)
    LABELS, LAST, LEVEL, SPREAD = range(7, 11)
    # The queue of its steps whose labels are held back.
    HELD, HEAD, TAIL = range(11, 14)
    # Its time before the clock last moved, and how many rows in a row have been behind the clock.
    EARLIER, BEHIND, WIDTH = range(14, 17)


@constants
class Ticket:
    """So is a step whose label is to come. Its past columns follow. NEXT links a stream's delayed rows."""

    IS_AWAITED, IS_HELD, IS_LATE, STREAM_INDEX, SLOT, LEVEL, SPREAD, LABEL, NEXT, PAST = range(10)


@constants
class Clock:
    """The counts of a whole model. OLDEST is the position of the oldest step whose label is to come."""

    ROWS, LABELS, PENDING, OLDEST = range(4)
    # The run stops for a check when ROWS + LABELS, WILD values or LABELS reach these.
    NEXT_CHECK, NEXT_WILD, NEXT_MILESTONE, WILD = range(4, 8)
    # Rows that are all alike teach nothing: until one HAS_MOVED, the model is BORN anew at each label.
    HAS_MOVED, BORN = range(8, 10)
    # The position before which a column or the label was in another range altogether.
    JUMPED, WIDTH = range(10, 12)


class Timeline(NamedTuple):
    streams: Numbers  # [stream, field]
    known: Numbers  # [stream, column]: the newest value that is known
    tickets: Numbers  # a ring
    clock: NDArray[np.int64]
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


@inline
def _describe(line: Timeline, stream_index: int, time: float, values: Numbers, step: Numbers) -> None:
    """The step that this row would be, as its stream's next."""
    stream = line.streams[stream_index]
    is_first, has_labels = stream[Stream.AGE] == 0, stream[Stream.LABELS] > 0
    before = math.nan if is_first else stream[Stream.TIME]
    gap = time - before
    stride = np.rint(clip(gap / line.step, 1e9)) if line.step > 0 and not math.isnan(gap) else 1.0
    step[Step.POSITION], step[Step.STREAM_INDEX] = line.clock[Clock.ROWS], stream_index
    step[Step.STREAM], step[Step.AGE] = stream[Stream.CODE], stream[Stream.AGE]
    step[Step.TIME] = before + line.step if math.isnan(time) else time
    step[Step.GAP], step[Step.STRIDE] = clip(gap, 1e300), stride
    step[Step.SLOT] = _FIRST_SLOT if is_first else stream[Stream.SLOT] + stride
    step[Step.LAST] = stream[Stream.LAST] if has_labels else math.nan
    step[Step.LEVEL] = stream[Stream.LEVEL] if has_labels else math.nan
    step[Step.SPREAD], step[Step.SERVED] = stream[Stream.SPREAD], math.nan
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
    # One class throughout says something of moving inputs: the other is rare. One number says nothing.
    if value != line.firsts[column] and (line.classes or column == len(line.firsts) - 1):
        line.clock[Clock.HAS_MOVED] = 1
    line.clock[Clock.WILD] += not line.limits[0, column] <= value <= line.limits[1, column]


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


@routine
def _reveal(line: Timeline, position: int, labels: Numbers, count: int) -> int:
    """Makes a step's label and past columns known, if it has them. Returns the new count of `labels`."""
    ticket = at(line.tickets, position)
    stream_index, label = bounded(ticket[Ticket.STREAM_INDEX], len(line.streams)), ticket[Ticket.LABEL]
    stream = line.streams[stream_index]
    is_there = stream[Stream.AGE] > 0 and position >= stream[Stream.FIRST]
    is_late = ticket[Ticket.IS_LATE] > 0 and stream[Stream.LABELS] > 0
    is_newest = is_there and position >= stream[Stream.LAST_POSITION] and not is_late
    for index in range(len(line.pasts)):
        if is_newest and not math.isnan(ticket[Ticket.PAST + index]):
            line.known[stream_index, line.pasts[index]] = ticket[Ticket.PAST + index]
    if math.isnan(label):
        return count
    if is_there:
        _follow_level(stream, label)
    if is_newest:
        stream[Stream.LAST], stream[Stream.LAST_POSITION] = label, position
    entry = labels[count]
    entry[Label.POSITION], entry[Label.ARRIVAL], entry[Label.VALUE] = position, line.clock[Clock.ROWS], label
    entry[Label.STREAM_INDEX], entry[Label.SLOT] = stream_index if is_there else NOBODY, ticket[Ticket.SLOT]
    entry[Label.LEVEL], entry[Label.SPREAD] = ticket[Ticket.LEVEL], ticket[Ticket.SPREAD]
    ticket[Ticket.LABEL] = math.nan
    line.clock[Clock.LABELS] += 1
    line.clock[Clock.PENDING] -= 1
    _note(line, line.limits.shape[1] - 1, label)
    if not line.clock[Clock.HAS_MOVED] and line.clock[Clock.LABELS] > 1:
        line.clock[Clock.BORN] = line.clock[Clock.LABELS] - 1
        line.clock[Clock.NEXT_MILESTONE] = line.clock[Clock.BORN] + FIRST_MILESTONE
    if line.classes and label >= line.classes:
        line.clock[Clock.NEXT_CHECK] = 0
    return count + 1


@inline
def _take_label(line: Timeline, ticket: Numbers, label: float, values: Numbers) -> None:
    ticket[Ticket.IS_AWAITED], ticket[Ticket.LABEL] = 0, clip(label, _MAX_LABEL)
    for index in range(len(line.pasts)):
        if not math.isnan(values[line.pasts[index]]):
            ticket[Ticket.PAST + index] = values[line.pasts[index]]


@inline
def _move_clock(stream: Numbers, step: Numbers, time_step: float) -> None:
    """A late row leaves the clock where it is."""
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
def _advance(line: Timeline, stream_index: int, step: Numbers, values: Numbers, label: float, awaits: bool) -> int:
    """Moves a stream on by a step. Returns the position of its row whose delay is now over, or -1."""
    stream, position = line.streams[stream_index], line.clock[Clock.ROWS]
    if stream[Stream.AGE] == 0:
        stream[Stream.FIRST] = position
    stream[Stream.AGE], stream[Stream.SEEN] = stream[Stream.AGE] + 1, position
    _move_clock(stream, step, line.step)
    for column in range(len(values)):
        value = step[Step.VALUES + column]
        _note(line, column, value)
        if not math.isnan(value):
            line.known[stream_index, column] = value
    ticket = at(line.tickets, position)
    for field in range(Ticket.PAST, len(ticket)):
        ticket[field] = math.nan
    _take_label(line, ticket, label, values)
    ticket[Ticket.IS_AWAITED], ticket[Ticket.IS_HELD] = awaits, 1
    ticket[Ticket.IS_LATE] = step[Step.SLOT] < stream[Stream.SLOT]
    ticket[Ticket.STREAM_INDEX], ticket[Ticket.SLOT] = stream_index, step[Step.SLOT]
    ticket[Ticket.LEVEL], ticket[Ticket.SPREAD] = step[Step.LEVEL], step[Step.SPREAD]
    line.clock[Clock.ROWS] += 1
    line.clock[Clock.PENDING] += awaits or not math.isnan(label)
    if stream[Stream.HELD] > 0 and stream[Stream.HEAD] >= line.clock[Clock.OLDEST]:
        at(line.tickets, stream[Stream.TAIL])[Ticket.NEXT] = position
    else:
        stream[Stream.HEAD], stream[Stream.HELD] = position, 0
    stream[Stream.TAIL], stream[Stream.HELD] = position, stream[Stream.HELD] + 1
    return _release(line, stream) if stream[Stream.HELD] > line.delay else -1


@inline
def _release(line: Timeline, stream: Numbers) -> int:
    due = bounded(stream[Stream.HEAD], line.clock[Clock.ROWS])
    ticket = at(line.tickets, due)
    ticket[Ticket.IS_HELD] = 0
    stream[Stream.HEAD], stream[Stream.HELD] = ticket[Ticket.NEXT], stream[Stream.HELD] - 1
    return due


@routine
def _expire(line: Timeline, labels: Numbers, count: int) -> int:
    rows = line.clock[Clock.ROWS]
    position = rows - 1 - line.label_window
    ticket = at(line.tickets, position)
    if position >= line.clock[Clock.OLDEST] and ticket[Ticket.IS_AWAITED]:
        ticket[Ticket.IS_AWAITED], ticket[Ticket.LABEL] = 0, clip(line.default_label, _MAX_LABEL)
        line.clock[Clock.PENDING] -= math.isnan(line.default_label)
        count = _reveal(line, position, labels, count)
    position = rows - min(max(_HELD_DELAYS * line.delay * len(line.streams), _FEWEST_HELD_ROWS), _MOST_HELD_ROWS)
    ticket = at(line.tickets, position)
    if position >= line.clock[Clock.OLDEST] and ticket[Ticket.IS_HELD]:
        stream = line.streams[bounded(ticket[Ticket.STREAM_INDEX], len(line.streams))]
        if stream[Stream.HELD] > 0 and stream[Stream.HEAD] == position:
            _release(line, stream)
        ticket[Ticket.IS_HELD] = 0
        count = _reveal(line, position, labels, count)
    return count


@kernel
def advance(
    line: Timeline, stream_indexes: Indexes, times: Numbers, values: Numbers, truths: Numbers, roles: NDArray[np.int64]
) -> tuple[int, Numbers, Numbers, bool]:
    """Takes rows until a check is due. Returns how many, their steps, the new labels, and if one is."""
    steps = np.empty((len(stream_indexes), Step.VALUES + line.known.shape[1]))
    labels = np.empty((LABELS_A_ROW * len(stream_indexes), Label.WIDTH))
    clock, row, stepped, count, is_due = line.clock, 0, 0, 0, False
    while row < len(stream_indexes) and not is_due:
        role = roles[row]
        if role >= 0:
            _take_label(line, at(line.tickets, role), truths[row], values[row])
            count = _reveal(line, role, labels, count)
        elif role != REPEATS:
            _describe(line, stream_indexes[row], times[row], values[row], steps[stepped])
            due = _advance(line, stream_indexes[row], steps[stepped], values[row], truths[row], role == AWAITS)
            count = _expire(line, labels, _reveal(line, due, labels, count) if due >= 0 else count)
            stepped += 1
        while clock[Clock.OLDEST] < clock[Clock.ROWS]:
            ticket = at(line.tickets, clock[Clock.OLDEST])
            if ticket[Ticket.IS_AWAITED] or ticket[Ticket.IS_HELD]:
                break
            clock[Clock.OLDEST] += 1
        row += 1
        is_due = clock[Clock.ROWS] + clock[Clock.LABELS] >= clock[Clock.NEXT_CHECK]
        is_due |= clock[Clock.WILD] >= clock[Clock.NEXT_WILD]
        is_due |= count > 0 and clock[Clock.LABELS] >= clock[Clock.NEXT_MILESTONE]
    return row, steps[:stepped], labels[:count], is_due
