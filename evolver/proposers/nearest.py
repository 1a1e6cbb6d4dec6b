"""Chooses how much each column counts in the distance between rows."""

import numpy as np

from livegraft.builder.spec import rounded, word
from livegraft.evolver.proposers.find import Evidence, Find

_MAX_INPUTS = 48
# Prototypes times inputs: what one row costs.
_BUDGET = 1 << 15


def fit_nearest(evidence: Evidence) -> list[Find]:
    """A column counts by how much more it varies between the classes than within them."""
    plain, profile = evidence.plain, evidence.profile
    if profile.family.is_number or len(profile.numbers) < 2:
        return []
    values = plain.replay.scalars(profile.numbers).astype(np.float64)
    _, classes, counts = np.unique(plain.replay.truths, return_inverse=True, return_counts=True)
    means = np.array([np.bincount(classes, column) / counts for column in values])[:, classes]
    within, between = (values - means).std(axis=1) + 1e-3, means.std(axis=1)
    chosen = np.sort(np.argsort(-between / within, kind="stable")[:_MAX_INPUTS])
    weights = (np.sqrt(between / within) / np.hypot(within, between))[chosen]
    size = min(1 << (_BUDGET // len(chosen)).bit_length() - 1, 1024)
    last = word("nearest", len(chosen), size, *rounded(weights / (weights.mean() + 1e-9), 2))
    return [Find(" ".join([*(profile.numbers[index] for index in chosen), last]))]
