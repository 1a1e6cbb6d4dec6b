"""What a challenger has to show."""

import numpy as np
import pytest

from livegraft.evolver import gate
from livegraft.evolver.comparison import Comparison
from livegraft.evolver.trial import held_back_from

LABELS = 10 * gate.SMALL_TABLE
HELD = held_back_from(LABELS)
COST = gate.search_cost(1000, 0)


def gains_of(effect, count=LABELS, seed=0):
    """Of moving a prediction by this many standard deviations, where that is right."""
    return effect**2 / 2 + effect * np.random.default_rng(seed).normal(size=count)


def paired(gains, block=1):
    return Comparison(gains, np.arange(len(gains)) // block)


def passes(gains, over_served, cost, looks):
    return gate.passes(paired(gains), paired(over_served), cost, looks)


def test_with_a_right_likelihood_the_evidence_is_the_likelihood_ratio():
    gains = gains_of(0.3)
    assert paired(gains).evidence == paired(gains, block=24).evidence == pytest.approx(gains.sum())
    assert paired(-gains).evidence == -paired(gains).evidence


def test_a_gain_on_one_row_is_little_evidence_however_large():
    assert paired(np.append(np.zeros(1000), 1e6)).evidence == pytest.approx(3, rel=0.01)
    assert paired(np.full(15, 10.0)).evidence == 150


def test_rows_that_err_together_count_as_one():
    lucky = [np.repeat(gains_of(0.2, 40, seed) - 0.04, 100) for seed in range(200)]
    assert sum(paired(gains).evidence > 15 for gains in lucky) > 30
    assert sum(paired(gains, block=100).evidence > 15 for gains in lucky) <= 2


def test_labels_that_all_came_very_late_can_still_show_a_gain():
    assert paired(gains_of(0.3), block=LABELS).evidence > 100


@pytest.mark.parametrize("loss", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_is_an_error(loss):
    with pytest.raises(FloatingPointError):
        paired(np.array([1.0, loss]))


def test_a_real_gain_passes_unless_the_search_cost_more():
    gains = gains_of(0.2)
    assert passes(gains, gains, COST, 0)
    assert not passes(gains, gains, gains.sum(), 0)


def test_a_wider_search_and_more_looks_cost_more():
    assert gate.search_cost(10, 0) < gate.search_cost(1000, 0) < gate.search_cost(1000, 3)


def test_a_gain_must_hold_on_the_rows_held_back():
    gains = gains_of(0.3)
    gains[HELD:] -= gains[HELD:].mean() + 0.001
    assert not passes(gains, gains_of(0.3), COST, 0)
    assert gate.searchable(LABELS) == HELD < LABELS


def test_each_look_asks_more_of_the_rows_held_back():
    gains = gains_of(0.3)
    gains[HELD:] += 0.3 / (LABELS - HELD) ** 0.5 - gains[HELD:].mean()
    assert passes(gains, gains, COST, 0)
    assert not passes(gains, gains, COST, 8)


def test_it_must_not_be_worse_than_what_was_really_served():
    assert not passes(gains_of(0.3), -gains_of(0.3), COST, 0)


def test_a_small_table_is_judged_whole():
    gains = np.full(40, 0.6)
    gains[held_back_from(40) :] = 0
    assert gate.searchable(40) == 40
    assert passes(gains, gains, COST, 0)


def test_the_best_of_many_useless_candidates_seldom_passes():
    random, passed = np.random.default_rng(0), 0
    for count in [100, 1000] * 50:
        errors, candidates = random.normal(size=count), random.normal(size=(300, count))
        weights = candidates @ errors / count
        best = np.abs(weights).argmax()
        gains = (errors**2 - (errors - weights[best] * candidates[best]) ** 2) / 2
        passed += passes(gains, gains, gate.search_cost(300, 0), 0)
    assert passed <= 3


def test_a_change_that_adds_nothing_must_only_do_no_harm():
    assert gate.does_no_harm(paired(np.zeros(LABELS)))
    assert not gate.does_no_harm(paired(-gains_of(0.5)))
