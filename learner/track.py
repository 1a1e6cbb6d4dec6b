"""The path of a row through a model: timeline, engine, scoring, log. It keeps their arrays in step."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.calendar import holiday_code
from livegraft.builder.columns import category_code
from livegraft.builder.compiled import Indexes, Numbers
from livegraft.builder.direct import direct
from livegraft.builder.engine import Engine
from livegraft.builder.entries import NOBODY, Label, Step
from livegraft.builder.families import Family, family_of
from livegraft.builder.history import blank_history, record_labels, resized_history
from livegraft.builder.network import Network
from livegraft.builder.readout import blank_readout
from livegraft.builder.scales import Scales
from livegraft.intake.batch import Batch, Schema
from livegraft.intake.limits import MAX_STREAMS
from livegraft.intake.settings import Settings
from livegraft.learner.answering.answers import Asked
from livegraft.learner.answering.drift import Watcher
from livegraft.learner.answering.intervals import blank_intervals
from livegraft.learner.answering.metrics import recent_labels
from livegraft.learner.answering.scoring import Scoring, Served, score, with_bounds, with_quantiles
from livegraft.learner.answering.support import Support
from livegraft.learner.rows.log import Log
from livegraft.learner.rows.ring import enlarged, room_for
from livegraft.learner.rows.schedule import Schedule, Schedules
from livegraft.learner.rows.stream_index import StreamIndex
from livegraft.learner.rows.timeline import (
    ADVANCES,
    AWAITS,
    Counter,
    Stream,
    Ticket,
    Timeline,
    advance,
    describe,
    held_entries,
)
from livegraft.learner.scaling import expected_ranges

DEFAULT_LABEL_WINDOW = 200_000
# Slots of label history: for all streams together, and the least and most for one.
_HISTORY_SLOTS, _MIN_DEPTH, _MAX_DEPTH = 1 << 21, 256, 1 << 14
# This share of the streams, those seen longest ago, is evicted at once when there is no stream index left.
_EVICTED = 1 / 64

# So many labels can count in a moment, even in a wide model.
_FEW_LABELS = 64

_NO_LEVELS = np.empty(0)

_describe, _advance = direct(describe), direct(advance)
_with_bounds, _score = direct(with_bounds), direct(score)


class Track:
    def __init__(self, settings: Settings) -> None:
        self.schema, self.log, self.stream_index = Schema(task=settings.task), Log(), StreamIndex([None, None])
        stream_indexes, scales = len(self.stream_index.names), Scales(is_ordered=settings.is_ordered)
        readout = blank_readout(np.empty((0, 0), np.float32), 0, scales)
        self.engine = Engine(Network((), scales), readout, stream_indexes, 1)
        self.history = self._history_room = blank_history(stream_indexes, _MAX_DEPTH)
        pasts = list(settings.columns.values()).count("past")
        counters = np.zeros(Counter.WIDTH, np.int64)
        counters[Counter.NEXT_WILD] = 1
        self.line = Timeline(
            streams=np.zeros((stream_indexes, Stream.WIDTH)),
            known=np.empty((stream_indexes, 0)),
            tickets=np.zeros((1, Ticket.PAST + pasts)),
            counters=counters,
            timestamp=np.full(1, np.nan),
            pasts=np.empty(0, np.int32),
            limits=np.empty((2, 1)),
            firsts=np.full(1, np.nan),
            step=0.0,
            delay=settings.delay,
            label_window=settings.label_window or DEFAULT_LABEL_WINDOW,
            default_label=np.nan,
            classes=0,
        )
        served, watcher = np.zeros((1, Served.ANSWER + 3)), np.zeros(Watcher.WIDTH)
        intervals, support = blank_intervals(stream_indexes), Support.blank(settings.bounds)
        self.scoring = Scoring(
            served, intervals, support, np.zeros((1, 0)), watcher, scales.target, 0.0, settings.is_ordered
        )
        # As the timeline has it, but only once the log has caught up, so that another thread may read it.
        self.awaited_from = 0
        # Labels as the live network scored them in its replay, and the position from which it has served.
        self.replayed, self.swapped_at = np.empty((0, Label.WIDTH)), 0
        self.country, self.zone = settings.country, ZoneInfo(settings.timezone) if settings.timezone else None
        self._schedules = Schedules(settings.country)
        self.install(self.engine)

    @property
    def scales(self) -> Scales:
        return self.engine.network.scales

    @property
    def support(self) -> Support:
        return self.scoring.support

    @property
    def rows(self) -> int:
        return self.log.mark[0]

    @property
    def labels(self) -> int:
        return self.log.mark[1]

    @property
    def labels_taken(self) -> int:
        """With those that are held until their timestamp ends."""
        return self.labels + self.line.counters.item(Counter.HELD)

    @property
    def schedule(self) -> Schedule:
        streams = len(self.stream_index.of_name)
        return self._schedules.of(self.log.steps, streams, self.line.step, self.schema.has_calendar)

    def distances(self, steps: Numbers) -> Numbers:
        """From the newest known label of each step's stream, in steps that can have rows. Infinite if it has none."""
        streams = self.line.streams[steps[:, Step.STREAM_INDEX].astype(np.intp)]
        slots = np.where(streams[:, Stream.LABELS] > 0, steps[:, Step.SLOT] - streams[:, Stream.LAST_SLOT], np.inf)
        return self.schedule.distances(steps[:, Step.TIME], slots) if self.line.step and (slots > 1).any() else slots

    def held_labels(self) -> Numbers:
        """The entries of those that are known, and will be logged when their timestamp ends."""
        return held_entries(self.line)

    def live_labels(self) -> Numbers:
        """Recent labels as the live network scored them. Its replay stands in for those that it has not yet served."""
        recent = recent_labels(self.log.labels, len(self.stream_index.of_name))
        own = recent[recent[:, Label.POSITION] >= self.swapped_at]
        return np.concatenate([self.replayed[max(len(self.replayed) - len(recent) + len(own), 0) :], own])

    def start_at(self, position: int) -> None:
        """For a blank track whose first rows are not kept. Fits know rows by their positions, so those must stay."""
        self.line.counters[[Counter.ROWS, Counter.OLDEST]] = self.awaited_from = position
        self.log = Log(position)

    def current_scales(self) -> Scales:
        """For a new network: it can read every column, and has room for every stream."""
        return replace(self.scales, columns=self.schema.columns, stream_room=len(self.stream_index.names))

    def adopt(self, schema: Schema, default_label: float) -> None:
        self.schema, known = schema, self.line.known
        if more := len(schema.columns) - known.shape[1]:
            known = np.pad(known, ((0, 0), (0, more)), constant_values=np.nan)
        firsts = np.insert(self.line.firsts, -1, np.full(more, np.nan))
        pasts = np.flatnonzero([column.is_past for column in schema.columns]).astype(np.int32)
        limits = expected_ranges(self.scales, schema.columns)
        self.line = self.line._replace(
            known=known, pasts=pasts, limits=limits, firsts=firsts, default_label=float(default_label)
        )

    @property
    def family(self) -> Family:
        return family_of(self.scales.target)

    def install(self, engine: Engine) -> None:
        self.engine, scales, scoring = engine, engine.network.scales, self.scoring
        classes = scales.target.classes
        self.line = self.line._replace(
            limits=expected_ranges(scales, self.schema.columns), step=scales.step, classes=classes
        )
        more = classes - scoring.successions.shape[1]
        wider = max(Served.ANSWER + classes - scoring.served.shape[1], 0)
        self.scoring = scoring._replace(
            served=np.pad(scoring.served, ((0, 0), (0, wider))) if wider else scoring.served,
            successions=np.pad(scoring.successions, ((0, more), (0, more))),
            target=scales.target,
            time_step=scales.step,
        )

    def steps_of(self, batch: Batch) -> Numbers:
        """Each row's step, were it its stream's next."""
        stream_indexes, times = self.stream_index.find(batch.streams, len(batch.times)), batch.times
        if self._lacks_dates(times):
            times = self._next_where_missing(stream_indexes, times)
        return self.with_holidays(_describe(self.line, stream_indexes, _plain(times), _plain(batch.values)))

    def with_holidays(self, steps: Numbers) -> Numbers:
        if self.country and self.schema.has_calendar:
            steps[:, Step.HOLIDAY] = holiday_code(steps[:, Step.TIME], self.country)
        return steps

    def _lacks_dates(self, times: Numbers) -> bool:
        return bool(self.line.step and self.schema.has_calendar and np.isnan(times).any())

    def _next_where_missing(self, stream_indexes: Indexes, times: Numbers) -> Numbers:
        """The timeline itself can only add a step to a stream's time."""
        if (schedule := self.schedule).is_even:
            return times
        streams = self.line.streams[stream_indexes]
        following = schedule.later(streams[:, Stream.TIME], np.ones(len(times), np.int64))
        return np.where(np.isnan(times) & (streams[:, Stream.AGE] > 0), following, times)

    def peek(self, steps: Numbers, asked: Asked) -> Numbers:
        answers = self.engine.peek(self.history, steps)
        return answers if self.line.classes else self.with_bounds(steps, answers, asked)

    def with_bounds(self, steps: Numbers, answers: Numbers, asked: Asked) -> Numbers:
        """The finished table for the engine's answers, each taken as its stream's next row."""
        return _with_bounds(
            self.scoring, steps, answers, asked.coverage, np.array(asked.levels) if asked.levels else _NO_LEVELS
        )

    def served(self, positions: list[int], asked: Asked) -> Numbers:
        """The answers that were given to these steps."""
        ring = self.scoring.served
        served = ring.take([position % len(ring) for position in positions], axis=0)
        return (
            with_quantiles(self.scoring, served, np.array(asked.levels)) if asked.levels else served[:, Served.ANSWER :]
        )

    def may_take_long(self, batch: Batch) -> bool:
        """Even for a few rows: arrays may have to grow, or the end of a timestamp may release many labels."""
        count, counters, index = len(batch.labels), self.line.counters, self.stream_index
        if batch.schema is not self.schema or self.rows + count - self.awaited_from > len(self.engine.kept):
            return True
        if batch.streams and not index.free and not index.of_name.keys() >= set(batch.streams):
            return True
        return counters.item(Counter.HELD) > _FEW_LABELS and bool(
            self.rows + count - counters[Counter.BEGAN] >= counters[Counter.STREAMS]
            or (batch.times != self.line.timestamp).any()
        )

    def advance(
        self, batch: Batch, start: int, roles: NDArray[np.int64], coverage: float, keep_from: int
    ) -> tuple[int, Numbers, int, bool]:
        """Takes some rows from `start`, whose roles are given. Answers since `keep_from` stay in the ring.

        Returns how many it took, the answers to their steps, the drifts they showed, and if a check is due.
        """
        times = batch.times[start : start + len(roles)]
        is_undated = np.isnan(times) & np.isin(roles, (ADVANCES, AWAITS)) if self._lacks_dates(times) else None
        if is_undated is not None and is_undated.any():
            # Such a row's time depends on all rows before it, so it is taken alone.
            roles = roles[: max(int(is_undated.argmax()), 1)]
        stream_indexes = self._indexes_for(batch.streams and batch.streams[start : start + len(roles)], roles)
        end = start + len(stream_indexes)
        self._reserve(self.rows + len(stream_indexes), keep_from)
        if is_undated is not None and is_undated[0]:
            times = self._next_where_missing(stream_indexes, times[:1])
        weights = np.full(end - start, np.nan) if batch.weights is None else batch.weights[start:end]
        rows = _plain(times), _plain(batch.values[start:end]), _plain(batch.labels[start:end]), _plain(weights)
        taken, steps, labels, held, is_due = _advance(self.line, stream_indexes, *rows, roles)
        answers = self.engine.advance(self.history, self.with_holidays(steps), labels)
        if len(held):
            record_labels(self.history, held)
        table, drifts = _score(self.scoring, steps, answers, labels, coverage)
        self.log.append(steps, labels)
        self.awaited_from = self.line.counters.item(Counter.OLDEST)
        if taken < len(stream_indexes):
            self._close_unused(stream_indexes[taken:])
        return taken, table, drifts, is_due

    def _reserve(self, end: int, keep_from: int) -> None:
        """Makes room in the rings for the steps before `end`."""
        awaited = end - self.awaited_from
        if awaited > len(self.line.tickets):
            self.line = self.line._replace(tickets=enlarged(self.line.tickets, awaited))
        if awaited > len(self.engine.kept):
            self.engine.kept = enlarged(self.engine.kept, awaited)
        if (answered := max(awaited, end - keep_from)) > len(self.scoring.served):
            self.scoring = self.scoring._replace(served=enlarged(self.scoring.served, answered))

    def add_streams(self, count: int) -> None:
        """Up to this count."""
        more = (0, count - len(self.stream_index.names)), (0, 0)
        self.stream_index = StreamIndex(self.stream_index.names + [None] * more[0][1])
        streams, known = (
            np.pad(self.line.streams, more),
            np.pad(self.line.known, more, constant_values=np.nan),
        )
        self.line = self.line._replace(streams=streams, known=known)
        intervals = self.scoring.intervals
        self.scoring = self.scoring._replace(intervals=intervals._replace(errors=np.pad(intervals.errors, more)))
        self.engine.add_streams(count)
        depth = min(max(_HISTORY_SLOTS // room_for(count), _MIN_DEPTH), _MAX_DEPTH)
        if count > len(self._history_room):
            # Memory is taken only where it is touched. At the least depth, this is the last copy.
            room = max(count, MAX_STREAMS + 1) if depth == _MIN_DEPTH else count
            self._history_room = resized_history(self.history, room, depth)
        self.history = self._history_room[:count]

    def _indexes_for(self, streams: list[str] | None, roles: NDArray[np.int64]) -> Indexes:
        """For the first rows, up to one that needs more room, which is made only when it is the next."""
        stream_indexes = self.stream_index.find(streams, len(roles))
        if (streams is None and stream_indexes[0] != NOBODY) or stream_indexes.all():
            return stream_indexes
        for row in np.flatnonzero((stream_indexes == NOBODY) & ((roles == ADVANCES) | (roles == AWAITS))).tolist():
            name = streams[row] if streams else ""
            if name not in self.stream_index.of_name:
                if not self.stream_index.free:
                    if row:
                        return stream_indexes[:row]
                    self._make_room()
                    return self._indexes_for(streams, roles)
                self.line.streams[self.stream_index.open(name), Stream.CODE] = category_code(name)
            stream_indexes[row] = self.stream_index.of_name[name]
        return stream_indexes

    def _make_room(self) -> None:
        count = len(self.stream_index.names)
        if count <= MAX_STREAMS:
            self.add_streams(min(2 * count, MAX_STREAMS + 1))
        else:
            oldest = np.argsort(self.line.streams[1:, Stream.SEEN], kind="stable")[: int(count * _EVICTED) + 1] + 1
            self._close(oldest.tolist())

    def _close_unused(self, stream_indexes: Indexes) -> None:
        """Those opened for rows after a check, which has to see the model as a shorter batch leaves it."""
        unused = stream_indexes[(self.line.streams[stream_indexes, Stream.AGE] == 0) & (stream_indexes != NOBODY)]
        self._close(np.unique(unused).tolist())

    def _close(self, stream_indexes: list[int]) -> None:
        self.line.counters[Counter.STREAMS] -= np.count_nonzero(self.line.streams[stream_indexes, Stream.AGE])
        (
            self.line.streams[stream_indexes],
            self.line.known[stream_indexes],
            self.scoring.intervals.errors[stream_indexes],
        ) = 0, np.nan, 0
        self.stream_index.close(stream_indexes)


def _plain(array: Numbers) -> Numbers:
    """As a direct call needs it. A batch's arrays are so already."""
    return np.ascontiguousarray(array, np.float64)
