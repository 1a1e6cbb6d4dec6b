from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings
from livegraft.intake.times import format_times


def stamped(stamps):
    return [{"t": stamp, "y": 2.5} for stamp in stamps]


def wall(batch):
    return [str(datetime(1970, 1, 1) + timedelta(seconds=time)) for time in batch.times]


@pytest.mark.parametrize(
    "stamp",
    [
        *("2024-01-31 18:05", "2024-01-31T18:05:00.000", "2024/1/31 18:05", "2024-01-31T18:05Z"),
        *(
            "31/01/2024 18:05",
            "1/31/24 6:05 PM",
            "31.01.2024 18.05.00",
            "31-Jan-24 18:05",
            "31 JANUARY 2024 18h05",
        ),
        *("Jan 31st, 2024, 6:05 p.m.", "Wed, 31 Jan 2024 18:05:00 GMT", "2024-01-31 18:05:00 +0100"),
        *(202401311805, "20240131T180500", 1706724300, 1706724300_000, 1706724300_000_000_000),
    ],
)
def test_spellings_of_one_moment(send, stamp):
    batch = send(stamped([stamp]), time="t")
    assert wall(batch) == ["2024-01-31 18:05:00"]
    assert batch.schema.has_calendar


@pytest.mark.parametrize(
    "stamp", ["2024-04", "Apr 2024", "04/2024", "2024Q2", 20240401, "2024-03-31 24:00", "1.4.2024"]
)
def test_spellings_of_one_day(send, stamp):
    assert wall(send(stamped([stamp]), time="t", day_first=True)) == ["2024-04-01 00:00:00"]


@pytest.mark.parametrize(
    "parts",
    [
        ("2024-01-31", 24),
        ("31/01/2024", "24:00"),
        ("2024-02-01 00:00:00", "12:00 AM"),
        ("2024-02-01", 0, 0),
        (2024, 2),
        (2024, "Feb", 1),
        (2024, 1, 31, 24),
        (45323, "00:00"),
    ],
)
def test_a_time_in_several_columns(send, parts):
    row = {f"date{n}": part for n, part in enumerate(parts)}
    batch = send([row | {"y": 2}], time=list(row))
    assert wall(batch) == ["2024-02-01 00:00:00"]
    assert not batch.schema.columns


def test_an_ambiguous_date_is_settled_by_a_setting_or_another_date(send):
    rows = stamped(["01/02/2024"])
    with pytest.raises(Refused, match=r"row 1, column 't'.*day_first.*'01/02/2024'"):
        send(rows, time="t")
    assert wall(send(rows, time="t", day_first=False)) == ["2024-01-02 00:00:00"]
    history = send(stamped(["02/01/2024", "13/01/2024"]), time="t")
    assert wall(history)[0] == "2024-01-02 00:00:00"
    assert wall(send(rows, history.schema, "predict", time="t")) == ["2024-02-01 00:00:00"]
    with pytest.raises(Refused, match="'01/14/2024'"):
        send(stamped(["01/14/2024"]), history.schema, time="t")


@pytest.mark.parametrize("stamp", ["soon", "18:05", "2024-02-30", "2024-01-01 25:00", "9999-12-31 24:00", 5])
def test_what_is_no_time_is_refused(send, stamp):
    with pytest.raises(Refused, match="row 2, column 't'"):
        send(stamped(["2024-01-01", stamp]), time="t")


@pytest.mark.parametrize("start", [datetime(2024, 3, 30, 8), datetime(2024, 10, 26, 8)])
def test_the_same_hour_is_a_day_apart_across_daylight_saving(send, start):
    local = [(start + timedelta(days)).replace(tzinfo=ZoneInfo("Europe/Oslo")) for days in (0, 1)]
    expected = [str(moment.replace(tzinfo=None)) for moment in local]
    assert wall(send(stamped(moment.isoformat() for moment in local), time="t")) == expected
    for spell in (lambda moment: moment.astimezone(UTC).isoformat(), datetime.timestamp):
        assert wall(send(stamped(map(spell, local)), time="t", timezone="Europe/Oslo")) == expected


def test_one_instant_in_two_zones_is_one_time(send):
    stamps = ["2024-01-01T12:00+01:00", "2024-01-01T11:00Z", "2024-01-01T06:00-05:00"]
    assert set(wall(send(stamped(stamps), time="t"))) == {"2024-01-01 12:00:00"}


def test_plain_numbers_have_no_calendar(send):
    batch = send(stamped([0.5, "2", None]), time="t")
    np.testing.assert_equal(batch.times, [0.5, 2, np.nan])
    assert not batch.schema.has_calendar


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("units", [(1000, 1, 1, 1), (1, 1000, 10**9, 1)])
def test_each_unix_time_shows_its_own_unit(send, size, units):
    hours = [1706724000 + 3600 * hour for hour in range(4)]
    rows, schema, times = stamped(hour * unit for hour, unit in zip(hours, units, strict=True)), None, []
    for start in range(0, 4, size):
        batch = send(rows[start : start + size], schema, time="t")
        schema, times = batch.schema, [*times, *batch.times]
    assert times == hours


def test_one_bad_first_stamp_does_not_decide_the_form(send):
    batch = send(stamped(["oops", 1, 2]), time="t", skip=True)
    assert ([each.row for each in batch.rejected], batch.times.tolist()) == ([1], [1, 2])


@pytest.mark.parametrize(
    ("stamp", "zone"),
    [
        ("2024-07-01T08:00:00", None),
        ("2024-07-01T08:00:00", "Europe/Oslo"),
        ("2024-07-01T08:00:00+00:00", None),
        ("2024-07-01T08:00:00+02:00", "Europe/Oslo"),
        (1719820800, None),
        (1719820800_000, "Europe/Oslo"),
        (7, None),
    ],
)
def test_times_come_back_as_they_were_sent(take, stamp, zone):
    batch = take(stamped([stamp, None]), time="t", timezone=zone)
    assert format_times(batch.times, Settings(target="y", time="t", timezone=zone), batch.schema) == [
        stamp,
        None,
    ]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%dT%H:%M:%SZ"])
def test_many_stamps_are_read_as_each_is_alone(take, spelling):
    rows = stamped(f"{datetime(1969, 1, 1) + timedelta(n * 37.123):{spelling}}" for n in range(60))
    batch = take(rows, time="t")
    assert batch.times.tolist() == [take([row], time="t").times[0] for row in rows]
    assert take(rows, batch.schema, time="t").times.tolist() == batch.times.tolist()
    for start in ("0000-01-01", "2023-02-29"):
        with pytest.raises(Refused, match="row 61"):
            take([*rows, *stamped([start + rows[0]["t"][10:]])], batch.schema, time="t")


@pytest.mark.parametrize(("hours", "count"), [(1, 2000), (24, 5), (24, 3000), (24 * 7, 500)])
def test_a_short_year_is_read_last_and_refused_first(take, hours, count):
    def times(form):
        moments = (datetime(2014, 1, 20) + timedelta(hours=hours * n) for n in range(count))
        return take([{"t": f"{moment:{form} %H:%M}", "y": 2} for moment in moments], time="t").times.tolist()

    assert times("%d-%m-%y") == times("%m/%d/%y") == times("%Y-%m-%d")
    with pytest.raises(Refused, match="may begin with their year"):
        times("%y-%m-%d")
