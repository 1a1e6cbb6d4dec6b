"""The calendar as people have it. Times are arrays of seconds since 1970 on the local wall clock; NaN stays NaN."""

import functools
import warnings
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.columns import category_code
from livegraft.builder.compiled import Numbers

if TYPE_CHECKING:
    from holidays import HolidayBase

HOUR, DAY, WEEK, YEAR = 3600.0, 86400.0, 604800.0, 31556952.0
# About the year 9892. Later times have no date.
LAST_SECOND = 2.5e11
# For steps up to each length, how many of them people usually plan ahead.
_HORIZONS = (6 * HOUR, 48), (3 * DAY, 28), (3 * WEEK, 13), (YEAR / 6, 18), (YEAR / 2, 8), (np.inf, 6)
_UNDATED_HORIZON = 24
_HOLIDAY_YEARS = 1900, 2100
_FIRST_OF_MARCH = 59

Dates = NDArray[np.datetime64]


def default_horizon(step: float) -> int:
    """`step` is the seconds between a stream's rows, or 0 if they have no regular dates."""
    return next(steps for longest, steps in _HORIZONS if step <= longest) if step else _UNDATED_HORIZON


def dates_of(times: Numbers) -> Dates:
    return np.where(np.abs(times) < LAST_SECOND, np.floor(times / DAY), np.nan).astype("M8[D]")


def weekday(times: Numbers) -> Numbers:
    """0 for Monday."""
    return (_days(dates_of(times) - np.datetime64("1969-12-29"))) % 7


def month(times: Numbers) -> Numbers:
    """0 for January."""
    dates = dates_of(times)
    return np.asarray((dates.astype("M8[M]") - dates.astype("M8[Y]")) / np.timedelta64(1, "M"))


def day_of_month(times: Numbers) -> Numbers:
    """1 for the first."""
    dates = dates_of(times)
    return _days(dates - dates.astype("M8[M]")) + 1


def days_to_month_end(times: Numbers) -> Numbers:
    """0 for the last day."""
    dates = dates_of(times)
    return _days(dates.astype("M8[M]") + 1 - dates) - 1


def day_of_year(times: Numbers) -> Numbers:
    """0 to 365, as in a leap year, so that a date has the same number every year."""
    dates = dates_of(times)
    years = dates.astype("M8[Y]")
    day, length = _days(dates - years), _days(years + 1 - years.astype("M8[D]"))
    return np.where((day >= _FIRST_OF_MARCH) & (length == 365), day + 1, day)


def holiday_code(times: Numbers, country: str | None) -> Numbers:
    """0 on other days, and without a country. A holiday has the same code every year, on whichever date it falls."""
    if country is None:
        return np.zeros(len(times))
    days, places = np.unique(np.floor(times / DAY), return_inverse=True)
    return np.array([holiday_on(day, country) for day in days.tolist()])[places]


@functools.lru_cache(maxsize=1 << 14)
def holiday_on(day: float, country: str) -> float:
    """The code of one day, counted from 1970."""
    if not abs(day) < LAST_SECOND / DAY:
        return 0.0
    date = np.datetime64(int(day), "D")
    year = int(date.astype("M8[Y]").astype(int)) + 1970
    if not _HOLIDAY_YEARS[0] <= year <= _HOLIDAY_YEARS[1]:
        return 0.0
    name = public_holidays(country, year).get(date.item())
    return max(category_code(name), 1.0) if name else 0.0


@functools.lru_cache(maxsize=256)
def public_holidays(country: str, year: int) -> "HolidayBase":
    """Of a country such as `US`, or a part of one such as `DE-BY`. Raises NotImplementedError for an unknown one."""
    import holidays  # It takes a tenth of a second, and few models need it.

    nation, _, region = country.partition("-")
    # The names give the codes, so they must not follow the machine's language.
    language = holidays.country_holidays(nation).default_language
    with warnings.catch_warnings(action="ignore"):  # Some calendars warn of years that they do not cover.
        return holidays.country_holidays(nation, region or None, year, expand=False, language=language)


def _days(spans: NDArray[np.timedelta64]) -> Numbers:
    return np.asarray(spans / np.timedelta64(1, "D"))
