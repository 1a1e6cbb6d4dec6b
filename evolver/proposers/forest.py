"""Fits an ensemble of boosted trees: second-order boosting on histograms."""

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes, Signals, inline, kernel, routine
from livegraft.builder.kinds.ensembles import MEMBERS
from livegraft.builder.spec import rounded
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.proposers.training import TrainingSet, classes_seen, ensemble_inputs, training_set

Bins = NDArray[np.uint8]

# A split is chosen among coarse bins, which is quick, and then moved to the best fine one.
_FINE, _COARSE_SHIFT = 256, 3
_COARSE = _FINE >> _COARSE_SHIFT
_NO_SPLIT = _FINE - 1
_SHRINKAGE, _RIDGE, _DOUBT = 0.15, 3.0, 0.5
_TREES, _PATIENCE = 60, 6
_ROWS_A_TREE, _INPUT_SHARE = 3000, 0.6
_FEW_ROWS, _ROW_SHARE = 2000, 0.5
# The classes share each tree, which serves only so many of them.
_MAX_CLASSES = 12
_LEAF_LEVELS = 500


def fit_forest(evidence: Evidence) -> list[Find]:
    plain, profile = evidence.plain, evidence.profile
    if classes_seen(plain) > _MAX_CLASSES:
        return []
    training = training_set(plain, profile, ensemble_inputs(plain, profile), _DOUBT)
    if training is None:
        return []
    bins, edges = _binned(training.values)
    depth = 5 if len(bins) > _FEW_ROWS else 4
    trees = _boost(training, bins, depth, min(evidence.request.effort, 4) ** 0.5, evidence.random)
    if not trees:
        return []
    # [member, tree, ...]
    inputs, cuts, leaves = (np.array(part).swapaxes(0, 1) for part in zip(*trees, strict=True))
    is_split = cuts != _NO_SPLIT
    used, numbers = np.unique(np.where(is_split, inputs, inputs[0, 0, 0]), return_inverse=True)
    nodes = np.stack([numbers.reshape(inputs.shape), np.where(is_split, edges[inputs, cuts], 1e5)], axis=-1)
    unit = rounded(np.abs(leaves).max() * training.unit / _LEAF_LEVELS + 1e-11, 2)[0]
    parts = nodes, np.round(leaves * (training.unit / unit))
    weights = np.concatenate([part.reshape(MEMBERS, len(trees), -1) for part in parts], axis=-1)
    names = [training.inputs[index] for index in used]
    return [Find(training.spec("forest", names, len(trees), depth, unit, *weights.ravel().tolist()))]


def _binned(values: Signals) -> tuple[Bins, np.ndarray]:
    """[label, input], and each bin's upper edge as it will be printed."""
    bins, edges = np.empty(values.shape, np.uint8), np.full((values.shape[1], _FINE), 1e5)
    for index, column in enumerate(np.ascontiguousarray(values.T)):
        ordered = np.sort(column)
        lows = np.unique(ordered[np.linspace(0, len(ordered) - 1, _FINE - 1).astype(int)])
        highs = np.searchsorted(ordered, lows, side="right")
        lows, highs = lows[highs < len(ordered)], highs[highs < len(ordered)]
        cuts = np.array(rounded((lows + ordered[highs]) / 2))
        # Few values are spread over the bins, so that the coarse ones still tell them apart.
        stride = (_FINE - 1) // (len(cuts) + 1)
        edges[index, : len(cuts) * stride] = np.repeat(cuts, stride)
        bins[:, index] = _count_below(column, cuts.astype(np.float32)) * stride
    return bins, edges


