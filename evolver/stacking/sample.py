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


class Role(Enum):
    """Of an input."""

    NUMBER, CATEGORY = "number", "category"
    # A whole number, read as a category. It counts only where its values show effects of their own.
    WHOLE = "whole"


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
