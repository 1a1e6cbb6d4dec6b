"""The kernels that grow a tree, beside slow, obvious versions of them."""

import numpy as np
import pytest

from livegraft.evolver.proposers.forest import _COARSE_SHIFT, _NO_SPLIT, _RIDGE, _count_below, _fill, _sample, _split

ROWS, NODES = 600, 7


def some_slopes(outputs):
    """The bins are the coarse ones, so that the best coarse cut is the best of all."""
    random = np.random.default_rng(0)
    bins = (random.integers(20, size=(ROWS, 4)) << _COARSE_SHIFT).astype(np.uint8)
    pulls = np.sin(bins @ random.normal(size=(4, outputs)) / 60) * 3 + random.normal(size=(ROWS, outputs))
    return bins, pulls.astype(np.float32), random.uniform(0.5, 1, (ROWS, outputs)).astype(np.float32)


def grown(bins, pulls, curvatures, sample, tried):
    def score(rows):
        return np.square(pulls[rows].sum(axis=0)).sum() / (curvatures[rows].mean(axis=1).sum() + _RIDGE)

    members, splits = [sample], []
    for node in range(NODES):
        rows = members[node]
        halves = {
            (column, cut): (rows[bins[rows, column] <= cut], rows[bins[rows, column] > cut])
            for column in tried
            for cut in np.unique(bins[rows, column])
        }
        splits.append(max(halves, key=lambda split: sum(map(score, halves[split]))))
        members += halves[splits[-1]]
    return np.transpose(splits)


def split(bins, pulls, curvatures, sample, tried):
    return _split(bins, sample, np.column_stack([curvatures.mean(axis=1), pulls])[sample], tried, NODES)


def test_rows_are_sampled_by_their_errors_and_weighted_to_make_up_for_it():
    _, pulls, curvatures = some_slopes(3)
    pulls[::3] = curvatures[::3] = 0
    luck, sizes = np.random.default_rng(1).random(ROWS, np.float32), np.abs(pulls).sum(axis=1)
    chances = np.minimum(100 * (sizes / sizes.sum() + 1 / np.count_nonzero(sizes)) / 2, 1)
    sample, slopes = _sample(pulls, curvatures, 100.0, luck)
    np.testing.assert_array_equal(sample, np.flatnonzero((luck < chances) & (sizes > 0)))
    expected = np.column_stack([curvatures.mean(axis=1), pulls]) / chances[:, None]
    np.testing.assert_allclose(slopes, expected[sample], rtol=1e-4)


def test_a_value_is_binned_by_the_cuts_below_it():
    values, cuts = np.arange(-3, 3, 0.25, np.float32), np.array([-1, 0, 0.3, 2], np.float32)
    np.testing.assert_array_equal(_count_below(values, cuts), np.searchsorted(cuts, values))


@pytest.mark.parametrize("outputs", [1, 3])
def test_each_node_takes_the_cut_that_gains_most(outputs):
    chosen = np.arange(0, ROWS, 2, dtype=np.int32), np.array([0, 2, 3], np.int32)
    slopes = some_slopes(outputs)
    np.testing.assert_array_equal(split(*slopes, *chosen), grown(*slopes, *chosen))


def test_nothing_is_cut_where_nothing_is_gained():
    bins, pulls, curvatures = some_slopes(1)
    _, cuts = split(bins, pulls * 0, curvatures, np.arange(ROWS, dtype=np.int32), np.arange(4, dtype=np.int32))
    assert (cuts == _NO_SPLIT).all()


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_leaf_takes_a_shrunken_newton_step(outputs):
    bins, pulls, curvatures = some_slopes(outputs)
    inputs, cuts = np.array([[1, 0, 3], [70, _NO_SPLIT, 40]], np.int32)
    places = np.where(bins[:, 1] > 70, 2 + (bins[:, 3] > 40), 0)
    sums = [[each[places == leaf].sum(axis=0) for leaf in range(4)] for each in (pulls, curvatures)]
    expected, margins = 0.5 * np.array(sums[0]) / (np.array(sums[1]) + _RIDGE), np.ones_like(pulls)
    np.testing.assert_allclose(_fill(bins, pulls, curvatures, inputs, cuts, 0.5, margins), expected, atol=1e-4)
    np.testing.assert_allclose(margins, 1 + expected[places], atol=1e-4)
