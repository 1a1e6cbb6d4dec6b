import numpy as np
import pytest

from livegraft.builder.subnet import Subnet
from livegraft.evolver.proposers.adam import Adam
from livegraft.evolver.proposers.find import Evidence
from livegraft.evolver.proposers.perceptron import _activate, fit_perceptron
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.rounds import Round
from livegraft.evolver.trial import Trial
from tests.builder.running import window_of


def slow_squash(x):
    x = np.clip(x, -3, 3)
    return x * (27 + x**2) / (27 + 9 * x**2)


def test_activations_and_slopes_match_their_slow_twins():
    exact = 2 * np.random.default_rng(0).normal(size=(3, 5, 7))
    sums = exact.astype(np.float32)
    outputs = _activate(sums)
    assert (outputs[..., 0] == 1).all()
    np.testing.assert_allclose(outputs[..., 1:], slow_squash(exact), atol=1e-5)
    np.testing.assert_allclose(sums, (slow_squash(exact + 1e-5) - slow_squash(exact - 1e-5)) / 2e-5, atol=1e-4)


def test_adam_matches_its_slow_twin():
    random, adam = np.random.default_rng(0), Adam([(2, 3)], steps=40, rate=0.1, decay=0.5)
    weights = mean = square = np.zeros((2, 3))
    for step in range(1, 41):
        adam.gradients[0][:] = gradient = random.normal(size=(2, 3))
        adam.step()
        rate = 0.1 * min(step / 20, 1) * (1 + np.cos(np.pi * step / 40)) / 2
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        weights = weights * (1 - rate * 0.5) - rate * mean / np.sqrt(square / (1 - 0.99**step))
    np.testing.assert_allclose(adam.weights[0], weights, atol=1e-4)


@pytest.mark.parametrize("classes", [0, 2, 16])
def test_the_printed_perceptron_explains_rows_that_it_never_saw(classes):
    values = np.random.default_rng(0).normal(size=(1500, 2))
    radius = np.hypot(*values.T)
    edges = np.quantile(radius, np.linspace(0, 1, classes + 1)[1:-1])
    truths = np.digitize(radius, edges).astype(float) if classes else np.sin(2 * radius)
    search = Round(window_of(values, truths, classes), RoundRequest((Subnet('x["0"] x["1"]'),)))
    plain = search.live
    (find,) = fit_perceptron(Evidence(plain, plain, search.profile, search.request, np.random.default_rng(0)))
    assert Trial(plain.replay, [*plain.subnets, Subnet(find.spec)]).recent_loss() < 0.6 * plain.recent_loss()
