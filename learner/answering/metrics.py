"""The loss of served predictions beside the naive baseline's."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label
from livegraft.builder.families import Family
from livegraft.learner.rows.ledger import Ledger

RECENT_LABELS = 500
_LABELS_A_STREAM, _SAMPLE = 24, 1000


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def recent_labels(ledger: Ledger, streams: int) -> Numbers:
    """The newest labels. With many streams, a sample of their last few dozen each."""
    return ledger.sample(max(RECENT_LABELS, _LABELS_A_STREAM * streams), _SAMPLE, 0)


def most_recent(labels: Numbers, streams: int) -> Numbers:
    """As `recent_labels`, of an array."""
    newest = labels[-max(RECENT_LABELS, _LABELS_A_STREAM * streams) :]
    return newest[:: len(newest) // _SAMPLE | 1].copy()


def is_comparable(labels: Numbers) -> NDArray[np.bool_]:
    """Whether both the model and the baseline answered. The baseline has nothing for a stream's first row."""
    is_scored: NDArray[np.bool_] = ~np.isnan(labels[:, Label.LOSS]) & (labels[:, Label.WEIGHT] > 0)
    has_baseline = is_scored & ~np.isnan(labels[:, Label.BASELINE_LOSS])
    return has_baseline if has_baseline.any() else is_scored


def losses(labels: Numbers, family: Family) -> dict[str, float | None]:
    labels = labels[is_comparable(labels)]
    fields = {"loss": Label.LOSS, "baseline_loss": Label.BASELINE_LOSS}
    return {name: finite(family.reported(_mean(labels, field))) for name, field in fields.items()}


def _mean(labels: Numbers, field: int) -> float:
    weights = labels[:, Label.WEIGHT]
    return float(labels[:, field] @ (weights / weights.sum())) if len(labels) else math.nan


def metrics(labels: Numbers, family: Family) -> dict[str, Any] | None:
    labels = labels[is_comparable(labels)]
    if not len(labels):
        return None
    share = finite(min(_mean(labels, Label.IS_HIT), 1.0))
    return {"metric": family.metric, family.hit_rate: share, **losses(labels, family), "rows": len(labels)}
