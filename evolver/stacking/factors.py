"""Learned factors of two ids, such as tastes and the products that suit them. Their product is one feature.

The fit is variational (Lim and Teh, 2007): a factor that few rows support stays near zero, with nothing to tune.
"""

import numpy as np

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.stacks import Table
from livegraft.evolver.stacking.effects import Slopes, Term, rotations
from livegraft.evolver.stacking.sample import Sample
from livegraft.evolver.window import Rows

# Each costs in proportion. Factors that the rows do not support shrink away.
RANK, _SWEEPS, _FOLDS = 6, 12, 5
_LEAST_GAIN = 10.0


def fit_factors(sample: Sample, pair: tuple[Term, Term], margins: Signals) -> tuple[list[Table], Signals] | None:
    """A table for each id, and each row's product. None unless they gain on rows that they have not seen."""
    slopes = Slopes.at(sample, margins, noise=Slopes.at(sample, margins).dispersion)
    pulls, curvatures = slopes.pulls[0], slopes.curvatures[0]
    products = np.zeros(len(sample), np.float32)
    for turn, (known, asked) in enumerate(reversed(list(rotations(sample, _FOLDS)))):
        first, second = _factorise(pair, pulls, curvatures, known)
        products[asked] = own = (first[:, pair[0].groups[asked]] * second[:, pair[1].groups[asked]]).sum(axis=0)
        if not turn and max(own @ pulls[asked], 0) ** 2 <= 2 * _LEAST_GAIN * (own**2 @ curvatures[asked]):
            return None
    whole = _factorise(pair, pulls, curvatures, np.arange(len(sample)))
    return [term.table(factors) for term, factors in zip(pair, whole, strict=True)], products


def _factorise(pair: tuple[Term, Term], pulls: Numbers, curvatures: Numbers, rows: Rows) -> list[Numbers]:
    """[factor, group] for each id."""
    pulls, curvatures, groups = pulls[rows], curvatures[rows], [term.groups[rows] for term in pair]
    # At first each factor is thought to explain a twentieth of the noise.
    priors = np.full((2, RANK), (0.05 / curvatures.mean()) ** 0.5)
    means = [np.zeros((RANK, len(pair[0]))), np.random.default_rng(0).normal(size=(RANK, len(pair[1])))]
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
