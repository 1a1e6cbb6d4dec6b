"""Reads the errors for what breeding would be slow to hit on: an input's echo, or the product of two signals."""

import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.spec import word
from livegraft.evolver.profile import Profile
from livegraft.evolver.residual import row_weights
from livegraft.evolver.trial import Trial

_MAX_SIGNALS, _MAX_LAG, _ROWS = 32, 256, 4096
# How many of each kind are proposed, of those that stand out by this many standard errors.
_BEST, _STANDS_OUT = 6, 4.0


def clues(live: Trial, profile: Profile, numbers: list[str], found: list[str]) -> list[str]:
    """`numbers` are the profile's, in the order in which they are to be tried; `found` are live subnets."""
    if not profile.family.takes_scalars:
        return []
    (weights,), pulls = row_weights(live)
    numbers = numbers[:_MAX_SIGNALS]
    earlier = [f"{number} lag[1]" for number in numbers if profile.is_ordered]
    signals = list(dict.fromkeys(numbers + profile.labels()[:2] + found + earlier))[: 2 * _MAX_SIGNALS]
    if not signals or not weights.any():
        return []
    # The newest rows that the search may see, a stream at a time.
    rows = np.argsort(live.replay.stream_indexes[: np.flatnonzero(weights)[-1] + 1], kind="stable")[-_ROWS:]
    values = np.concatenate([scalars[:1, rows] for scalars, _ in live.replay.outputs(signals)])
    values -= values.mean(axis=1, keepdims=True)
    errors = (weights * pulls)[rows]
    specs = [f"{signals[first]} {signals[second]} mul" for first, second in _products(values, errors)]
    if profile.is_ordered and numbers:
        specs += [f"{numbers[at]} {word('lag', lag)}" for at, lag in _echoes(values[: len(numbers)], errors) if lag]
    return specs


def _products(values: Signals, errors: Signals) -> list[tuple[int, int]]:
    squares = values * values
    spreads = np.sqrt((squares * errors**2) @ squares.T) + 1e-12
    return _peaks(np.triu((values * errors) @ values.T / spreads))


def _echoes(values: Signals, errors: Signals) -> list[tuple[int, int]]:
    """Both are differenced: a smooth input would otherwise echo about as well at each nearby lag."""
    values, errors = np.diff(values), np.diff(errors)
    size = 1 << (len(errors) + _MAX_LAG).bit_length()
    sums = np.fft.irfft(np.fft.rfft(errors, size) * np.fft.rfft(values, size).conj())
    spreads = np.sqrt(np.square(values).mean(axis=1) * np.square(errors).sum()) + 1e-12
    return _peaks(sums[:, : min(_MAX_LAG, len(errors) // 4) + 1] / spreads[:, None])


def _peaks(scores: np.ndarray) -> list[tuple[int, int]]:
    sizes = np.abs(scores).ravel()
    best = np.flatnonzero(sizes > _STANDS_OUT)
    return [divmod(int(at), scores.shape[1]) for at in best[np.argsort(-sizes[best], kind="stable")[:_BEST]]]
