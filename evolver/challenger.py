"""A network with a warmed readout, on its way to being swapped in."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from livegraft.builder.covariance import factored
from livegraft.builder.network import Network
from livegraft.builder.readout import Readout, blank_readout
from livegraft.builder.scales import Scales
from livegraft.builder.subnet import Subnet
from livegraft.evolver.trial import Trial

_LEARNED = ("scaling", "weights", "factors", "variances", "forgotten", "bank", "tally", "repeats")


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

    @classmethod
    def of(cls, trial: Trial, cause: str, loss_before: float) -> "Challenger":
        window = trial.replay.window
        warm_from = int(trial.replay.positions.min(initial=window.awaited_from))
        marks = window.version, warm_from, window.labels_known, window.awaited_from
        arrays = readout_to_tree(trial.readout)
        return cls(trial.subnets, window.scales, arrays, cause, *marks, loss_before, trial.recent_loss())

    def to_tree(self) -> dict[str, Any]:
        return {
            **vars(self),
            "subnets": msgspec.to_builtins(self.subnets),
            "scales": msgspec.to_builtins(self.scales),
        }

    @classmethod
    def from_tree(cls, tree: Any) -> "Challenger":
        return msgspec.convert(tree, cls)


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
