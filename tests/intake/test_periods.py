from datetime import date, datetime, timedelta

import pytest

from livegraft.intake.batch import Schema
from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings
from livegraft.intake.times import format_times


def months(step, first=2019):
    return [date(year, month, 1) for year in range(first, first + 3) for month in range(1, 13, step)]


def quarter(day):
    return day.month // 3 + 1


WEEKS = [date(2020, 11, 2) + timedelta(weeks=n) for n in range(70)]
SPELLINGS = {
    "202412": (months(1), lambda day: int(f"{day:%Y%m}")),
    "Jan-17": (months(1), lambda day: f"{day:%b-%y}"),
    "Jan-68": (months(1, 1967), lambda day: f"{day:%b-%y}"),
    "2024 JAN": (months(1), lambda day: f"{day:%Y %b}".upper()),
    "May 2024": (months(1)[4:], lambda day: f"{day:%B %Y}"),
    "2024M03": (months(1), lambda day: f"{day:%YM%m}"),
    "2024m3": (months(1)[10:], lambda day: f"{day.year}m{day.month}"),
    "2024-03": (months(1), lambda day: f"{day:%Y-%m}"),
    "03/2024": (months(1), lambda day: f"{day:%m/%Y}"),
    "03.2024": (months(1), lambda day: f"{day:%m.%Y}"),
    "2024Q1": (months(3), lambda day: f"{day.year}Q{quarter(day)}"),
    "Q1 2024": (months(3), lambda day: f"Q{quarter(day)} {day.year}"),
    "1Q24": (months(3), lambda day: f"{quarter(day)}Q{day:%y}"),
    "20241": (months(3), lambda day: 10 * day.year + quarter(day)),
    "2024-H1": (months(6), lambda day: f"{day.year}-H{day.month // 6 + 1}"),
    "202352": (WEEKS, lambda day: int(f"{day:%G%V}")),
    "2024-W05": (WEEKS, lambda day: f"{day:%G-W%V}"),
    "2024-52": (WEEKS, lambda day: f"{day:%G-%V}"),
}


def days(batch):
    return [date(1970, 1, 1) + timedelta(seconds=time) for time in batch.times]


def rows_at(name, times):
    return [{name: time, "y": 2.5} for time in times]


@pytest.mark.parametrize("example", SPELLINGS)
def test_a_period_is_its_first_day_and_comes_back_as_it_was_spelt(send, example):
    starts, spell = SPELLINGS[example]
    written = list(map(spell, starts))
    first = send(rows_at("t", written[:-1]), time="t")
    later = send(rows_at("t", written[-1:]), Schema.from_tree(first.schema.to_tree()), time="t")
    assert days(first) + days(later) == starts
    assert first.schema.has_calendar
    assert format_times([*first.times, *later.times], Settings(target="y", time="t"), first.schema) == written


@pytest.mark.parametrize(
    ("name", "times", "start"),
    [
        ("year", [2019, 2020], date(2019, 1, 1)),
        ("date", [202403], date(2024, 3, 1)),
        ("year_week", [202403], date(2024, 1, 15)),
        ("quarter", [202403, 202406], date(2024, 3, 1)),
        ("epiweek", [201452, 201453, 201501], date(2014, 12, 21)),
    ],
)
def test_a_name_settles_what_the_numbers_leave_open(send, name, times, start):
    batch = send(rows_at(name, times), time=name)
    assert days(batch)[0] == start
    assert format_times(batch.times, Settings(target="y", time=name), batch.schema) == times


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("date", range(202401, 202500)),
        ("date", range(202401, 202430)),
        ("week", range(202401, 202700)),
        ("t", range(202401, 202405)),
        ("step", range(2000, 2030)),
        ("year", range(1900, 2000, 10)),
        ("year", [2019, 2019.5, 2020]),
    ],
)
def test_a_counter_stays_plain_numbers(send, name, times):
    batch = send(rows_at(name, times), time=name)
    assert (batch.times.tolist(), batch.schema.has_calendar) == (list(times), False)


def test_a_counter_that_began_like_months_is_refused_with_the_way_out(send):
    schema = send(rows_at("date", [202412]), time="date").schema
    with pytest.raises(Refused, match=r"month from 1 to 12.*'number'"):
        send(rows_at("date", [202413]), schema, time="date")
    assert send(rows_at("date", [202412]), time="date", columns={"date": "number"}).times.tolist() == [202412]


@pytest.mark.parametrize(
    ("name", "starts", "parts", "reply"),
    [
        ("week", WEEKS[10:14], lambda day: day.isocalendar()[:2], "2021-W02"),
        ("n", WEEKS, lambda day: day.isocalendar()[:2], "2020-W45"),
        ("n", months(3), lambda day: (day.year, quarter(day)), "2019Q1"),
        ("n", months(3), lambda day: (day.year, f"Q{quarter(day)}"), "2019Q1"),
        ("n", months(1), lambda day: (day.year, day.month), "2019-01-01T00:00:00"),
    ],
)
def test_a_year_and_its_part_in_two_columns(send, name, starts, parts, reply):
    batch = send([dict(zip(("year", name), parts(day), strict=True), y=2.5) for day in starts], time=["year", name])
    assert days(batch) == starts
    assert format_times(batch.times[:1], Settings(target="y", time=["year", name]), batch.schema) == [reply]


@pytest.mark.parametrize(
    "times", [["Jan-17", "Jan-18", "Jan-19"], ["2024-01-16", "Jan-17"], ["2024Q4", "2024Q5"], ["2012-13", "2013-14"]]
)
def test_what_only_resembles_periods_is_refused(send, times):
    with pytest.raises(Refused, match="column 't'"):
        send(rows_at("t", times), time="t")


def test_a_time_inside_a_period_comes_back_as_a_date(take):
    schema = take(rows_at("t", ["Jan-17"]), time="t").schema
    seconds = (datetime(2017, 1, 15) - datetime(1970, 1, 1)).total_seconds()
    assert format_times([seconds], Settings(target="y", time="t"), schema) == ["2017-01-15T00:00:00"]
