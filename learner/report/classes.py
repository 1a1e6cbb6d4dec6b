"""Figures for each class against all the others. Rows count by their weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.learner.report.outcomes import Outcomes

Json = dict[str, Any]

# Finer towards zero, where the answers for a rare class lie.
_THRESHOLDS = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_BIN_EDGES = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98])


def class_figures(outcomes: Outcomes, classes: Sequence[Any]) -> Json:
    truths, count = outcomes.truths.astype(np.intp), len(classes)
    # A network may have room for more classes than there are, or lack the newest.
    chances = np.pad(outcomes.answers, ((0, 0), (0, count)))[:, :count]
    likeliest = chances.argmax(axis=1)
    return {
        "confusion": np.bincount(truths * count + likeliest, minlength=count**2).reshape(count, count).tolist(),
        "by_class": [
            {"class": name, **_of_class(truths == index, likeliest == index, chances[:, index], outcomes.weights)}
            for index, name in enumerate(classes)
        ],
    }


def _of_class(is_true: Any, is_likeliest: Any, chances: Numbers, weights: Numbers) -> Json:
    def catch(is_flagged: Any) -> Json:
        caught = weights @ (is_flagged & is_true)
        return {
            "flagged": int(is_flagged.sum()),
            "caught": int((is_flagged & is_true).sum()),
            "precision": _ratio(caught, weights @ is_flagged),
            "recall": _ratio(caught, weights @ is_true),
        }

    return {
        "rows": int(is_true.sum()),
        "share": _ratio(weights @ is_true, weights.sum()),
        **catch(is_likeliest),
        "pr_auc": average_precision(is_true, chances, weights),
        "thresholds": [{"threshold": each, **catch(chances >= each)} for each in _THRESHOLDS.tolist()],
        "calibration": _calibration(is_true, chances, weights),
    }


def average_precision(is_true: Any, chances: Numbers, weights: Numbers) -> float | None:
    """The area under the precision-recall curve, as steps. Rows with equal chances are flagged together."""
    levels = np.unique(-chances, return_inverse=True)[1]
    found, flagged = np.bincount(levels, weights * is_true), np.bincount(levels, weights)
    return _ratio(found @ (found.cumsum() / flagged.cumsum()), found.sum())


def _calibration(is_true: Any, chances: Numbers, weights: Numbers) -> list[Json]:
    bins = np.searchsorted(_BIN_EDGES, chances, side="right")
    rows, total, expected, found = (
        np.bincount(bins, each).tolist() for each in (None, weights, weights * chances, weights * is_true)
    )
    return [
        {"probability": expected[at] / total[at], "share": found[at] / total[at], "rows": count}
        for at, count in enumerate(rows)
        if count
    ]


def _ratio(part: float, whole: float) -> float | None:
    return min(float(part / whole), 1.0) if whole else None
