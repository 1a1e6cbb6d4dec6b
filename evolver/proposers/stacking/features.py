"""What a stack's members read: the numbers, and whatever the ids say. Each feature is also written as a stage."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.kinds.stack_layout import MAX_FEATURES, Part, Writer
from livegraft.evolver.proposers.stacking.effects import (
    FEW_VALUES,
    Term,
    choose_terms,
    effect_features,
    effect_tables,
    fit_levels,
)
from livegraft.evolver.proposers.stacking.factors import RANK, Factors
from livegraft.evolver.proposers.stacking.sample import Role, Sample
from livegraft.evolver.proposers.stacking.trees import MAX_TREE_OUTPUTS, Booster, Growth

# Quick trees take what the numbers explain, so that effects are spent on what trees learn badly.
_SKETCH = Growth(depth=5, leaves=16, rate=0.25, most_trees=30)
# Rows times features, which bounds the memory of a fit.
_MAX_CELLS = 70_000_000
# The pairs of ids that are tried for factors, and the rows below which there is too little to learn.
_PAIRS, _FEWEST_ROWS = 3, 1000


def feature_sets(sample: Sample) -> list["Features"]:
    """With the effects of the ids alone, and with those of combinations too, if some seem to gain."""
    features = Features(sample)
    if not features.ids and len(sample) < _FEWEST_ROWS:
        return [features]
    margins, has_trees = sample.offsets, sample.outputs <= MAX_TREE_OUTPUTS
    if has_trees and features.for_trees:
        margins = Booster(sample, by_row(features.of_member(0), features.for_trees)).sketch(_SKETCH)
    most = (features.room - sample.outputs) // (sample.outputs + 1)
    terms = choose_terms(sample, features.ids, margins, most if has_trees else min(most, len(features.ids)))
    own = [term for term in terms if term in features.ids]
    features.add_effects(own, margins)
    if len(terms) == len(own):
        return [features]
    richer = Features(sample)
    richer.add_effects(terms, margins)
    return [features, richer]


class Features:
    def __init__(self, sample: Sample) -> None:
        """With the numbers, and the categories that have few values."""
        self._sample, self.writer = sample, Writer(len(sample.values))
        self._values = {index: sample.values[index] for index in sample.inputs(Role.NUMBER)}
        # Those that are learned from labels differ between members. Each function gives some for one member.
        self._learned: list[tuple[list[int], Callable[[int], Iterable[Signals]]]] = []
        # Trees have no use for a flag for each value of a category: its effects already tell the values apart.
        self._flags: set[int] = set()
        self.ids: list[Term] = []
        for term in (Term((Part(index, 1.0),), sample.values) for index in sample.inputs(Role.CATEGORY)):
            if len(term) > FEW_VALUES:
                self.ids.append(term)
            elif self.room > sample.outputs:
                self._add_levels(term)

    @property
    def for_trees(self) -> list[int]:
        return [feature for feature in self.for_nets if feature not in self._flags]

    @property
    def for_nets(self) -> list[int]:
        return [*self._values, *(feature for features, _ in self._learned for feature in features)]

    def of_member(self, member: int) -> dict[int, Signals]:
        learned = (zip(features, values(member), strict=True) for features, values in self._learned)
        return self._values | dict(itertools.chain(*learned))

    @property
    def room(self) -> int:
        return min(MAX_FEATURES - self.writer.features, _MAX_CELLS // len(self._sample) - len(self.for_nets))

    def _add_levels(self, term: Term) -> None:
        table, values = fit_levels(self._sample, term, has_flags=2 < len(term) < self.room / 3)
        features = self.writer.look_up(table)
        self._values.update(zip(features, values, strict=True))
        self._flags.update(features[self._sample.outputs :])

    def add_effects(self, terms: list[Term], margins: Signals) -> None:
        """Of what those margins miss."""
        sample, outputs = self._sample, self._sample.outputs
        if not terms:
            return
        features = np.array([self.writer.look_up(table) for table in effect_tables(sample, terms, margins)])
        totals = [self.writer.sum(features[:, output].tolist()).start for output in range(outputs)]

        def values(member: int) -> list[Signals]:
            effects = effect_features(sample, terms, margins, member)
            return [*effects.reshape(-1, len(sample)), *effects[:, :outputs].sum(axis=0)]

        self._learned.append(([*features.ravel().tolist(), *totals], values))
        ids = [term for term in terms if len(term.parts) == 1 and sample.roles[term.parts[0].input] != Role.NUMBER]
        if outputs == 1 and len(ids) > 1 and len(sample) >= _FEWEST_ROWS:
            self._add_factors(ids, margins + values(0)[-1][:, None])

    def _add_factors(self, ids: list[Term], margins: Signals) -> None:
        """Of the first pair that gains. The ids that matter most have the least ridge."""
        pairs = sorted(itertools.combinations(ids, 2), key=lambda pair: pair[0].ridge * pair[1].ridge)
        for pair in pairs[: _PAIRS * (self.room > 2 * RANK)]:
            if (factors := Factors(self._sample, pair, margins)).gains():
                product = self.writer.multiply(*map(self.writer.look_up, factors.tables()))
                self._learned.append(([*product], lambda member: [factors.feature(member)]))
                return


def by_row(values: dict[int, Signals], features: list[int]) -> Signals:
    """[row, feature]. It is turned a cacheful at a time."""
    rows = np.empty((len(values[features[0]]), len(features)), np.float32)
    for start in range(0, len(rows), 4096):
        rows[start : start + 4096].T[:] = [values[feature][start : start + 4096] for feature in features]
    return rows
