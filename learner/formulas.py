"""What a network's subnets say as formulas, and how those that were bred came about."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from livegraft.builder.engine import Engine
from livegraft.builder.errors import SpecError
from livegraft.builder.formula import formula
from livegraft.builder.readout import CENTRE, GAIN, SHARE
from livegraft.builder.scales import Scales
from livegraft.builder.spec import parse
from livegraft.evolver.funge import Descent


def formulas(engine: Engine) -> Iterator[str | None]:
    """For each subnet: the label in its own units, with the readout's weights, and the other subnets at their means."""
    network, readout, target = engine.network, engine.readout, engine.network.scales.target
    # Classes have no units, and nor has a label that is scaled by its stream.
    has_units = target.is_known and not target.classes and not target.variation
    constant, *standard = readout.bank[:, SHARE] @ readout.weights[:, 0, : len(network.scalar_owners) + 1]
    weights = np.array(standard) * readout.scaling[GAIN] * target.spread
    for index, subnet in enumerate(network.subnets):
        own = network.scalar_owners == index
        offset = target.centre + target.spread * constant - weights[own] @ readout.scaling[CENTRE, own]
        yield formula(subnet.tokens, network.scales, weights[own].tolist(), offset) if has_units else None


def ancestry(steps: tuple[Descent, ...], scales: Scales) -> list[dict[str, Any]]:
    return [
        {
            "how": step.how,
            "parents": [_readable(spec, scales) for spec in step.parents],
            "intron": step.intron and _readable(step.intron, scales),
        }
        for step in steps
    ]


def _readable(spec: str, scales: Scales) -> str:
    try:
        return formula(parse(spec), scales) or spec
    except SpecError:
        return spec
