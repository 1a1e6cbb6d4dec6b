"""Undoes a drift that turned out to be a spell of bad data: the regime before it comes back, rows and all."""

import numpy as np

from livegraft.builder.entries import Label
from livegraft.builder.errors import SpecError
from livegraft.builder.subnet import Subnet
from livegraft.evolver.allowance import affordable
from livegraft.evolver.challenger import Challenger
from livegraft.evolver.comparison import DOUBT
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay, Window

_FEWEST_JUDGED = 32
# The old rule holds again if its loss is at most this many times what it used to be. A looser limit would mistake
# a readout that has half learned a new rule for the old one.
_AS_BEFORE = 1.25


def comeback(window: Window, request: RoundRequest) -> Challenger | None:
    """The last regime's subnets, taught by the whole window, if they do as well as ever and beat what was served."""
    if not request.former or request.is_unconfirmed:
        return None
    former = [subnet for subnet in map(Subnet, request.former[0]) if subnet.id not in request.barred]
    subnets = (*(subnet for subnet in request.subnets if subnet.origin != "evolved"), *former)
    try:
        replay = Replay.of(affordable(window, subnets, request.effort))
        before = int(np.searchsorted(replay.labels[:, Label.POSITION], request.since))
        # The newest third of the labels since the drift, which may be clear of the spell.
        judged = (len(replay.labels) - before) // 3
        if not _FEWEST_JUDGED <= judged <= before // 2:
            return None
        trial = Trial(replay, subnets)
    except SpecError:
        return None
    loss, served = trial.family.mean_loss, replay.labels[:, Label.LOSS]
    is_as_before = loss(trial.losses[-judged:]) <= _AS_BEFORE * loss(trial.losses[before // 2 : before])
    if is_as_before and trial.over(served)[-judged:].evidence > DOUBT:
        return Challenger.of(trial, "evolved", loss(served[-judged:]))
    return None
