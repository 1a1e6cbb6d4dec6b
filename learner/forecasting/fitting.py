"""What forecasts learn from the log. It is learned when one first needs it, and then kept.

Which labels it is learned from depends on their count alone, so it never matters when forecasts were asked for, or
whether the model was restarted in between.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label
from livegraft.evolver.window import Rows
from livegraft.learner.forecasting.drivers import Moments, find_drivers
from livegraft.learner.forecasting.extrapolator import Extrapolator, questions
from livegraft.learner.forecasting.panel import Panel, logged_panel
from livegraft.learner.forecasting.rolling import Rolled, roll
from livegraft.learner.forecasting.stack import Outlook
from livegraft.learner.forecasting.trust import Trust, trust_for_classes, trust_for_numbers
from livegraft.learner.rows.excerpt import Excerpt
from livegraft.learner.rows.ring import room_for
from livegraft.learner.track import Track

Fitted = TypeVar("Fitted")

# The labels that are learned from: of one stream, of a fleet, and in the network's replay.
_LABELS, _FLEET_LABELS, _REPLAYED = 16_384, 200_000, 12_288
# A fit is renewed when the labels have grown by between this share and twice it, or by this many of each stream.
_GROWTH, _MOST_WAITED, _FLEET_WAITED = 1 / 12, 4096, 32
# Fewer labels are fitted anew at each one, which takes a few milliseconds.
_YOUNG = 64
_MAX_KEPT = 16


class Aim(NamedTuple):
    """What forecasts are fitted for."""

    horizon: int
    country: str | None
    # The columns whose future values are not known.
    held: tuple[int, ...]


class Backtest(NamedTuple):
    """Forecasts from earlier rows, and the labels that followed."""

    outlook: Outlook
    distances: Numbers
    labels: Numbers
    # The newest label that each forecast knew.
    newest: Numbers


class Fit(NamedTuple):
    trust: Trust
    # For classes, how often each has come lately. The rest is for numbers.
    frequencies: Numbers
    extrapolator: Extrapolator | None = None
    backtest: Backtest | None = None


class _Stretch(NamedTuple):
    """Of the log's labels."""

    first: int
    end: int


class Fits:
    """Only forecasts touch it, and they may overlap: at worst two learn the same thing."""

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}

    def of(self, track: Track, version: int, aim: Aim) -> Fit:
        stretch = _stretch(track)
        return self._remembered((stretch, aim, version), lambda: self._fit(track, stretch, aim))

    def _fit(self, track: Track, stretch: _Stretch, aim: Aim) -> Fit:
        panel, horizon = _sample(track, stretch), aim.horizon + track.line.delay
        rolled = _rolled(track, stretch, panel, aim)
        rolled, rows, ends = _placed(rolled, panel)
        distances = (rows - ends + 1).astype(float)
        if not track.family.is_number:
            newest = panel.labels[np.argsort(panel.arrivals)[len(panel) // 2 :]].astype(np.intp)
            frequencies = np.bincount(newest, minlength=track.line.classes) / max(len(newest), 1)
            labels = panel.labels[rows].astype(np.intp)
            return Fit(trust_for_classes(rolled.answers, frequencies, labels, distances, rolled.stops), frequencies)
        # It reads no network, so it outlasts a swap.
        step = track.schedule.step * track.schema.has_calendar
        inputs = {at: each.is_category for at, each in enumerate(track.schema.columns) if at not in aim.held}
        extrapolator = self._remembered(
            (stretch, aim, step, len(inputs)),
            lambda: Extrapolator.fit(panel, find_drivers(panel, step, aim.country, inputs), horizon),
        )
        _, firsts, origins = np.unique(rolled.origins, return_index=True, return_inverse=True)
        asked = questions(panel, ends[firsts], origins, rows, distances)
        outlook, _ = extrapolator.outlook(panel.labels, Moments.of(panel), asked)
        trust = trust_for_numbers(outlook, rolled.answers[:, 0], panel.labels[rows], distances, rolled.stops)
        blended = trust.blend(outlook, rolled.answers[:, 0], distances)
        return Fit(
            trust, np.empty(0), extrapolator, Backtest(blended, distances, panel.labels[rows], panel.labels[ends - 1])
        )

    def _remembered(self, key: object, fit: Callable[[], Fitted]) -> Fitted:
        kept = self._kept
        if key not in kept:
            fitted = fit()
            self._kept = kept = dict([*self._kept.items(), (key, fitted)][-_MAX_KEPT:])
        return kept[key]  # type: ignore[no-any-return]


def _stretch(track: Track) -> _Stretch:
    labels, streams = track.log.labels, len(track.stream_index.names)
    wait = min(room_for(int(labels.end * _GROWTH)), max(_MOST_WAITED, _FLEET_WAITED * streams))
    end = labels.end if labels.end < _YOUNG else labels.end // wait * wait
    # What the log is about to drop is left out in large pieces, so that the stretch stays put for a while.
    first = max(-(-labels.first // wait) * wait, end - _LABELS if streams <= 2 else 0)
    return _Stretch(first, end) if first < end else _Stretch(labels.first, labels.end)


def _sample(track: Track, stretch: _Stretch) -> Panel:
    """Whole streams."""
    streams = np.arange(1, len(track.stream_index.names), (stretch.end - stretch.first) // _FLEET_LABELS + 1)
    return logged_panel(track, streams, track.log.labels.cursor(stretch.first).parts(stretch.end))


def _rolled(track: Track, stretch: _Stretch, panel: Panel, aim: Aim) -> Rolled:
    """Over some of the panel's streams."""
    log, is_sampled = track.log, np.isin(np.arange(len(track.stream_index.names)), panel.streams)
    labels = log.labels.cursor(stretch.first).parts(stretch.end)
    labels = [part[is_sampled[part[:, Label.STREAM_INDEX].astype(np.intp)]] for part in labels]
    span = (int(panel.positions.min()), int(panel.arrivals.max())) if len(panel) else (0, 0)
    window = Excerpt(log.steps.cursor(span[0]).parts(span[1]), labels).newest(_REPLAYED, 0)
    return roll(track, *window, aim.horizon, aim.held)


def _placed(rolled: Rolled, panel: Panel) -> tuple[Rolled, Rows, Rows]:
    """The forecasts of rows that the panel has; those rows; and where the rows that each origin knew end."""
    order = np.argsort(panel.positions)
    rows = np.append(order, 0)[panel.positions[order].searchsorted(rolled.positions)]
    if not len(rolled.positions):
        return rolled, rows, rows
    # An origin knows its stream's labels up to the first that had not come.
    span = panel.arrivals.max() + 1
    arrivals = np.maximum.accumulate(panel.owners * span + panel.arrivals)
    ends = arrivals.searchsorted(panel.owners[rows] * span + rolled.known_by, "right")
    is_kept = (panel.positions[rows] == rolled.positions) & (panel.starts[panel.owners[rows]] < ends) & (ends <= rows)
    return Rolled(*(field[is_kept] for field in rolled)), rows[is_kept], ends[is_kept]
