"""The rows that a stack is fitted to, and the loss that it minimises."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.families import Family, Floats, Number
from livegraft.evolver.window import Rows

# The fold of a row that every member learns from.
ALWAYS = -1


def generator(*keys: int) -> np.random.Generator:
    """Not from a plain seed: rows that were simulated or shuffled with the same one would line up with the folds."""
    return np.random.default_rng([0x57AC, *keys])


class Role(Enum):
    """Of an input."""

    NUMBER, CATEGORY = "number", "category"
    # The input before it, a whole number, as a category. It counts only where its values have effects of their own.
    WHOLE = "whole"
    UNUSED = "unused"


class Amount(Number):
    """A skewed label that is never negative. Its causes tend to multiply, so a margin is its logarithm."""

    def mean(self, margins: Floats) -> Floats:
        return np.asarray(np.exp(np.clip(margins, -20, 8)))

    def curvature(self, means: Floats) -> Floats:
        return means


@dataclass(frozen=True)
class Sample:
    """Oldest first."""

    family: Family
    values: Signals  # [input, row]
    roles: list[Role]
    # [row, output]. The offsets are margins that others will supply.
    targets: Signals
    offsets: Signals
    weights: Signals
    # The member that must not see each row.
    folds: Rows
    is_ordered: bool

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def outputs(self) -> int:
        return int(self.targets.shape[1])

    @cached_property
    def members(self) -> int:
        return int(self.folds.max()) + 1

    @cached_property
    def held_out(self) -> Rows:
        return np.flatnonzero(self.folds != ALWAYS)

    @cached_property
    def effective_rows(self) -> float:
        return effective_rows(self.family, self.targets)

    @property
    def is_sound(self) -> bool:
        """Whether the labels differ, and each member has rows with weight to learn from and to be judged by."""
        splits = (rows for member in range(self.members) for rows in self.split(member))
        is_whole = self.family.takes_scalars or self.outputs > 2
        return (
            is_whole and bool(np.ptp(self.targets, axis=0).any()) and all(self.weights[rows].any() for rows in splits)
        )

    def inputs(self, role: Role) -> list[int]:
        return [index for index, own in enumerate(self.roles) if own == role]

    def split(self, member: int) -> tuple[Rows, Rows]:
        """The rows that a member learns from, and those that judge it."""
        return np.flatnonzero((self.folds != member) & (self.weights > 0)), np.flatnonzero(self.folds == member)

    def loss(self, margins: Signals, rows: Rows) -> float:
        """The mean, for margins of those rows that leave out the offsets."""
        means = self.family.mean(margins + self.offsets[rows])
        weights = self.weights[rows].astype(np.float64)
        return float(weights @ self.family.fit_losses(self.targets[rows], means) / (weights.sum() + 1e-30))


def effective_rows(family: Family, targets: Signals) -> float:
    """How many rows of even classes would teach as much. Where a class is rare, that is far fewer."""
    if family.is_number:
        return len(targets)
    shares = targets.mean(axis=0, dtype=np.float64)
    return float(len(targets) * min(4 * (shares * (1 - shares)).sum(), 1))
