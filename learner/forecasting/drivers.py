"""What may move a stream's level: its seasons, special days, its fleet's calendar, and inputs known in advance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from livegraft.builder import calendar
from livegraft.builder.calendar import DAY, HOUR, WEEK, YEAR
from livegraft.builder.compiled import Indexes, Numbers
from livegraft.builder.entries import Step
from livegraft.builder.seasons import calendar_periods, echoes
from livegraft.learner.forecasting.candidates import Table
from livegraft.learner.forecasting.effects import effects_of
from livegraft.learner.forecasting.panel import CONTEXT, Panel

# A season has to come round one and a half times in the rows that a forecast reads.
_LONGEST_SEASON = CONTEXT * 2 // 3
# An input is set against the level of this many rows: few enough to follow a trend, enough to average the noise.
_INPUT_WINDOW = 13
_MAX_TRIED, _MAX_KEPT, _MAX_CATEGORIES, _STREAMS_TRIED = 64, 16, 256, 12
# A driver stays if its effect has this share of the variance of what is left, which is where it repays its time.
_MATERIAL = 0.01
_FEWEST_IN_FLEET = 4


class Moments(NamedTuple):
    """Rows, as far as drivers read them."""

    times: Numbers
    slots: Numbers
    values: Numbers

    @classmethod
    def of(cls, panel: Panel) -> "Moments":
        return cls(panel.times, panel.slots, panel.values)

    def joined(self, steps: Numbers) -> "Moments":
        later = steps[:, Step.TIME], steps[:, Step.SLOT], steps[:, Step.VALUES :]
        return Moments(*map(np.concatenate, zip(self, later, strict=True)))


class Driver(NamedTuple):
    read: Callable[[Moments], Numbers]
    # Over how many rows the level is averaged. For a season, that is its length.
    window: int
    is_key: bool = True


@dataclass(frozen=True)
class Drivers:
    # The shortest first, and no more than two.
    seasons: tuple[Driver, ...] = ()
    others: tuple[Driver, ...] = ()
    # The fleet's calendar, which is fitted first: the stream's own then only has to correct it.
    shared: tuple[Driver, ...] = ()
    # The same calendar, for streams that are too short to show a season.
    lent: tuple[Driver, ...] = ()

    def __len__(self) -> int:
        return len(self.seasons) + len(self.others) + len(self.shared)

    def table(self, labels: Numbers, rows: Moments) -> Table:
        listed = [*self.seasons, *self.others, *self.shared]
        places = sorted(range(len(listed)), key=lambda place: not listed[place].is_key)
        read = [listed[place].read(rows) for place in places]
        count, width = sum(driver.is_key for driver in listed), len(rows.times)
        keys = np.array([np.unique(key, return_inverse=True)[1] for key in read[:count]], np.int32)
        inputs = np.array(read[count:], np.float64).reshape(len(read) - count, width)
        windows = np.array([listed[place].window for place in places], np.int32)
        order: Indexes = np.roll(np.argsort(places), len(self.shared)).astype(np.int32)
        fleet = self.lent[0].read(rows) if self.lent and self.seasons else np.empty(0)
        return Table(
            np.ascontiguousarray(labels), keys.reshape(count, width), inputs, windows, order, len(self.seasons), fleet
        )

    def effects(self, labels: Numbers, rows: Moments, is_multiple: bool) -> Numbers:
        """[driver, row] for one stream, in the order of fitting."""
        table = self.table(labels, rows)
        sizes = table.windows, table.order, int(table.keys.max(initial=0)) + 1
        return effects_of(table.labels, table.keys, table.inputs, *sizes, is_multiple)[table.order]


def find_drivers(panel: Panel, step: float, country: str | None, inputs: dict[int, bool]) -> Drivers:
    """`step` is in seconds, or 0 without regular dates. `inputs` says of each usable column if it is a category."""
    if not len(panel):
        return Drivers()
    sample = Moments.of(panel[np.concatenate(panel.longest(_STREAMS_TRIED))])
    seasons = _calendar_seasons(sample, step)
    special = _special_days(seasons, step, country) if step else []
    seasons = sorted([*seasons, *_own_seasons(panel, seasons)], key=lambda season: season.window)
    drivers = Drivers(tuple(seasons[:2]), (*seasons[2:], *special))
    lent = _fleet_calendar(panel, drivers) if step else ()
    drivers = replace(drivers, others=(*drivers.others, *_inputs(panel, inputs)))
    return replace(_material(drivers, panel), shared=lent if step <= WEEK else (), lent=lent)


def _of_times(function: Callable[[Numbers], Numbers]) -> Callable[[Moments], Numbers]:
    def read(rows: Moments) -> Numbers:
        times, places = np.unique(rows.times, return_inverse=True)
        return function(times)[places]

    return read


def _phase(period: float, step: float, times: Numbers) -> Numbers:
    if period < YEAR:
        return np.asarray(np.rint(times % period / step) % round(period / step))
    if step > 3 * WEEK:
        return calendar.month(times)
    return np.asarray(np.minimum(calendar.day_of_year(times) // (step / DAY), round(period / step) - 1))


def _calendar_seasons(sample: Moments, step: float) -> list[Driver]:
    """A season's length is the number of its steps that have rows, so a week of business days has five."""
    span = np.fmax.reduce(sample.times) - np.fmin.reduce(sample.times)
    periods = [period for period in calendar_periods(step, _LONGEST_SEASON) if period < span]
    periods = [period for period in periods if period < YEAR or step > 2 * DAY]
    reads = [_of_times(partial(_phase, period, step)) for period in periods]
    return [Driver(read, window) for read in reads if (window := len(np.unique(read(sample)))) > 1]


