"""Checks on stored state, which may come from an imported file and is about to reach compiled code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is out of range")


def array_of(value: Any, dtype: type, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """None in the shape allows any length."""
    fits = isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == len(shape)
    require(fits and all(size in (None, own) for size, own in zip(shape, value.shape, strict=True)), "an array")
    array: NDArray[Any] = np.require(value, requirements=["C", "W"])
    return array


def fill(array: NDArray[Any], value: Any) -> None:
    """Copies stored rows into the start of an array."""
    rows = array_of(value, array.dtype.type, (None, *array.shape[1:]))
    require(len(rows) <= len(array) and not np.isinf(rows).any(), "an array")
    array[: len(rows)] = rows


def whole_numbers(values: NDArray[Any], end: float) -> None:
    require(((values >= 0) & (values < end) & (values % 1 == 0)).all(), "an index")
