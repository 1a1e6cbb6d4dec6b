"""Which labels the blends are learned from. They are learned when a forecast needs them, and then kept.

The window depends on the rows and swaps alone, so it never matters when forecasts were asked for, or whether
the model was restarted in between.
"""

from builder.entries import Label
from service.model.excerpt import WINDOW_STEPS, Excerpt
from service.model.forecasting.blend import RANGES, Blend, learn_blend
from service.model.forecasting.rehearsal import Past
from service.model.track import Track

# For one stream; a fleet gets `_FLEET` times as many. The window moves on when there is a quarter more to
# learn from, or at the latest after half its length.
_WINDOW_LABELS, _FLEET = 8192, 4
_FEWEST_LABELS = 32
_MAX_KEPT = 32


class Calibration:
    """Only forecasts touch it, and they may overlap: at worst two learn the same thing."""

    def __init__(self) -> None:
        self._kept: dict[object, Blend | None] = {}

    def blends(
        self, track: Track, version: int, swapped_at: int, furthest: int, held: tuple[int, ...]
    ) -> list[Blend]:
        """For the ranges up to `furthest` slots ahead, if the log allows. `swapped_at` counts labels."""
        log, depth = track.log, track.history.shape[1]
        limit = _WINDOW_LABELS * (_FLEET if len(track.lanes.names) > 2 else 1)
        end = _window_end(swapped_at, log.labels.end, limit // 2)
        if end - log.labels.first < _FEWEST_LABELS:
            return []
        last_step = int(log.labels.cursor(end - 1).read(end)[0, Label.ARRIVAL])
        # What the log is about to drop is left out in large pieces, so that the window stays put for a while.
        first_step = -(-log.steps.first // _WINDOW_LABELS) * _WINDOW_LABELS
        if limit == _WINDOW_LABELS:
            first_step = max(first_step, last_step - WINDOW_STEPS // 2)
        blends: list[Blend] = []
        for which, edges in enumerate(RANGES):
            if furthest <= edges[0] or first_step >= last_step:
                break
            key = version, end, first_step, limit, depth, held, which
            try:
                blend = self._kept[key]
            except KeyError:
                steps = log.steps.cursor(first_step).parts(last_step)
                labels = log.labels.cursor(log.labels.find(Label.ARRIVAL, first_step + 1)).parts(end)
                window = Excerpt(steps, labels).newest(limit, 0)
                blend = learn_blend(Past(*window, depth), track, which, held) if len(window[1]) else None
                self._kept = dict([*self._kept.items(), (key, blend)][-_MAX_KEPT:])
            if blend is None:
                break
            blends.append(blend)
            if blend.tops[-1] < edges[-1]:
                break
        return blends


def _window_end(swapped_at: int, labels: int, longest_wait: int) -> int:
    end = min(swapped_at, labels)
    while (wait := max(end // 4, 8)) < longest_wait and end + wait <= labels:
        end += wait
    return end + (labels - end) // longest_wait * longest_wait
