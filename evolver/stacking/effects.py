"""Turns ids into numbers: how far the labels of each value, or each combination of values, are from the expected.

These are crossed random effects, fitted by backfitting (Ghosh, Hastie and Owen, 2022). A row's own label never
enters its features: independent rows get them from the other folds, and ordered ones from earlier blocks.
"""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.stacks import Part, Table, hash_of
from livegraft.evolver.stacking.sample import Role, Sample
from livegraft.evolver.window import Rows

# A category with more values is an id. With fewer, each value has rows enough to be learned by itself.
FEW_VALUES = 24
# More folds make the features more like those that are served, and cost in proportion.
_FOLDS, _BLOCKS, _SWEEPS = 8, 12, 3
# A number is a key by its bin: this many at first, and each further resolution so much finer.
_COARSEST, _FINER = 12, 8
# What bounds the search and the tables: parts that are paired, keys in a term, terms, and their values in all.
_PAIRED, _MAX_KEYS, _MAX_TERMS, _MAX_CELLS = 20, 3, 24, 1_500_000
# A term must gain this many nats, and this many a row.
_LEAST_GAIN, _LEAST_GAIN_A_ROW = 10.0, 2e-4
# Newton's step overshoots where a class is rare.
_MAX_STEP = 2.0


@dataclass(frozen=True)
class Slopes:
    """The loss near some margins, in nats: [output, row] of its fall, and of its curvature."""

    pulls: Numbers
    curvatures: Numbers

    @classmethod
    def at(cls, sample: Sample, margins: Signals, rows: Rows | slice = slice(None), noise: float = 1.0) -> "Slopes":
        means, weights = sample.family.mean(margins), sample.weights[rows, None] / noise
        parts = (sample.targets[rows] - means) * weights, sample.family.curvature(means) * weights
        return cls(*(np.ascontiguousarray(part.T, np.float64) for part in parts))

    @property
    def dispersion(self) -> float:
        """How much more the labels vary than the curvature says."""
        return float(np.square(self.pulls).sum() / (self.curvatures.sum() + 1e-30)) + 1e-12


class Term:
    """Some keys, and the group of rows that each combination of their values makes."""

    def __init__(self, parts: tuple[Part, ...], values: Signals) -> None:
        self.parts, self._values = parts, values
        # The inverse of the variance of its effects.
        self.ridge = 1.0

    @cached_property
    def _groups(self) -> tuple[NDArray[np.uint64], Rows]:
        return np.unique(hash_of(self.parts, self._values), return_inverse=True)

    @property
    def groups(self) -> Rows:
        return self._groups[1]

    def __len__(self) -> int:
        return len(self._groups[0])

    def table(self, cells: Numbers) -> Table:
        """From [cell, group]."""
        return Table(self.parts, self._groups[0], cells.T.astype(np.float32))

    def sums(self, by_row: Numbers, rows: Rows | slice = slice(None)) -> Numbers:
        groups = self.groups[rows]
        return np.array([np.bincount(groups, each, len(self)) for each in by_row])


def choose_terms(sample: Sample, ids: list[Term], margins: Signals, most: int) -> list[Term]:
    """The ids, and then greedily whatever keys explain most of what the margins miss."""
    noise = Slopes.at(sample, margins).dispersion
    slopes, least = Slopes.at(sample, margins, noise=noise), max(_LEAST_GAIN, _LEAST_GAIN_A_ROW * len(sample))
    ids = sorted(ids, key=lambda term: -_worth(sample, term.parts, slopes)[0])[: max(most, 0)]
    for term in ids:
        term.ridge = _worth(sample, term.parts, slopes)[1]
        _explain(term, slopes)
    singles = {part: _worth(sample, (part,), slopes)[0] for part in _parts(sample)}
    paired = sorted(singles, key=lambda part: (sample.roles[part.input] != Role.CATEGORY, -singles[part]))[:_PAIRED]
    tried: set[tuple[Part, ...]] = {term.parts for term in ids}
    queue: list[tuple[float, tuple[Part, ...]]] = []

    def offer(candidates: Iterator[tuple[Part, ...]]) -> None:
        for parts in (tuple(sorted(each)) for each in candidates):
            if parts not in tried and len({part.input for part in parts}) == len(parts) <= _MAX_KEYS:
                tried.add(parts)
                heapq.heappush(queue, (-_worth(sample, parts, slopes)[0], parts))

    offer(itertools.chain(((part,) for part in singles if singles[part] > least), itertools.combinations(paired, 2)))
    chosen, room = list(ids), _MAX_CELLS // (sample.outputs + 2)
    # A gain only falls as others are chosen, so only the best need be scored again (Minoux, 1978).
    while queue and -queue[0][0] > least and len(chosen) < min(most, len(ids) + _MAX_TERMS / sample.outputs**0.5):
        term = Term(heapq.heappop(queue)[1], sample.values)
        gain, term.ridge = _worth(sample, term.parts, slopes)
        if gain <= least or (queue and gain < -0.9 * queue[0][0]):
            heapq.heappush(queue, (-gain, term.parts))
        elif len(term) <= room:
            chosen.append(term)
            room -= len(term)
            _explain(term, slopes)
            if gain > 4 * least:
                offer((*term.parts, part) for part in paired)
    return chosen


