"""The factored covariance beside the textbook Kalman update."""

import numba
import numpy as np
import pytest

from livegraft.builder.covariance import expanded, factored, group_size, observe, observe_weight, project
from livegraft.builder.linking import KernelCompiler


@numba.njit(pipeline_class=KernelCompiler)
def learn_rows(factors, variances, rows, noises):
    projected, gain, total = np.zeros(len(variances)), np.zeros(len(variances)), 0.0
    for row in range(len(rows)):
        total = project(factors, variances, rows[row], projected)
        observe(factors, variances, projected, total, noises[row], gain)
    return total, gain


@numba.njit(pipeline_class=KernelCompiler)
def learn_weight(factors, variances, index, noise):
    observe_weight(factors, variances, index, noise, np.ones(len(variances)), np.ones(len(variances)))


def some_covariance(width):
    """With a mask of the pairs of features that share a group."""
    roots, groups = np.random.default_rng(width).normal(size=(width, 2 * width)), np.arange(width) // group_size(width)
    mask = groups[:, None] == groups
    return roots @ roots.T / width * mask, mask


def updated(covariance, x, noise):
    gain = covariance @ x
    return covariance - np.outer(gain, gain) / (x @ gain + noise)


@pytest.mark.parametrize("width", [1, 7, 192, 301])
def test_a_row_and_a_prior_are_kalman_updates_within_each_group(width):
    (covariance, mask), x = some_covariance(width), np.random.default_rng(0).normal(size=width)
    factors, variances = factored(covariance)
    total, gain = learn_rows(factors, variances, x[None], np.array([0.3]))
    assert total == pytest.approx(x @ covariance @ x)
    np.testing.assert_allclose(gain, covariance @ x, atol=1e-9)
    covariance = updated(covariance, x, 0.3) * mask
    for index in 0, width // 2, width - 1:
        learn_weight(factors, variances, index, 0.1)
        covariance = updated(covariance, np.eye(width)[index], 0.1)
    np.testing.assert_allclose(expanded(factors, variances), covariance, atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_no_rows_make_it_indefinite(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(5000, 2)) @ random.normal(size=(2, 12)) + 1e-7 * random.normal(size=(5000, 12))
    rows[1000:4000] = rows[1000]
    factors, variances = factored(np.eye(12))
    learn_rows(factors, variances, rows, 10 ** random.uniform(-16, 2, 5000))
    assert np.isfinite(factors).all()
    assert 0 < variances.min() <= variances.max() <= 1


def test_a_stored_covariance_that_had_become_indefinite_is_mended():
    factors, variances = factored(np.array([[1.0, 1 + 1e-9], [1 + 1e-9, 1.0]]))
    assert variances.min() > 0
    np.testing.assert_allclose(expanded(factors, variances), np.ones((2, 2)), atol=1e-8)
