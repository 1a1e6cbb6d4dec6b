"""A write as a generator, so that a server can run its long parts in a thread and answer predictions meanwhile.

At each `yield` the model is fit to be read, and the value says what the write does up to its next one.
Nothing else may write until it has ended. Most small writes end without a `yield`.
"""

from collections.abc import Generator
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Phase(Enum):
    # It may take seconds, and changes nothing that a prediction or a view reads.
    READS = auto()
    # It needs the model to itself.
    WRITES = auto()


Work = Generator[Phase, None, T]


class Done(NamedTuple, Generic[T]):
    result: T


def next_phase(work: Work[T]) -> Phase | Done[T]:
    try:
        return next(work)
    except StopIteration as end:
        return Done(end.value)


def finished(work: Work[T]) -> T:
    """Runs it to its end."""
    while isinstance(state := next_phase(work), Phase):
        pass
    return state.result
