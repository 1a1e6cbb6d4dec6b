"""Answers rows at any distance from their stream's newest label, for forecasts and predictions alike.

The live network answers the next row. A further one gets the extrapolation of its stream's own past, moved towards
the network's rollout as far as that has earned trust.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import NOBODY, Label, Step
from livegraft.evolver.window import Rows
from livegraft.intake.batch import Batch
from livegraft.learner.answering.answers import USUAL, Answers, Asked, answers_of
from livegraft.learner.forecasting.drivers import Moments
from livegraft.learner.forecasting.extrapolator import questions
from livegraft.learner.forecasting.fitting import Aim, Fit, Fits
from livegraft.learner.forecasting.future import (
    Future,
    future_of_predictions,
    future_of_rows,
    future_of_steps,
    guesses_inputs,
    paths,
    second_passes,
)
from livegraft.learner.forecasting.panel import newest_panel
from livegraft.learner.forecasting.rollout import Rollout
from livegraft.learner.rows.timeline import Stream
from livegraft.learner.track import Track

Mask = NDArray[np.bool_]

# With fewer rows a stream than this, or than this many seasons, the readout has seen too little of a season or a
# trend. Where the whole history is small too, even its next row is cheap enough to extrapolate.
_SHORT_ROWS, _SHORT_SEASONS, _SMALL_LABELS = 64, 16, 32_768
# The network has lost its way if its loss on this many labels a stream, or the most, is so many times the baseline's.
_LOST_LABELS, _MOST_LOST_LABELS, _LOST_LOSS = 8, 256, 4.0
_FURTHEST, _RECENT_LABELS = 1_000_000, 128


def is_short(track: Track) -> bool:
    """Whether even the next row is better extrapolated."""
    rows = max(_SHORT_ROWS, _SHORT_SEASONS * track.scales.target.season) * len(track.stream_index.of_name)
    return track.labels < min(rows, _SMALL_LABELS)


def _is_lost(track: Track) -> bool:
    """Whether a small model's network is far behind repeating the last label, as it is after a change of level."""
    if track.labels >= _SMALL_LABELS:
        return False
    labels = track.log.labels.tail(min(_LOST_LABELS * len(track.stream_index.of_name), _MOST_LOST_LABELS))
    loss, baseline = labels[:, Label.LOSS : Label.BASELINE_LOSS + 1].sum(axis=0).tolist()
    return bool(loss > _LOST_LOSS * baseline)


def may_look_far(track: Track) -> bool:
    """Whether a prediction's time says how far ahead it is. Classes fade only in a forecast."""
    scales = track.scales
    if not scales.is_ordered or scales.target.classes or not track.labels:
        return False
    return bool(scales.step or (track.rows < _SHORT_ROWS and track.schedule.step))


def usual_wait(track: Track) -> float:
    """The distance up to which rows with ids are like recent ones. As they move on, delayed labels become known."""
    labels = track.log.labels.tail(_RECENT_LABELS)
    longest = (labels[:, Label.ARRIVAL] - labels[:, Label.POSITION]).max(initial=0)
    return math.ceil(float(longest) / max(len(track.stream_index.of_name), 1)) + track.line.delay


def far_rows(track: Track, steps: Numbers, wait: float = 0) -> Mask | None:
    """Which steps the network does not answer by itself; None if it answers all. It is used to `wait` at least."""
    if not may_look_far(track):
        return None
    is_doubted = (is_short(track) or _is_lost(track)) and not (wait and track.line.delay)
    nearest = 0 if is_doubted else max(track.line.delay + 1, wait)
    # Most predictions are of one next row, and NumPy would take a fifth of their time to say so.
    if len(steps) == 1:
        newest = track.line.streams.item(int(steps.item(Step.STREAM_INDEX)), Stream.LAST_SLOT)
        if steps.item(Step.SLOT) - newest <= nearest:
            return None
    distances = track.distances(steps)
    is_far = (distances > nearest) & (distances < np.inf)
    return is_far if is_far.any() else None


class Forecast(NamedTuple):
    # A row for each answer. Streams are None without a stream setting, and times are as a batch has them.
    streams: list[str | None]
    times: Numbers
    horizons: list[int]
    answers: Answers
    # Whether each time is the second of two that the wall clock shows alike.
    second_passes: Mask


