"""The readout beside the formulas that it stands for."""

import numpy as np
import pytest

from livegraft.builder.covariance import expanded
from livegraft.builder.readout import KEEPS, REACH, SHARE, STRETCH, blank_readout, replay_readout
from tests.builder.running import scales_for


def new_readout(features, classes=0, votes=0):
    return blank_readout(np.empty((0, features), np.float32), votes, scales_for(0, classes))


def covariance_of(readout):
    return expanded(readout.factors, readout.variances)


def taught(readout, signals, labels):
    """Each row's answer, from before it learned that row."""
    times = np.arange(len(signals), dtype=float)
    feedback = np.column_stack([times, times, 2.0 * labels - 1 if readout.classes else labels])
    stream_indexes, noises = np.zeros(len(signals), np.int32), np.zeros(1, np.float32)
    return replay_readout(
        readout, np.ascontiguousarray(signals, np.float32), stream_indexes, noises, feedback, np.ones(len(signals))
    )


def some_rows(count, classes, seed=0):
    """With the chances, or the mean, that made each label."""
    random = np.random.default_rng(seed)
    signals = random.normal(size=(count, 3)).astype(np.float32)
    margins = signals @ np.random.default_rng(9).normal(size=(3, max(classes, 1)))
    if not classes:
        return signals, margins[:, 0] + 0.1 * random.normal(size=count), margins
    return signals, (margins + random.gumbel(size=margins.shape)).argmax(axis=1), softmax(margins)


def softmax(margins):
    return np.exp(margins) / np.exp(margins).sum(axis=-1, keepdims=True)


def updates(classes):
    """For each label: the features, the label, and the weights and covariance before and after, of the filter
    that forgets nothing."""
    readout, (signals, labels, _) = new_readout(3, classes), some_rows(60, classes)
    lifelong = list(readout.bank[:, KEEPS]).index(1)
    for row in range(len(labels)):
        before = readout.weights[lifelong, 0].copy(), covariance_of(readout)[lifelong, 0]
        taught(readout, signals[[row]], labels[[row]])
        after = readout.weights[lifelong, 0], covariance_of(readout)[lifelong, 0]
        yield np.append(1.0, signals[row]), labels[row], before, after


def gained_precision(x, before, after):
    gained = np.linalg.inv(after) - np.linalg.inv(before)
    np.testing.assert_allclose(gained, gained[0, 0] * np.outer(x, x), atol=1e-6)
    return gained[0, 0]


def test_for_numbers_it_is_bayesian_regression():
    rows = []
    for x, label, (_, before), (weights, after) in updates(0):
        rows.append((x, label, gained_precision(x, before, after)))
        pull = sum(precision * label * x for x, label, precision in rows)
        np.testing.assert_allclose(weights, after @ pull, atol=1e-6)
    assert rows[-1][2] > rows[0][2] > 0


def test_for_two_classes_it_moves_to_the_mode_of_the_posterior():
    for x, label, (old, before), (new, after) in updates(2):
        chance = 1 / (1 + np.exp(-new @ x))
        assert gained_precision(x, before, after) == pytest.approx(chance * (1 - chance), abs=1e-6)
        np.testing.assert_allclose(new - old, before @ x * (label - chance), atol=0.02)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_an_answer_is_the_mean_of_the_filters_by_their_shares(classes):
    readout, (signals, labels, _) = new_readout(3, classes), some_rows(200, classes)
    taught(readout, signals, labels)
    margins = readout.weights[:, : max(classes, 1)] @ np.append(1, signals[0])
    margins *= 1 + readout.bank[:, [STRETCH]]
    each = softmax(np.pad(margins, ((0, 0), (classes == 2, 0)))) if classes else margins
    expected = readout.bank[:, SHARE] @ each
    np.testing.assert_allclose(taught(readout, signals[:1], labels[:1])[0], expected, atol=1e-6)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_it_comes_close_to_the_rule_that_made_the_labels(classes):
    signals, labels, truths = some_rows(4000, classes)
    answers = taught(new_readout(3, classes), signals, labels)
    assert np.isnan(answers[0]).all()
    assert np.abs(answers - truths)[2000:].mean() < 0.03


def test_a_vote_is_weighed_alike_for_all_classes():
    _, labels, truths = some_rows(2000, 4)
    answers = taught(new_readout(0, 4, votes=1), 3 * np.log(truths), labels)
    assert np.abs(answers - truths)[1000:].mean() < 0.03


def test_it_follows_a_change_of_rule():
    signals, labels, _ = some_rows(6000, 0)
    labels[5000:] *= -1
    assert np.abs(taught(new_readout(3), signals, labels)[:, 0] - labels)[5400:].mean() < 0.12


def test_one_outlier_moves_it_little():
    signals, labels, truths = some_rows(600, 0)
    labels[500] = 50
    assert np.abs(taught(new_readout(3), signals, labels) - truths)[501:].mean() < 0.05


def sized_readout(signals, classes=0, knows_labels=False):
    return blank_readout(signals[:500], 0, scales_for(0, classes), knows_labels=knows_labels)


@pytest.mark.parametrize(("rule", "reach"), [(lambda x: x, 1), (lambda x: np.clip(x, -4, 4), 0)])
def test_it_learns_whether_a_line_holds_far_out(rule, reach):
    signals, _, _ = some_rows(2000, 0)
    signals[520::20, 0] = 12
    labels = rule(signals[:, 0]) / 4 + 0.01 * signals[::-1, 1]
    readout = sized_readout(signals)
    assert np.abs(taught(readout, signals, labels)[:, 0] - labels)[1000::20].max() < 0.1
    assert readout.tally[REACH] == pytest.approx(reach, abs=0.05)


def test_a_rare_input_with_a_large_effect_is_learned_at_once():
    signals, labels, _ = some_rows(2000, 0)
    rare = np.zeros(2000, np.float32)
    rare[600::100] = 10
    signals, labels = np.column_stack([signals, rare]), labels + 0.3 * rare
    misses = (labels - taught(sized_readout(signals), signals, labels)[:, 0])[600::100]
    assert np.abs(misses[1:]).max() < misses[0] / 5


def test_for_classes_an_input_counts_less_far_out_unless_it_knows_the_labels():
    signals, labels, _ = some_rows(1000, 2)

    def margin(value, knows_labels):
        readout = sized_readout(signals, 2, knows_labels)
        taught(readout, signals, labels)
        return np.diff(np.log(taught(readout, np.array([[value, 0, 0]]), labels[:1]))).item()

    assert margin(2, False) == pytest.approx(margin(2, True), rel=0.01)
    assert margin(12, False) == pytest.approx(margin(6, True), rel=0.05)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_covariance_stays_bounded_and_positive_when_inputs_do_not_move(classes):
    readout, (_, labels, _) = new_readout(3, classes), some_rows(50_000, classes)
    taught(readout, np.tile([0, 1, 1], (len(labels), 1)), labels)
    sizes = np.linalg.eigvalsh(covariance_of(readout))
    assert 0 < sizes.min() < sizes.max() < 100
