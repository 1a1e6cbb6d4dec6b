"""Weights too many to print. A spec names them by their hash, and the subnet that it belongs to carries them."""

import hashlib
import re
from weakref import WeakValueDictionary

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.errors import SpecError

# Float32 counts exactly up to here, so weights can hold places among themselves.
MAX_WEIGHTS = 1 << 24
_NAME = re.compile(r'"(#[0-9a-f]{24})"\]')
_STORED = np.dtype("<f4")

_alive: WeakValueDictionary[str, "Weights"] = WeakValueDictionary()


class Weights:
    """While one of these exists, any spec of this process can name it."""

    data: bytes
    name: str

    def __new__(cls, data: bytes) -> "Weights":
        """Equal data gives the same object, so that whoever holds one keeps the name known."""
        new = super().__new__(cls)
        new.data, new.name = data, "#" + hashlib.sha256(data).hexdigest()[:24]
        return _alive.setdefault(new.name, new)

    def __reduce__(self) -> tuple[type["Weights"], tuple[bytes]]:
        return Weights, (self.data,)

    @classmethod
    def of(cls, numbers: Signals) -> "Weights":
        return cls(numbers.astype(_STORED).tobytes())


def numbers_named(name: str) -> Signals:
    if (weights := _alive.get(name)) is None:
        raise SpecError("no weights are stored under that name; they move between servers in an export")
    if len(weights.data) > MAX_WEIGHTS * _STORED.itemsize:
        raise SpecError(f"there may be at most {MAX_WEIGHTS:,} stored weights")
    return np.frombuffer(weights.data, _STORED)


def weights_in(spec: str) -> list[Weights]:
    """Those that it names, and that exist."""
    names = dict.fromkeys(_NAME.findall(spec)) if '"#' in spec else ()
    return [weights for name in names if (weights := _alive.get(name))]
