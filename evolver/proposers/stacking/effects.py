"""Turns ids into numbers: how far the labels of each value, or each combination of values, are from the expected.

These are crossed random effects, fitted by backfitting (Ghosh, Hastie and Owen, 2022). A row's own label never
enters its features: independent rows get them from the other folds, and ordered ones from earlier blocks.
"""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.kinds.stack_layout import Part, Table, hash_of
from livegraft.evolver.proposers.stacking.sample import Role, Sample, generator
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
# An id's effects are this many standard errors from none, and those of neighbours correlate less than this.
_CLEAR, _SMOOTH = 5.0, 0.15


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

    def sums(self, by_row: Numbers) -> Numbers:
        return np.array([np.bincount(self.groups, each, len(self)) for each in by_row])


def with_ids_found(sample: Sample) -> Sample:
    """A whole number is an id if its values have effects, and the next value's says nothing of them."""
    roles, slopes = list(sample.roles), Slopes.at(sample, sample.offsets)
    for index in sample.inputs(Role.WHOLE):
        values, groups = np.unique(sample.values[index], return_inverse=True)
        cells, size = 2 * groups + np.arange(len(groups)) % 2, 2 * len(values)
        # [output, value, half of its rows]
        pulls = np.array([np.bincount(cells, each, size).reshape(-1, 2) for each in slopes.pulls])
        curvatures = np.bincount(cells, slopes.curvatures.mean(axis=0), size).reshape(-1, 2)
        # Common values would drown the others.
        shares = 1 / np.sqrt(curvatures + 10 * slopes.curvatures.mean() + 1e-30)
        doubt = slopes.dispersion * np.sqrt(sample.outputs * (curvatures * shares**2).prod(axis=1).sum())
        pulls, curvatures = pulls * shares, curvatures * shares
        own, neighbours = pulls.prod(axis=2).sum(axis=0), (pulls[:, 1:].sum(axis=2) * pulls[:, :-1].sum(axis=2)).sum()
        if own.sum() > _CLEAR * doubt:
            sizes = curvatures.sum(axis=1)
            if neighbours / (sizes[1:] @ sizes[:-1]) < _SMOOTH * own.sum() / curvatures.prod(axis=1).sum():
                roles[index - 1 : index + 1] = Role.UNUSED, Role.CATEGORY
    return replace(sample, roles=roles)


def choose_terms(sample: Sample, ids: list[Term], margins: Signals, most: int) -> list[Term]:
    """The ids, and then greedily whatever keys explain most of what the margins miss."""
    search = _Search(sample, margins)
    for term in sorted(ids, key=lambda term: -search.worth(term.parts)[0])[: max(most, 0)]:
        search.take(term, search.worth(term.parts)[1])
    if len(search.chosen) >= most:
        return search.chosen
    most = min(most, len(search.chosen) + round(_MAX_TERMS / sample.outputs**0.5))
    singles = {part: search.offer((part,)) for part in _parts(sample)}
    # Ids matter in pairs even where their own effects have been taken.
    paired = sorted(singles, key=lambda part: (sample.roles[part.input] != Role.CATEGORY, -singles[part]))[:_PAIRED]
    for pair in itertools.combinations(paired, 2):
        search.offer(pair)
    while len(search.chosen) < most and (gain := search.take_best()):
        for part in paired if gain > 4 * search.least else ():
            search.offer((*search.chosen[-1].parts, part))
    return search.chosen


