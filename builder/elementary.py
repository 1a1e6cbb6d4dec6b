"""Exponentials, logarithms and cosines to within the rounding of a signal.

They are polynomials, so a loop over rows is vectorised. The library would be called once for each row.
"""

import math

import numpy as np

from livegraft.builder.compiled import inline

_ONE, _LN_2, _LOG2_E = np.float32(1), np.float32(math.log(2)), np.float32(1 / math.log(2))
# The largest power of two that `exponential` gives, and the least size that `logarithm` takes.
_MAX_POWER, TINY = np.float32(100), np.float32(1e-12)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_ROOT_OF_HALF = int(np.float32(0.5**0.5).view(np.int32))

_EXP_TERMS = tuple(np.float32(math.log(2) ** power / math.factorial(power)) for power in reversed(range(7)))
_ATANH_TERMS = tuple(np.float32(2 / power) for power in (9, 7, 5, 3, 1))
_SINE_TERMS = tuple((-1) ** power / math.factorial(2 * power + 1) for power in reversed(range(7)))


@inline
def exponential(value: np.float32) -> np.float32:
    power = max(-_MAX_POWER, min(_MAX_POWER, value * _LOG2_E))
    whole, series = np.rint(power), np.float32(0)
    for term in _EXP_TERMS:
        series = series * (power - whole) + term
    return np.float32(series * np.int32((np.int32(whole) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float32))


@inline
def logarithm(value: np.float32) -> np.float32:
    """Of the value's size."""
    bits = np.float32(max(TINY, abs(value))).view(np.int32)
    power = np.int32((bits - _ROOT_OF_HALF) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (power << _MANTISSA_BITS)).view(np.float32)
    ratio, series = (mantissa - _ONE) / (mantissa + _ONE), np.float32(0)
    for term in _ATANH_TERMS:
        series = series * ratio * ratio + term
    return np.float32(series * ratio + np.float32(power) * _LN_2)


@inline
def cosine_of_turns(turns: float) -> float:
    angle = 2 * math.pi * (0.25 - abs(turns - np.rint(turns)))
    series = 0.0
    for term in _SINE_TERMS:
        series = series * angle * angle + term
    return float(series * angle)