class Forecaster(NamedTuple):
    """For a model as it is now. It only reads, so any thread may use it between two writes."""

    track: Track
    version: int
    horizon: int
    fits: Fits

    def forecast(
        self, steps: int | None, streams: list[str] | None, rows: Batch | None, fill: bool, asked: Asked
    ) -> Forecast:
        track = self.track
        future = (
            future_of_steps(track, steps or 1, streams, fill) if rows is None else future_of_rows(track, rows, fill)
        )
        asked.check(track.schema, len(future.places))
        # The network has not learned what it costs to guess an input, even for the next row.
        is_guessing = fill and track.family.is_number and guesses_inputs(track, future)
        if rows is None or track.scales.is_ordered:
            table = self._table(future, asked, is_guessing)
        else:
            table = track.peek(track.steps_of(rows), asked)
        answers, order = answers_of([table], track.schema, asked), np.argsort(future.places)
        names: list[str | None] = [future.names[row] for row in order.tolist()]
        times = future.times[order]
        return Forecast(names, times, future.horizons[order].tolist(), answers, second_passes(track, names, times))

    def predict(self, steps: Numbers, is_far: Mask, asked: Asked) -> Numbers:
        """The far steps' answers, as in a forecast that passes through the next rows too."""
        is_ahead = is_far | ((steps[:, Step.STRIDE] > 0) & (steps[:, Step.STREAM_INDEX] != NOBODY))
        table = self._table(future_of_predictions(self.track, steps[is_ahead]), asked, is_guessing=False)
        return table[np.flatnonzero(is_far[is_ahead])]

    def _table(self, future: Future, asked: Asked, is_guessing: bool) -> Numbers:
        """In the order in which the rows were asked for."""
        track = self.track
        table = np.empty((len(future.places), track.line.classes or asked.width))
        for path in paths(track, future):
            steps, is_asked = path.steps(track), path.places >= 0
            is_later, is_far = (path.horizons > 1) | is_guessing, far_rows(track, steps)
            is_later = is_later if is_far is None else is_later | is_far
            is_later &= is_asked & track.scales.is_ordered & track.scales.target.is_known
            table[path.places[is_asked]] = self._answers(path, steps, is_later, asked)[is_asked]
        return table

    def scores(self) -> list[dict[str, Any]]:
        """By distance, from the rolling-origin backtest. The baseline repeats the newest known label."""
        track = self.track
        if not (track.scales.is_ordered and track.labels and track.family.is_number):
            return []
        fit = self._fit(tuple(track.line.pasts.tolist()))
        assert fit.extrapolator and fit.backtest
        outlook, distances, labels, newest = fit.backtest
        quantiles = fit.extrapolator.stack.quantiles(outlook, USUAL.chances)
        values, lowers, uppers = track.support.finish(np.column_stack([outlook.means, quantiles]), USUAL.chances).T
        figures = {
            "mae": np.abs(values - labels),
            "baseline_mae": np.abs(newest - labels),
            "coverage": (lowers <= labels) & (labels <= uppers),
        }
        aheads = distances - track.line.delay
        return [
            {"horizon": ahead, "rows": int(is_own.sum())}
            | {name: float(each[is_own].mean()) for name, each in figures.items()}
            for ahead in range(1, self.horizon + 1)
            if (is_own := aheads == ahead).any()
        ]

    def _fit(self, held: tuple[int, ...]) -> Fit:
        return self.fits.of(self.track, self.version, Aim(self.horizon, self.track.country, held))

    def _answers(self, path: Future, steps: Numbers, is_later: Mask, asked: Asked) -> Numbers:
        track, rows = self.track, np.flatnonzero(is_later)
        if not len(rows):
            return self._shown(steps, self._rolled(path, steps), asked)
        fit, distances = self._fit(path.held), track.distances(steps[rows]).clip(1, _FURTHEST)
        if not track.family.is_number:
            chances = self._rolled(path, steps)
            chances[rows] = fit.trust.fade(chances[rows], fit.frequencies, distances)
            return chances
        assert fit.extrapolator
        panel = newest_panel(track, np.unique(path.stream_indexes))
        # A stream without labels keeps the network's answer, which is the fleet's.
        has_past = np.isin(path.stream_indexes[rows], panel.streams[panel.starts])
        order = np.flatnonzero(has_past)[np.argsort(path.stream_indexes[rows][has_past], kind="stable")]
        rows, distances = rows[order], distances[order]
        is_needed = fit.trust.shares.any() or (np.delete(path.horizons, rows) > 1).any()
        rollouts = self._rolled(path, steps, None if is_needed else np.flatnonzero(path.horizons == 1))
        table = self._shown(steps, rollouts, asked)
        origins = panel.streams[panel.starts].searchsorted(path.stream_indexes[rows])
        moments = Moments.of(panel).joined(steps[rows])
        outlook, unknown = fit.extrapolator.outlook(
            panel.labels, moments, questions(panel, panel.ends, origins, len(panel) + np.arange(len(rows)), distances)
        )
        outlook = fit.trust.blend(outlook, rollouts[rows, 0], distances)
        outlook = outlook._replace(sides=np.hypot(outlook.sides, unknown[:, None]))
        quantiles = fit.extrapolator.stack.quantiles(outlook, asked.chances)
        table[rows] = track.support.finish(np.column_stack([outlook.means, quantiles]), asked.chances)
        return table

    def _rolled(self, path: Future, steps: Numbers, rows: Rows | None = None) -> Numbers:
        """The network's answers, to all steps or only to some rows."""
        track, rows = self.track, np.arange(len(steps)) if rows is None else rows
        answers, firsts = np.full((len(steps), track.engine.width), np.nan), np.flatnonzero(path.horizons[rows] == 1)
        streams = steps[rows[firsts], Step.STREAM_INDEX].astype(np.intp)
        answers[rows] = Rollout(track.engine, track.line.delay).run(track.history, streams, steps[rows], firsts)
        return answers

    def _shown(self, steps: Numbers, answers: Numbers, asked: Asked) -> Numbers:
        return answers if self.track.line.classes else self.track.with_bounds(steps, answers, asked)
