"""A Kalman filter's covariance, kept as U D U' with U unit upper triangular and D diagonal (Bierman, 1977).

Every step multiplies D by a positive number or adds one to it, so no rows can make the covariance indefinite.
A wide filter cuts its features into groups of neighbours, and keeps no covariance between groups (the decoupled
filter of Puskorius and Feldkamp, 1991). A row then costs in proportion to the width.

`factors[j]` is column j of U, from the first feature of j's group up to the diagonal. `variances` is D.
"""

import numpy as np

from livegraft.builder.compiled import Numbers, inline, routine

# Up to this many features are one group, and more are cut into groups of at most that many. Larger groups
# learn faster from features that are correlated, and cost more for each row.
_WHOLE, _GROUP = 192, 128


def group_size(width: int) -> int:
    return width if width <= _WHOLE else -(-width // -(-width // _GROUP))


@routine
def project(factors: Numbers, variances: Numbers, features: Numbers, projected: Numbers) -> float:
    """Writes U' times the features. Returns the variance of the filter's output for them."""
    variance = 0.0
    for start in range(0, len(features), factors.shape[1]):
        group = features[start : start + factors.shape[1]]
        for place in range(len(group)):
            column, total = factors[start + place], group[place]
            for other in range(place):
                total += column[other] * group[other]
            projected[start + place] = total
            variance += variances[start + place] * total * total
    return variance


@routine
def observe(
    factors: Numbers, variances: Numbers, projected: Numbers, total: float, noise: float, gain: Numbers
) -> None:
    """Conditions on a label with this variance of noise. `projected` and `total` are what `project` gave.

    Writes the covariance before, times the features, to `gain`.
    """
    for start in range(0, len(projected), factors.shape[1]):
        end, others = min(start + factors.shape[1], len(projected)), total
        for index in range(start, end):
            others -= variances[index] * projected[index] ** 2
        # To one group, what the others are unsure of is more noise.
        _observe_group(factors, variances, projected, start, start, noise + max(others, 0.0), gain)


@routine
def observe_weight(
    factors: Numbers, variances: Numbers, index: int, noise: float, projected: Numbers, gain: Numbers
) -> None:
    """Conditions on one weight alone. `projected` and `gain` are room to work in."""
    start = index - index % factors.shape[1]
    for other in range(start, index):
        gain[other] = 0
    projected[index] = 1
    for other in range(index + 1, min(start + factors.shape[1], len(projected))):
        projected[other] = factors[other, index - start]
    _observe_group(factors, variances, projected, start, index, noise, gain)


@inline
def _observe_group(
    factors: Numbers, variances: Numbers, projected: Numbers, start: int, first: int, noise: float, gain: Numbers
) -> None:
    """Of the group that begins at `start`. The projection is zero before `first`."""
    own, inverse = gain[start:], 1 / noise
    for index in range(first, min(start + factors.shape[1], len(projected))):
        column, weighted = factors[index], variances[index] * projected[index]
        pull, before = -projected[index] * inverse, noise
        noise += weighted * projected[index]
        inverse = 1 / noise
        variances[index] *= before * inverse
        for other in range(index - start):
            old = column[other]
            column[other] = old + pull * own[other]
            own[other] += weighted * old
        gain[index] = weighted


def expanded(factors: Numbers, variances: Numbers) -> Numbers:
    """The covariance itself, [..., feature, feature]."""
    covariance = np.zeros((*variances.shape, variances.shape[-1]))
    for group, size in _groups(*factors.shape[-2:]):
        lower = np.tril(factors[..., group, :size], -1) + np.eye(size)
        covariance[..., group, group] = lower.swapaxes(-1, -2) * variances[..., None, group] @ lower
    return covariance


def factored(covariance: Numbers) -> tuple[Numbers, Numbers]:
    """The factors and variances of the nearest covariance that is positive definite, without what links groups."""
    width = covariance.shape[-1]
    factors, variances = np.zeros((*covariance.shape[:-1], group_size(width))), np.zeros(covariance.shape[:-1])
    for group, size in _groups(width, group_size(width)):
        sizes, axes = np.linalg.eigh(covariance[..., group, group])
        sizes = np.maximum(np.abs(sizes), 1e-13 * np.abs(sizes).max(axis=-1, keepdims=True) + 1e-30)
        definite = axes * sizes[..., None, :] @ axes.swapaxes(-1, -2)
        # Reversing the features turns Cholesky's lower triangle into the upper one.
        upper = np.linalg.cholesky(definite[..., ::-1, ::-1])[..., ::-1, ::-1]
        roots = upper.diagonal(axis1=-2, axis2=-1)
        factors[..., group, :size] = np.tril(upper.swapaxes(-1, -2) / roots[..., None], -1)
        variances[..., group] = roots**2
    return factors, variances


def _groups(width: int, size: int) -> list[tuple[slice, int]]:
    return [(slice(start, start + size), min(size, width - start)) for start in range(0, width, size)]
