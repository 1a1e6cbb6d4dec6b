"""Rules: any of some terms, each a conjunction of questions or a pattern on the grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers
from livegraft.builder.spec import word
from livegraft.evolver.proposers.relations.beam import AMPLE, beam_width, extended
from livegraft.evolver.proposers.relations.bits import Bits, Case, ones, overlaps
from livegraft.evolver.proposers.relations.questions import Question, Relation, joined, order_cost, parts_of

_MAX_TERMS = 16
# Terms up to the first size are always tried, and larger ones while they go on getting clearer.
_SURE_SIZE, _MAX_SIZE, _CLEARER = 3, 8, 0.5
# Covering once by exact evidence favours broad terms. So it is also done as if terms had this few exceptions.
_EXCEPTIONS = 0.02

# What covering so many more rows, and so many more hits, is worth.
Objective = Callable[[Indexes, Indexes], Numbers]


@dataclass(frozen=True)
class Space:
    """A term holds where all of its pieces hold in some one place."""

    bits: Bits  # [place, word, piece]
    costs: Numbers
    # A term has at least one of the first so many pieces.
    anchors: int
    # From its pieces: a term's spec, and the relations that it is built from.
    spell: Callable[[list[int]], tuple[str, tuple[str, ...]]]


class Term(NamedTuple):
    spec: str
    parts: tuple[str, ...]
    bits: Bits
    cost: float


def conjunctions(questions: list[Question]) -> Space:
    def spell(pieces: list[int]) -> tuple[str, tuple[str, ...]]:
        chosen = [questions[piece] for piece in pieces]
        return joined("all", chosen) if len(chosen) > 1 else chosen[0].spec, parts_of(chosen)

    bits = np.stack([question.bits for question in questions], axis=1)
    return Space(bits[None], np.array([question.cost for question in questions]), len(questions), spell)


def find_rule(spaces: list[Space], case: Case, work: float) -> list[Relation]:
    """Covers the hits, or the other rows, one term after another, and then reconsiders each term."""
    covers = [Cover(spaces, side, work) for side in (case, case.opposite)]
    for cover in covers:
        cover.grow(is_strict=False)
    if any(cover.terms for cover in covers) or work > AMPLE:
        for side in (case, case.opposite):
            covers.append(Cover(spaces, side, work))
            covers[-1].grow(is_strict=True)
    for cover in covers:
        cover.reconsider()
    best = max(covers, key=lambda cover: cover.profit(cover.terms))
    return [best.relation()] if best.terms else []


class Cover:
    def __init__(self, spaces: list[Space], case: Case, work: float) -> None:
        self._spaces, self._case, self._work = spaces, case, work
        self.terms: list[Term] = []

    def profit(self, terms: list[Term]) -> float:
        return float(self._case.gain_of(self._covered(terms))) - _cost(terms)

    def grow(self, is_strict: bool) -> None:
        while len(self.terms) < _MAX_TERMS and (term := self._next_term(self.terms, is_strict)):
            self.terms.append(term)

    def reconsider(self) -> None:
        """An early term was chosen to make up for those that were still missing."""
        for term in self.terms[:] if len(self.terms) > 1 else ():
            others = [each for each in self.terms if each is not term]
            new = self._next_term(others, is_strict=False)
            self.terms = max(self.terms, [*others, new] if new else others, key=self.profit)
        if len(self.terms) > 1:
            self.grow(is_strict=False)

    def relation(self) -> Relation:
        specs, cost = sorted(term.spec for term in self.terms), _cost(self.terms)
        spec = " ".join([*specs, word("any", len(specs))]) if len(specs) > 1 else specs[0]
        parts = tuple(dict.fromkeys(part for term in self.terms for part in term.parts if part != spec))
        return Relation(spec, self.profit(self.terms) + cost, cost, parts)

    def _covered(self, terms: list[Term]) -> Bits:
        return np.bitwise_or.reduce([np.zeros_like(self._case.rows), *(term.bits for term in terms)])  # type: ignore[no-any-return]

    def _next_term(self, terms: list[Term], is_strict: bool) -> Term | None:
        case, covered = self._case, self._covered(terms)
        left = Case(case.rows & ~covered, case.hits & ~covered)
        if not 0 < left.totals[1] < left.totals[0]:
            return None
        rate = left.totals[1] / left.totals[0]
        known_rows, known_hits = int(ones(covered)), int(ones(covered & case.hits))
        before = case.gain(known_rows, known_hits)

        def exact(rows: Indexes, hits: Indexes) -> Numbers:
            return np.where(hits > rows * rate, case.gain(known_rows + rows, known_hits + hits) - before, 0)

        def strict(rows: Indexes, hits: Indexes) -> Numbers:
            miss = min(_EXCEPTIONS, (1 - rate) / 2)
            worth: Numbers = hits * math.log((1 - miss) / rate) + (rows - hits) * math.log(miss / (1 - rate))
            return worth

        found = [_best_term(space, left, strict if is_strict else exact, self._work) for space in self._spaces]
        profit, term = max(found, key=lambda pair: pair[0])
        return term if profit > order_cost(len(terms) + 1) - order_cost(len(terms)) else None


def _cost(terms: list[Term]) -> float:
    return sum(term.cost for term in terms) + order_cost(len(terms))


def _best_term(space: Space, case: Case, objective: Objective, work: float) -> tuple[float, Term]:
    """A beam search, led by how many standard errors a term's hits are above chance."""
    places, words, pieces = space.bits.shape
    width, (total, total_hits) = beam_width(work, pieces, places * words), case.totals
    members, beam = np.empty((1, 0), np.intp), np.tile(case.rows, (1, places, 1))
    rate, best, clearest = total_hits / total, (-math.inf, [0], 0.0), 0.0
    for size in range(1, _MAX_SIZE + 1):
        rows, hits = overlaps(beam, space.bits[..., : pieces if size > 1 else space.anchors], case.hits)
        costs = space.costs[members].sum(axis=1)[:, None] + (space.costs[: rows.shape[1]] + order_cost(size))
        profits = objective(rows, hits) - costs
        at, piece = np.unravel_index(profits.argmax(), profits.shape)
        if profits[at, piece] > best[0]:
            best = profits[at, piece], sorted([*members[at].tolist(), int(piece)]), costs[at, piece]
        ranks = (hits - rows * rate) / np.sqrt(rows * (total - rows) * (rate * (1 - rate) / total) + 1)
        if size >= min(_SURE_SIZE, pieces) and (size >= pieces or ranks.max() < clearest + _CLEARER):
            break
        clearest = ranks.max()
        members, parents = extended(members, ranks, width)
        beam = beam[parents] & space.bits[:, :, members[:, -1]].transpose(2, 0, 1)
    profit, chosen, cost = best
    bits = np.bitwise_or.reduce(np.bitwise_and.reduce(space.bits[:, :, chosen], axis=2))
    return profit, Term(*space.spell(chosen), bits, float(cost))
