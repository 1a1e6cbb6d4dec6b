"""Streams' recent labels laid out on their time grids, and the seasons that they have."""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers, inline, kernel
from livegraft.builder.sources import DAY, WEEK, YEAR
from livegraft.evolver.window import Rows

# Fewer than this many labels that lie `_WILD` ranges outside all the others count as missing.
_EXTREMES, _WILD = 3, 8.0
_SHORTEST_SEASON, _LONGEST_SEASON = 4, 1500


class Series(NamedTuple):
    # [stream, slot]; NaN before a stream's first label. A gap is filled from earlier slots.
    values: Numbers
    # For each stream: its first slot with a value, and how far apart its values lie.
    firsts: Rows
    ranges: Numbers


@inline
def _rank(largest: Numbers, value: float) -> None:
    for place in range(len(largest)):
        if value > largest[place]:
            largest[place], value = value, largest[place]


@kernel
def unroll(history: Numbers, stream_indexes: Rows, ends: Numbers, length: int, season: int) -> Series:
    """The `length` slots of each stream index's history that end with its slot in `ends`."""
    values, firsts = np.empty((len(stream_indexes), length)), np.full(len(stream_indexes), length)
    ranges, extremes = np.zeros(len(stream_indexes)), np.empty((2, _EXTREMES))
    for stream in range(len(stream_indexes)):
        row, cells, start = values[stream], history[stream_indexes[stream]], int(ends[stream]) - length + 1
        extremes.fill(-math.inf)
        for t in range(length):
            cell = cells[(start + t) & (len(cells) - 1)]
            row[t] = value = cell[1] if cell[0] == start + t and abs(cell[1]) < 1e150 else math.nan
            if value > extremes[0, -1] or -value > extremes[1, -1]:
                _rank(extremes[0], value)
                _rank(extremes[1], -value)
        high, low = extremes[0, -1], -extremes[1, -1]
        room = _WILD * (high - low) if high > low else math.inf
        first, lowest, highest = length, math.inf, -math.inf
        for t in range(length):
            if not (math.isnan(row[t]) or row[t] > high + room or row[t] < low - room):
                first, lowest, highest = min(first, t), min(lowest, row[t]), max(highest, row[t])
            else:
                row[t] = math.nan if t < first else row[t - season if 0 < season <= t - first else t - 1]
        firsts[stream], ranges[stream] = first, max(highest - lowest, 0.0)
    return Series(values, firsts, ranges)


def seasons_of(series: Series, step: float) -> tuple[int, int]:
    """A short and a long one, in slots; 0 is none. `step` is in seconds, or 0 without a calendar."""
    # A year of whole weeks keeps the weekday.
    periods = DAY, WEEK, 52 * WEEK if step < 2 * WEEK else YEAR
    seasons = [round(period / step) for period in periods if step and 3 < period / step <= _LONGEST_SEASON]
    short, long, *_ = (*(seasons or _echoes(series)), 0, 0)
    return short, long


def _echoes(series: Series) -> list[int]:
    """The lags at which the changes from slot to slot repeat best: the shortest, and a multiple of it."""
    rows = np.argsort(series.firsts, kind="stable")[:16]
    changes = np.sign(np.nan_to_num(np.diff(series.values[rows, series.firsts.min() :])))
    reach = min(changes.shape[1] // 4, _LONGEST_SEASON)
    if reach <= _SHORTEST_SEASON:
        return []
    power = np.abs(np.fft.rfft(changes - changes.mean(), 1 << (changes.shape[1] + reach).bit_length())) ** 2
    echoes = np.fft.irfft(power.sum(axis=0))[: reach + 1]
    strong = 5 * echoes[0] / math.sqrt(changes.size)
    # Short lags echo in any smooth series. A season comes after the echo has died away.
    echoes[: max(int((echoes <= strong / 2).argmax()), _SHORTEST_SEASON)] = 0
    best = int(echoes.argmax())
    # A season also echoes a second time, where a passing swing has faded.
    if echoes[best] <= strong or (2 * best <= reach and echoes[2 * best] < echoes[best] / 2):
        return []
    short = next(lag for lag in range(1, best + 1) if best % lag == 0 and echoes[lag] >= 0.6 * echoes[best])
    multiples = echoes[2 * short :: short]
    return [short, short * (2 + int(multiples.argmax()))] if len(multiples) else [short]
