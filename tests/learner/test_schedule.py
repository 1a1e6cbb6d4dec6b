"""Which times come next, and how far apart they are."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import holidays
import numpy as np
import pandas as pd
import pytest

from livegraft.intake.errors import NotFound, Refused
from livegraft.intake.times import format_times
from tests.learner.driving import batch_of, learn, new_model, predict, served, swap


def taught(times, **settings):
    model = new_model(time="t", **settings)
    learn(model, {"t": [time.isoformat() for time in times], "y": np.sin(np.arange(len(times)))})
    return model


def next_times(model, count, rows=None):
    found = model.forecast(count, None, rows and batch_of(model, rows, "forecast"), False)
    return format_times(found.times, model.settings, model.schema, second_passes=found.second_passes)


def distances(model, *times):
    return model.track.distances(model.track.steps_of(batch_of(model, {"t": list(times)}, "predict"))).tolist()


def working_days(start, count, country="US"):
    closed = list(holidays.country_holidays(country, years=range(2021, 2027)))
    return pd.bdate_range(start, periods=count, freq="C", holidays=closed)


HOURS = pd.date_range("2024-01-01", periods=3000, freq="h")
SCHEDULES = {
    "days": pd.date_range("2024-01-01", periods=60),
    "business days": pd.bdate_range("2024-01-01", periods=32),
    "closed Mondays": pd.bdate_range("2024-01-02", periods=200, freq="C", weekmask="0111111"),
    "office hours": HOURS[(HOURS.hour >= 9) & (HOURS.hour < 17) & (HOURS.day_of_week < 5)],
    "five days of daylight": HOURS[(HOURS.hour >= 6) & (HOURS.hour < 20)][:90],
    "half past": HOURS[HOURS.hour > 7][:500] + pd.Timedelta(minutes=30),
    "month starts": pd.date_range("2020-01-01", periods=40, freq="MS"),
    "two month starts": pd.date_range("2023-02-01", periods=18, freq="MS"),
    "month ends": pd.date_range("2020-01-01", periods=42, freq="ME"),
    "the 30th": pd.DatetimeIndex([pd.Timestamp("2020-01-30") + pd.DateOffset(months=n) for n in range(42)]),
    "last working days": pd.date_range("2020-01-01", periods=67, freq="BME"),
    "first working days": pd.date_range("2020-01-01", periods=50, freq="BMS"),
    "third Fridays": pd.date_range("2020-01-01", periods=50, freq="WOM-3FRI"),
    "quarters' last working days": pd.date_range("2015-01-01", periods=46, freq="BQE"),
    "half years": pd.date_range("2015-01-01", periods=21, freq="6MS"),
    "four weeks": pd.date_range("2020-01-06", periods=50, freq="28D"),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_forecast_goes_on_as_the_rows_did(name):
    times = SCHEDULES[name]
    assert next_times(taught(times[:-16]), 16) == [time.isoformat() for time in times[-16:]]


def test_days_that_are_missing_by_chance_are_not_skipped():
    for seed in range(20):
        days = pd.date_range("2024-01-01", periods=28)
        kept = days[np.append(np.random.default_rng(seed).random(27) > 0.15, True)]
        assert next_times(taught(kept), 7)[-1] == "2024-02-04T00:00:00"


def test_holidays_are_skipped_only_if_they_have_had_no_rows():
    days = working_days("2023-01-03", 560)
    assert next_times(taught(days[:400], country="US"), 160) == [day.isoformat() for day in days[400:]]
    assert "2024-12-25T00:00:00" in next_times(taught(pd.bdate_range("2023-01-03", periods=400), country="US"), 160)
    columbus_days = pd.DatetimeIndex(["2022-10-10", "2023-10-09"])
    traded = working_days("2022-01-03", 640).union(columbus_days)
    ahead = next_times(taught(traded, country="US"), 120)
    assert ("2024-10-14T00:00:00" in ahead, "2024-11-28T00:00:00" in ahead) == (True, False)


def test_the_row_after_a_closed_time_is_the_next():
    friday = taught(working_days("2023-01-03", 351), country="US")
    assert friday.streams(None, 1)["streams"][0]["last_time"] == "2024-05-24T00:00:00"
    # The Monday is Memorial Day.
    assert distances(friday, "2024-05-25", "2024-05-28", "2024-05-29", "2024-06-03") == [1, 1, 2, 5]
    assert distances(taught(SCHEDULES["office hours"][:240]), "2024-02-12T09:00", "2024-02-13T10:00") == [1, 10]


def test_a_row_without_a_time_takes_the_next_that_can_have_one():
    model = taught(pd.bdate_range("2024-01-01", periods=60))
    swap(model, ["weekday"])
    assert predict(model, [{}]) == predict(model, [{"t": "2024-03-25"}]) != predict(model, [{"t": "2024-03-23"}])
    served(model, {"t": [None] * 6, "y": np.zeros(6)})
    assert model.streams(None, 1)["streams"][0]["last_time"] == "2024-04-01T00:00:00"


@pytest.mark.parametrize("minutes", [60, 15])
@pytest.mark.parametrize("night", ["2024-03-31", "2024-10-27"])
def test_forecasts_follow_real_time_through_a_change_of_the_clocks(night, minutes):
    zone, end = ZoneInfo("Europe/Paris"), datetime.fromisoformat(f"{night}T06:00Z")
    times = [(end - timedelta(minutes=minutes * back)).astimezone(zone) for back in range(200, 0, -1)]
    for known in range(200 - 480 // minutes, 200 - 180 // minutes):
        model, expected = taught(times[:known], timezone="Europe/Paris"), [time.isoformat() for time in times[known:]]
        assert next_times(model, len(expected)) == expected


def test_a_stream_without_rows_is_forecast_from_its_future_rows_but_not_from_its_name():
    model, days = new_model(time="t", stream="s"), pd.date_range(end="2024-02-19", periods=150).repeat(3)
    x = np.random.default_rng(0).normal(size=450)
    learn(model, {"t": days.astype(str).tolist(), "s": list("abc") * 150, "x": x, "y": 20 + 3 * x})
    rows = [{"s": name, "x": 1.0} for name in ("new", "a", "other", "new")]
    found = model.forecast(None, None, batch_of(model, rows, "forecast"), False)
    assert (found.streams, found.horizons) == (["new", "a", "other", "new"], [1, 1, 1, 2])
    assert next_times(model, None, rows) == ["2024-02-20T00:00:00"] * 3 + ["2024-02-21T00:00:00"]
    values, lowers, uppers = found.answers.table.T
    assert values == pytest.approx(23, abs=3)
    assert (uppers - lowers)[0] > 5 * (uppers - lowers)[1]
    with pytest.raises(NotFound, match="future rows"):
        model.forecast(1, ["new"], None, True)


def test_an_input_that_never_changes_within_a_stream_needs_no_future_values():
    model, rows = new_model(stream="s"), {"s": list("ab") * 20, "floor": [1, 5] * 20, "y": np.arange(40.0)}
    learn(model, rows)
    assert (
        model.forecast(3, None, None, False).answers.table.tolist()
        == model.forecast(3, None, None, True).answers.table.tolist()
    )
    learn(model, [{"s": "a", "floor": 2, "y": 40}])
    with pytest.raises(Refused, match="floor"):
        model.forecast(3, None, None, False)
