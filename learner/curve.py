"""The loss of served predictions beside the baseline's over a model's whole life, in bounded room."""

import math
from dataclasses import dataclass, field

import numpy as np

from livegraft.builder.entries import Label, Step
from livegraft.learner.rows.log import Log
from livegraft.learner.search import Count

# The row and time at its end, and the mean of the model's and the baseline's loss as the log keeps them.
Point = tuple[Count, float, float, float]

_POINTS = 256


@dataclass
class Curve:
    """When it has too many points, each two become one, and later points cover twice as many labels."""

    points: list[Point] = field(default_factory=list)
    labels_a_point: Count = 1
    # How many the points cover.
    labels: Count = 0

    def extend(self, log: Log) -> None:
        count = (log.labels.end - self.labels) // self.labels_a_point
        self.points += _points(log, self.labels, count, self.labels_a_point)
        self.labels += count * self.labels_a_point
        while len(self.points) >= 2 * _POINTS:
            pairs = zip(self.points[::2], self.points[1::2], strict=False)
            merged = [(*new[:2], _middle(old[2], new[2]), _middle(old[3], new[3])) for old, new in pairs]
            self.points = merged + self.points[2 * len(merged) :]
            self.labels_a_point *= 2

    def up_to_now(self, log: Log) -> list[Point]:
        """The last point may cover fewer labels."""
        count, rest = divmod(log.labels.end - self.labels, self.labels_a_point)
        whole = _points(log, self.labels, count, self.labels_a_point)
        return self.points + whole + _points(log, log.labels.end - rest, 1, rest)


def _points(log: Log, start: int, count: int, size: int) -> list[Point]:
    labels = log.labels.cursor(start).read(start + count * size)
    if not 0 < count <= len(labels):
        return []
    # The log may have dropped the first labels of a long point.
    groups = labels[len(labels) % count :].reshape(count, -1, Label.WIDTH)
    both = groups[:, :, [Label.LOSS, Label.BASELINE_LOSS]]
    both[np.isnan(both).any(axis=2)] = np.nan
    counts = (~np.isnan(both)).sum(axis=1)
    means = np.nansum(both, axis=1) / np.where(counts, counts, np.nan)
    # The newest row that a point's labels, or earlier ones, were for.
    positions = np.maximum.accumulate(groups[:, :, Label.POSITION].max(axis=1)).astype(np.intp)
    times = log.steps.rows_at(positions.clip(log.steps.first))[:, Step.TIME]
    return list(zip(groups[:, -1, Label.ARRIVAL].astype(int).tolist(), times.tolist(), *means.T.tolist(), strict=True))


def _middle(old: float, new: float) -> float:
    return new if math.isnan(old) else old if math.isnan(new) else (old + new) / 2
