"""Rival questions: each sorts the rows into drawers of its own, and their forecasts are averaged by evidence.

A question's evidence is the product of the chances that it gave the labels, each before learning it. That is
its exact marginal likelihood, so a row counts once however many rivals saw it. Beside the inputs there is
always the rival that asks nothing. Beliefs are those of `drawers`, with a conjugate one about a variance.
"""

import math

import numpy as np

from livegraft.builder.compiled import Signals, bounded, inline, routine
from livegraft.builder.kinds.contract import Frame, Kind, Module, Shape, limited, read, vote_width, whole
from livegraft.builder.scales import class_of

MAX_RIVALS = 16
# A question has this many drawers. Answers that come when all are taken share the last.
DRAWERS = 32
# A rival's first slot holds the logarithm of its evidence, less the best rival's. The others are its drawers:
# a key, a count, the squared deviations of a number, and its mean or a count for each class.
_EVIDENCE = 0
_KEY, _COUNT, _SQUARES, _BELIEF = range(4)
# A variance starts as if two rows had been seen whose squared deviations add up to one.
_PRIOR_ROWS, _PRIOR_SQUARES = 2.0, 1.0
# A drawer stops here, where float32 stops counting.
_FULL = 1 << 24


@routine
def _find(f: Frame, m: Module, t: int, rival: int) -> tuple[int, int, float]:
    """Where a rival's slots start, where the drawer for its answer starts, and that answer."""
    cells, answer = _BELIEF + vote_width(f), read(f, m, rival - 1, t) if rival else np.float32(0)
    header = m.table + rival * (DRAWERS + 1) * cells
    start, last = header + cells, header + DRAWERS * cells
    while start < last and f.tables[start + _COUNT] != 0 and f.tables[start + _KEY] != answer:
        start += cells
    return header, start, float(answer)


@routine
def _forecast(drawer: Signals, classes: int, label: int) -> float:
    """A class's chance, or a number's mean. Of two classes only the second is counted."""
    if not classes:
        return float(drawer[_BELIEF])
    count = drawer[_BELIEF + label] if classes > 2 else drawer[_BELIEF]
    count = drawer[_COUNT] - count if classes == 2 and label == 0 else count
    return float((abs(count) + 2 / classes) / (abs(drawer[_COUNT]) + 2))


@inline
def _rivals(f: Frame, m: Module, t: int) -> None:
    mixed, total = f.scratch, 1e-30
    for rival in range(m.inputs + 1):
        header, start, _ = _find(f, m, t, rival)
        weight = math.exp(-abs(f.tables[header + _EVIDENCE]))
        total += weight
        for label in range(max(f.classes, 1)):
            chance = _forecast(f.tables[start:], f.classes, label)
            mixed[label] = (mixed[label] if rival else 1e-30) + weight * chance
    for label in range(vote_width(f)):
        chance = mixed[1] / mixed[0] if f.classes == 2 else mixed[label] / total
        f.activations[m.output + label, t] = limited(math.log(chance) if f.classes else chance)


@routine
def _observe(drawer: Signals, classes: int, label: float) -> float:
    """Adds a label to a drawer. Returns the logarithm of the chance, or density, that the drawer gave it."""
    count, has_room = abs(drawer[_COUNT]), drawer[_COUNT] < _FULL
    if classes:
        index = bounded(class_of(label), classes)
        score = math.log(_forecast(drawer, classes, index))
        drawer[_BELIEF + (index if classes > 2 else 0)] += has_room and (classes > 2 or index == 1)
    else:
        # Student's t of the normal-gamma belief (Murphy, 2007, section 3).
        miss, squares = label - drawer[_BELIEF], _PRIOR_SQUARES + abs(drawer[_SQUARES])
        shrunk, half = (count + 1) / (count + 2), (_PRIOR_ROWS + count) / 2
        score = math.lgamma(half + 0.5) - math.lgamma(half) - math.log(math.pi * squares / shrunk) / 2
        score -= (half + 0.5) * math.log1p(shrunk * miss * miss / squares)
        drawer[_BELIEF] += has_room * miss / (count + 2)
        drawer[_SQUARES] += has_room * shrunk * miss * miss
    drawer[_COUNT] += has_room
    return score


@inline
def _learn_rivals(f: Frame, m: Module, t: int, label: float) -> None:
    best = -math.inf
    for rival in range(m.inputs + 1):
        header, start, answer = _find(f, m, t, rival)
        f.tables[start + _KEY] = answer
        f.tables[header + _EVIDENCE] += _observe(f.tables[start:], f.classes, label)
        best = max(best, f.tables[header + _EVIDENCE])
    for rival in range(m.inputs + 1):
        f.tables[_find(f, m, t, rival)[0] + _EVIDENCE] -= best


def _shape(questions: float) -> Shape:
    questions = whole(questions, "the number of questions", 1, MAX_RIVALS)
    return Shape(questions, slots=(questions + 1) * (DRAWERS + 1), cells=_BELIEF, class_cells=1)


KINDS = (
    Kind(
        "rivals",
        _shape,
        _rivals,
        "the usual label given whichever of {all} has explained it best",
        (2,),
        _learn_rivals,
        votes=True,
    ),
)
