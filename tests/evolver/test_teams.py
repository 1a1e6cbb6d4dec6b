"""Fitness from random teams."""

import numpy as np
import pytest

from livegraft.evolver.breeding import Brood
from livegraft.evolver.teams import TEAM_SIZE, best_team, team_credit
from tests.evolver.breeding import genome_for, new_breeder, new_trainer


def some_candidates(count):
    random = np.random.default_rng(0)
    directions = random.normal(size=(count, 40)) + random.normal(size=40) / 2
    return directions / np.linalg.norm(directions, axis=1)[:, None], 5 * random.normal(size=40)


def gain(directions, errors):
    fitted = np.linalg.lstsq(directions.T, errors)[0] @ directions
    return fitted @ fitted / 2


def test_credit_is_what_the_team_would_lose_without_a_member():
    directions, errors = some_candidates(TEAM_SIZE)
    errors /= np.linalg.norm(errors)
    members = np.arange(TEAM_SIZE)
    credit = team_credit(directions @ directions.T, directions @ errors, np.random.default_rng(0))
    left = [1 - 2 * gain(directions[members != each], errors) for each in [*members, None]]
    np.testing.assert_allclose(credit, np.log(np.divide(left[:-1], left[-1])) / 2, atol=1e-3)


def test_a_skill_is_worth_more_the_rarer_it_is():
    directions = np.eye(2)[[0] * 19 + [1]]
    credit = team_credit(directions @ directions.T, directions @ [0.8, 0.4], np.random.default_rng(0))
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
    trainer, breeder = new_trainer(lambda a, b, c: a + b / 2), new_breeder(teams=teams)
    brood = Brood(trainer, breeder, np.random.default_rng(0))
    alike = [f'x["0"] x["0"] threshold[{level}] sum' for level in range(5, 25)]
    brood.admit(genome_for(spec) for spec in [*alike, 'x["1"] x["1"] threshold[5] sum'])
    assert max(brood.population, key=lambda each: each.genome.fitness).spec.startswith(fittest)
