"""Fitness from random teams, and the choice of the best team.

`gram` holds the inner products of candidates' unit directions, and `pulls` how far the errors reach along each.
"""

import numpy as np

from livegraft.builder.compiled import Numbers, Signals

TEAM_SIZE = 4
_TEAMS_EACH = 6
# Keeps a team of twins solvable; each is then credited with almost nothing.
_RIDGE = 1e-4


def team_credit(gram: Numbers, pulls: Numbers, random: np.random.Generator) -> Numbers:
    """The nats a row that a random team loses, on average, without each member. So a rare skill is worth more.

    The errors have unit length.
    """
    size = min(TEAM_SIZE, len(pulls))
    line = random.permuted(np.tile(np.arange(len(pulls)), (_TEAMS_EACH, 1)), axis=1)
    teams = np.resize(line, (-(-line.size // size), size))
    inverses = np.linalg.inv(gram[teams[:, :, None], teams[:, None, :]] + _RIDGE * np.eye(size))
    weights = np.einsum("tij,tj->ti", inverses, pulls[teams])
    left = np.maximum(1 - np.einsum("ti,ti->t", weights, pulls[teams]), _RIDGE / size)
    credits = np.log1p(weights**2 / np.einsum("tii->ti", inverses) / left[:, None]) / 2
    return np.bincount(teams.ravel(), credits.ravel()) / np.bincount(teams.ravel())


def best_team(gram: Signals, pulls: Signals, costs: Signals, size: int) -> list[int]:
    """Adds the candidate that gains most over its cost, given those before it, for as long as one pays."""
    novel, left = gram.astype(np.float64), pulls.astype(np.float64)
    team: list[int] = []
    while len(team) < size and len(left):
        profits = left**2 / (novel.diagonal() + _RIDGE) / 2 - costs
        best = int(profits.argmax())
        if not profits[best] > 0:
            break
        team.append(best)
        shares = novel[best] / novel[best, best]
        left -= shares * left[best]
        novel -= np.outer(shares, novel[best])
    return team
