"""What a module kind is, and what its compiled functions are given.

`step(frame, module, t)` writes the module's outputs for column t of the activations. It may change its
stream's state, but no table. `learn(frame, module, t, label)` may change only its table. Whatever the
inputs, state and table hold, both stay in bounds, and finite inputs give finite outputs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers, Signals, clip, inline, view
from livegraft.builder.errors import SpecError
from livegraft.builder.vectors import WIDTH

MAX_INPUTS = 512
MAX_UNITS = 128
# Room for a block of the widest module, and for aligning it.
SCRATCH = (MAX_INPUTS + 3 * MAX_UNITS + 1) * WIDTH
# Keeps products and cycles finite.
_SIGNAL_LIMIT = np.float32(1e4)

# Feedback has a row of float64 for each label: the column that it is for, and the step after which it is known.
COLUMN, DUE, LABEL, FEEDBACK_WIDTH = range(4)


class Frame(NamedTuple):
    activations: Signals  # [signal, t]
    wires: Indexes  # the signals that modules read
    args: Signals
    state: Signals  # [stream, cell]: zero for a new stream
    tables: Signals  # shared by all streams: zero at first
    scratch: Signals
    stream_indexes: Indexes  # [t]
    positions: Numbers  # [t]
    feedback: Numbers  # in order of arrival; a label is as `label_signal` gives it
    classes: int  # as in Target


class Module(NamedTuple):
    """Where one module's parts are in a frame. Its first inputs and arguments are copied out, so that
    the compiler can keep them in registers and vectorise a loop over t."""

    first: int
    second: int
    inputs: int
    wires: int
    output: int
    args: int
    arg0: np.float32
    arg1: np.float32
    state: int
    table: int
    slots: int


class Shape(NamedTuple):
    inputs: int
    outputs: int = 1
    state: int = 0
    # Its table has `slots` rows, each of `cells` numbers plus `class_cells` for each signal of a vote.
    slots: int = 0
    cells: int = 0
    class_cells: int = 0


@dataclass(frozen=True)
class Kind:
    name: str
    # From the arguments. Raises SpecError unless `step` and `learn` are safe with them.
    shape: Callable[..., Shape]
    step: Callable[[Frame, Module, int], None]
    # A format over `args`, `inputs` (each in words) and `all` (the inputs as a list in words).
    words: str
    # Arguments for the contract tests and the manual.
    example: tuple[float | str, ...] = ()
    learn: Callable[[Frame, Module, int, float], None] | None = None
    # For a costly kind with no state or table: `step` for WIDTH columns from t on. It may decline, and say False.
    block: Callable[[Frame, Module, int], bool] | None = None
    # Its output is a vote: with more than two classes, one signal for each.
    votes: bool = False
    # Its table is a hash table, which gets more slots when a key has many values.
    is_keyed: bool = False
    # Its weights were fitted to a window of rows, and are worth fitting again.
    is_fitted: bool = False
    # Its last argument names stored weights, which `shape` and the frame get in its place.
    is_stored: bool = False
    # From the arguments: the inputs that `all` lists in its words, where that is not every one.
    cited: Callable[..., list[int]] | None = None


def whole(value: float, name: str, low: int, high: int) -> int:
    if not isinstance(value, int) or not low <= value <= high:
        raise SpecError(f"{name} must be a whole number from {low} to {high}, not {value}")
    return value


def within(value: float, name: str, low: float, high: float) -> None:
    if not low <= value <= high:
        raise SpecError(f"{name} must be from {low} to {high}, not {value}")


def counted(weights: tuple[float, ...], count: int) -> None:
    if len(weights) != count:
        raise SpecError(f"expected {count} weights, got {len(weights)}")


@inline
def read(frame: Frame, module: Module, index: int, t: int) -> np.float32:
    return np.float32(frame.activations[frame.wires[module.wires + index], t])


@view
def gather(frame: Frame, module: Module, t: int) -> Signals:
    """All inputs side by side, at the start of the scratch."""
    for index in range(module.inputs):
        frame.scratch[index] = read(frame, module, index, t)
    return frame.scratch[: module.inputs]


@inline
def limited(value: float | np.float32) -> float:
    return clip(value, _SIGNAL_LIMIT)  # type: ignore[arg-type]


@inline
def vote_width(frame: Frame) -> int:
    return frame.classes if frame.classes > 2 else 1
