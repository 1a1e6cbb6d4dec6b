"""What followed the earlier moments whose last rows looked most like the newest ones (Lorenz, 1969)."""

import math

from livegraft.builder.compiled import Numbers, inline, routine

ANALOGUES = 8
# The rows that are compared.
_PATTERN = 16


@inline
def insert(values: Numbers, weights: Numbers, place: int, value: float, weight: float) -> None:
    """Into the sorted `values` before `place`."""
    while place and values[place - 1] > value:
        values[place], weights[place] = values[place - 1], weights[place - 1]
        place -= 1
    values[place], weights[place] = value, weight


@inline
def _middle(values: Numbers, weights: Numbers, count: int) -> float:
    """The weighted mean of the middle half of sorted values."""
    whole = total = below = 0.0
    for index in range(count):
        whole += weights[index]
    for index in range(count):
        total += max(min(below + weights[index], 0.75 * whole) - max(below, 0.25 * whole), 0) * values[index]
        below += weights[index]
    return 2 * total / whole


@routine
def find_analogues(past: Numbers, skip: int, stride: int, decay: float, distances: Numbers, found: Numbers) -> None:
    """Fills [weight or row, analogue]. They lie `skip` or more rows back, and a multiple of `stride`.

    Each row of the pattern counts `decay` times as much as the one after it.
    """
    # In step with a season, the pattern is all of it, in about as many rows.
    spacing = max(stride // _PATTERN, 1)
    last = len(past) - 1 - (skip + stride - 1) // stride * stride
    count = max(last - spacing * (_PATTERN - 1) + stride, 0) // stride
    first, weight = last - (count - 1) * stride, 1.0
    for index in range(count):
        distances[index] = 0
    for lag in range(0, spacing * _PATTERN if count else 0, spacing):
        now, then = past[len(past) - 1 - lag], past[first - lag :]
        if stride == 1:  # Apart, so that it is vectorised.
            for index in range(count):
                distances[index] += weight * (now - then[index]) ** 2
        else:
            for index in range(count):
                distances[index] += weight * (now - then[index * stride]) ** 2
        weight *= decay
    for place in range(ANALOGUES):
        found[0, place], found[1, place] = math.inf, len(past) - 1
    for index in range(count - 1, -1, -1):
        if distances[index] < found[0, -1]:
            insert(found[0], found[1], ANALOGUES - 1, distances[index], first + index * stride)
    best = found[0, 0] + 1e-300
    for place in range(ANALOGUES):
        found[0, place] = best / (found[0, place] + 1e-300) if best < math.inf else 1.0


@routine
def sequel(past: Numbers, found: Numbers, lead: int, work: Numbers) -> float:
    """What came `lead` rows after the analogues."""
    for place in range(ANALOGUES):
        value = past[min(int(found[1, place]) + lead, len(past) - 1)]
        insert(work[0], work[1], place, value, found[0, place])
    return _middle(work[0], work[1], ANALOGUES)