class _Search:
    def __init__(self, sample: Sample, margins: Signals) -> None:
        self.chosen: list[Term] = []
        self._sample, self._margins, self._noise = sample, margins, Slopes.at(sample, margins).dispersion
        self._slopes = Slopes.at(sample, margins, noise=self._noise)
        self.least = max(_LEAST_GAIN, _LEAST_GAIN_A_ROW * sample.effective_rows)
        self._room = _MAX_CELLS // (sample.outputs + 2)
        self._tried: set[tuple[Part, ...]] = set()
        self._queue: list[tuple[float, tuple[Part, ...]]] = []

    def worth(self, parts: tuple[Part, ...]) -> tuple[float, float]:
        gain, ridge = _worth(self._sample, parts, self._slopes)
        # Of two terms that make much the same groups, the one with fewer keys is to win.
        return gain * 0.9 ** (len(parts) - 1), ridge

    def offer(self, parts: tuple[Part, ...]) -> float:
        parts = tuple(sorted(parts))
        if parts in self._tried or not len({part.input for part in parts}) == len(parts) <= _MAX_KEYS:
            return 0.0
        self._tried.add(parts)
        heapq.heappush(self._queue, (-(gain := self.worth(parts)[0]), parts))
        return gain

    def take_best(self) -> float:
        """Its gain, or zero. A gain falls as others are taken, so only the best need be scored again (Minoux, 1978)."""
        while self._queue and -self._queue[0][0] > self.least:
            term = Term(heapq.heappop(self._queue)[1], self._sample.values)
            gain, ridge = self.worth(term.parts)
            if gain <= self.least or (self._queue and gain < -0.95 * self._queue[0][0]):
                heapq.heappush(self._queue, (-gain, term.parts))
            elif len(term) <= self._room:
                self._room -= len(term)
                self.take(term, ridge)
                return gain
        return 0.0

    def take(self, term: Term, ridge: float) -> None:
        term.ridge = ridge
        self.chosen.append(term)
        self._tried.add(term.parts)
        (cells,) = _backfit(self._sample, [term], self._margins, slice(None), self._noise)
        self._margins = self._margins + cells[:-1, term.groups].T.astype(np.float32)
        self._slopes = Slopes.at(self._sample, self._margins, noise=self._noise)


def _parts(sample: Sample) -> Iterator[Part]:
    for index, values in enumerate(sample.values):
        if sample.roles[index] in (Role.CATEGORY, Role.WHOLE):
            yield Part(index, 1.0)
        if sample.roles[index] != Role.NUMBER:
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


def rotations(sample: Sample, member: int, folds: int = _FOLDS) -> list[tuple[Rows, Rows]]:
    """Rows to learn from, and the rows that get a member's features from those. The last stand for new rows."""
    rows = np.arange(len(sample))
    if sample.is_ordered:
        return [(rows[: block[0]], block) for block in np.array_split(rows, folds * _BLOCKS // _FOLDS)[1:]]
    # Trees can tell a fold's labels from how its features differ from the others'. If the rows that judge them
    # were in a fold, that trick would seem to work.
    is_seen, chosen = sample.folds != member, generator(member).integers(folds, size=len(rows))
    turns = [(rows[is_seen & (chosen != fold)], rows[is_seen & (chosen == fold)]) for fold in range(folds)]
    return [*turns, (rows[is_seen], rows[~is_seen])]


def effect_tables(sample: Sample, terms: list[Term], margins: Signals) -> list[Table]:
    """For each term: an effect for each output, and the logarithm of a count."""
    whole = _backfit(sample, terms, margins, slice(None), Slopes.at(sample, margins).dispersion)
    return [term.table(cells) for term, cells in zip(terms, whole, strict=True)]


def effect_features(sample: Sample, terms: list[Term], margins: Signals, member: int) -> Signals:
    """The same, as [term, cell, row], for each row from rows that leave it out."""
    noise = Slopes.at(sample, margins).dispersion
    features = np.zeros((len(terms), sample.outputs + 1, len(sample)), np.float32)
    for known, asked in rotations(sample, member):
        for own, term, cells in zip(features, terms, _backfit(sample, terms, margins, known, noise), strict=True):
            own[:, asked] = cells[:, term.groups[asked]]
    return features


def _backfit(sample: Sample, terms: list[Term], margins: Signals, rows: Rows | slice, noise: float) -> list[Numbers]:
    margins, groups = margins[rows].copy(), [term.groups[rows] for term in terms]
    effects = [np.zeros((sample.outputs, len(term))) for term in terms]
    for _ in range(_SWEEPS):
        slopes = Slopes.at(sample, margins, rows, noise)
        for output, (pulls, curvatures) in enumerate(zip(slopes.pulls, slopes.curvatures, strict=True)):
            moved = np.zeros(len(margins))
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
