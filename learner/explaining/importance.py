"""How much each column matters to a whole model, and which way."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label, Step
from livegraft.learner.explaining.background import Background
from livegraft.learner.state import State

# Errors average out over the sample, so each of its rows needs few pairs of walks.
_PAIRS = 4
# A column has a direction when its values and its effects correlate at least so much, by rank.
_ONE_WAY = 0.6
_FEWEST_VALUES, _RECENT_LABELS = 4, 4096

_KEPT: WeakKeyDictionary[Background, list[dict[str, Any]]] = WeakKeyDictionary()


def importance(model: State) -> list[dict[str, Any]]:
    """Each column that the network reads, largest first. It only reads the model, and is slow after a swap.

    `effect` is the root mean square of the column's recent reasons, and `importance` its share of their squares.
    `direction` says where higher values take the number, or the chance of the class in `towards`.
    """
    background = Background.of(model)
    if background is None:
        return []
    if background not in _KEPT:
        _KEPT[background] = _measured(model, background)
    return [dict(entry) for entry in _KEPT[background]]


def _measured(model: State, background: Background) -> list[dict[str, Any]]:
    classes = model.schema.classes
    effects = background.effects(model.track, background.situations, _PAIRS)[1][..., : max(len(classes), 1)]
    effects = np.nan_to_num(effects - effects.mean(axis=0))
    unit = np.abs(effects).max() or 1.0
    squares = np.square(effects / unit).mean(axis=(0, 2))
    output = _rarer_class(model) if len(classes) == 2 else 0
    entries = []
    for index in np.argsort(-squares, kind="stable").tolist():
        name = background.columns[index]
        values = _values(model, background, name) if len(classes) <= 2 else None
        direction = None if values is None else _direction(values, effects[:, index, output])
        entries.append(
            {
                "column": name,
                "effect": float(unit * np.sqrt(squares[index])),
                "importance": float(squares[index] / (squares.sum() or 1.0)),
                "direction": direction,
                "towards": classes[output] if classes and direction else None,
            }
        )
    return entries


def _rarer_class(model: State) -> int:
    return int(model.track.log.labels.tail(_RECENT_LABELS)[:, Label.VALUE].mean() <= 0.5)


def _values(model: State, background: Background, name: str) -> Numbers | None:
    """In the sample. None where values have no order."""
    scales = model.track.scales
    if name == model.settings.target:
        return None if model.schema.classes else background.steps[:, Step.LAST]
    if name not in scales.indexes or scales.columns[scales.indexes[name]].is_category:
        return None
    field = Step.VALUES + scales.indexes[name]
    return background.steps[:, field] if field < background.steps.shape[1] else None


def _direction(values: Numbers, effects: Numbers) -> str | None:
    is_known = ~np.isnan(values)
    values, effects = values[is_known], effects[is_known]
    if len(values) < _FEWEST_VALUES or not np.ptp(values) or not np.ptp(effects):
        return None
    # A column that is mostly one value, such as a rare flag, shows its direction only in the effects' sizes.
    correlations = [np.corrcoef(_ranks(values), each)[0, 1] for each in (_ranks(effects), effects / np.ptp(effects))]
    strongest = max(correlations, key=abs)
    return "mixed" if abs(strongest) < _ONE_WAY else "up" if strongest > 0 else "down"


def _ranks(values: Numbers) -> Numbers:
    ordered = np.sort(values)
    return np.asarray(ordered.searchsorted(values) + ordered.searchsorted(values, "right"), float)
