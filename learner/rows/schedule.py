"""The times at which rows can come, as the log shows: not on weekends, say, or on the last working day of a month."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.calendar import DAY, LAST_SECOND, WEEK, YEAR, Dates, dates_of, holiday_on, public_holidays
from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Step
from livegraft.intake.limits import MAX_FORECAST_STEPS
from livegraft.learner.rows.ledger import Ledger

Whole = NDArray[np.int64]

_MONTH = YEAR / 12
# A schedule is read from this many of the newest steps, or this many of each stream.
_STEPS, _STEPS_A_STREAM = 32_768, 512
# It is read again when the rows have grown by a sixteenth, or by this many.
_STALE_ROWS = 1024
# A time of the week is closed if it has less than this share of the usual rows, and chance would so seldom explain it.
_STRAY, _BY_CHANCE = 0.1, 0.01
# A rule for the day of the month has to fit this share of the last so many dates.
_RULE_FITS, _RULE_DATES = 0.8, 36


@dataclass(frozen=True)
class Schedule:
    """Every step can have a row. With a step of 0, rows have no regular times."""

    step: float

    @property
    def is_even(self) -> bool:
        return True

    def later(self, times: Numbers, counts: Whole) -> Numbers:
        """The time that is so many rows after each of these."""
        return np.asarray(times + counts * self.step if self.step else np.where(counts, np.nan, times))

    def distances(self, times: Numbers, slots: Numbers) -> Numbers:
        """How many of so many steps up to each time can have rows. The last always counts."""
        return slots


@dataclass(frozen=True)
class OpeningHours(Schedule):
    """Times are numbered as *places*, a step apart, and those that the week's pattern leaves open by their *rank*."""

    origin: float
    # The open places of the first period, and its length in places.
    opens: Whole
    period: int
    # The ranks that holidays close, in order.
    holidays: Whole

    @property
    def is_even(self) -> bool:
        return False

    def later(self, times: Numbers, counts: Whole) -> Numbers:
        places = self._places(times)
        wanted = self._open_before(places + 1) + counts - 1
        ranks = wanted + np.searchsorted(self.holidays - np.arange(len(self.holidays)), wanted, "right")
        reached = ranks // len(self.opens) * self.period + self.opens[ranks % len(self.opens)]
        return np.where(counts, times + (reached - places) * self.step, times)

    def distances(self, times: Numbers, slots: Numbers) -> Numbers:
        places, is_apart = self._places(times), (slots > 1) & (np.abs(slots + times) < LAST_SECOND)
        between = self._open_before(places) - self._open_before(places + 1 - np.where(is_apart, slots, 1).astype(int))
        return np.where(is_apart, between + 1, slots)

    def _places(self, times: Numbers) -> Whole:
        return np.rint(np.where(np.abs(times) < LAST_SECOND, times - self.origin, 0) / self.step).astype(np.int64)

    def _open_before(self, places: Whole) -> Whole:
        ranks = _ranks(places, self.opens, self.period)
        return np.asarray(ranks - np.searchsorted(self.holidays, ranks))


class MonthDay(NamedTuple):
    """A day of the month, or the last if the month is shorter; then moved to the nearest of some weekdays."""

    day: int
    weekdays: str = "1111111"
    roll: str = "forward"
    holidays: tuple[np.datetime64, ...] = ()

    def dates(self, months: Dates) -> Dates:
        unmoved = np.minimum(months.astype("M8[D]") + self.day - 1, (months + 1).astype("M8[D]") - 1)
        return np.busday_offset(unmoved, 0, self.roll, self.weekdays, self.holidays)  # type: ignore[call-overload, no-any-return]


@dataclass(frozen=True)
class Monthly(Schedule):
    months: int
    # None if the streams share no rule. Then each keeps its own day, and a month's last day stays its last.
    rule: MonthDay | None

    @property
    def is_even(self) -> bool:
        return False

    def later(self, times: Numbers, counts: Whole) -> Numbers:
        dates = dates_of(times)
        months = dates.astype("M8[M]")
        ahead, ends = months + counts * self.months, MonthDay(31)
        if self.rule:
            later = self.rule.dates(ahead)
        else:
            same = np.minimum(ahead + (dates - months), ends.dates(ahead))
            later = np.where(dates == ends.dates(months), ends.dates(ahead), same)
        return np.where(counts, times + (later - dates) / np.timedelta64(1, "s"), times)


class Schedules:
    """Keeps the newest schedule. What it gives depends on the log alone, and any thread may ask between writes."""

    def __init__(self, country: str | None) -> None:
        self._country = country
        self._newest: tuple[object, Schedule] = None, Schedule(0.0)

    def of(self, steps: Ledger, streams: int, step: float, has_calendar: bool) -> Schedule:
        end = steps.end - steps.end % min(1 << max(steps.end.bit_length() - 5, 0), _STALE_ROWS)
        start = max(end - max(_STEPS, _STEPS_A_STREAM * streams), steps.first)
        key, (known, schedule) = (start, end, step, has_calendar), self._newest
        if key != known:
            times = np.concatenate([[np.nan], *(part[:, Step.TIME] for part in steps.cursor(start).parts(end))])
            times = np.unique(times[(times != np.roll(times, 1)) & np.isfinite(times)])
            self._newest = key, (schedule := schedule_of(times, step, has_calendar, self._country))
        return schedule


