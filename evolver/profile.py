"""What a window offers to build from: which columns vary, which are keys, and which lags are worth a try."""

import numpy as np

from livegraft.builder.columns import Column, category_code
from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Step
from livegraft.builder.families import Family
from livegraft.builder.seasons import autocorrelation, calendar_periods
from livegraft.builder.sources import DAY, WEEK, YEAR
from livegraft.builder.spec import word
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.trial import Trial

# The memory of drawers that forget nothing.
LIFELONG = 1_000_000
_MAX_KEY_VALUES = 32
_COMMON_VALUES = 12
_NEAR_LAGS = 8
_MAX_GRID_CELLS = 64


def drawers(*keys: str, memory: int = LIFELONG) -> str:
    return " ".join([*keys, word("drawers", len(keys), memory)])


def newest_label(delay: int, family: Family) -> str:
    """With labels on time, the slot before: where that is empty, the season fills it better than `last` does."""
    return "y[1]" if family.is_number and not delay else "last"


class Profile:
    """Its lists hold specs that leave one signal each."""

    def __init__(self, live: Trial, request: RoundRequest) -> None:
        window = live.replay.window
        self.scales, self.delay = window.scales, request.delay
        self.is_ordered, self.family = window.scales.is_ordered, live.family
        self.newest = newest_label(request.delay, self.family)
        self.numbers: list[str] = []
        self.categories: list[str] = []
        # Categories, and numbers that have few values.
        self.keys: list[str] = []
        self.flags: list[str] = []
        sample = window.steps[:: len(window.steps) // 1024 + 1, Step.VALUES :]
        for column, values in zip(window.scales.columns, sample.T, strict=False):
            if column.name in window.scales.inputs:
                self._note(column, values)

        # The declared grid, if it is small and its cells are numbers.
        self.grid = [[word("x", name) for name in row] for row in request.grid]
        cells = {cell for row in self.grid for cell in row}
        self.grid *= len(cells) <= _MAX_GRID_CELLS and cells <= set(self.numbers)

        times = window.steps[:, Step.TIME]
        span = np.nanmax(times) - np.nanmin(times) if request.has_calendar and np.isfinite(times).any() else 0
        step = window.scales.step
        periods = [period for period in calendar_periods(step or 1) if period < span]
        self.calendar = [{DAY: "hour", WEEK: "weekday", YEAR: "month"}[period] for period in periods]
        self.waves = [word("wave", period, phase) for period in periods for phase in (0, 0.25)]
        self.dates = _date_keys(window.steps, step, span)
        self.has_streams = live.replay.stream_count > 2
        self.is_irregular = bool(span > 0 and not step)

        # In slots. `seasons` also has those that echo in the errors.
        self.calendar_seasons: list[int] = []
        self.seasons: list[int] = []
        self.lags: list[int] = []
        self.has_momentum = False
        if self.is_ordered:
            reach = min(window.history_depth - 2, len(window.steps) // (live.replay.stream_count - 1) // 2)
            self.calendar_seasons = [round(period / step) for period in periods if step and period / step < reach]
            self.seasons = self.calendar_seasons.copy()
            self._find_lags(live, reach)

    def labels(self) -> list[str]:
        return [self.newest] + [word("y", lag) for lag in self.lags] if self.is_ordered else []

    def _note(self, column: Column, values: Numbers) -> None:
        is_missing = np.isnan(values)
        distinct, counts = np.unique(values[~is_missing], return_counts=True)
        if is_missing.any() and len(distinct):
            self.flags.append(word("missing", column.name))
        if len(distinct) < 2:
            return
        if column.is_category or len(distinct) <= _MAX_KEY_VALUES:
            self.keys.append(word("key", column.name))
        common = distinct[np.argsort(-counts, kind="stable")[:_COMMON_VALUES]].tolist()
        if column.is_category:
            self.categories.append(word("key", column.name))
            names = {category_code(value): value for value in column.values}
            self.flags += [word("is", column.name, names[code]) for code in common if code in names]
        else:
            self.numbers.append(word("x", column.name))
            if 2 < len(distinct) <= _COMMON_VALUES:
                self.flags += [word("is", column.name, value) for value in common]

    def _find_lags(self, live: Trial, reach: int) -> None:
        replay = live.replay
        order = np.argsort(replay.stream_indexes[replay.labelled], kind="stable")
        truths = replay.truths[order]
        if not self.family.takes_scalars:
            chance = np.square(np.unique(truths, return_counts=True)[1] / len(truths)).sum()
            self.has_momentum = abs(np.mean(truths[1:] == truths[:-1]) - chance) > 2 / len(truths) ** 0.5
        else:
            self.has_momentum = abs(autocorrelation(truths)[1]) > 4 / len(truths) ** 0.5
            echoes = np.abs(autocorrelation(live.misses[order]))[:reach]
            strongest = np.argsort(-echoes[_NEAR_LAGS:], kind="stable")[:2] + _NEAR_LAGS
            self.seasons += [int(lag) for lag in strongest if echoes[lag] > 5 / len(truths) ** 0.5]
        lags = {*range(self.delay + 2, self.delay + _NEAR_LAGS + 1)}
        self.seasons = list(dict.fromkeys(self.seasons))
        for season in self.seasons:
            first = season * (self.delay // season + 1)
            lags |= {first - 1, first, first + 1, first + 2, first + season, first + season + 1}
        self.lags = sorted(lag for lag in lags if self.delay + 1 < lag <= reach)


def _date_keys(steps: Numbers, step: float, span: float) -> list[str]:
    """Those that have come round at least once, where the steps are short enough to tell days apart."""
    keys = ["day", "monthend"] * bool(span > YEAR / 6) + ["yearday"] * bool(span > YEAR)
    return keys + ["holiday"] * bool(steps[:, Step.HOLIDAY].any()) if step <= DAY else []
