"""Finds a set of questions of which it matters how many hold."""

import math

import numpy as np

from livegraft.builder.compiled import Indexes
from livegraft.builder.spec import word
from livegraft.evolver.proposers.relations.beam import AMPLE, beam_width, extended
from livegraft.evolver.proposers.relations.bits import Case, drawer_evidence, ones, overlaps
from livegraft.evolver.proposers.relations.questions import Question, Relation, joined, order_cost, parts_of

_SMALLEST, _LARGEST = 3, 16
# Sets grow until the evidence has not risen for this many sizes.
_PATIENCE = 2


def find_count(questions: list[Question], case: Case, work: float) -> list[Relation]:
    """A beam search, led by the evidence of a drawer for each count."""
    bits, costs = np.array([each.bits for each in questions]), np.array([each.cost for each in questions])
    # [set, count, word]: the rows in which so many of a set hold.
    members, levels = np.empty((1, 0), np.intp), case.rows[None, None]
    found: list[Relation] = []
    strongest, stale = -math.inf, 0
    for size in range(1, min(_LARGEST, len(questions)) + 1):
        moved = overlaps(levels.reshape(-1, 1, bits.shape[1]), bits.T[None], case.hits)
        # [rows or hits, set, count, question]
        moved = moved.reshape(2, len(members), size, -1)
        counts = np.zeros((2, len(members), size + 1, len(questions)), np.int32)
        counts[:, :, :-1] = np.array([ones(levels), ones(levels & case.hits)])[..., None] - moved
        counts[:, :, 1:] += moved
        gains = drawer_evidence(*counts).sum(axis=1) - case.evidence
        ranks = gains - costs[members].sum(axis=1)[:, None] - costs
        members, parents = extended(members, ranks, beam_width(work / size, len(questions), bits.shape[1]))
        gain, chosen = gains[parents[0], members[0, -1]], [questions[index] for index in sorted(members[0])]
        if size >= _SMALLEST:
            found.append(_read_out(chosen, counts[:, parents[0], :, members[0, -1]], gain, case))
            stale = 0 if gain > strongest + 1 else stale + 1
        strongest = max(strongest, gain)
        if stale >= _PATIENCE or (size >= _SMALLEST and work < AMPLE and found[-1].profit < 0):
            break
        before, added = levels[parents], bits[members[:, -1], None]
        levels = np.zeros((len(members), size + 1, bits.shape[1]), np.uint64)
        levels[:, :-1] = before & ~added
        levels[:, 1:] |= before & added
    return found


def _read_out(chosen: list[Question], counts: Indexes, gain: float, case: Case) -> Relation:
    """The best use of a count: whether it is some number, or above some number, or a drawer for each."""
    exactly, above = case.gain(*counts), case.gain(*counts.cumsum(axis=1))
    readings = [
        (word("equals", int(exactly.argmax())), exactly.max()),
        (word("threshold", int(above.argmax())), above.max()),
        (word("rivals", 1), gain),
    ]
    last, gain = max(readings, key=lambda reading: reading[1])
    cost = sum(question.cost for question in chosen) + order_cost(len(chosen)) + math.log(4 * len(chosen))
    return Relation(f"{joined('count', chosen)} {last}", float(gain), cost, parts_of(chosen))