def _boost(
    training: TrainingSet, bins: Bins, depth: int, length: float, random: np.random.Generator
) -> list[tuple[Indexes, Indexes, Signals]]:
    """The members grow side by side, for as long as their loss on the labels they never see falls."""
    count, outputs = training.truths.shape
    margins = np.tile(training.offsets, (MEMBERS, 1, 1))
    weights = ((training.folds != np.arange(MEMBERS)[:, None]) * training.weights)[:, :, None]
    # A class has a quarter of the curvature that a number has, at most; the ridge is to weigh alike on both.
    weights *= 1 / training.family.peak_curvature
    size = min(float(_ROWS_A_TREE), count * _ROW_SHARE)
    unseen = training.folds * count + np.arange(count)
    luck = random.random(2 * count, np.float32)
    trees, losses = [], []
    for tree in range(round(_TREES * length) + 1):
        answers = training.family.mean(margins)
        losses.append(training.loss(answers.reshape(-1, outputs)[unseen]))
        if tree - np.argmin(losses) >= _PATIENCE or tree == round(_TREES * length):
            break
        pulls = (training.truths - answers) * weights
        curvatures = (training.family.curvature(answers) + np.float32(1e-3)) * weights
        inputs, cuts = np.zeros((2, MEMBERS, (1 << depth) - 1), np.int32)
        leaves = np.zeros((MEMBERS, 1 << depth, outputs), np.float32)
        for member in range(MEMBERS):
            tried = np.sort(random.permutation(bins.shape[1])[: max(6, int(bins.shape[1] * _INPUT_SHARE))])
            slopes = pulls[member], curvatures[member]
            sample = _sample(*slopes, size, luck[random.integers(count) :])
            inputs[member], cuts[member] = _split(bins, *sample, tried.astype(np.int32), inputs.shape[1])
            leaves[member] = _fill(bins, *slopes, inputs[member], cuts[member], _SHRINKAGE / length, margins[member])
        trees.append((inputs, cuts, leaves))
    return trees[: np.argmin(losses)]


@kernel
def _count_below(values: Signals, cuts: Signals) -> Bins:
    counts = np.empty(len(values), np.uint8)
    for index in range(len(values)):
        count = np.int32(0)
        for cut in range(len(cuts)):
            count = np.int32(count + (cuts[cut] < values[index]))
        counts[index] = count
    return counts


@routine
def _best_cut(histogram: Signals, sums: Signals) -> tuple[float, int]:
    """The gain of the best cut, and the last bin to its left. A bin holds a curvature, and a pull for each output."""
    below, total = sums[0], sums[1]
    for cell in range(len(total)):
        below[cell] = total[cell] = 0
    for cut in range(len(histogram)):
        for cell in range(len(total)):
            total[cell] += histogram[cut, cell]
    whole = 0.0
    for cell in range(1, len(total)):
        whole += total[cell] ** 2 / (total[0] + _RIDGE)
    best, chosen = whole, -1
    for cut in range(len(histogram) - 1):
        if histogram[cut, 0] > 1e-4:
            below[0] += histogram[cut, 0]
            left = right = 0.0
            for cell in range(1, len(total)):
                below[cell] += histogram[cut, cell]
                left, right = left + below[cell] ** 2, right + (total[cell] - below[cell]) ** 2
            score = left / (below[0] + _RIDGE) + right / (total[0] - below[0] + _RIDGE)
            if score > best:
                best, chosen = score, cut
    return best - whole, chosen


@inline
def _add(cells: Signals, slope: Signals) -> None:
    if len(slope) == 2:
        cells[0] += slope[0]
        cells[1] += slope[1]
    else:
        for cell in range(len(slope)):
            cells[cell] += slope[cell]


@routine
def _tally(coarse: Bins, slopes: Signals, rows: Indexes, histograms: Signals) -> None:
    for row in rows:
        own, slope = coarse[np.uint32(row)], slopes[np.uint32(row)]
        for index in range(len(own)):
            _add(histograms[index, own[index]], slope)


@kernel
def _sample(pulls: Signals, curvatures: Signals, size: float, luck: Signals) -> tuple[Indexes, Signals]:
    """About `size` rows, those with large errors more likely (Ibragimov and Gusev, 2019), and their cells of a
    histogram, weighted to make up for that."""
    count, outputs = pulls.shape
    sizes, total, used = np.zeros(count, np.float32), 1e-30, 1e-30
    for row in range(count):
        for output in range(outputs):
            sizes[row] += abs(pulls[row, output])
        total, used = total + sizes[row], used + (curvatures[row, 0] > 0)
    sample, slopes, taken = np.empty(count, np.int32), np.zeros((count, outputs + 1), np.float32), 0
    for row in range(count):
        chance = min(size * (sizes[row] / total + 1 / used) / 2, 1.0)
        sample[taken], slopes[taken, 0] = row, 1 / chance
        taken += (luck[row] < chance) & (curvatures[row, 0] > 0)
    for place in range(taken):
        weight, curvature = slopes[place, 0], 0.0
        for output in range(outputs):
            curvature += curvatures[sample[place], output] / outputs
            slopes[place, output + 1] = pulls[sample[place], output] * weight
        slopes[place, 0] = curvature * weight
    return sample[:taken], slopes[:taken]


