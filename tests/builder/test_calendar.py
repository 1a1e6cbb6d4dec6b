import calendar
from datetime import datetime, timedelta

import numpy as np
import pytest

from livegraft.builder import calendar as ours
from livegraft.builder.calendar import DAY, HOUR, WEEK, YEAR, default_horizon, holiday_code

EPOCH = datetime(1970, 1, 1)


def seconds(*dates):
    return np.array([(datetime.fromisoformat(date) - EPOCH).total_seconds() for date in dates])


def test_the_parts_of_a_date_are_the_standard_library_s():
    times = np.random.default_rng(0).uniform(-3e9, 5e9, 2000)
    moments = [EPOCH + timedelta(seconds=time) for time in times]
    assert ours.weekday(times).tolist() == [each.weekday() for each in moments]
    assert ours.day_of_month(times).tolist() == [each.day for each in moments]
    left = [calendar.monthrange(each.year, each.month)[1] - each.day for each in moments]
    assert ours.days_to_month_end(times).tolist() == left
    assert ours.day_of_year(times).tolist() == [each.replace(year=2000).timetuple().tm_yday - 1 for each in moments]


@pytest.mark.parametrize("part", [ours.weekday, ours.day_of_month, ours.days_to_month_end, ours.day_of_year])
def test_a_time_without_a_date_has_no_parts(part):
    assert np.isnan(part(np.array([np.nan, np.inf, 1e18]))).all()


def test_a_holiday_keeps_its_code_when_its_date_moves():
    days = seconds("2023-11-23", "2024-11-28 15:00", "2024-12-25", "2024-11-23", "1066-12-25")
    thanksgiving, again, christmas, *others = holiday_code(np.append(days, np.nan), "US")
    assert 0 < thanksgiving == again != christmas > 0
    assert others == [0, 0, 0]
    assert not holiday_code(days, None).any()


def test_a_region_has_holidays_of_its_own():
    epiphany = seconds("2025-01-06")
    assert holiday_code(epiphany, "DE-BY")[0] > holiday_code(epiphany, "DE")[0] == 0


def test_the_horizon_follows_the_time_step():
    steps = 60, HOUR, DAY, WEEK, YEAR / 12, YEAR / 4, YEAR
    assert [default_horizon(step) for step in steps] == [48, 48, 28, 13, 18, 8, 6]
