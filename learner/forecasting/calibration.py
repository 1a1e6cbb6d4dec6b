"""Which labels the blends are learned from. They are learned when a forecast needs them, and then kept.

The window depends on the rows and swaps alone, so it never matters when forecasts were asked for, or whether
the model was restarted in between.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label
from livegraft.learner.excerpt import WINDOW_STEPS, Excerpt
from livegraft.learner.forecasting.blend import RANGES, Blend, fit_direct, learn_blend
from livegraft.learner.forecasting.rehearsal import Past
from livegraft.learner.lineage import Lineage
from livegraft.learner.log import Log
from livegraft.learner.track import Track

T = TypeVar("T")

# For one stream; a fleet gets `_FLEET` times as many. The window moves on when there is half as much again to
# learn from, or at the latest after half its length.
_WINDOW_LABELS, _FLEET = 8192, 4
_FEWEST_LABELS = 32
_MAX_KEPT = 32


class _Stretch(NamedTuple):
    """Of the log: up to `limit` of the labels before `labels_end`, of the steps from `first` to `end`."""

    first: int
    end: int
    labels_end: int
    limit: int


class Calibration:
    """Only forecasts touch it, and they may overlap: at worst two learn the same thing."""

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}

    def blends(self, track: Track, lineage: Lineage, furthest: int, held: tuple[int, ...]) -> list[Blend]:
        """For the ranges up to `furthest` slots ahead, as far as the log allows."""
        stretch = _stretch(track, lineage.swapped_at, track.labels)
        blends: list[Blend] = []
        for which, edges in enumerate(RANGES):
            if stretch is None or furthest <= edges[0] or (blends and blends[-1].tops[-1] < edges[0]):
                break
            learn = partial(self._blend, stretch, held)
            if (blend := self._learned(track, stretch, which, (lineage.version, held), learn)) is None:
                break
            blends.append(blend)
        return blends

    def _blend(self, stretch: _Stretch, held: tuple[int, ...], past: Past, track: Track, which: int) -> Blend | None:
        if track.line.classes:
            return learn_blend(past, track, which, held, None)
        # The direct forecast reads no network, so a swap does not move its window once that is full.
        unmoved = _stretch(track, 0, stretch.labels_end) if stretch.labels_end > stretch.limit else None
        fit = self._learned(track, unmoved or stretch, which, track.scales.step, fit_direct)
        return fit and learn_blend(past, track, which, held, fit)

    def _learned(
        self, track: Track, stretch: _Stretch, which: int, key: object, learn: Callable[[Past, Track, int], T]
    ) -> T | None:
        """`key` holds what else it depends on."""
        depth, kept = track.history.shape[1], self._kept
        if (key := (stretch, depth, which, key)) not in kept:
            steps, labels = _window(track.log, stretch)
            learned = learn(Past(steps, labels, depth), track, which) if len(labels) else None
            self._kept = kept = dict([*self._kept.items(), (key, learned)][-_MAX_KEPT:])
        return kept[key]  # type: ignore[no-any-return]


def _stretch(track: Track, moved_at: int, labels: int) -> _Stretch | None:
    """As it was at so many labels."""
    log, is_fleet = track.log, len(track.stream_index.names) > 2
    limit = _WINDOW_LABELS * (_FLEET if is_fleet else 1)
    labels_end = min(moved_at, labels)
    while (wait := max(labels_end // 2, 8)) < limit // 2 and labels_end + wait <= labels:
        labels_end += wait
    labels_end = labels - (labels - labels_end) % (limit // 2)
    if labels_end - log.labels.first < _FEWEST_LABELS:
        return None
    end = int(log.labels.cursor(labels_end - 1).read(labels_end)[0, Label.ARRIVAL])
    # What the log is about to drop is left out in large pieces, so that the window stays put for a while.
    first = -(-log.steps.first // _WINDOW_LABELS) * _WINDOW_LABELS
    first = first if is_fleet else max(first, end - WINDOW_STEPS // 2)
    return _Stretch(first, end, labels_end, limit) if first < end else None


def _window(log: Log, stretch: _Stretch) -> tuple[Numbers, Numbers]:
    steps = log.steps.cursor(stretch.first).parts(stretch.end)
    labels = log.labels.cursor(log.labels.find(Label.ARRIVAL, stretch.first + 1)).parts(stretch.labels_end)
    return Excerpt(steps, labels).newest(stretch.limit, 0)
