"""Drawers: a belief about the label for each combination of keys, in a hash table of bounded size.

A drawer answers before it learns. Two classes have a Beta(1, 1) belief, more have a Dirichlet one of the
same total weight, and a number has a normal one that starts at zero with the weight of one row.
"""

import math

import numpy as np

from livegraft.builder.compiled import Signals, bounded, inline
from livegraft.builder.kinds.contract import Frame, Kind, Module, Shape, read, vote_width, whole, within
from livegraft.builder.scales import class_of
from livegraft.builder.sources import MOMENTS

MAX_KEYS = 8
# A slot is a tag, a count, and then a mean, or a count for each class. Two classes need only the second's.
_TAG, _COUNT, _BELIEF = range(3)
_SLOTS = 1024
_PROBES = 4
# Keys closer than the inverse of this share a drawer.
_RESOLUTION = np.float32(4096)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@inline
def _find(f: Frame, m: Module, t: int, first_key: int, cells: int) -> tuple[Signals, np.float32]:
    """The keys' drawer and their tag. Where they have none yet, the emptiest drawer that they could take."""
    code = _MIXER
    for index in range(first_key, m.inputs):
        code = (code ^ np.uint64(np.int64(read(f, m, index, t) * _RESOLUTION))) * _MIXER
        code ^= code >> np.uint64(29)
    tag, home = np.float32(np.int64(code >> np.uint64(41)) + 1), np.int64(code >> np.uint64(8))
    chosen = m.table + int(home & (m.slots - 1)) * cells
    for probe in range(_PROBES):
        start = m.table + int((home + probe) & (m.slots - 1)) * cells
        if f.tables[start + _TAG] == tag:
            chosen = start
            break
        if f.tables[start + _COUNT] < f.tables[chosen + _COUNT]:
            chosen = start
    return f.tables[chosen : chosen + cells], tag


@inline
def _claim(drawer: Signals, tag: np.float32, memory: float) -> np.float32:
    """Counts one more row. Returns the share of their weight that the earlier rows keep."""
    if drawer[_TAG] != tag:
        for cell in range(len(drawer)):
            drawer[cell] = 0
        drawer[_TAG] = tag
    kept = np.float32(1 if drawer[_COUNT] + 1 <= memory else (memory - 1) / drawer[_COUNT])
    drawer[_COUNT] = drawer[_COUNT] * kept + 1
    return kept


@inline
def _log_odds(drawer: Signals) -> float:
    return math.log((abs(drawer[_BELIEF]) + 1) / (abs(drawer[_COUNT] - drawer[_BELIEF]) + 1))


@inline
def _drawers(f: Frame, m: Module, t: int) -> None:
    width = vote_width(f)
    drawer, tag = _find(f, m, t, 0, _BELIEF + width)
    is_known = drawer[_TAG] == tag
    if f.classes > 2:
        for label in range(width):
            count = drawer[_BELIEF + label]
            f.activations[m.output + label, t] = math.log(1 + count * width / 2) if is_known and count > 0 else 0
    else:
        f.activations[m.output, t] = 0 if not is_known else _log_odds(drawer) if f.classes else drawer[_BELIEF]


@inline
def _learn_drawers(f: Frame, m: Module, t: int, label: float) -> None:
    width = vote_width(f)
    drawer, tag = _find(f, m, t, 0, _BELIEF + width)
    kept = _claim(drawer, tag, m.arg1)  # type: ignore[arg-type]
    if f.classes > 2:
        for cell in range(_BELIEF, _BELIEF + width):
            drawer[cell] *= kept
        drawer[_BELIEF + bounded(class_of(label), width)] += 1
    elif f.classes:
        drawer[_BELIEF] = drawer[_BELIEF] * kept + (label > 0)
    else:
        drawer[_BELIEF] += (label - drawer[_BELIEF]) / (drawer[_COUNT] + 1)


@inline
def _changes(f: Frame, m: Module, t: int) -> None:
    """How far the label is from the first input; for classes, a vote on its being that class."""
    drawer, tag = _find(f, m, t, 1, _BELIEF + 1)
    reference, is_known = f.activations[m.first, t], drawer[_TAG] == tag
    if f.classes > 2:
        for label in range(f.classes):
            f.activations[m.output + label, t] = 0
        if reference != 0:
            even = math.log(f.classes / 2)
            odds = _log_odds(drawer) if is_known else 0.0
            f.activations[m.output + bounded(class_of(reference), f.classes), t] = odds + even
    elif f.classes:
        f.activations[m.output, t] = np.sign(reference) * _log_odds(drawer) if is_known else 0
    else:
        f.activations[m.output, t] = drawer[_BELIEF] if is_known else 0


@inline
def _learn_changes(f: Frame, m: Module, t: int, label: float) -> None:
    drawer, tag = _find(f, m, t, 1, _BELIEF + 1)
    reference = f.activations[m.first, t]
    kept = _claim(drawer, tag, m.arg1)  # type: ignore[arg-type]
    if f.classes > 2:
        drawer[_BELIEF] = drawer[_BELIEF] * kept + (label == reference)
    elif f.classes:
        drawer[_BELIEF] = drawer[_BELIEF] * kept + (label * reference > 0)
    else:
        drawer[_BELIEF] += (label - reference - drawer[_BELIEF]) / (drawer[_COUNT] + 1)


@inline
def _faded(f: Frame, m: Module, t: int, drawer: Signals) -> float:
    """A drawer's count at the moment in the first input. Such a drawer's belief is the moment of its last row."""
    elapsed = (f.activations[m.first, t] - np.float64(drawer[_BELIEF])) % MOMENTS
    return float(abs(drawer[_COUNT]) * math.exp(-min(elapsed, MOMENTS - elapsed) / m.arg1))


@inline
def _visits(f: Frame, m: Module, t: int) -> None:
    drawer, tag = _find(f, m, t, 1, _BELIEF + 1)
    f.activations[m.output, t] = math.log1p(_faded(f, m, t, drawer)) if drawer[_TAG] == tag else 0


@inline
def _learn_visits(f: Frame, m: Module, t: int, label: float) -> None:
    drawer, tag = _find(f, m, t, 1, _BELIEF + 1)
    drawer[_COUNT] = 1 + (_faded(f, m, t, drawer) if drawer[_TAG] == tag else 0)
    drawer[_TAG], drawer[_BELIEF] = tag, f.activations[m.first, t]


def _keys(keys: float, memory: float) -> int:
    within(memory, "the memory", 1, 1e7)
    return whole(keys, "the number of keys", 0, MAX_KEYS)


KINDS = (
    Kind(
        "drawers",
        lambda keys, memory: Shape(_keys(keys, memory), slots=_SLOTS, cells=_BELIEF, class_cells=1),
        _drawers,
        "the usual label given {all}",
        (2, 100),
        _learn_drawers,
        votes=True,
        is_keyed=True,
    ),
    Kind(
        "changes",
        lambda keys, memory: Shape(1 + _keys(keys, memory), slots=_SLOTS, cells=_BELIEF + 1),
        _changes,
        "how the label usually departs from {inputs[0]} given {rest}",
        (1, 100),
        _learn_changes,
        votes=True,
        is_keyed=True,
    ),
    Kind(
        "visits",
        lambda keys, memory: Shape(1 + _keys(keys, memory), slots=_SLOTS, cells=_BELIEF + 1),
        _visits,
        "how many recent rows had the same {rest}",
        (1, 3),
        _learn_visits,
        is_keyed=True,
    ),
)
