import numpy as np
import pytest

from livegraft.builder.calendar import DAY, HOUR, WEEK, YEAR
from livegraft.builder.seasons import calendar_periods, echoes


@pytest.mark.parametrize(
    ("step", "expected"),
    [(0, []), (60, [DAY]), (HOUR, [DAY, WEEK]), (DAY, [WEEK, YEAR]), (WEEK, [YEAR]), (YEAR / 4, [YEAR]), (YEAR, [])],
)
def test_a_calendar_gives_the_seasons_that_fit(step, expected):
    assert calendar_periods(step, 2000) == expected


@pytest.mark.parametrize("season", [5, 24, 143])
def test_a_season_echoes(season):
    random = np.random.default_rng(season)
    values = random.normal(size=season)[np.arange(2000) % season] + random.normal(size=2000)
    short, long = echoes(values, 700)
    assert (short, long % season) == (season, 0)


@pytest.mark.parametrize("seed", range(10))
def test_noise_has_no_season(seed):
    noise = np.random.default_rng(seed).normal(size=1000)
    assert echoes(noise, 500) == echoes(noise.cumsum(), 500) == []
