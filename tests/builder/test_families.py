"""Every family's link, loss, gradient and curvature agree with each other."""

import numpy as np
import pytest

from livegraft.builder.families import HUBER, WILD, family_of
from livegraft.builder.scales import Target

ROWS = 50


@pytest.fixture(params=[0, 2, 8])
def case(request):
    family, random = family_of(Target(classes=request.param)), np.random.default_rng(0)
    truths = random.normal(size=ROWS) if family.is_number else 2.0 * random.integers(family.classes, size=ROWS) - 1
    return family, truths, random.normal(size=(ROWS, family.vote_width)) / 2


def answers_of(family, margins):
    means = family.mean(margins)
    return np.hstack([1 - means, means]) if family.classes == 2 else means


def test_the_gradient_and_curvature_are_those_of_the_loss(case):
    family, truths, margins = case
    targets, means, step = family.targets(truths), family.mean(margins), 1e-3
    for nudge in step * np.eye(family.vote_width):
        below, at, above = (family.fit_losses(targets, family.mean(margins + way * nudge)) for way in (-1, 0, 1))
        column = nudge.argmax()
        assert (above - below) / (2 * step) == pytest.approx((means - targets)[:, column], abs=0.01)
        assert (above - 2 * at + below) / step**2 == pytest.approx(family.curvature(means)[:, column], abs=0.01)
    assert family.curvature(means).max() <= family.peak_curvature


def test_the_mean_undoes_the_link(case):
    family, _, margins = case
    assert family.mean(family.link(answers_of(family, margins))) == pytest.approx(family.mean(margins), abs=0.005)


def test_a_logged_loss_is_the_loss_that_fits_minimise(case):
    family, truths, margins = case
    logged = family.losses(truths, answers_of(family, margins), np.full(ROWS, 7.0))
    fitted = family.fit_losses(family.targets(truths), family.mean(margins))
    assert family.nats(logged, np.full(ROWS, 7.0)) == pytest.approx(fitted, abs=0.01)


def test_the_least_squares_problem_has_the_gradient_of_the_loss(case):
    family, truths, margins = case
    answers = answers_of(family, margins)
    weights, pulls = family.least_squares(family.errors(truths, answers), answers, np.ones(ROWS))
    assert pytest.approx(family.targets(truths) - family.mean(margins)) == (weights * pulls).T


def test_a_number_has_heavy_tails():
    misses = np.array([1, HUBER, 2 * HUBER, WILD, 1e9])
    nats = family_of(Target()).nats(misses**2, np.ones(5))
    assert nats[:3].tolist() == [0.5, HUBER**2 / 2, 1.5 * HUBER**2]
    assert nats[3] == nats[4]