def _parts(sample: Sample) -> Iterator[Part]:
    for index, values in enumerate(sample.values):
        if sample.roles[index] != Role.NUMBER:
            yield Part(index, 1.0)
            continue
        some = values[:: len(values) // 20_000 + 1]
        distinct, span = len(np.unique(some)), float(np.ptp(np.quantile(some, [0.01, 0.99])) or np.ptp(some))
        for bins in _COARSEST * _FINER ** np.arange(7 if span else 0):
            resolution = float(np.float32(min(bins / span, 1e9)))
            if bins > _COARSEST and len(np.unique(np.floor(some * resolution))) > 0.7 * distinct:
                break
            yield Part(index, resolution)


def _worth(sample: Sample, parts: tuple[Part, ...], slopes: Slopes) -> tuple[float, float]:
    """The nats that a term's effects would gain on new rows, and its best ridge.

    Each half of the rows is predicted from the other. A few groups may collide here, which saves a sort.
    """
    bits = len(sample).bit_length()
    cells = (hash_of(parts, sample.values) >> np.uint64(64 - bits)).view(np.int64) * 2
    cells[slice(len(cells) * 3 // 4, None) if sample.is_ordered else slice(1, None, 2)] += 1
    curvatures = np.bincount(cells, slopes.curvatures.mean(axis=0), 2 << bits).reshape(-1, 2)
    shared = np.flatnonzero(curvatures[:, 0] * curvatures[:, 1])
    pulls = np.array([np.bincount(cells, each, 2 << bits).reshape(-1, 2)[shared] for each in slopes.pulls])
    curvatures, products = curvatures[shared], (pulls[..., 0] * pulls[..., 1]).sum(axis=0)
    squares, best = np.square(pulls).sum(axis=0), (0.0, 1e3 * slopes.curvatures.mean() + 1e-9)
    for ridge in slopes.curvatures.mean() * 3.0 ** np.arange(8) + 1e-9:
        shares = 1 / (curvatures + ridge)
        gain = (shares * (products[:, None] - squares * shares * curvatures[:, ::-1] / 2)).sum()
        best = max(best, (float(gain), float(ridge)))
    return best


def _explain(term: Term, slopes: Slopes) -> None:
    """Takes out of the pulls what the other rows of each group say."""
    pulls, curvatures = (term.sums(each)[:, term.groups] for each in (slopes.pulls, slopes.curvatures))
    others = (pulls - slopes.pulls) / (curvatures - slopes.curvatures + term.ridge)
    slopes.pulls[:] -= slopes.curvatures * np.clip(others, -_MAX_STEP, _MAX_STEP)


def rotations(sample: Sample, folds: int = _FOLDS) -> Iterator[tuple[Rows, Rows]]:
    """Rows to learn from, and the rows that get their features from those."""
    rows = np.arange(len(sample))
    if sample.is_ordered:
        for block in np.array_split(rows, folds * _BLOCKS // _FOLDS)[1:]:
            yield rows[: block[0]], block
    else:
        chosen = np.random.default_rng(0).integers(folds, size=len(rows))
        for fold in range(folds):
            yield rows[chosen != fold], rows[chosen == fold]


def fit_effects(sample: Sample, terms: list[Term], margins: Signals) -> tuple[list[Table], Signals]:
    """For each term: an effect for each output, and the logarithm of a count. As tables, and as [term, cell, row]."""
    noise = Slopes.at(sample, margins).dispersion
    features = np.zeros((len(terms), sample.outputs + 1, len(sample)), np.float32)
    for known, asked in rotations(sample):
        for own, term, cells in zip(features, terms, _backfit(sample, terms, margins, known, noise), strict=True):
            own[:, asked] = cells[:, term.groups[asked]]
    whole = _backfit(sample, terms, margins, np.arange(len(sample)), noise)
    return [term.table(cells) for term, cells in zip(terms, whole, strict=True)], features


def _backfit(sample: Sample, terms: list[Term], margins: Signals, rows: Rows, noise: float) -> list[Numbers]:
    margins, groups = margins[rows], [term.groups[rows] for term in terms]
    effects = [np.zeros((sample.outputs, len(term))) for term in terms]
    for _ in range(_SWEEPS):
        slopes = Slopes.at(sample, margins, rows, noise)
        for output, (pulls, curvatures) in enumerate(zip(slopes.pulls, slopes.curvatures, strict=True)):
            moved = np.zeros(len(rows))
            for term, own, effect in zip(terms, groups, effects, strict=True):
                pull = np.bincount(own, pulls - curvatures * moved, len(term)) - term.ridge * effect[output]
                step = np.clip(pull / (np.bincount(own, curvatures, len(term)) + term.ridge), -_MAX_STEP, _MAX_STEP)
                effect[output] += step
                moved += step[own]
            margins[:, output] += moved
    counts = (np.log1p(np.bincount(own, None, len(term))) for term, own in zip(terms, groups, strict=True))
    return [np.vstack(pair) for pair in zip(effects, counts, strict=True)]


def fit_levels(sample: Sample, term: Term, has_flags: bool) -> tuple[Table, Signals]:
    """For a category with few values: its effects, which put the values in order, and perhaps a flag for each."""
    slopes = Slopes.at(sample, sample.offsets)
    effects = term.sums(slopes.pulls) / (term.sums(slopes.curvatures) + 10 * slopes.curvatures.mean() + 1e-30)
    table = term.table(np.vstack([effects, np.eye(len(term) * has_flags, len(term))]))
    return table, table.cells.T[:, term.groups]
