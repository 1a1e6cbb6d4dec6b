"""Trains a branching tree without gradients: it changes the tree at random, and keeps what describes the
labels more briefly. After each change the leaves are fitted again to the rows that reach them."""

import math
from dataclasses import dataclass

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers, Signals, kernel
from livegraft.builder.kinds.branching import WORK_WIDTH, winning_leaf
from livegraft.builder.spec import parse, rounded, word
from livegraft.evolver.gate import searchable
from livegraft.evolver.profile import Profile
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.window import Rows

_MAX_INPUTS, _MAX_TASKS, _MAX_ROWS, _MAX_NODES = 24, 6, 4096, 31
# The shape is searched on a sample, and the leaves are then fitted to all rows.
_TRAINING_ROWS = 512
# Training ends when so many changes in a row have failed.
PATIENCE = 120
# Unless a table is tiny, it starts only if a glance at a few rows has cut the network's error to this share.
_TINY, _GLANCE_ROWS, _PROMISING = 48, 128, 0.7
_GLANCE_AT_STREAM, _GLANCE_AT_TABLE = 3, 10
_STARTS, _REFITS, _FOLDS = 5, 6, 24
# Farther than any label: a child that is moved this far loses, and a parent then picks its largest child.
_FAR = 128.0
_LOOSE_COST, _MIXED_COST = 2.0, 5.0
# A fit this close is exact, as far as float32 can tell.
_EXACT = 2e-5
# A doubtful fit must lead those to so many shuffles of the labels by so many nats.
_SHUFFLES, _LEAD = 16, 20.0
# Where this share of the labels are one value, a few planes can fence in the others wherever they are.
_MOSTLY = 0.75


@dataclass(frozen=True)
class Tree:
    parents: Rows
    # [node, bias and then each input]
    weights: Numbers

    def numbers(self) -> Signals:
        """As the kind reads them."""
        return np.column_stack([self.parents, self.weights]).astype(np.float32).ravel()

    def with_children(self, node: int, *children: Numbers) -> "Tree":
        return Tree(np.append(self.parents, [node] * len(children)), np.vstack([self.weights, *children]))

    def moved(self, node: int, change: Numbers) -> "Tree":
        return Tree(self.parents, self.weights + np.outer(np.arange(len(self.parents)) == node, change))

    def without(self, is_gone: np.ndarray) -> "Tree":
        """Also without all that is below those nodes. A parent of one child is no more than that child."""
        parents, weights, is_gone = self.parents.copy(), self.weights.copy(), is_gone.copy()
        for node in range(1, len(parents)):
            is_gone[node] |= is_gone[parents[node]]
        for node in range(len(parents) - 1, 0, -1):
            parent = parents[node]
            if not is_gone[node] and np.count_nonzero((parents[1:] == parent) & ~is_gone[1:]) == 1:
                weights[parent], is_gone[node] = weights[node], True
                parents[parents == node] = parent
        return Tree((np.cumsum(~is_gone) - 1)[parents[~is_gone]], weights[~is_gone])


@dataclass(frozen=True)
class Fit:
    tree: Tree
    # For each row.
    leaves: Indexes
    errors: Numbers
    # How many of the weights the rows have decided.
    freedom: int
    # Children that no task chooses between: where one gives way to another was free to suit the rows.
    loose: int
    # Leaves that answer for several tasks. Rows of one task can reach another's leaf by luck, and new ones then do not.
    mixed: int

    @property
    def noise(self) -> float:
        spare = len(self.errors) - self.freedom
        return max(math.sqrt(self.errors @ self.errors / spare), _EXACT) if spare > 0 else 1.0

    @property
    def cost(self) -> float:
        """The nats that it takes to say the tree, each weight as finely as the noise makes worth while."""
        rows, shape = len(self.errors), len(self.tree.parents) - 1 + _LOOSE_COST * self.loose + _MIXED_COST * self.mixed
        return self.freedom * math.log(rows**0.5 / min(self.noise, 1)) + shape

    @property
    def length(self) -> float:
        """Of the tree and the labels together."""
        return self.cost + len(self.errors) * math.log(self.noise)


