"""Fits a round to its time limit. Replays of the readout are most of a large round, so their work is rationed.

Work is counted, never timed, so that a seed repeats a round on any machine. Its unit is one cell of a covariance
at one label, which takes about a quarter of a nanosecond.
"""

from dataclasses import replace

from livegraft.builder.covariance import group_size
from livegraft.builder.entries import Label, Step
from livegraft.builder.network import Network
from livegraft.builder.readout import NUMBER_BANK
from livegraft.builder.subnet import Subnet
from livegraft.evolver.window import Window

# About a third of the time that a service gives a round, which leaves room for the rest and for slower machines.
_ROUND_WORK = 4e10
# The live network, a team, two fits and a pruning. To allow for more would leave each of them fewer rows.
_FEWEST_TRIALS = 5


def allowance(effort: float) -> float:
    return _ROUND_WORK * max(effort, 1)


def work_a_label(network: Network) -> int:
    width = max(len(network.scalar_owners) + 1, len(network.vote_owners))
    return len(NUMBER_BANK) * network.scales.vote_width * width * group_size(width)


def affordable(window: Window, live: tuple[Subnet, ...], effort: float) -> Window:
    """The same window, or as many of its newest labels as leave room for a few trials."""
    count = int(allowance(effort) / _FEWEST_TRIALS / work_a_label(Network(live, window.scales)))
    if count >= len(window.labels):
        return window
    labels = window.labels[-count:]
    steps = window.steps[window.steps[:, Step.POSITION] >= labels[:, Label.POSITION].min()]
    return replace(window, steps=steps, labels=labels, is_cut=True)
