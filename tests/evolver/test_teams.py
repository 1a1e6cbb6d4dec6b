"""Fitness from random teams."""

from random import Random

import numpy as np
import pytest

from livegraft.evolver.breeding import Brood
from livegraft.evolver.funge import decode
from livegraft.evolver.profile import Profile
from livegraft.evolver.request import Methods, RoundRequest
from livegraft.evolver.residual import Residual
from livegraft.evolver.teams import TEAM_SIZE, best_team, team_credit
from livegraft.evolver.trial import Trial
from livegraft.evolver.variation import Breeder
from livegraft.evolver.vocabulary import Vocabulary
from livegraft.evolver.window import Replay
from tests.builder.running import window_of


def some_candidates(count):
    random = np.random.default_rng(0)
    directions = random.normal(size=(count, 40)) + random.normal(size=40) / 2
    return directions / np.linalg.norm(directions, axis=1)[:, None], 5 * random.normal(size=40)


def gain(directions, errors):
    fitted = np.linalg.lstsq(directions.T, errors)[0] @ directions
    return fitted @ fitted / 2


def test_credit_is_what_the_team_would_lose_without_a_member():
    directions, errors = some_candidates(TEAM_SIZE)
    members = np.arange(TEAM_SIZE)
    credit = team_credit(directions @ directions.T, directions @ errors, members, np.random.default_rng(0))
    losses = [gain(directions, errors) - gain(directions[members != each], errors) for each in members]
    np.testing.assert_allclose(credit, losses, rtol=0.02, atol=0.02)


def test_a_skill_is_worth_more_the_rarer_it_is():
    members = np.array([0] * 19 + [1])
    credit = team_credit(np.eye(2), np.array([10.0, 5.0]), members, np.random.default_rng(0))
    assert credit[-1] > 5 * credit[:-1].max()


def test_the_best_team_is_chosen_greedily_while_a_member_pays():
    directions, errors = some_candidates(12)
    directions[1], costs, team = directions[0], np.full(12, 4.0), []
    while True:
        profits = [gain(directions[[*team, each]], errors) - gain(directions[team], errors) - 4 for each in range(12)]
        if max(profits) <= 0:
            break
        team.append(int(np.argmax(np.round(profits, 9))))
    assert 2 < len(team) < 11
    assert best_team(directions @ directions.T, directions @ errors, costs, 12) == team
    assert best_team(directions @ directions.T, directions @ errors, costs, 2) == team[:2]


@pytest.mark.parametrize(("teams", "fittest"), [(True, 'x["1"]'), (False, 'x["0"]')])
def test_a_population_favours_the_specialist_that_it_lacks(teams, fittest):
    random, methods = np.random.default_rng(0), Methods(teams=teams)
    values = random.normal(size=(1000, 2))
    live = Trial(Replay(window_of(values, values @ [1, 0.5] + 0.1 * random.normal(size=1000))), [])
    breeder = Breeder(Vocabulary(Profile(live, RoundRequest(())), [], Random(0)), Random(0), methods)
    brood = Brood(Residual(live), breeder, methods, random)
    specs = [f'x["0"] hinge[-{level}]' for level in range(5, 25)] + ['x["1"] hinge[-5]']
    brood.admit([breeder.written([spec], breeder.random_genome()) for spec in specs])
    assert decode(brood.population[0])[0].startswith(fittest)