def _special_days(seasons: list[Driver], step: float, country: str | None) -> list[Driver]:
    def nth_weekday(times: Numbers) -> Numbers:
        """Such as the fourth Thursday of November."""
        return (calendar.month(times) * 7 + calendar.weekday(times)) * 5 + (calendar.day_of_month(times) - 1) // 7

    def holiday(times: Numbers) -> Numbers:
        return calendar.holiday_code(times, country)

    if not seasons or not HOUR / 4 <= step <= WEEK:
        return []
    if step > 2 * DAY:
        # Neighbouring weeks share what a single week of the year would only learn slowly.
        return [Driver(_of_times(calendar.month), seasons[-1].window)]
    week = seasons[-1].window
    keys = [calendar.day_of_month, lambda times: np.minimum(calendar.days_to_month_end(times), 3)]
    keys += [calendar.day_of_year, nth_weekday, *[holiday] * bool(country)]
    days = [Driver(_of_times(key), 4 * week) for key in keys]
    any_holiday = [Driver(_of_times(lambda times: np.sign(holiday(times))), 4 * week, is_key=False)] * bool(country)
    return [*any_holiday, *days, Driver(_of_times(lambda times: calendar.day_of_year(times) // 7), 52 * week)]


def _own_seasons(panel: Panel, known: Sequence[Driver]) -> list[Driver]:
    """Those that show in the labels, and are out of step with the calendar's."""
    longest = panel.longest(_STREAMS_TRIED)
    reach = min(len(longest[0]) // 2 + 1, _LONGEST_SEASON)
    for transform in (np.diff, _without_slope):
        parts = [transform(panel.labels[rows]) for rows in longest if len(rows) > 4]
        values = np.concatenate([part / np.abs(part).mean() for part in parts if part.any()] or [np.zeros(1)])
        lags = echoes(values, reach)
        # An echo next to a multiple of a known season is that season's.
        if lags and not any((lags[0] + 1) % each.window <= 2 or each.window % lags[0] == 0 for each in known):
            return [Driver(partial(_cycle, lag), lag) for lag in lags[: 1 if known else 2]]
    return []


def _without_slope(values: Numbers) -> Numbers:
    places = np.arange(len(values)) - (len(values) - 1) / 2
    return np.asarray(values - values.mean() - places * (places @ values) / (places @ places))


def _cycle(length: int, rows: Moments) -> Numbers:
    return rows.slots % length


def _inputs(panel: Panel, inputs: dict[int, bool]) -> list[Driver]:
    """Those whose changes go most with the label's come first."""
    rows = np.concatenate(panel.longest(4 * _STREAMS_TRIED))
    changes, found = np.sign(np.diff(panel.labels[rows])), []
    for column, is_category in inputs.items():
        values = panel.values[rows, column]
        known = np.unique(values[~np.isnan(values)])
        # A blank is a category too.
        if is_category and 1 < len(np.unique(values)) <= _MAX_CATEGORIES:
            found.append((np.inf, Driver(partial(_column, column), _INPUT_WINDOW)))
        elif not is_category and len(known) > 1:
            # Without the extremes, one of which may be wild.
            low, high = known[[1, -2] if len(known) > 8 else [0, -1]]
            agreement = abs(np.nansum(changes * np.sign(np.diff(values))))
            found.append((agreement, Driver(partial(_scaled, column, low, high), _INPUT_WINDOW, is_key=False)))
    return [driver for _, driver in sorted(found, key=lambda each: -each[0])[:_MAX_TRIED]]


def _column(column: int, rows: Moments) -> Numbers:
    return rows.values[:, column]


def _scaled(column: int, low: float, high: float, rows: Moments) -> Numbers:
    """From 0 to 1 over the values that were seen. A line is not trusted for more than that range beyond them."""
    with np.errstate(over="ignore"):
        return np.asarray(np.clip((rows.values[:, column] - low) / (high - low), -1, 2))


def _material(drivers: Drivers, panel: Panel) -> Drivers:
    """With only the other drivers that move some stream's labels."""
    if not drivers.others:
        return drivers
    shares = []
    for rows in panel.longest(_STREAMS_TRIED):
        labels = panel.labels[rows] - panel.labels[rows].mean()
        labels /= np.abs(labels).mean() + 1e-300
        effects = drivers.effects(labels, Moments.of(panel[rows]), is_multiple=False)
        left = np.diff(labels - effects.sum(axis=0), prepend=labels[0]).var() / 2
        shares.append(effects[len(drivers.seasons) :].var(axis=1) / (left + 1e-12))
    worth = np.mean(shares, axis=0)
    kept = np.sort(np.argsort(-worth, kind="stable")[: min((worth > _MATERIAL).sum(), _MAX_KEPT)])
    return replace(drivers, others=tuple(drivers.others[place] for place in kept))


def _fleet_calendar(panel: Panel, drivers: Drivers) -> tuple[Driver, ...]:
    """A holiday that is lost in one small stream's noise stands out in the sum of all."""
    times, places = np.unique(panel.times, return_inverse=True)
    if not drivers.seasons or len(panel) < _FEWEST_IN_FLEET * len(times) or panel.labels.min() < 0:
        return ()
    # A stream counts by the root of its size, between all alike and a plain sum.
    sizes = np.sqrt(np.bincount(panel.owners, panel.labels) / np.bincount(panel.owners))[panel.owners] + 1e-150
    labels = (np.bincount(places, panel.labels / sizes) / np.bincount(places, sizes))[-CONTEXT:]
    times = times[-CONTEXT:]
    dated = Drivers(tuple(each for each in drivers.seasons if not isinstance(each.read, partial)), drivers.others)

    def multiples(asked: Numbers) -> Numbers:
        moments = np.concatenate([times, asked])
        effects = dated.effects(labels, Moments(moments, moments, moments), is_multiple=True)
        own = np.minimum(times.searchsorted(asked), len(times) - 1)
        return np.asarray(
            (1 + effects).prod(axis=0)[np.where(times[own] == asked, own, np.arange(len(times), len(moments)))]
        )

    return (Driver(_of_times(multiples), drivers.seasons[0].window, is_key=False),)
