"""The one season finder: which periods the calendar offers a time step, and which ones show in the values."""

import math

import numpy as np

from livegraft.builder.calendar import DAY, WEEK, YEAR
from livegraft.builder.compiled import Numbers

_SHORTEST = 3
# An echo is real beyond this many standard errors of an autocorrelation.
_SURE = 4.5


def calendar_periods(step: float, longest: float = math.inf) -> list[float]:
    """Of a day, a week and a year, in seconds: those of more than three steps and fewer than `longest`."""
    return [period for period in (DAY, WEEK, YEAR) if step and _SHORTEST < period / step < longest]


def autocorrelation(values: Numbers) -> Numbers:
    """At each lag, from zero up."""
    spectrum = np.fft.rfft(values - values.mean(), 2 << len(values).bit_length())
    products = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)
    return np.asarray(products[: len(values)] / (products[0] + 1e-300))


def echoes(values: Numbers, longest: int) -> list[int]:
    """The lags below `longest` at which the values repeat: the shortest, and its best multiple if it has one."""
    strength = autocorrelation(values)[:longest]
    sure = _SURE / math.sqrt(len(values))
    # Short lags echo in any smooth series. A season comes after that echo has died away.
    has_faded = strength <= sure / 2
    faded_at = int(has_faded.argmax()) if has_faded.any() else longest
    # The longer that takes, the fewer independent values there are (Bartlett, 1946).
    sure *= math.sqrt(1 + 2 * np.square(strength[1:faded_at]).sum())
    strength[: max(faded_at, _SHORTEST)] = 0
    best = int(strength.argmax()) if len(strength) else 0
    # A season also echoes a second time, where a passing swing has faded.
    if not best or strength[best] <= sure or (2 * best < len(strength) and strength[2 * best] < strength[best] / 2):
        return []
    short = next(lag for lag in range(1, best + 1) if best % lag == 0 and strength[lag] >= 0.6 * strength[best])
    multiples = strength[2 * short :: short]
    return [short, short * (2 + int(multiples.argmax()))] if len(multiples) else [short]
