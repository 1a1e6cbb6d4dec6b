"""What a challenger has to show."""

import numpy as np

from livegraft.evolver import gate
from livegraft.evolver.trial import held_back_from

LABELS = 10 * gate.SMALL_TABLE
HELD = held_back_from(LABELS)
COST = gate.search_cost(1000, 0)


def gains_of(effect, count=LABELS, seed=0):
    """Of moving a prediction by this many standard deviations, where that is right."""
    return effect**2 / 2 + effect * np.random.default_rng(seed).normal(size=count)


def test_a_real_gain_passes_unless_the_search_cost_more():
    gains = gains_of(0.2)
    assert gate.passes(gains, gains, COST, 0)
    assert not gate.passes(gains, gains, gains.sum(), 0)


def test_a_wider_search_and_more_looks_cost_more():
    assert gate.search_cost(10, 0) < gate.search_cost(1000, 0) < gate.search_cost(1000, 3)


def test_a_gain_must_hold_on_the_rows_held_back():
    gains = gains_of(0.3)
    gains[HELD:] -= gains[HELD:].mean() + 0.001
    assert not gate.passes(gains, gains_of(0.3), COST, 0)
    assert gate.searchable(LABELS) == HELD < LABELS


def test_each_look_asks_more_of_the_rows_held_back():
    gains = gains_of(0.3)
    gains[HELD:] += 0.3 / (LABELS - HELD) ** 0.5 - gains[HELD:].mean()
    assert gate.passes(gains, gains, COST, 0)
    assert not gate.passes(gains, gains, COST, 8)


def test_it_must_not_be_worse_than_what_was_really_served():
    assert not gate.passes(gains_of(0.3), -gains_of(0.3), COST, 0)


def test_a_small_table_is_judged_whole():
    gains = np.full(40, 0.6)
    gains[held_back_from(40) :] = 0
    assert gate.searchable(40) == 40
    assert gate.passes(gains, gains, COST, 0)


def test_the_best_of_many_useless_candidates_seldom_passes():
    random, passed = np.random.default_rng(0), 0
    for count in [100, 1000] * 50:
        errors, candidates = random.normal(size=count), random.normal(size=(300, count))
        weights = candidates @ errors / count
        best = np.abs(weights).argmax()
        gains = (errors**2 - (errors - weights[best] * candidates[best]) ** 2) / 2
        passed += gate.passes(gains, gains, gate.search_cost(300, 0), 0)
    assert passed <= 3


def test_a_change_that_adds_nothing_must_only_do_no_harm():
    assert gate.does_no_harm(np.zeros(LABELS))
    assert not gate.does_no_harm(-gains_of(0.5))
