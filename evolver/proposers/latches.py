"""Finds a value to hold from one rare event to the next. Breeding seldom does, since no part pays alone."""

import math

import numpy as np

from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.residual import Residual
from livegraft.evolver.trial import Trial

# An event is on in at most this share of the rows.
_RARE = 0.2
# Fewer labels hold too few rare events to tell a latch from luck.
_MIN_LABELS = 200
_MAX_COLUMNS, _MAX_SPECS = 32, 64
# Nats beyond the cost of the search that make a latch worth a replay.
_PROMISE = 5.0


def find_latch(evidence: Evidence) -> list[Find]:
    """A column as it was at the last event, alone or shown only during another event."""
    profile = evidence.profile
    if not profile.is_ordered or not profile.numbers or len(evidence.best.answers) < _MIN_LABELS:
        return []
    values = profile.numbers[:_MAX_COLUMNS]
    events = _events(evidence.best, values, profile.flags[:_MAX_COLUMNS])
    if not events:
        return []
    gates = ["", *(f" {event} mul" for event in events)]
    # With many classes only a vote can be scored.
    vote = "" if profile.family.takes_scalars else " bin[0.5] drawers[1,1000]"
    shape = len(values), len(events), len(gates)
    chosen = evidence.random.choice(math.prod(shape), min(math.prod(shape), _MAX_SPECS), replace=False)
    specs = [
        f"{values[value]} {events[event]} latch[0.5]{gates[gate]}{vote}"
        for value, event, gate in zip(*np.unravel_index(chosen, shape), strict=True)
    ]
    cost = math.log(len(specs))
    _, pulls, costs = Residual(evidence.best).directions(specs, cost)
    best = int(np.argmax(pulls**2 / costs))
    return [Find(specs[best], cost + _PROMISE)] if pulls[best] ** 2 / 2 > cost + _PROMISE else []


def _events(live: Trial, numbers: list[str], flags: list[str]) -> list[str]:
    """Specs that are 1 now and then, and otherwise 0."""
    events = []
    for spec, (signals, _) in zip(numbers + flags, live.replay.outputs(numbers + flags), strict=True):
        is_on = np.abs(signals[0]) > (1 if spec in numbers else 0)
        if 0 < is_on.mean() <= _RARE and np.ptp(signals[0][~is_on]) < 0.5:
            events.append(f"{spec} abs threshold[1]" if spec in numbers else spec)
    return events
