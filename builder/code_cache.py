"""Keeps machine code on disk between starts."""

import fcntl
import functools
import gc
import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import llvmlite.binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

logger = logging.getLogger(__name__)

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from livegraft\.((?:builder|evolver|intake|learner)[\w.]*) import", re.MULTILINE)


class CachedFunction(CPUDispatcher):  # type: ignore[misc]
    """Of the processes that need it at once, one compiles it and the others wait to load it."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(function, **options)
        self._cache = _Cache(function)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, _locked(Path(self._cache.cache_path) / f"{self.__name__}.lock"), _uncollected():
            return super().compile(signature)


class SharedFunction(CachedFunction):
    """Its callers get no copy of it. They call it by its symbol, so it is loaded before any of them is."""

    def compile(self, signature: Any) -> Any:
        entry = super().compile(signature)
        library = self.overloads[tuple(signature)].library
        library._shared_module = llvm.parse_assembly("")
        library._reload_init.add(functools.partial(_load, f"{self.__module__}:{self.__name__}", signature))
        return entry


def _load(name: str, signature: Any) -> None:
    resolve_name(name).compile(signature)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with ExitStack() as held:
        # Where the cache cannot be written, nobody's work is worth waiting for.
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(path.open("w")), fcntl.LOCK_EX)
        yield


@contextmanager
def _uncollected() -> Iterator[None]:
    """The compiler keeps most of what it makes, so collections would only walk the same objects again and again."""
    with ExitStack() as afterwards:
        if gc.isenabled():
            gc.disable()
            afterwards.callback(gc.enable)
        yield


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
            compiled = self._load_overload(signature, context)
        if compiled is None:
            logger.info("Compiling %s.%s for this machine", self._py_func.__module__, self._py_func.__name__)
        return compiled


@functools.cache
def _fingerprint(path: Path) -> str:
    # Cached types name their module, so a file that has moved is another file.
    digest = hashlib.blake2b(f"{path.parent.name}/{path.name}".encode() + path.read_bytes(), digest_size=8)
    for module in _IMPORT.findall(path.read_text(encoding="utf-8")):
        place = _ROOT.joinpath(*module.split("."))
        digest.update(_fingerprint(place / "__init__.py" if place.is_dir() else place.with_suffix(".py")).encode())
    return digest.hexdigest()
