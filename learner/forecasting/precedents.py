"""How much each earlier season says about the coming one: a local linear regression (Cleveland, 1979).

It predicts what followed the same moment of a season from the season that led up to it. The prediction is a
weighted sum of the earlier seasons, with the same weights at every distance.
"""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, inline, routine, view

_SEASONS = 56
# A season is described by its means over stretches, which grow longer and count for less with their age.
_STRETCHES, _FADING = 10, 3.0
# And by its place in the long season, and its own age.
_OUT_OF_STEP, _AGE, _CONSTANT, _TERMS = range(_STRETCHES, _STRETCHES + 4)
_OUT_OF_STEP_SIZE, _AGE_SIZE, _AGE_SEASONS = 0.7, 0.45, 7.0
_RIDGE = 0.1


class Precedents(NamedTuple):
    # Both are by seasons back. The terms are differences from the newest season's.
    terms: Numbers
    weights: Numbers
    # The normal equations, with their right side as a last column.
    system: Numbers


@view
def blank_precedents() -> Precedents:
    return Precedents(np.zeros((_SEASONS + 1, _TERMS)), np.zeros(_SEASONS + 1), np.zeros((_TERMS, _TERMS + 1)))


@routine
def _describe(past: Numbers, season: int, terms: Numbers) -> int:
    """Fills in the stretches. Returns how many earlier seasons there are."""
    count, near = min((len(past) - max(season, _STRETCHES)) // season, _SEASONS), 0
    for stretch in range(_STRETCHES):
        far = max(round(((stretch + 1) / _STRETCHES) ** 2 * season), stretch + 1)
        size, newest = math.sqrt(math.exp(-_FADING * near / season) / (far - near)), 0.0
        for back in range(count + 1):
            total, end = 0.0, len(past) - back * season
            for slot in range(end - far, end - near):
                total += past[slot]
            newest = newest if back else total
            terms[back, stretch] = (total - newest) * size
        near = far
    return count


@inline
def _distance(terms: Numbers) -> float:
    total = 0.0
    for stretch in range(_STRETCHES):
        total += terms[stretch] ** 2
    return total


@routine
def _solve(system: Numbers) -> None:
    """Gauss-Jordan elimination, which leaves the solution in the last column."""
    for pivot in range(_TERMS):
        for row in range(_TERMS):
            factor = (system[row, pivot] - (row == pivot)) / system[pivot, pivot]
            for column in range(_TERMS + 1):
                system[row, column] -= factor * system[pivot, column]


@routine
def weigh_precedents(past: Numbers, seasons: tuple[int, int], precedents: Precedents) -> None:
    """The weights add up to one, or are all zero if there is no earlier season."""
    (terms, weights, system), (short, long) = precedents, seasons
    count, usual = _describe(past, short, terms) if short else 0, 1e-300
    weights.fill(0)
    if count < 1:
        return
    for back in range(1, count + 1):
        usual += _distance(terms[back]) / count / 2
    system.fill(0)
    for back in range(1, count + 1):
        own = terms[back]
        for stretch in range(_STRETCHES):
            own[stretch] /= math.sqrt(usual)
        own[_OUT_OF_STEP] = _OUT_OF_STEP_SIZE * (long > 0 and back * short % long != 0)
        own[_AGE], own[_CONSTANT] = _AGE_SIZE * (1 - math.exp(-back / _AGE_SEASONS)), 1
        weights[back] = 1 / (1 + _distance(own))
        for row in range(_TERMS):
            for column in range(_TERMS):
                system[row, column] += weights[back] * own[row] * own[column]
    for term in range(_CONSTANT):
        system[term, term] += _RIDGE
    system[_CONSTANT, _TERMS] = 1
    _solve(system)
    for back in range(1, count + 1):
        leverage = 0.0
        for term in range(_TERMS):
            leverage += terms[back, term] * system[term, _TERMS]
        weights[back] *= leverage


@routine
def expected_change(past: Numbers, season: int, lead: int, weights: Numbers) -> float:
    """From the newest label to the slot `lead` after it. Where that of a season is yet to come, an earlier one's."""
    change, nearest = 0.0, (lead + season - 1) // max(season, 1)
    for back in range(1, len(weights)):
        if weights[back]:
            change += weights[back] * (past[max(len(past) - 1 + lead - max(back, nearest) * season, 0)] - past[-1])
    return change
