"""The constants that turn raw values into signals of about unit size. They belong to a network version."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from livegraft.builder.columns import Column
from livegraft.builder.compiled import clip, inline

# No input or label counts for more than this many spreads.
SATURATION = 64.0


class Target(NamedTuple):
    # Room for classes: 0 for numbers, else a power of two from 2 up.
    classes: int = 0
    centre: float = math.nan
    spread: float = 0.0
    # Above zero, each stream has its own centre and spread, and this is the usual ratio of the two.
    variation: float = 0.0
    # Slots in the shortest calendar season; 0 if there is none.
    season: int = 0

    @property
    def is_known(self) -> bool:
        return bool(self.classes) or not math.isnan(self.centre)


@dataclass(frozen=True)
class Scales:
    columns: tuple[Column, ...] = ()
    # Column name to centre and spread, once the column has had a value.
    inputs: dict[str, tuple[float, float]] = field(default_factory=dict)
    target: Target = Target()  # noqa: RUF009
    # The time between a stream's rows; 0 where they are irregular, and then each row takes one slot.
    step: float = 0.0
    # Room for streams, which sizes the tables that are keyed by them.
    stream_room: int = 1
    # False when rows are independent: then the readout forgets nothing.
    is_ordered: bool = True

    @cached_property
    def indexes(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self.columns)}

    @property
    def vote_width(self) -> int:
        """Signals in one vote: a single one will do for a number or for the log-odds of two classes."""
        return self.target.classes if self.target.classes > 2 else 1


@inline
def units(target: Target, level: float, spread: float) -> tuple[float, float]:
    """The centre and spread of the labels of a stream that has this level and spread."""
    if target.variation > 0 and not math.isnan(level):
        expected = target.variation * abs(level)
        own = max(spread, 0.1 * expected) if spread > 0 else expected
        return level, own if own > 0 else target.spread
    return target.centre, target.spread


@inline
def label_signal(target: Target, label: float, level: float, spread: float) -> float:
    """Classes become -1, 1, 3 and so on, which leaves 0 for unknown."""
    if math.isnan(label):
        return 0.0
    if target.classes:
        return 2 * label - 1
    centre, size = units(target, level, spread)
    return clip((label - centre) / size, SATURATION) if size > 0 else 0.0


@inline
def is_saturated(target: Target, signal: float) -> bool:
    """Such a label is a fault, or of a range that the scales have yet to follow. Nothing reads it or learns from it."""
    return not target.classes and abs(signal) >= SATURATION


@inline
def class_of(signal: float) -> float:
    return (signal + 1) / 2
