"""Gives each common value of a column a weight of its own. One by one they would be too weak to find."""

from livegraft.evolver.proposers.find import Evidence, Find

_MAX_FLAGS = 40


def find_levels(evidence: Evidence) -> list[Find]:
    live = evidence.plain.network.wiring.placed
    new = [flag for flag in evidence.profile.flags if (flag, ()) not in live]
    # There is nothing to choose from, but it gets another chance each time that the labels have grown.
    return [Find(" ".join(new), cost=3.0)] if 1 < len(new) <= _MAX_FLAGS else []
