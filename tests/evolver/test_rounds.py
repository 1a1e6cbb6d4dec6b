"""A round, from a window to a challenger."""

from dataclasses import replace

import numpy as np
import pytest

from livegraft.builder.errors import SpecError
from livegraft.builder.subnet import Subnet
from livegraft.evolver import allowance
from livegraft.evolver.laws import LAW
from livegraft.evolver.proposers import FITTERS
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.rounds import Round, conclude, explore, run_round
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay
from tests.builder.running import window_of

REQUEST = RoundRequest((Subnet('x["0"] x["1"] x["2"]', "base"),), effort=0.5)


def some_window(classes=0, is_shuffled=False):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 3))
    truths = values[:, 0] * values[:, 1] + 0.2 * random.normal(size=1000)
    truths = np.digitize(truths, [0] if classes == 2 else [-0.4, 0, 0.4]).astype(float) if classes else truths
    return window_of(values, random.permutation(truths) if is_shuffled else truths, classes)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_it_finds_what_the_live_network_misses_and_invents_nothing(classes):
    request = replace(REQUEST, fits=(LAW, *FITTERS))
    challenger = run_round(some_window(classes), request).challenger
    assert challenger.loss_after < 0.85 * challenger.loss_before
    assert run_round(some_window(classes, is_shuffled=True), request).challenger is None


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_answers_that_are_not_finite_are_an_error_and_never_a_score(classes):
    replay = Replay.of(some_window(classes))
    ((scalars, _),) = replay.outputs([REQUEST.subnets[0].spec])
    scalars[0, 701] = np.nan
    with pytest.raises(SpecError, match="not finite"):
        Trial(replay, REQUEST.subnets)


def test_a_round_with_little_time_searches_the_newest_rows_and_keeps_to_its_allowance(monkeypatch):
    window, request = some_window(4), replace(REQUEST, fits=tuple(FITTERS))
    ample = Round(window, request)
    monkeypatch.setattr(allowance, "_ROUND_WORK", 3 * ample.live.replay.work)
    search = Round(window, request)
    search.select(search.breed(), search.breed_law())
    assert search.live.replay.positions.tolist() == ample.live.replay.positions[-600:].tolist()
    assert ample.live.replay.work < search.live.replay.work <= allowance.allowance(request.effort)


def test_it_is_a_pure_function_of_window_and_request():
    window = some_window()
    population = run_round(window, REQUEST).population
    request, before = replace(REQUEST, population=population), repr(population) + str(window.steps.tobytes())
    first, again, other = (run_round(window, each) for each in (request, request, replace(request, seed=(1,))))
    assert (first.population, first.challenger.subnets) == (again.population, again.challenger.subnets)
    assert first.population != other.population
    assert repr(population) + str(window.steps.tobytes()) == before


def test_islands_search_more_than_one_alone():
    window = some_window()
    first, second = findings = [explore(window, REQUEST, shard, 2) for shard in range(2)]
    outcome = conclude(window, REQUEST, findings)
    assert outcome.candidates == first.candidates + second.candidates > 1.5 * run_round(window, REQUEST).candidates
    assert outcome.challenger.loss_after < 0.5 * outcome.challenger.loss_before


def test_what_each_island_fitted_is_merged():
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 3))
    steps, waves = np.floor(5 * values[:, 0]) % 2, np.sin(values[:, 1:] @ [2, -2])
    window = window_of(values, 3 * steps * (values[:, 1] > -1) + waves + 0.1 * random.normal(size=3000))
    request = replace(REQUEST, fits=("perceptron", "forest"))
    findings = [explore(window, request, shard, 2) for shard in range(2)]
    challengers = [*(each.challenger for each in findings), conclude(window, request, findings).challenger]
    kinds = [{subnet.fitted_kind for subnet in each.subnets} - {None} for each in challengers]
    assert kinds == [{"perceptron"}, {"forest"}, {"perceptron", "forest"}]
    assert challengers[2].loss_after < min(each.loss_after for each in challengers[:2])


def test_what_no_longer_pays_leaves_but_a_manual_subnet_stays():
    useless, manual = Subnet('x["2"] abs'), Subnet('x["2"] diff', "manual")
    subnets = run_round(some_window(), replace(REQUEST, subnets=(useless, manual))).challenger.subnets
    assert (useless in subnets, manual in subnets) == (False, True)


def test_a_barred_subnet_does_not_come_back():
    found = {subnet.id for subnet in run_round(some_window(), REQUEST).challenger.subnets if subnet.origin != "base"}
    challenger = run_round(some_window(), replace(REQUEST, barred=frozenset(found))).challenger
    assert found
    assert challenger is None or not found & {subnet.id for subnet in challenger.subnets}


def test_a_former_regime_returns_only_where_it_pays():
    # No search would spell the product like this.
    useless, product = 'x["2"] abs', 'x["0"] x["0"] sum x["1"] x["1"] sum mul'
    request = replace(REQUEST, former=((useless,), (product,)))
    assert run_round(some_window(), request).challenger.subnets == (*REQUEST.subnets, Subnet(product))
    assert run_round(some_window(is_shuffled=True), request).challenger is None


def test_too_few_labels_give_no_challenger():
    assert run_round(window_of(np.ones((3, 3)), np.arange(3.0)), REQUEST).challenger is None
