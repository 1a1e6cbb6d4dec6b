"""A network: subnets wired together under one set of scales. It is immutable, and holds no state."""

import hashlib
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes
from livegraft.builder.errors import SpecError
from livegraft.builder.interpreter import KIND, OUTPUT, RUNNABLE
from livegraft.builder.kinds.memory import CARRY
from livegraft.builder.scales import Scales
from livegraft.builder.sources import bind
from livegraft.builder.subnet import Subnet
from livegraft.builder.wiring import Placed, Wiring

MAX_SUBNETS = 128
MAX_MODULES = 8192
MAX_STATE_CELLS = 4096
MAX_TABLE_CELLS = 1 << 25
_LABEL_SOURCES = "y", "last"


def max_features(scales: Scales) -> int:
    """The readout keeps a square matrix of them for each class."""
    return min(640, int((2**21 / scales.vote_width) ** 0.5))


class Network:
    def __init__(self, subnets: Iterable[Subnet], scales: Scales) -> None:
        """Raises SpecError if a spec does not build, or the whole is past a limit."""
        self.subnets = tuple(subnets)
        self.scales = scales
        self.wiring = Wiring(scales)
        _check("subnets", len(self.subnets), MAX_SUBNETS)
        self.outputs = []
        for subnet in self.subnets:
            self.outputs.append(self.wiring.add(subnet.tokens))
            _check("modules", len(self.wiring.placed), MAX_MODULES)
        _check("outputs", sum(map(len, self.outputs)), max_features(scales))
        _check("numbers of state for each stream", self.wiring.state_cells, MAX_STATE_CELLS)
        _check("numbers in tables", self.wiring.table_cells, MAX_TABLE_CELLS)

        owned = [(signal, owner) for owner, signals in enumerate(self.outputs) for signal in signals]
        scalars = [pair for pair in owned if pair[0] not in self.wiring.votes]
        votes = [pair for pair in owned if pair[0] in self.wiring.votes]
        # The subnet behind each of the readout's features.
        self.scalar_owners = np.array([owner for _, owner in scalars], int)
        self.vote_owners = np.array([owner for _, owner in votes], int)
        spread = [signal + label for signal, _ in votes for label in range(scales.vote_width)]
        # What the readout reads: the scalars, and then the signals of each vote.
        self.features: Indexes = np.array([signal for signal, _ in scalars] + spread, np.int32)

    @cached_property
    def parts(self) -> dict[bytes, Placed]:
        """Each module under a name for all that decides its output: alike in two networks, it is the same."""
        names: dict[int, bytes] = {}
        parts = {}
        for placed in self.wiring.placed.values():
            token = placed.token
            context: object = placed.scope and self.scales.inputs
            if token.kind is None:
                context = bind(token.name, token.args, self.scales)
            if token.name in _LABEL_SOURCES or placed.table or placed.scope:
                context = context, self.scales.target, len(placed.table)
            inputs = b"".join([names[signal] for signal in placed.inputs])
            name = hashlib.blake2b(f"{token.text}{placed.scope}{context}".encode() + inputs).digest()[:16]
            names.update((signal, name + bytes([index])) for index, signal in enumerate(placed.outputs))
            parts[name] = placed
        return parts

    def knows_labels(self) -> NDArray[np.bool_]:
        """For each scalar feature: whether it reads earlier labels, learns from them, or was fitted to them."""
        knowing: set[int] = set()
        for token, inputs, outputs, *_ in self.wiring.placed.values():
            is_taught = token.kind.is_fitted or token.kind.learn if token.kind else token.name in _LABEL_SOURCES
            if is_taught or knowing.intersection(inputs):
                knowing.update(outputs)
        return np.isin(self.features[: len(self.scalar_owners)], list(knowing))

    def learning_inputs(self) -> list[int]:
        """The signals that modules read when a label arrives."""
        return sorted({signal for each in self.wiring.placed.values() if each.table for signal in each.inputs})

    def remembering_modules(self) -> Indexes:
        """Just the modules that a replay must run to fill every state and table."""
        modules = self.wiring.modules()
        is_carry = np.array([RUNNABLE[code] is CARRY for code in modules[:, KIND]], bool)
        if is_carry.any():
            return modules
        needed: set[int] = set()
        for placed in reversed(self.wiring.placed.values()):
            if placed.state or placed.table or needed.intersection(placed.outputs):
                needed.update(placed.inputs, placed.outputs)
        return modules[np.isin(modules[:, OUTPUT], list(needed))]


def _check(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise SpecError(f"a network may have at most {limit:,} {what}")
