"""The values that a label can take, and the last step of every answer: making it one of those."""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, constants, inline, kernel


@constants
class Seen:
    """Flags: whether any label so far has been of each kind."""

    NEGATIVE, ABOVE_ONE, FRACTION, WIDTH = range(4)


class Support(NamedTuple):
    seen: Numbers
    # The `bounds` setting, infinite on an open side. Both are NaN if the labels decide.
    given_low: float
    given_high: float

    @classmethod
    def blank(cls, bounds: tuple[float | None, float | None] | None) -> "Support":
        low, high = bounds or (math.nan, math.nan)
        return cls(np.zeros(Seen.WIDTH), -math.inf if low is None else low, math.inf if high is None else high)

    @property
    def bounds(self) -> tuple[float, float]:
        return _bounds(self)

    @property
    def is_whole(self) -> bool:
        return not self.seen[Seen.FRACTION]

    def note(self, labels: Numbers) -> None:
        _note_labels(self, np.ascontiguousarray(labels))

    def finish(self, table: Numbers, chances: Numbers) -> Numbers:
        """Makes a table fit to show, in place. After the means, it has a column of quantiles for each of `chances`."""
        table[:, 1 + np.argsort(chances)] = np.sort(table[:, 1:], axis=1)
        _confine_rows(self, table)
        return table


@inline
def note_label(support: Support, label: float) -> None:
    if label < 0:
        support.seen[Seen.NEGATIVE] = 1
    if label > 1:
        support.seen[Seen.ABOVE_ONE] = 1
    if label > np.floor(label):
        support.seen[Seen.FRACTION] = 1


@inline
def bounds_of(support: Support) -> tuple[float, float]:
    """Amounts are never negative, and shares are never above one."""
    if not math.isnan(support.given_low):
        return support.given_low, support.given_high
    if support.seen[Seen.NEGATIVE]:
        return -math.inf, math.inf
    return 0.0, math.inf if support.seen[Seen.ABOVE_ONE] else 1.0


@inline
def within(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return low if value < low else high if value > high else value


@inline
def confine(support: Support, answer: Numbers) -> None:
    """For a mean, its interval and any further quantiles. The interval is widened to hold the mean.

    Rounding an interval's ends to the nearest whole number drops no whole number from it, so it covers no less.
    """
    low, high = bounds_of(support)
    mean, is_whole = within(answer[0], low, high), not support.seen[Seen.FRACTION]
    answer[0] = mean
    answer[1] = min(answer[1], np.floor(mean) if is_whole else mean)
    answer[2] = max(answer[2], np.ceil(mean) if is_whole else mean)
    for column in range(1, len(answer)):
        quantile = np.floor(answer[column] + 0.5) if is_whole else answer[column]
        answer[column] = math.nan if math.isnan(mean) else within(quantile, low, high)


@kernel
def _bounds(support: Support) -> tuple[float, float]:
    return bounds_of(support)


@kernel
def _note_labels(support: Support, labels: Numbers) -> None:
    for index in range(len(labels)):
        note_label(support, labels[index])


@kernel
def _confine_rows(support: Support, table: Numbers) -> None:
    for row in range(len(table)):
        confine(support, table[row])
