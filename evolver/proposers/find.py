"""What a proposer is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from livegraft.builder.weights import Weights
from livegraft.evolver.profile import Profile
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.trial import Trial


@dataclass(frozen=True)
class Evidence:
    # The best network so far, and the same without its fitted subnets.
    best: Trial
    plain: Trial
    profile: Profile
    request: RoundRequest
    random: np.random.Generator


class Find(NamedTuple):
    spec: str
    # The nats that luck could have given it: the logarithm of how many others were tried. The default is
    # for a fit that chooses when to stop by the labels that then judge it.
    cost: float = 5.0
    # The relations that it is built from. They come with it, as subnets of their own.
    parts: tuple[str, ...] = ()
    # It explains the label by itself, and may take the place of all that evolution has pieced together.
    is_whole: bool = False
    # The stored weights that its spec names, which last only while something holds them.
    weights: Weights | None = None
