"""What a stack's members read: the numbers, and whatever the ids say. Each feature is also written as a stage."""

import itertools
from collections.abc import Iterable

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.stacks import MAX_FEATURES, Part, Writer
from livegraft.evolver.stacking.effects import FEW_VALUES, Term, choose_terms, fit_effects, fit_levels
from livegraft.evolver.stacking.factors import RANK, fit_factors
from livegraft.evolver.stacking.sample import Role, Sample
from livegraft.evolver.stacking.trees import Booster, Growth

# Quick trees take what the numbers explain, so that effects are spent on what trees learn badly.
_SKETCH = Growth(depth=5, leaves=16, rate=0.25, most_trees=30)
# Rows times features, which bounds the memory of a fit.
_MAX_CELLS = 70_000_000
# The pairs of ids that are tried for factors, and the rows below which there is too little to learn.
_PAIRS, _FEWEST_ROWS = 3, 1000


class Features:
    def __init__(self, sample: Sample) -> None:
        self._sample, self.writer = sample, Writer(len(sample.values))
        self._values = {index: sample.values[index] for index in sample.inputs(Role.NUMBER)}
        # Trees have no use for a flag for each value of a category: its effects already tell the values apart.
        self._flags: set[int] = set()
        ids = []
        for term in (Term((Part(index, 1.0),), sample.values) for index in sample.inputs(Role.CATEGORY)):
            if len(term) > FEW_VALUES:
                ids.append(term)
            elif self._room > sample.outputs:
                self._add_levels(term)
        if ids or len(sample) >= _FEWEST_ROWS:
            self._add_effects(ids)

    @property
    def for_trees(self) -> list[int]:
        return [feature for feature in self._values if feature not in self._flags]

    @property
    def for_nets(self) -> list[int]:
        return list(self._values)

    def rows(self, features: list[int]) -> Signals:
        """[row, feature]"""
        rows = np.empty((len(self._sample), len(features)), np.float32)
        for start in range(0, len(rows), 4096):
            rows[start : start + 4096].T[:] = [self._values[feature][start : start + 4096] for feature in features]
        return rows

    def release(self) -> None:
        """Frees the values, and keeps the features' numbers."""
        self._values = dict.fromkeys(self._values, np.empty(0, np.float32))

    @property
    def _room(self) -> int:
        return min(MAX_FEATURES - self.writer.features, _MAX_CELLS // len(self._sample) - len(self._values))

    def _add(self, features: Iterable[int], values: Iterable[Signals]) -> None:
        self._values.update(zip(features, values, strict=True))

    def _add_levels(self, term: Term) -> None:
        has_flags = 2 < len(term) < self._room / 3
        table, values = fit_levels(self._sample, term, has_flags)
        features = self.writer.look_up(table)
        self._add(features, values)
        self._flags.update(features[self._sample.outputs :])

    def _add_effects(self, ids: list[Term]) -> None:
        sample, outputs = self._sample, self._sample.outputs
        margins = Booster(sample, self.rows(self.for_trees)).sketch(_SKETCH) if self._values else sample.offsets.copy()
        terms = choose_terms(sample, ids, margins, (self._room - outputs) // (outputs + 1))
        if not terms:
            return
        tables, values = fit_effects(sample, terms, margins)
        features = np.array([self.writer.look_up(table) for table in tables])
        self._add(features.ravel().tolist(), values.reshape(-1, len(sample)))
        totals = values[:, :outputs].sum(axis=0)
        for output, total in enumerate(totals):
            self._add(self.writer.sum(features[:, output].tolist()), [total])
        if outputs == 1 and len(sample) >= _FEWEST_ROWS:
            self._add_factors([term for term in terms if len(term.parts) == 1], margins + totals.T)

    def _add_factors(self, terms: list[Term], margins: Signals) -> None:
        ids = [term for term in terms if self._sample.roles[term.parts[0].input] != Role.NUMBER]
        # The ids that matter most have the least ridge.
        pairs = sorted(itertools.combinations(ids, 2), key=lambda pair: pair[0].ridge * pair[1].ridge)
        for pair in pairs[:_PAIRS]:
            if self._room > 2 * RANK and (found := fit_factors(self._sample, pair, margins)):
                self._add(self.writer.multiply(*map(self.writer.look_up, found[0])), [found[1]])
                margins += found[1][:, None]