def schedule_of(times: Numbers, step: float, has_calendar: bool, country: str | None) -> Schedule:
    """From the distinct times of the rows, in order, and the model's time step."""
    gaps = np.diff(times)
    if not step and len(gaps) and np.ptp(gaps) <= 0.15 * gaps.min():
        # The scales have no step yet while a model is young, or its label has never changed.
        step = float(np.median(gaps))
    times, months = times[np.abs(times) < LAST_SECOND], round(step / _MONTH)
    if not (step and has_calendar and len(times)):
        return Schedule(step)
    if months and abs(step - months * _MONTH) < 3 * DAY:
        rule = _month_day(np.unique(dates_of(times))[-_RULE_DATES:], country)
        is_fixed = rule is None and len(gaps) and gaps.min() == gaps.max() > step / 2
        return Schedule(float(gaps[0])) if is_fixed else Monthly(step, months, rule)
    return _opening_hours(times, step, country) or Schedule(step)


def _month_day(dates: Dates, country: str | None) -> MonthDay | None:
    """The rule that fits most dates; of equals, the simplest."""
    months = dates.astype("M8[M]")
    days = list(dict.fromkeys([31, *((dates - months).astype(int) + 1).tolist()]))
    rules = [MonthDay(day) for day in days]
    if len(dates) > 3:
        closures = dict.fromkeys([(), tuple(_holidays_around(dates[-1], country))])
        rolls = "modifiedpreceding", "modifiedfollowing"
        rules += [MonthDay(day, "1111100", roll, closed) for closed in closures for day in days for roll in rolls]
        # Such as the first Monday, or the last Friday.
        weekday = "".join(str(int(day == dates[-1].item().weekday())) for day in range(7))
        rules += [*(MonthDay(day, weekday) for day in (1, 8, 15, 22)), MonthDay(31, weekday, "backward")]
    fits = [np.mean(rule.dates(months) == dates) for rule in rules]
    return rules[int(np.argmax(fits))] if max(fits) >= _RULE_FITS else None


def _opening_hours(times: Numbers, step: float, country: str | None) -> OpeningHours | None:
    """None if every step can have rows. Closed days take two weeks to show, and until then closed hours may."""
    period = (WEEK if times[-1] - times[0] > WEEK else DAY) / step
    if DAY % step or not 1 < period <= WEEK / 60:
        return None
    origin = float(times[-1] % step)
    places = np.unique(np.rint((times - origin) / step).astype(np.int64))
    # A stray time must not make everything between seem closed.
    places = places[np.flatnonzero(np.diff(places, prepend=-np.inf) > 8 * period)[-1] :]
    opens = _open_places(places, int(period))
    if len(opens) == period and step < DAY and period > DAY / step:
        opens = _open_places(places, int(period := DAY / step))
    closed = _closed_holidays(times, np.unique((opens * step + origin) // DAY), period * step, country)
    closed = closed[np.abs(closed * DAY - times[-1]) < YEAR + 8 * MAX_FORECAST_STEPS * step]
    if len(opens) == period and not len(closed):
        return None
    shut = (closed[:, None] * int(DAY / step) + np.arange(int(DAY / step))).ravel()
    ranks = _ranks(shut[np.isin(shut % int(period), opens)], opens, int(period))
    return OpeningHours(step, origin, opens, int(period), ranks)


def _open_places(places: Whole, period: int) -> Whole:
    rows, each = np.bincount(places % period, minlength=period), np.arange(period)
    chances = (places[-1] - each) // period - (places[0] - 1 - each) // period
    is_used = rows > _STRAY * np.median(rows[rows > 0])
    left_out = 1 - rows[is_used].sum() / (chances[is_used].sum() + 1)
    return np.flatnonzero(is_used | (chances < 2) | (left_out**chances > _BY_CHANCE))


def _closed_holidays(times: Numbers, open_days: Numbers, period: float, country: str | None) -> Whole:
    """As days since 1970. A holiday that has not come yet is taken to be like most of those that have."""
    days = _holidays_around(dates_of(times)[-1], country).astype(np.int64)
    if country is None or not len(days):
        return days
    codes = np.array([holiday_on(day, country) for day in days.tolist()])
    has_passed = (times[0] < days * DAY) & (days * DAY < times[-1]) & np.isin(days % (period / DAY), open_days)
    was_closed = has_passed & ~np.isin(days, times // DAY)
    is_usually_closed = was_closed.sum() > has_passed.sum() / 2 if has_passed.any() else len(open_days) < period / DAY
    same = codes[:, None] == codes
    passed, closed = same @ has_passed.astype(int), same @ was_closed.astype(int)
    return np.asarray(days[2 * closed + (1 if is_usually_closed else -2) > passed])


def _holidays_around(date: np.datetime64, country: str | None) -> Dates:
    return _holidays(country, int(date.astype("M8[Y]").astype(int)) + 1970)


@functools.lru_cache(maxsize=64)
def _holidays(country: str | None, year: int) -> Dates:
    """Of a few years back, and as far ahead as a daily forecast can reach."""
    years = range(year - 5, year + 9) if country and 1900 < year < 2100 else ()
    return np.array(sorted({date for each in years for date in public_holidays(country, each)}), "M8[D]")


def _ranks(places: Whole, opens: Whole, period: int) -> Whole:
    return np.asarray(places // period * len(opens) + np.searchsorted(opens, places % period))
