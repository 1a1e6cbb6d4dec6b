"""The outcomes of the live network: what it has served, and for the rows before that, a replay of it.

The log alone will not do. After an upload and its search, every answer in it is from a network that has gone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import NOBODY, Label, Step
from livegraft.builder.errors import SpecError
from livegraft.builder.families import family_of
from livegraft.builder.scales import Scales
from livegraft.builder.subnet import Subnet
from livegraft.evolver.gate import SMALL_TABLE
from livegraft.evolver.trial import Trial, held_back_from
from livegraft.evolver.window import Replay, Window
from livegraft.learner.answering.intervals import blank_intervals
from livegraft.learner.answering.recalibration import in_label_units, score_again
from livegraft.learner.answering.scoring import Scoring
from livegraft.learner.report.outcomes import Outcomes, naive_baseline
from livegraft.learner.rows.excerpt import TAIL, WINDOW_LABELS, Excerpt, hastened
from livegraft.learner.rows.ledger import joined
from livegraft.learner.rows.timeline import Counter, Stream
from livegraft.learner.scaling import without_old_ranges
from livegraft.learner.state import State

# Scored entries, and their answers.
Scored = tuple[Numbers, Numbers]


def plan_outcomes(model: State) -> Callable[[], Outcomes]:
    """Quick. What it returns is slow, and may run in any thread."""
    track = model.track
    line, support = track.line, track.support
    return _Moment(
        log=track.log.excerpt(),
        subnets=track.engine.network.subnets,
        scales=track.current_scales(),
        scoring=track.scoring._replace(support=support._replace(seen=support.seen.copy())),
        bounds=support.bounds,
        stream_names=[name or "" for name in track.stream_index.names],
        stream_starts=line.streams[:, Stream.FIRST].copy(),
        swapped_at=track.swapped_at,
        settled=None if math.isnan(line.default_label) else track.awaited_from,
        jumped_at=int(line.counters[Counter.JUMPED]),
        delay=line.delay,
        depth=track.history.shape[1],
    ).outcomes


@dataclass(frozen=True)
class _Moment:
    log: Excerpt
    subnets: tuple[Subnet, ...]
    scales: Scales
    scoring: Scoring
    bounds: tuple[float, float]
    stream_names: list[str]
    # The position of the first step of the stream that now has each index.
    stream_starts: Numbers
    swapped_at: int
    # As `Excerpt.newest` takes it.
    settled: int | None
    jumped_at: int
    delay: int
    depth: int

    def outcomes(self) -> Outcomes:
        newest, family = self._newest(), family_of(self.scales.target)
        is_searched = any(subnet.origin == "evolved" for subnet in self.subnets)
        is_held_back = is_searched and len(newest) >= SMALL_TABLE
        # The log keeps one probability, which says everything only of two classes.
        served_from = self.swapped_at if family.vote_width == 1 else math.inf
        is_served = newest[:, Label.POSITION] >= served_from
        parts = [self._served(newest[is_served])]
        for group in _groups(newest):
            if (group[_is_judged(group, is_held_back), Label.POSITION] < served_from).any():
                parts.append(self._replayed(group, is_held_back, served_from))
        labels, answers = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(labels[:, Label.POSITION])
        steps = self._steps(labels[order])
        return Outcomes(
            labels[order],
            answers[order],
            steps[:, Step.TIME],
            steps[:, Step.STREAM_INDEX].astype(np.intp),
            self.stream_names,
            _origin(int(is_served.sum()), len(labels), is_searched, is_held_back),
            naive_baseline(family.is_number, self.scales.is_ordered),
        ).comparable()

    def _newest(self) -> Numbers:
        """As many of each stream's labels as a window takes, in the order of their rows."""
        labels = joined(self.log.labels if self.log.steps and self.scales.target.is_known else [], Label.WIDTH)
        positions, streams = labels[:, Label.POSITION], labels[:, Label.STREAM_INDEX].astype(np.intp)
        oldest = self.log.steps[0][0, Step.POSITION] if self.log.steps else 0
        is_kept = (streams != NOBODY) & (positions >= np.maximum(self.stream_starts[streams], oldest))
        if self.settled and self.settled > oldest:
            is_kept &= positions < self.settled
        labels = labels[is_kept][np.argsort(positions[is_kept])]
        ranks, counts = _ranks(labels)
        most = max(TAIL, WINDOW_LABELS // max(int(np.sum(ranks == 0)), 1))
        return np.asarray(labels[counts - ranks <= most])

    def _steps(self, labels: Numbers) -> Numbers:
        if not len(labels):
            return np.empty((0, Step.VALUES))
        return self.log.steps_at(labels[:, Label.POSITION].astype(np.intp))

    def _served(self, labels: Numbers) -> Scored:
        if not (classes := self.scales.target.classes):
            return labels, self._steps(labels)[:, [Step.SERVED]].clip(*self.bounds)
        given = np.exp(-labels[:, [Label.LOSS]])
        return labels, np.where(labels[:, [Label.VALUE]] == np.arange(classes), given, 1 - given)

    def _replayed(self, group: Numbers, is_held_back: bool, before: float) -> Scored:
        try:
            trial = Trial(Replay.of(self._window(group)), self.subnets)
        except SpecError:  # The guard is about to replace this network.
            return self._served(group[:0])
        replay, target = trial.replay, self.scales.target
        positions = replay.labels[:, Label.POSITION]
        is_judged = _is_judged(replay.labels, is_held_back) | (positions >= self.swapped_at)
        # Answers of the run-in would make the intervals too wide.
        scored = trial.first_scored + np.argsort(positions[trial.first_scored :])
        steps, answers = replay.window.steps[replay.rows[replay.labelled[scored]]], trial.answers[scored]
        by_arrival = np.argsort(replay.labels[scored, Label.ARRIVAL], kind="stable")
        labels = replay.labels[scored[by_arrival]]
        scoring = self.scoring._replace(
            intervals=blank_intervals(replay.stream_count), successions=np.zeros_like(self.scoring.successions)
        )
        answers = answers.astype(np.float64) if target.classes else in_label_units(target, steps, answers[:, 0])
        shown = score_again(scoring, steps, np.ascontiguousarray(answers), labels)[by_arrival]
        # A window hastens its labels and starts blank, so the baseline is the one that was served.
        logged = group[np.searchsorted(group[:, Label.POSITION], labels[:, Label.POSITION])]
        labels[:, Label.BASELINE_LOSS] = logged[:, Label.BASELINE_LOSS]
        is_wanted = is_judged[scored[by_arrival]] & (labels[:, Label.POSITION] < before)
        return labels[is_wanted], shown[is_wanted, : target.classes or 1]

    def _window(self, group: Numbers) -> Window:
        arrived = group[np.argsort(group[:, Label.ARRIVAL], kind="stable")]
        # With room for one more, the window takes every stream.
        entries = Excerpt(self.log.steps, [arrived]).newest(len(group) + 1, 0)
        steps, labels = without_old_ranges(*entries, self.scales, self.jumped_at)
        labels = hastened(steps, labels, self.delay, is_even=self.settled is not None)
        return Window(steps, labels, self.scales, self.depth, 0, 0, 0)


def _ranks(labels: Numbers) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each label: how many of its stream come before it, and how many its stream has."""
    streams = labels[:, Label.STREAM_INDEX].astype(np.intp)
    order, counts, ranks = np.argsort(streams, kind="stable"), np.bincount(streams), np.empty(len(labels), np.intp)
    ranks[order] = np.arange(len(labels)) - (counts.cumsum() - counts)[streams[order]]
    return ranks, counts[streams]


def _is_judged(labels: Numbers, is_held_back: bool) -> NDArray[np.bool_]:
    ranks, counts = _ranks(labels)
    if not is_held_back:
        return ranks >= counts // 10
    return np.asarray(ranks + 1 > counts * held_back_from(len(labels)) / len(labels))


def _groups(labels: Numbers) -> Iterator[Numbers]:
    """Whole streams, about a window's worth at a time."""
    count = round(len(labels) / WINDOW_LABELS) or min(len(labels), 1)
    places = np.unique(labels[:, Label.STREAM_INDEX], return_inverse=True)[1]
    return (labels[places % count == group] for group in range(count))


def _origin(served: int, rows: int, is_searched: bool, is_held_back: bool) -> str:
    if served == rows:
        return "The live network served them, each before its label came."
    replayed = f"The live network served {served:,} of them, and the others" if served else "They"
    origin = f"{replayed} are from a replay of the live network, which predicts each row before it learns the label."
    if is_held_back:
        return f"{origin} Only its newest sixth counts, as much as a search holds back."
    if is_searched:
        return f"{origin} With so few rows the search has seen them all, so the figures may flatter."
    return origin
