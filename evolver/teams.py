"""Fitness from random teams, and the choice of the best team.

`gram` holds the inner products of candidates' unit directions, and `pulls` how far the errors reach along each.
"""

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.evolver.window import Rows

TEAM_SIZE = 6
_TEAMS_EACH = 8
# Keeps a team of twins solvable; each is then credited with almost nothing.
_RIDGE = 1e-3


def team_credit(gram: Signals, pulls: Signals, members: Rows, random: np.random.Generator) -> Signals:
    """What a random team loses, on average, without each member. A skill is so worth more the rarer it is.

    `members` gives each genome's candidate.
    """
    size = min(TEAM_SIZE, len(members))
    line = random.permuted(np.tile(np.arange(len(members)), (_TEAMS_EACH, 1)), axis=1)
    teams = np.resize(line, (-(-line.size // size), size))
    candidates = members[teams]
    inverses = np.linalg.inv(gram[candidates[:, :, None], candidates[:, None, :]] + _RIDGE * np.eye(size))
    weights = np.einsum("tij,tj->ti", inverses, pulls[candidates])
    credits = weights**2 / np.einsum("tii->ti", inverses) / 2
    return np.bincount(teams.ravel(), credits.ravel()) / np.bincount(teams.ravel())  # type: ignore[return-value]


def best_team(gram: Signals, pulls: Signals, costs: Signals, size: int) -> list[int]:
    """Adds the candidate that gains most over its cost, given those before it, for as long as one pays."""
    novel, left = gram.astype(np.float64), pulls.astype(np.float64)
    team: list[int] = []
    while len(team) < size and len(left):
        profits = left**2 / (novel.diagonal() + _RIDGE / 10) / 2 - costs
        best = int(profits.argmax())
        if not profits[best] > 0:
            break
        team.append(best)
        shares = novel[best] / novel[best, best]
        left -= shares * left[best]
        novel -= np.outer(shares, novel[best])
    return team
