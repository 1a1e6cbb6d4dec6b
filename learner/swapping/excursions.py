"""Brings a scale back when its values come back from a wrong unit or a sensor's error code.

A leap to another range is followed at once, as it may be real. But the scale before it is remembered for a while.
"""

from dataclasses import dataclass, replace

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label, Step
from livegraft.builder.scales import SATURATION, Scales
from livegraft.learner.rows.log import Log
from livegraft.learner.scaling import JUMP_ROWS, WILD_SPREADS, Scale
from livegraft.learner.search import Count

# A leap that has lasted this many rows is for good.
_LONGEST = 8192
# Values are back when they are within this many of the old spreads. They were away, and not in a burst of the
# kind that a wider scale is for, if this share of them was saturated.
_NEAR, _AWAY = 6.0, 0.8
# The label's name among the columns, none of which has an empty one.
_LABEL = ""


@dataclass(frozen=True)
class Excursion:
    # The position at which a column or the label left this scale.
    position: Count
    centre: float
    spread: float

    def distances(self, values: Numbers) -> Numbers:
        """In spreads."""
        with np.errstate(all="ignore"):
            return np.abs(values - self.centre) / self.spread


Excursions = dict[str, Excursion]


def departures(log: Log, old: Scales, new: Scales) -> Excursions:
    """Of a rescaling: the scales that it gives up because the newest values are wild."""
    position, now, found = max(log.steps.end - JUMP_ROWS, 0), _by_name(new), {}
    for name, scale in _by_name(old).items():
        if scale[1] > 0 and scale != now.get(name, scale):
            excursion = Excursion(position, *scale)
            if (excursion.distances(_newest(log, old, name, JUMP_ROWS)) > WILD_SPREADS).any():
                found[name] = excursion
    return found


def after_returns(log: Log, scales: Scales, excursions: Excursions) -> tuple[Scales, Excursions]:
    """The same scales, unless some values have come back; and the excursions that go on."""
    ongoing: Excursions = {}
    for name, excursion in excursions.items():
        age, newest = log.steps.end - excursion.position, _newest(log, scales, name, JUMP_ROWS)
        if not len(newest) or (excursion.distances(newest) > _NEAR).any():
            ongoing |= {name: excursion} if age < _LONGEST else {}
        elif _was_away(excursion.distances(_newest(log, scales, name, age))):
            scales = _with_scale(scales, name, (excursion.centre, excursion.spread))
    return scales, ongoing


def _was_away(distances: Numbers) -> bool:
    away = np.flatnonzero(distances > _NEAR)
    return bool(len(away) and np.mean(distances[away[0] : away[-1] + 1] > SATURATION) >= _AWAY)


def _newest(log: Log, scales: Scales, name: str, count: int) -> Numbers:
    """Those that are not missing."""
    if name == _LABEL:
        return log.labels.tail(count)[:, Label.VALUE]
    values = log.steps.tail(count)[:, Step.VALUES + scales.indexes[name] :][:, :1]
    return values[~np.isnan(values)]


def _by_name(scales: Scales) -> dict[str, Scale]:
    """Where each stream has its own units, the label's scale hardly counts."""
    target = scales.target
    return scales.inputs | ({} if target.variation else {_LABEL: (target.centre, target.spread)})


def _with_scale(scales: Scales, name: str, scale: Scale) -> Scales:
    if name == _LABEL:
        return replace(scales, target=scales.target._replace(centre=scale[0], spread=scale[1]))
    return replace(scales, inputs=scales.inputs | {name: scale})
