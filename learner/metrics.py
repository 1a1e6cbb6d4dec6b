"""The loss of served predictions beside the naive baseline's: lately, and over a model's whole life."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label
from livegraft.builder.families import Family
from livegraft.learner.ledger import Ledger
from livegraft.learner.search import Count

RECENT_LABELS = 500
_LABELS_A_STREAM, _SAMPLE = 24, 1000
_POINTS = 256


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def recent_labels(ledger: Ledger, streams: int) -> Numbers:
    """The newest labels. With many streams, a sample of their last few dozen each."""
    return ledger.sample(max(RECENT_LABELS, _LABELS_A_STREAM * streams), _SAMPLE, 0)


def most_recent(labels: Numbers, streams: int) -> Numbers:
    """As `recent_labels`, of an array."""
    newest = labels[-max(RECENT_LABELS, _LABELS_A_STREAM * streams) :]
    return newest[:: len(newest) // _SAMPLE | 1].copy()


def comparable(labels: Numbers) -> Numbers:
    """Those that both the model and the baseline answered. The baseline has nothing for a stream's first row."""
    labels = labels[~np.isnan(labels[:, Label.LOSS]) & (labels[:, Label.WEIGHT] > 0)]
    has_baseline = ~np.isnan(labels[:, Label.BASELINE_LOSS])
    return labels[has_baseline] if has_baseline.any() else labels


def losses(labels: Numbers, family: Family) -> dict[str, float | None]:
    labels = comparable(labels)
    fields = {"loss": Label.LOSS, "baseline_loss": Label.BASELINE_LOSS}
    return {name: finite(family.reported(_mean(labels, field))) for name, field in fields.items()}


def _mean(labels: Numbers, field: int) -> float:
    weights = labels[:, Label.WEIGHT]
    return float(labels[:, field] @ (weights / weights.sum())) if len(labels) else math.nan


def metrics(labels: Numbers, family: Family) -> dict[str, Any] | None:
    labels = comparable(labels)
    if not len(labels):
        return None
    share = finite(min(_mean(labels, Label.IS_HIT), 1.0))
    return {"metric": family.metric, family.hit_rate: share, **losses(labels, family), "rows": len(labels)}


@dataclass
class Curve:
    """When it has too many points, each two become one, and later points cover twice as many labels."""

    # The row at its end, and the mean of each loss as the log keeps it.
    points: list[tuple[Count, float, float]] = field(default_factory=list)
    labels_a_point: Count = 32
    labels: Count = 0

    def extend(self, ledger: Ledger) -> None:
        self.points += self._new_points(ledger)
        self.labels += (ledger.end - self.labels) // self.labels_a_point * self.labels_a_point
        if len(self.points) >= 2 * _POINTS:
            pairs = zip(self.points[::2], self.points[1::2], strict=False)
            merged = [(new[0], _middle(old[1], new[1]), _middle(old[2], new[2])) for old, new in pairs]
            self.points = merged + self.points[2 * len(merged) :]
            self.labels_a_point *= 2

    def as_json(self, ledger: Ledger, family: Family) -> list[dict[str, Any]]:
        return [
            {"row": row, "loss": finite(family.reported(loss)), "baseline_loss": finite(family.reported(baseline))}
            for row, loss, baseline in self.points + self._new_points(ledger)
        ]

    def _new_points(self, ledger: Ledger) -> list[tuple[int, float, float]]:
        count = (ledger.end - self.labels) // self.labels_a_point
        labels = ledger.cursor(self.labels).read(self.labels + count * self.labels_a_point)
        if not 0 < count <= len(labels):
            return []
        # The log may have dropped the first labels of a long point.
        groups = labels[len(labels) % count :].reshape(count, -1, Label.WIDTH)
        both = groups[:, :, [Label.LOSS, Label.BASELINE_LOSS]]
        both[np.isnan(both).any(axis=2)] = np.nan
        counts = (~np.isnan(both)).sum(axis=1)
        means = np.nansum(both, axis=1) / np.where(counts, counts, np.nan)
        return list(zip(groups[:, -1, Label.ARRIVAL].astype(int).tolist(), *means.T.tolist(), strict=True))


def _middle(old: float, new: float) -> float:
    return new if math.isnan(old) else old if math.isnan(new) else (old + new) / 2
