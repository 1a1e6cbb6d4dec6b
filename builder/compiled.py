"""How functions are compiled, and where the machine code is kept between starts."""

import functools
import hashlib
import os
import re
from collections import namedtuple
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.runtime import rtsys
from numpy.typing import NDArray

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
_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from livegraft\.((?:builder|evolver|intake|learner)[\w.]*) import", re.MULTILINE)


class _Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Files machine code under its source alone, so that every copy of a release shares it."""

    def get_cache_path(self) -> str:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        # numba misses an edit to a callee in another file, so the folder is named for all that a file imports.
        return str(home / "livegraft" / _fingerprint(Path(self._py_file)))

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function, file)


class _Files(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Files

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Where the cache cannot be written, the next start compiles again.
        with suppress(OSError):
            super().save_overload(signature, compiled)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, which is a third of a start. Only its runtime is needed."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compiled, called from Python, and cached on disk. It can allocate only if it returns something."""
    compiled = numba.njit(_nrt=function.__annotations__["return"] is not None, **_OPTIONS)(function)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """Compiled, and called only from compiled code. It cannot allocate."""
    return cast(Function, numba.njit(**_INNER)(function))


def inline(function: Function) -> Function:
    """A routine that is copied into its callers."""
    return cast(Function, numba.njit(forceinline=True, **_INNER)(function))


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


@functools.cache
def _fingerprint(path: Path) -> str:
    digest = hashlib.blake2b(path.read_bytes(), digest_size=8)
    for module in _IMPORT.findall(path.read_text(encoding="utf-8")):
        place = _ROOT.joinpath(*module.split("."))
        digest.update(_fingerprint(place / "__init__.py" if place.is_dir() else place.with_suffix(".py")).encode())
    return digest.hexdigest()
