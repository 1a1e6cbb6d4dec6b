"""Forecasts that could have been made at earlier rows of the log, whose labels have come since."""

from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.engine import Engine
from livegraft.builder.entries import Label, Step
from livegraft.builder.history import blank_history
from livegraft.builder.readout import KEEPS, PRIOR, blank_readout
from livegraft.builder.sources import SOURCE_WIDTH, replay_sources
from livegraft.evolver.window import Rows
from livegraft.learner.forecasting.direct import Questions
from livegraft.learner.forecasting.rollout import Rollout
from livegraft.learner.forecasting.series import Series, unroll
from livegraft.learner.intervals import USUAL_COVERAGE, Intervals, blank_intervals
from livegraft.learner.ring import room_for
from livegraft.learner.scoring import Scoring, score
from livegraft.learner.track import Track


class Past:
    """A window of the log. An origin is one of its steps, and stands for the moment just before it."""

    def __init__(self, steps: Numbers, labels: Numbers, depth: int) -> None:
        # Positions are numbered anew, so that each is the index of its step.
        for field in (Label.POSITION, Label.ARRIVAL):
            labels[:, field] = steps[:, Step.POSITION].searchsorted(labels[:, field])
        steps[:, Step.POSITION] = np.arange(len(steps))
        self.steps, self.labels, self.depth = steps, labels, depth
        self.stream_indexes, self.slots = (
            steps[:, Step.STREAM_INDEX].astype(np.intp),
            steps[:, Step.SLOT].astype(np.intp),
        )
        self.truths = np.full(len(steps), np.nan)
        self.truths[labels[:, Label.POSITION].astype(np.intp)] = labels[:, Label.VALUE]
        # The steps sorted by stream; each step's place among them; and where each stream's steps end there.
        self.by_stream = np.argsort(self.stream_indexes, kind="stable")
        self.places = np.argsort(self.by_stream)
        self.ends = np.bincount(self.stream_indexes).cumsum()
        self._last_slots = self.slots[self.by_stream[self.ends - 1]]
        self._length = min(depth, int((self._last_slots[self.stream_indexes] - self.slots).max()) + 1)

    def origins(self, start: int, count: int, room: int) -> Rows:
        """Spread at random over the steps since `start` that have `room` more of their stream after them."""
        is_fit = (self.places + room < self.ends[self.stream_indexes]) & (self.steps[:, Step.STRIDE] >= 0)
        fit = np.flatnonzero((is_fit & ~np.isnan(self.steps[:, Step.LAST]))[start:]) + start
        if len(fit) <= count:
            return fit
        shares = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        return np.unique(fit[(shares * len(fit)).astype(np.intp)])

    def following(self, origins: Rows, offsets: Rows) -> Rows:
        """The steps that many rows on in each origin's stream, or -1."""
        places = self.places[origins] + offsets
        return np.where(places < self.ends[self.stream_indexes[origins]], self.by_stream.take(places, mode="clip"), -1)

    def aheads(self, origins: Rows, targets: Rows) -> Rows:
        return np.asarray(self.slots[targets] - self.slots[origins] + self.steps[origins, Step.STRIDE], np.intp)

    def questions(self, origins: Rows, targets: Rows) -> Questions:
        """Each knows only the labels that had arrived by its origin."""
        labels = self.labels[:, [Label.STREAM_INDEX, Label.ARRIVAL, Label.POSITION]].astype(np.intp)
        stream_indexes, span = self.stream_indexes[origins], len(self.steps) + 1
        arrivals = labels[:, 0] * span + labels[:, 1]
        order = np.argsort(arrivals, kind="stable")
        newest_places = np.maximum.accumulate(np.append(0, self.places[labels[order, 2]]))
        newest = self.by_stream[newest_places[arrivals[order].searchsorted(stream_indexes * span + origins, "right")]]
        places = self.slots[newest] - self._last_slots[stream_indexes] + self._length - 1
        places[(self.stream_indexes[newest] != stream_indexes) | (newest >= origins)] = -1
        return Questions(stream_indexes, places, -self.aheads(origins, newest), self.aheads(origins, targets))

    def history(self, end: int, track: Track) -> Numbers:
        history, none = blank_history(len(self.ends), self.depth), np.empty((0, SOURCE_WIDTH))
        activations = np.empty((0, end), np.float32)
        replay_sources(none, track.scales.target, history, self.steps[:end], self.labels, activations)
        return history

    def series(self, track: Track) -> Series:
        history, stream_indexes = self.history(len(self.steps), track), np.arange(len(self.ends))
        return unroll(history, stream_indexes, self._last_slots.astype(float), self._length, track.scales.target.season)


class Rehearsed(NamedTuple):
    """A rollout from one origin: its steps, their answers, and what was known of the errors at the time."""

    steps: Numbers
    answers: Numbers
    scoring: Scoring


def rehearse(past: Past, track: Track, start: int, targets: list[Rows], held: tuple[int, ...]) -> list[Rehearsed]:
    """The live network learns anew from step `start` on, and is rolled out over each run of `targets`."""
    steps, labels = past.steps.copy(), past.labels[past.labels[:, Label.POSITION] >= start]
    engine, scoring = _blank(track, len(past.ends), labels)
    rollout, history, learned = Rollout(engine, track.line.delay), past.history(start, track), 0
    inputs = [Step.VALUES + column for column in held if Step.VALUES + column < steps.shape[1]]
    # A step has a past column's newest known value, but an input's own.
    pasts = [Step.VALUES + column for column in track.line.pasts if Step.VALUES + column in inputs]
    frozen = np.array([Step.LAST, Step.LEVEL, Step.SPREAD, *pasts])
    arrivals, first, rehearsed = labels[:, Label.ARRIVAL].copy(), np.zeros(1, np.intp), []
    for run in targets:
        origin = int(run[0])
        due = int(arrivals.searchsorted(origin, "right"))
        entries = steps[start:origin], labels[learned:due]
        answers = engine.advance(history, *entries)
        future = past.steps[run]
        if inputs:
            future[:, inputs] = past.steps[past.by_stream[past.places[origin] - 1], inputs]
        future[:, frozen] = past.steps[origin, frozen]
        if not scoring.target.classes:
            score(scoring, entries[0], answers, entries[1], USUAL_COVERAGE)
        then = scoring._replace(intervals=Intervals(*[array.copy() for array in scoring.intervals]))
        rehearsed.append(Rehearsed(future, rollout.run(history, past.stream_indexes[run[:1]], future, first), then))
        start, learned = origin, due
    return rehearsed


def _blank(track: Track, stream_count: int, labels: Numbers) -> tuple[Engine, Scoring]:
    network, live = track.engine.network, track.scoring
    scalars = np.empty((0, len(network.scalar_owners)), np.float32)
    readout = blank_readout(scalars, len(network.vote_owners), network.scales)
    readout.scaling[:] = track.engine.readout.scaling
    readout.bank[:, [KEEPS, PRIOR]] = track.engine.readout.bank[:, [KEEPS, PRIOR]]
    awaited = room_for(int((labels[:, Label.ARRIVAL] - labels[:, Label.POSITION]).max(initial=0)) + 1)
    served, watcher = np.zeros((awaited, live.served.shape[1])), np.zeros_like(live.watcher)
    scoring = live._replace(served=served, intervals=blank_intervals(stream_count), watcher=watcher)
    return Engine(network, readout, stream_count, awaited), scoring
