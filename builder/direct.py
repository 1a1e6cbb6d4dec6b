"""Calls a kernel without finding out its arguments' types, which takes longer than a row's arithmetic."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def direct(kernel: Function) -> Function:
    """The first call settles the types. Nothing checks later ones: arrays must keep dtype and layout."""
    entry: Any = None

    def call(*args: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = cast(Any, kernel).compile(tuple(map(numba.typeof, args)))
        return entry(*args)

    return cast(Function, call)
