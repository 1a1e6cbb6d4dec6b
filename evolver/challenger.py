"""A network with a warmed readout, on its way to being swapped in."""

import math
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from livegraft.builder.compiled import Numbers, constants
from livegraft.builder.covariance import factored
from livegraft.builder.network import Network
from livegraft.builder.readout import Readout, blank_readout
from livegraft.builder.scales import Scales
from livegraft.builder.subnet import Subnet
from livegraft.evolver.trial import Trial

_LEARNED = ("scaling", "weights", "factors", "variances", "forgotten", "bank", "tally", "repeats")
# The intervals are calibrated on this many answers, or on this many of each stream, if a replay has them.
_REPLAYED, _REPLAYED_A_STREAM = 4096, 64


@constants
class Replayed:
    """ANSWER is a number in the network's units, or the likeliest class."""

    POSITION, ANSWER, LOSS, WIDTH = range(4)


@dataclass(frozen=True)
class Challenger:
    subnets: tuple[Subnet, ...]
    scales: Scales
    # The arrays of the readout, by name.
    readout: dict[str, Any]
    # "evolved", "manual", "rollback" or "rescaled".
    cause: str
    # The version that it is to follow.
    version: int
    # Its state is filled from the steps since `warm_from`. Its readout knows the first `labels_known` labels,
    # and later ones are for steps since `awaited_from`.
    warm_from: int
    labels_known: int
    awaited_from: int
    loss_before: float = math.nan
    loss_after: float = math.nan
    # A row for each of the newest answers of its replay, by position. It is an array.
    replayed: Any = field(default_factory=lambda: np.empty((0, Replayed.WIDTH)))
    # The version whose subnets a rollback brings back, if one was named.
    restored: int | None = None

    @classmethod
    def of(cls, trial: Trial, cause: str, loss_before: float) -> "Challenger":
        window = trial.replay.window
        warm_from = int(trial.replay.positions.min(initial=window.awaited_from))
        marks = window.version, warm_from, window.labels_known, window.awaited_from
        arrays = readout_to_tree(trial.readout)
        return cls(
            trial.subnets, window.scales, arrays, cause, *marks, loss_before, trial.recent_loss(), _newest(trial)
        )

    def to_tree(self) -> dict[str, Any]:
        return {
            **vars(self),
            "subnets": msgspec.to_builtins(self.subnets),
            "scales": msgspec.to_builtins(self.scales),
        }

    @classmethod
    def from_tree(cls, tree: Any) -> "Challenger":
        return msgspec.convert(tree, cls)


def _newest(trial: Trial) -> Numbers:
    replay, first = trial.replay, max(trial.first_scored, 1)
    owners = replay.stream_indexes[replay.labelled]
    order = np.argsort(owners, kind="stable")
    to_come = np.searchsorted(owners[order], owners[order], "right") - np.arange(len(order))
    kept = order[(to_come <= max(_REPLAYED // max(replay.stream_count - 1, 1), _REPLAYED_A_STREAM)) & (order >= first)]
    answers = trial.answers[kept, 0] if trial.family.is_number else trial.answers[kept].argmax(axis=1)
    rows = np.column_stack([replay.positions[replay.labelled[kept]], answers, trial.losses[kept]])
    return np.asarray(rows[np.argsort(rows[:, Replayed.POSITION])])


def readout_to_tree(readout: Readout) -> dict[str, Any]:
    return {name: getattr(readout, name).copy() for name in _LEARNED}


def readout_from_tree(tree: dict[str, Any], network: Network) -> Readout:
    """Raises ValueError unless the arrays are finite and fit the network."""
    scalars = np.empty((0, len(network.scalar_owners)), np.float32)
    readout = blank_readout(scalars, len(network.vote_owners), network.scales)
    if "covariance" in tree:
        # As store 1 and export 1 have it.
        if np.shape(tree["covariance"]) != (*readout.weights.shape, readout.weights.shape[-1]):
            raise ValueError("the readout's covariance does not fit the network")
        factors, variances = factored(tree["covariance"])
        tree = {**tree, "factors": factors, "variances": variances, "repeats": readout.repeats}
    for name in _LEARNED:
        array = getattr(readout, name)
        if np.shape(tree[name]) != array.shape or not np.isfinite(tree[name]).all():
            raise ValueError(f"the readout's {name} are not finite, or do not fit the network")
        array[...] = tree[name]
    if (readout.variances < 0).any():
        raise ValueError("the readout has a negative variance")
    return readout
