"""Learned factors of two ids, such as tastes and the products that suit them. Their product is one feature.

The fit is variational (Lim and Teh, 2007): a factor that few rows support stays near zero, with nothing to tune.
"""

import numpy as np

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.kinds.stack_layout import Table
from livegraft.evolver.proposers.stacking.effects import Slopes, Term, rotations
from livegraft.evolver.proposers.stacking.sample import Sample, generator
from livegraft.evolver.window import Rows

# Each costs in proportion. Factors that the rows do not support shrink away.
RANK, _SWEEPS, _FOLDS = 6, 12, 5
_LEAST_GAIN = 10.0


class Factors:
    """Of what some margins with one output miss."""

    def __init__(self, sample: Sample, pair: tuple[Term, Term], margins: Signals) -> None:
        slopes = Slopes.at(sample, margins, noise=Slopes.at(sample, margins).dispersion)
        self._sample, self._pair, self._pulls, self._curvatures = sample, pair, slopes.pulls[0], slopes.curvatures[0]

    def gains(self) -> bool:
        """On rows that they have not seen."""
        known, asked = rotations(self._sample, 0, _FOLDS)[-1]
        products = self._products(known, asked)
        pull, curvature = products @ self._pulls[asked], products**2 @ self._curvatures[asked]
        return bool(max(pull, 0) ** 2 > 2 * _LEAST_GAIN * curvature)

    def tables(self) -> list[Table]:
        whole = _factorise(self._pair, self._pulls, self._curvatures, np.arange(len(self._sample)))
        return [term.table(factors) for term, factors in zip(self._pair, whole, strict=True)]

    def feature(self, member: int) -> Signals:
        products = np.zeros(len(self._sample), np.float32)
        for known, asked in rotations(self._sample, member, _FOLDS):
            products[asked] = self._products(known, asked)
        return products

    def _products(self, known: Rows, asked: Rows) -> Numbers:
        first, second = _factorise(self._pair, self._pulls, self._curvatures, known)
        return np.asarray((first[:, self._pair[0].groups[asked]] * second[:, self._pair[1].groups[asked]]).sum(axis=0))


def _factorise(pair: tuple[Term, Term], pulls: Numbers, curvatures: Numbers, rows: Rows) -> list[Numbers]:
    """[factor, group] for each id."""
    pulls, curvatures, groups = pulls[rows], curvatures[rows], [term.groups[rows] for term in pair]
    # At first each factor is thought to explain a twentieth of the noise.
    priors = np.full((2, RANK), (0.05 / curvatures.mean()) ** 0.5)
    means = [np.zeros((RANK, len(pair[0]))), generator(0, 2).normal(size=(RANK, len(pair[1])))]
    means[1] *= priors[0, 0] ** 0.5
    doubts = [np.zeros_like(each) for each in means]
    for sweep in range(_SWEEPS):
        for factor in range(RANK):
            pulls += curvatures * means[0][factor][groups[0]] * means[1][factor][groups[1]]
            for side, other in ((0, 1), (1, 0)):
                mean, size = means[other][factor], len(pair[side])
                # Doubt from the first sweep on would shrink a factor away before it had found its direction.
                squares = (mean**2 + doubts[other][factor] * (sweep > 2))[groups[other]]
                doubt = 1 / (np.bincount(groups[side], curvatures * squares, size) + 1 / priors[side, factor])
                means[side][factor] = doubt * np.bincount(groups[side], pulls * mean[groups[other]], size)
                doubts[side][factor] = doubt
                priors[side, factor] = np.mean(means[side][factor] ** 2 + doubt)
            pulls -= curvatures * means[0][factor][groups[0]] * means[1][factor][groups[1]]
    return means