class Trainer:
    def __init__(self, values: Signals, truths: Numbers, random: np.random.Generator) -> None:
        """`values` is [row, input]. Both they and the truths are of about unit size."""
        self._values, self._truths, self._random = np.ascontiguousarray(values), truths, random
        self._design = np.column_stack([np.ones(len(values)), values])
        lows, highs = self._design.min(axis=0), self._design.max(axis=0)
        self._is_switch = ((self._design == lows) ^ (self._design == highs)).all(axis=0)
        self._switch_gaps = self._is_switch * (highs - lows)
        self.best = self.settled(Tree(np.zeros(1, np.intp), np.zeros((1, self._design.shape[1]))))

    def train(self, patience: int) -> Fit:
        """Several changes may be judged together, since a split often pays only with the next one."""
        moves = [self._split_by_task, self._split_by_task, self._fold, self._fold, self._fold]
        moves += [self._sprout, self._perturb, self._remove]
        failures = 0
        while failures < (patience if self.best.noise > _EXACT else patience // 4):
            fit = self.best
            for _ in range(min(self._random.geometric(0.5), 4)):
                tree = moves[self._random.integers(len(moves))](fit)
                fit = self.settled(tree) if tree and len(tree.parents) <= _MAX_NODES else fit
            failures = 0 if fit.length < self.best.length - 1 else failures + 1
            self.best = min(self.best, fit, key=lambda each: each.length)
        return self.best

    def settled(self, tree: Tree) -> Fit:
        """Leaves are fitted and rows are routed in turn, until they agree. Nodes that no row reaches go."""
        leaves, weights, freedom = self._route(tree), tree.weights.copy(), 0
        tree = Tree(tree.parents, weights)
        for _ in range(_REFITS):
            freedom = sum(self._refit(weights[leaf], leaves == leaf) for leaf in np.unique(leaves))
            leaves, before = self._route(tree), leaves
            if np.array_equal(leaves, before):
                break
        is_idle = np.bincount(leaves, minlength=len(weights)) == 0
        for node in range(len(weights) - 1, 0, -1):
            is_idle[tree.parents[node]] &= is_idle[node]
        if is_idle.any():
            tree = tree.without(is_idle)
            leaves = self._route(tree)
        errors = self._truths - np.einsum("ij,ij->i", self._design, tree.weights[leaves])
        return Fit(tree, leaves, errors, freedom, self._loose_children(tree, leaves), self._mixed_leaves(leaves))

    def _loose_children(self, tree: Tree, leaves: Indexes) -> int:
        """They count double where rows of several tasks come, as the tasks may then be parted by luck."""
        is_below = np.eye(len(tree.parents), dtype=bool)
        for node in range(len(tree.parents) - 1, 0, -1):
            is_below[tree.parents[node]] |= is_below[node]
        loose = 0
        for node in np.unique(tree.parents[1:]):
            children = tree.weights[1:][tree.parents[1:] == node]
            if (np.ptp(children, axis=0) * self._switch_gaps).max() < _FAR:
                switches = self._design[is_below[node, leaves]][:, self._is_switch]
                loose += len(children) * (2 if switches.size and np.ptp(switches, axis=0).all() else 1)
        return loose

    def _mixed_leaves(self, leaves: Indexes) -> int:
        switches, reached = self._design[:, self._is_switch], np.unique(leaves)
        if len(reached) == 1 or not switches.size:
            return 0
        return sum(bool(np.ptp(switches[leaves == leaf], axis=0).all()) for leaf in reached)

    def _route(self, tree: Tree) -> Indexes:
        leaves, work = np.empty(len(self._values), np.int32), np.empty(_MAX_NODES * WORK_WIDTH, np.float32)
        _find_leaves(tree.numbers(), len(tree.parents), self._values, work, leaves)
        return leaves

    def _refit(self, weights: Numbers, is_own: np.ndarray) -> int:
        """The least change that fits best, so that weights which only steer other rows away stay."""
        design = self._design[is_own]
        errors, centre = self._truths[is_own] - design @ weights, design.sum(axis=0) / len(design)
        change, _, rank, _ = np.linalg.lstsq(design - centre, errors - errors.sum() / len(design), rcond=1e-5)
        change[0] = errors.sum() / len(design) - centre[1:] @ change[1:]
        weights += change
        return int(rank) + 1

    def _troubled_leaf(self, fit: Fit) -> tuple[int, Numbers, Numbers]:
        """A leaf drawn by its share of the error, with the design and the errors of its rows."""
        squares = np.cumsum(fit.errors**2 + 1e-30)
        leaf = int(fit.leaves[np.searchsorted(squares, self._random.random() * squares[-1])])
        return leaf, self._design[fit.leaves == leaf], fit.errors[fit.leaves == leaf]

    def _split_by_task(self, fit: Fit) -> Tree | None:
        """A child for each value of an input that has two. At the other value, the child is far away."""
        leaf, design, _ = self._troubled_leaf(fit)
        low, high = design.min(axis=0), design.max(axis=0)
        switches = np.flatnonzero(self._is_switch & (low < high))
        if not len(switches):
            return None
        column, own = self._random.choice(switches), fit.tree.weights[leaf]
        is_high, one = np.zeros((2, len(own)))
        is_high[[0, column]], one[0] = np.array([-low[column], 1]) / (high[column] - low[column]), 1
        return fit.tree.with_children(leaf, own + _FAR * is_high, own + _FAR * (one - is_high))

    def _fold(self, fit: Fit) -> Tree | None:
        """Two children that meet at the best of some random planes. The leaf picks the larger or smaller."""
        leaf, design, errors = self._troubled_leaf(fit)
        random, spreads = self._random, design.std(axis=0)
        planes = random.normal(size=(_FOLDS, len(spreads)))
        planes *= (random.random(planes.shape) < 0.6) * (spreads > 1e-9) / (spreads + 1e-9)
        points = design[random.integers(len(design), size=(2, _FOLDS))].mean(axis=0)
        planes[:, 0] = -np.einsum("ij,ij->i", planes, points)
        hinges = np.maximum(design @ planes.T, 0)
        shadows = np.linalg.lstsq(design - design.mean(axis=0), hinges, rcond=1e-5)[0]
        shadows[0] = (hinges - design[:, 1:] @ shadows[1:]).mean(axis=0)
        hinges -= design @ shadows
        pulls, sizes = errors @ hinges, np.square(hinges).sum(axis=0) + 1e-9
        best = np.argmax(pulls**2 / sizes)
        slope = pulls[best] / sizes[best]
        flat, far = fit.tree.weights[leaf] - slope * shadows[:, best], np.zeros(len(spreads))
        far[0] = math.copysign(_FAR, slope)
        return fit.tree.moved(leaf, far).with_children(leaf, flat, flat + slope * planes[best])

    def _sprout(self, fit: Fit) -> Tree:
        """A new child near some node. A leaf gets two, as one would only stand in for it."""
        node = int(self._random.integers(len(fit.tree.parents)))
        count = 1 if node in fit.tree.parents[1:] else 2
        return fit.tree.with_children(node, *(fit.tree.weights[node] + self._step(fit) for _ in range(count)))

    def _perturb(self, fit: Fit) -> Tree:
        return fit.tree.moved(int(self._random.integers(len(fit.tree.parents))), self._step(fit))

    def _remove(self, fit: Fit) -> Tree | None:
        nodes = np.arange(len(fit.tree.parents))
        return fit.tree.without(nodes == self._random.choice(nodes[1:])) if len(nodes) > 1 else None

    def _step(self, fit: Fit) -> Numbers:
        """Steps shrink with the error."""
        size = fit.noise * float(self._random.lognormal())
        return size * self._random.standard_normal(len(self._is_switch))


@kernel
def _find_leaves(nodes: Signals, count: int, values: Signals, work: Signals, leaves: Indexes) -> None:
    for row in range(len(values)):
        leaves[row] = winning_leaf(nodes, count, values[row], work)


def fit_tree(evidence: Evidence) -> list[Find]:
    """For a number. The tree is fitted to the labels themselves, and has to beat the whole network."""
    best, profile, random = evidence.best, evidence.profile, evidence.random
    inputs = _inputs(profile) if best.family.is_number else []
    if not 0 < len(inputs) <= (_MAX_INPUTS // 3 if profile.has_momentum else _MAX_INPUTS):
        return []
    labels = np.arange(searchable(len(best.answers)))[-_MAX_ROWS:]
    to_beat = float(np.sqrt(np.mean(best.errors[labels[len(labels) // 2 :]] ** 2)))
    if to_beat < 2 * _EXACT:
        return []
    values, truths = best.replay.scalars(inputs)[:, labels].T, best.replay.truths[labels]
    is_live = any(subnet.fitted_kind == "tree" for subnet in best.subnets)
    is_tiny = len(labels) <= _TINY and not profile.is_ordered
    if not is_live and not is_tiny:
        patience = _GLANCE_AT_STREAM if profile.is_ordered else _GLANCE_AT_TABLE
        if _trained(values, truths, _GLANCE_ROWS, patience, random).noise > _PROMISING * to_beat:
            return []
    patience = round(PATIENCE * min(evidence.request.effort, 8) / (1 if is_tiny else 4))
    fit = Trainer(values, truths, random).settled(_trained(values, truths, _TRAINING_ROWS, patience, random).tree)
    # The network's errors were made while it learned, so it has paid for some weights already.
    is_better = fit.length - fit.cost / 2 < len(labels) * math.log(to_beat)
    if len(fit.tree.parents) == 1 or not is_better or _could_be_luck(fit, values, truths, random):
        return []
    return [Find(tree_spec(fit.tree, inputs), fit.cost, is_whole=True)]


def _trained(values: Signals, truths: Numbers, rows: int, patience: int, random: np.random.Generator) -> Fit:
    """On a sample. Several trees may fit exactly, and the shortest is likeliest to be right elsewhere."""
    sample = random.permutation(len(truths))[:rows]
    fits = [Trainer(values[sample], truths[sample], random).train(patience)]
    while fits[0].noise <= _EXACT and len(fits[0].tree.parents) > 1 and len(fits) < _STARTS:
        fits.append(Trainer(values[sample], truths[sample], random).train(patience))
    return min(fits, key=lambda fit: fit.length)


def tree_spec(tree: Tree, inputs: list[str]) -> str:
    numbers = np.clip(rounded(tree.numbers(), 9), -1e9, 1e9).tolist()
    return " ".join([*inputs, word("tree", len(inputs), len(tree.parents), *numbers)])


def _inputs(profile: Profile) -> list[str]:
    """The numbers, and a flag for each value of a column that has few enough to name a task."""
    flags: dict[object, list[str]] = {}
    for flag in profile.flags:
        flags.setdefault(parse(flag)[0].args[0], []).append(flag)
    return profile.numbers + [flag for own in flags.values() if len(own) <= _MAX_TASKS for flag in own]


def _could_be_luck(fit: Fit, values: Signals, truths: Numbers, random: np.random.Generator) -> bool:
    """A few wild labels are easy to hit, so the usual row has to gain too. So are labels of few values:
    where their order could be chance, shuffles of them must fail."""
    usual_error = np.median(np.sort(np.abs(fit.errors))[min(fit.freedom, len(truths) - 1) :])
    if fit.noise > _EXACT and usual_error >= np.median(np.abs(truths - np.median(truths))) / 2:
        return True
    counts = np.unique(truths, return_counts=True)[1]
    orders = math.lgamma(len(truths) + 1) - sum(math.lgamma(count + 1) for count in counts)
    if counts.max() > _MOSTLY * len(truths) and orders < _LEAD + fit.freedom * math.log(len(truths)):
        return True
    if orders > 3 + fit.freedom * math.log(max(len(counts), 4)):
        return False
    if fit.noise > _EXACT or fit.freedom + len(fit.tree.parents) + fit.loose > len(truths):
        return True
    shuffles = (Trainer(values, random.permutation(truths), random).train(PATIENCE) for _ in range(_SHUFFLES))
    return any(shuffled.length < fit.length + _LEAD for shuffled in shuffles)
