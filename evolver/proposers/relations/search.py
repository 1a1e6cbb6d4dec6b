"""Chooses what a relation is to explain, runs each search on that, and proposes the one that pays best."""

import math
from collections.abc import Iterator

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.families import TwoClasses
from livegraft.builder.spec import MAX_SPEC_LENGTH, MAX_TOKENS, word
from livegraft.evolver.gate import searchable
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.proposers.relations.bits import MAX_ROWS, Case, Flags
from livegraft.evolver.proposers.relations.counting import find_count
from livegraft.evolver.proposers.relations.parity import find_parities
from livegraft.evolver.proposers.relations.patterns import patterns
from livegraft.evolver.proposers.relations.questions import (
    Relation,
    cells,
    distinct,
    live_questions,
    plain_questions,
    same_questions,
    with_opposites,
)
from livegraft.evolver.proposers.relations.rules import Space, conjunctions, find_rule
from livegraft.evolver.window import Rows

_MAX_COLUMNS, _MAX_CLASSES = 64, 4
# Operations on a word, for each step of a search. A stream gets a glance, since its rounds come often and
# its signal is mostly elsewhere; a table or a declared grid gets a thorough look.
_GLANCE, _THOROUGH = 1e5, 4e6
_FEWEST_ROWS, _FEWEST_IN_A_STREAM = 16, 64
# For the choice among the searches.
_CHOICE = math.log(3)
_ABOUT_AS_WELL = 0.75


def find_relations(evidence: Evidence) -> Iterator[Find]:
    """A rule that explains two classes on its own; failing that, one for what the network gets wrong."""
    best, profile, request = evidence.best, evidence.profile, evidence.request
    is_thorough = bool(request.grid) or not profile.is_ordered
    labels = np.arange(searchable(len(best.answers)))[-MAX_ROWS:]
    if (len(profile.keys) < 2 and not request.grid) or (not is_thorough and len(labels) < _FEWEST_IN_A_STREAM):
        return
    work = (_THOROUGH if is_thorough else _GLANCE) * min(request.effort, 8)
    amendments = _amendments(evidence, labels[labels >= best.first_scored], work, is_thorough)
    first = [] if is_thorough else list(amendments)
    if isinstance(best.family, TwoClasses) and (is_thorough or first):
        is_hit = best.replay.truths[labels] > 0
        rule = _best_relation(evidence, labels, is_hit, work)
        if rule and -Case.of(is_hit).evidence - rule.gain < best.losses[labels].sum():
            yield Find(rule.spec, rule.cost, rule.parts, is_whole=True)
            if rule.spec not in (subnet.spec for subnet in best.subnets):
                return
    yield from first or amendments


def _amendments(evidence: Evidence, labels: Rows, work: float, is_thorough: bool) -> Iterator[Find]:
    """Rows are drawn by the size of their error. What the network knows then says nothing of its sign."""
    best, random = evidence.best, evidence.random
    errors: Numbers = best.misses[labels, None] if best.family.is_number else best.errors[labels]
    worst = np.argsort(-np.square(errors).sum(axis=0), kind="stable")
    for column in worst[: _MAX_CLASSES if is_thorough and not best.family.takes_scalars else 1]:
        sizes = np.abs(errors[:, column])
        is_drawn = random.random(len(sizes)) * min(sizes.max(), 2) < sizes
        if relation := _best_relation(evidence, labels[is_drawn], errors[is_drawn, column] > 0, work):
            yield Find(relation.spec, relation.cost, relation.parts)


def _best_relation(evidence: Evidence, labels: Rows, is_hit: Flags, work: float) -> Relation | None:
    """Each part of a rule has paid for itself. So of rules that pay about as well, the most exact is best."""
    if len(labels) < _FEWEST_ROWS or is_hit.all() or not is_hit.any():
        return None
    found = [each._replace(cost=each.cost + _CHOICE) for each in _relations(evidence, labels, is_hit, work)]
    found = [each for each in found if each.spec.count(" ") < MAX_TOKENS and len(each.spec) < MAX_SPEC_LENGTH]
    top = max((relation.profit for relation in found), default=0)
    rivals = [relation for relation in found if top > 0 and relation.profit >= _ABOUT_AS_WELL * top]
    return max(rivals, key=lambda relation: relation.gain - relation.cost / 8, default=None)


def _relations(evidence: Evidence, labels: Rows, is_hit: Flags, work: float) -> Iterator[Relation]:
    keys, plain, random = set(evidence.profile.keys), evidence.plain, evidence.random
    columns = [column for column in plain.replay.scales.columns if word("key", column.name) in keys]
    columns = [columns[index] for index in np.sort(random.permutation(len(columns))[:_MAX_COLUMNS])]
    case, values, grid = Case.of(is_hit), cells(plain, columns, labels), _grid_spaces(evidence, labels)
    simple = distinct(plain_questions(columns, values), case)
    if not simple:
        yield from find_rule(grid, case, work) if grid else ()
        return
    basic = with_opposites([*simple, *same_questions(columns, values, case)], case)
    yield from find_count(basic, case, work)
    yield from find_rule([conjunctions(basic), *grid], case, work)
    # Then relations of relations. They are kept apart, as a strong one would crowd all else out of a beam.
    live = live_questions(plain, labels, simple[0].cost)
    richer = with_opposites([*basic, *find_parities([*simple, *live], case, work, random), *live], case)
    if len(richer) > len(basic):
        yield from find_rule([conjunctions(richer)], case, work)


def _grid_spaces(evidence: Evidence, labels: Rows) -> list[Space]:
    grid, scales = evidence.request.grid, evidence.plain.replay.scales
    names = [name for row in grid for name in row]
    if not names or not all(name in scales.inputs for name in names):
        return []
    columns = [scales.columns[scales.indexes[name]] for name in names]
    if len({column.is_category for column in columns}) > 1:
        return []
    space = patterns(columns, cells(evidence.plain, columns, labels), len(grid))
    return [space] if space else []
