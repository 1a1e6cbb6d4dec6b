"""Which subnets no longer pay for their place."""

from itertools import permutations

import numpy as np

from livegraft.builder.kinds.relations import KINDS as RELATIONS
from livegraft.builder.subnet import Subnet
from livegraft.evolver.trial import Trial
from livegraft.evolver.worth import Posterior

MAX_EVOLVED = 48
# The nats that a subnet must be worth, and half a nat more for each further output.
RENT = 3.0
_RELATIONS = {"same", *(kind.name for kind in RELATIONS)}


def relations(subnets: tuple[Subnet, ...]) -> list[Subnet]:
    return [each for each in subnets if not each.fitted_kind and each.tokens[-1].name in _RELATIONS]


def worth_keeping(trial: Trial, origins_at_risk: set[str], strictness: float) -> list[Subnet]:
    """The weakest leaves first, and the others are then judged without it. Past the limit, one that pays goes too."""
    subnets, posterior = trial.subnets, Posterior(trial.network, trial.readout)
    is_evolved = np.array([subnet.origin == "evolved" for subnet in subnets], bool)
    may_leave = np.array([subnet.origin in origins_at_risk for subnet in subnets], bool)
    # The relations that a live one is built from stay, and show how it came about.
    for whole, part in permutations(relations(subnets), 2):
        may_leave[subnets.index(part)] &= not whole.contains(part)
    rents = strictness * (RENT + np.array([len(outputs) - 1 for outputs in trial.network.outputs]) / 2)
    stays = np.ones(len(subnets), bool)
    while (may_leave & stays).any():
        profits = np.where(may_leave & stays, posterior.worth() - rents, np.inf)
        weakest = int(profits.argmin())
        if profits[weakest] > 0 and is_evolved[stays].sum() <= MAX_EVOLVED:
            break
        posterior.remove(weakest)
        stays[weakest] = False
    return [subnets[index] for index in np.flatnonzero(stays)]
