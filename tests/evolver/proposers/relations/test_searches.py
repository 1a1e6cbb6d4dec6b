"""The bit-packed searches, against slow and obvious twins and on planted rules."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.evolver.proposers.relations.beam import extended
from livegraft.evolver.proposers.relations.bits import Case, overlaps, pack
from livegraft.evolver.proposers.relations.counting import find_count
from livegraft.evolver.proposers.relations.parity import find_parities
from livegraft.evolver.proposers.relations.questions import Question, with_opposites
from livegraft.evolver.proposers.relations.rules import conjunctions, find_rule

seeded = settings(derandomize=True, deadline=None, max_examples=25)
seeds = st.integers(0, 2**32 - 1)
WORK = 4e6


def switches(count, rows, seed=0):
    random = np.random.default_rng(seed)
    flags = random.random((count, rows)) < 0.5
    questions = [Question(f"s{at}", bits, math.log(2 * count)) for at, bits in enumerate(pack(flags))]
    return flags, questions, random


def flipped(labels, share, random):
    return Case.of((labels != 0) ^ (random.random(len(labels)) < share))


@seeded
@given(seeds, st.integers(1, 200), st.integers(1, 3))
def test_overlaps_count_the_rows_where_both_hold_somewhere(seed, rows, places):
    random = np.random.default_rng(seed)
    first, second, hits = (random.random((*shape, rows)) < 0.5 for shape in ((3, places), (19, places), ()))
    both = (first[:, None] & second).any(axis=2)
    counts = overlaps(pack(first), pack(second).transpose(1, 2, 0), pack(hits))
    assert counts.tolist() == [both.sum(axis=2).tolist(), (both & hits).sum(axis=2).tolist()]


@seeded
@given(seeds)
def test_a_gain_is_the_ratio_of_the_chances_given_to_each_label_in_turn(seed):
    keys, labels = np.random.default_rng(seed).random((2, 70)) < 0.4

    def chance(labels):
        return math.prod((np.sum(labels[:at] == label) + 1) / (at + 2) for at, label in enumerate(labels))

    expected = math.log(chance(labels[keys]) * chance(labels[~keys]) / chance(labels))
    assert Case.of(labels).gain_of(pack(keys)) == pytest.approx(expected)


def test_a_beam_keeps_each_set_once_and_adds_no_member_twice():
    sets, parents = extended(np.array([[0], [1]]), np.array([[9.0, 5, 1], [5, 9, 2]]), width=3)
    assert [sorted(each) for each in sets.tolist()] == [[0, 1], [1, 2], [0, 2]]
    assert parents[1:].tolist() == [1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_the_best_small_parity_is_that_of_trying_every_set(seed):
    """So noisy that only enumeration can find it."""
    flags, questions, random = switches(24, 3000, seed)
    case = flipped(flags[random.choice(24, 2 + seed, replace=False)].sum(axis=0) % 2, 0.4, random)
    sets = [list(each) for size in (2, 3, 4) for each in itertools.combinations(range(24), size)]
    bits = pack(flags)
    best = sets[case.gain_of(np.array([np.bitwise_xor.reduce(bits[each]) for each in sets])).argmax()]
    assert find_parities(questions, case, WORK, random)[0].spec.split()[:-1] == [f"s{at}" for at in best]


@pytest.mark.parametrize(("size", "count"), [(5, 16), (5, 32), (13, 32), (32, 32)])
def test_a_parity_of_any_size_is_found(size, count):
    flags, questions, random = switches(count, 2000)
    chosen = np.sort(random.choice(count, size, replace=False))
    found = find_parities(questions, flipped(1 - flags[chosen].sum(axis=0) % 2, 0.1, random), WORK, random)
    assert found[0].spec.split() == [*(f"s{at}" for at in chosen), f"parity[{size}]"]


@pytest.mark.parametrize(
    ("rule", "last"), [(lambda count: count == 2, "equals[2]"), (lambda count: count > 2, "threshold[2]")]
)
def test_how_many_of_a_set_hold(rule, last):
    flags, questions, random = switches(14, 600)
    case = flipped(rule(flags[4:9].sum(axis=0)), 0.05, random)
    best = max(find_count(questions, case, WORK), key=lambda each: each.profit)
    assert best.spec == f"s4 s5 s6 s7 s8 count[5] {last}"


def test_a_rule_has_just_the_terms_that_pay():
    s, questions, random = switches(12, 1500)
    case = flipped((s[0] & s[1] & ~s[2]) | (s[3] & s[4]), 0.1, random)
    (rule,) = find_rule([conjunctions(with_opposites(questions, case))], case, WORK)
    assert rule.spec == "s0 s1 s2 not all[3] s3 s4 all[2] any[2]"


def test_no_search_profits_from_noise():
    for seed in range(10):
        _, questions, random = switches(12, 100, seed)
        case = Case.of(random.random(100) < 0.5)
        asked = with_opposites(questions, case)
        found = [*find_count(asked, case, WORK), *find_rule([conjunctions(asked)], case, WORK)]
        assert all(each.profit < 1 for each in found)
        assert find_parities(questions, case, WORK, random) == []
