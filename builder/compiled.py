"""The ways in which a function can be compiled."""

from collections import namedtuple
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from livegraft.builder.code_cache import CachedFunction, SharedFunction
from livegraft.builder.linking import KernelCompiler, RoutineCompiler

Signals = NDArray[np.float32]
Numbers = NDArray[np.float64]
Indexes = NDArray[np.int32]
Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., Any])

# Without "nnan" and "ninf", which would make `isnan` false.
_FAST_MATH = {"nsz", "arcp", "contract", "reassoc"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
# No reference counts, and so no allocation: they would cost more than most modules do.
_INNER = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compiled, called from Python, and cached on disk. It can allocate only if it returns something."""
    return _cached(CachedFunction, function, {**_OPTIONS, "_nrt": function.__annotations__["return"] is not None})


def routine(function: Function) -> Function:
    """Called only from compiled code, and compiled as part of each kernel that reaches it. It cannot allocate."""
    return cast(Function, numba.njit(pipeline_class=RoutineCompiler, **_INNER)(function))


def inline(function: Function) -> Function:
    """A routine that is copied to each place that calls it."""
    return cast(Function, numba.njit(pipeline_class=RoutineCompiler, forceinline=True, **_INNER)(function))


def shared(function: Function) -> Function:
    """A large routine that several kernels call. It is compiled and cached once, by itself, and never inlined."""
    # Its own routines inherit `forceinline`, and run a quarter faster for it.
    return _cached(SharedFunction, function, {**_INNER, "forceinline": True})


def view(function: Function) -> Function:
    """A routine that returns part of an array, which numba allows only if it pastes in the source."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def constants(names: Class) -> Class:
    """Lets compiled code read the whole numbers that a class names, such as the fields of a row."""
    values = {name: value for name, value in vars(names).items() if name.isupper()}
    maker = namedtuple(names.__name__, list(values), module=names.__module__)  # type: ignore[misc]
    return cast(Class, maker(**values))


@inline
def bounded(value: float, count: int) -> int:
    """An index below `count`, whatever `value` holds: stored state can come from an imported file."""
    return int(value) if 0 <= value < count else 0


@inline
def clip(value: float, limit: float) -> float:
    """NaN stays NaN."""
    return limit if value > limit else -limit if value < -limit else value


def _cached(kind: type[CachedFunction], function: Function, options: dict[str, Any]) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    return cast(Function, kind(function, targetoptions={"nopython": True, **options}, pipeline_class=KernelCompiler))
