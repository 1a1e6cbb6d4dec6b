"""The parts of a stack's fit, each on rows whose truth is known."""

import numpy as np
import pytest

from livegraft.builder.families import ManyClasses, Number, TwoClasses
from livegraft.builder.kinds.stack_layout import Link, Part, Writer
from livegraft.builder.spec import word
from livegraft.builder.weights import Weights
from livegraft.evolver.proposers.stack import is_stack_due
from livegraft.evolver.proposers.stacking.effects import Term, choose_terms, effect_features
from livegraft.evolver.proposers.stacking.factors import Factors
from livegraft.evolver.proposers.stacking.sample import ALWAYS, Amount, Role, Sample
from livegraft.evolver.proposers.stacking.trees import Booster, Growth
from tests.builder.running import outputs_of


def sample_of(values, targets, family=Number(0), role=Role.CATEGORY, is_ordered=False):  # noqa: B008
    """The last fifth is held out."""
    values, targets = np.array(values, np.float32), np.array(targets, np.float32).reshape(len(targets), -1)
    folds = np.where(np.arange(len(targets)) < 0.8 * len(targets), ALWAYS, 0)
    weights, roles = np.ones(len(targets), np.float32), [role] * len(values)
    return Sample(family, values, roles, targets, np.zeros_like(targets), weights, folds, is_ordered)


def single(sample, index):
    return Term((Part(index, 1.0),), sample.values)


@pytest.mark.parametrize("family", [Number(0), Amount(0), TwoClasses(2), ManyClasses(4)])
def test_the_engine_walks_trees_as_lightgbm_does(family):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 1000)).round(1)
    level = (x[0] * x[1] > 0).astype(int) + (x[2] > 0.5) * (family.classes > 2)
    sample = sample_of(x, np.eye(3)[level] if family.classes > 2 else level, family, Role.NUMBER)
    groves, margins = Booster(sample, sample.values.T.copy()).grow(Growth(5, 12, 0.3, 20), 0)
    writer, outputs = Writer(3), sample.outputs
    for grove in groves:
        writer.trees(grove, range(3), 1)
    weights = Weights.of(writer.finish(Link(), np.zeros(outputs), 0, np.empty((0, outputs))))
    walked = outputs_of(word("stack", 3, outputs, 0, weights.name), x.T[800:], np.zeros(200), family.classes)
    assert np.ptp(margins) > 0.2
    np.testing.assert_allclose(walked[:, :outputs], margins, atol=1e-5)


@pytest.mark.parametrize("is_ordered", [False, True])
def test_no_feature_of_a_row_depends_on_its_label(is_ordered):
    random = np.random.default_rng(0)
    ids, labels = random.integers(20, size=(2, 500)), random.normal(size=500)

    def features(row, change):
        sample = sample_of(ids, labels + change * (np.arange(500) == row), is_ordered=is_ordered)
        return effect_features(sample, [single(sample, 0), single(sample, 1)], sample.offsets, 0)

    for row in 100, 450:
        # The opposite label leaves the noise as it is.
        moved = np.abs(features(row, -2 * labels[row]) - features(row, 0)).max(axis=(0, 1)) > 1e-5
        assert not moved[row]
        assert not moved[:row].any() if is_ordered else moved.any() == (row < 400)


def test_it_finds_the_pair_that_matters_and_no_other():
    random = np.random.default_rng(0)
    ids = random.integers(30, size=(4, 8000))
    sample = sample_of(ids, random.normal(size=(30, 30))[ids[1], ids[3]] + random.normal(size=8000))
    assert [[part.input for part in term.parts] for term in choose_terms(sample, [], sample.offsets, 9)] == [[1, 3]]


def test_a_strong_id_of_a_rare_class_brings_no_pairs_with_it():
    random = np.random.default_rng(0)
    ids = np.array([random.integers(count, size=30_000) for count in (1000, 6, 6)])
    labels = random.logistic(size=30_000) < 2.5 * random.normal(size=1000)[ids[0]] - 7
    sample = sample_of(ids, labels, TwoClasses(2))
    margins = sample.offsets + np.log(labels.mean()).astype(np.float32)
    assert len(choose_terms(sample, [single(sample, 0)], margins, 9)) == 1


@pytest.mark.parametrize("strength", [0, 1])
def test_factors_predict_pairs_that_were_never_seen(strength):
    random = np.random.default_rng(0)
    ids, tastes = np.divmod(random.permutation(200 * 200)[:8000], 200), random.normal(size=(2, 200, 2))
    truth = (tastes[0][ids[0]] * tastes[1][ids[1]]).sum(axis=1)
    sample = sample_of(ids, strength * truth + random.normal(size=8000))
    factors = Factors(sample, (single(sample, 0), single(sample, 1)), sample.offsets)
    assert factors.gains() == bool(strength)
    if strength:
        assert np.corrcoef(factors.feature(0)[6400:], truth[6400:])[0, 1] > 0.9


def test_all_renewals_together_cost_a_few_fits():
    last = spent = 0
    for labels in range(0, 1_000_000, 100):
        if is_stack_due(labels, last, 0, is_idle=False):
            last, spent = labels, spent + labels
    assert last > 700_000
    assert spent < 4 * last