@kernel
def _split(bins: Bins, sample: Indexes, slopes: Signals, tried: Indexes, nodes: int) -> Indexes:
    """Chooses the input and cut of each node of a tree, breadth first."""
    tree, width = np.zeros((2, nodes), np.int32), slopes.shape[1]
    inputs, cuts = tree[0], tree[1]
    coarse = np.empty((len(sample), len(tried)), np.uint8)
    for row in range(len(sample)):
        for index in range(len(tried)):
            coarse[row, index] = bins[np.uint32(sample[row]), np.uint32(tried[index])] >> _COARSE_SHIFT
    order, spare = np.empty(len(sample), np.int32), np.empty(len(sample), np.int32)
    for row in range(len(sample)):
        order[row] = row
    bounds = np.zeros((2 * nodes + 1, 2), np.int64)
    bounds[0, 1] = len(sample)
    histograms = np.zeros((nodes, len(tried), _COARSE, width), np.float32)
    sums = np.empty((2, width), np.float32)
    _tally(coarse, slopes, order, histograms[0])
    for node in range(nodes):
        rows, best = order[bounds[node, 0] : bounds[node, 1]], 1.0
        inputs[node], cuts[node] = 0, _NO_SPLIT
        for index in range(len(tried) if len(rows) >= 8 else 0):
            gain, _ = _best_cut(histograms[node, index], sums)
            if gain > best:
                best, inputs[node] = gain, tried[index]
        if best == 1.0:
            continue
        fine = np.zeros((_FINE, width), np.float32)
        for row in rows:
            _add(fine[bins[sample[row], inputs[node]]], slopes[row])
        cuts[node] = _best_cut(fine, sums)[1] % _FINE
        lefts = rights = 0
        for row in rows:
            goes_right = bins[sample[row], inputs[node]] > cuts[node]
            rows[lefts] = spare[rights] = row
            lefts, rights = lefts + (not goes_right), rights + goes_right
        for row in range(rights):
            rows[lefts + row] = spare[row]
        left, right = 2 * node + 1, 2 * node + 2
        bounds[left, 0], bounds[right, 1] = bounds[node, 0], bounds[node, 1]
        bounds[left, 1] = bounds[right, 0] = bounds[node, 0] + lefts
        if right < nodes:
            # Only the smaller child is counted: the other is what is left of its parent.
            small, large = (left, right) if lefts < rights else (right, left)
            _tally(coarse, slopes, order[bounds[small, 0] : bounds[small, 1]], histograms[small])
            rest, parent, part = (
                histograms[large].ravel(),
                histograms[node].ravel(),
                histograms[small].ravel(),
            )
            for cell in range(len(rest)):
                rest[cell] = parent[cell] - part[cell]
    return tree


@kernel
def _fill(
    bins: Bins,
    pulls: Signals,
    curvatures: Signals,
    inputs: Indexes,
    cuts: Indexes,
    shrinkage: float,
    margins: Signals,
) -> Signals:
    """Sets the leaves from all rows, and adds them to the margins."""
    leaves = np.zeros((len(inputs) + 1, pulls.shape[1]), np.float32)
    places, weights = np.zeros(len(bins), np.uint32), np.zeros(leaves.shape, np.float32)
    nodes = 0
    while nodes < len(inputs):
        nodes = 2 * nodes + 1
        for row in range(len(bins)):
            node = places[row]
            places[row] = 2 * node + 1 + (bins[row, np.uint32(inputs[node])] > cuts[node])
    for row in range(len(bins)):
        places[row] -= nodes
        for output in range(leaves.shape[1]):
            leaves[places[row], output] += pulls[row, output]
            weights[places[row], output] += curvatures[row, output]
    for leaf in range(len(leaves)):
        for output in range(leaves.shape[1]):
            leaves[leaf, output] *= shrinkage / (weights[leaf, output] + _RIDGE)
    for row in range(len(bins)):
        for output in range(leaves.shape[1]):
            margins[row, output] += leaves[places[row], output]
    return leaves
