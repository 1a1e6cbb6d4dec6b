import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.builder.history import blank_history
from livegraft.builder.sources import DAY, HOUR, WEEK, YEAR
from livegraft.learner.forecasting.series import Series, seasons_of, unroll


def slow_unroll(labels, slots, season):
    ordered = sorted(labels[slot] for slot in slots if slot in labels)
    if len(ordered) >= 3 and (span := ordered[-3] - ordered[2]) > 0:
        labels = {at: y for at, y in labels.items() if ordered[2] - 8 * span <= y <= ordered[-3] + 8 * span}
    values = {}
    for slot in slots:
        earlier = values.get(slot - season, values.get(slot - 1))
        if (value := labels.get(slot, earlier)) is not None:
            values[slot] = value
    return [values.get(slot, np.nan) for slot in slots]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.integers(40, 103), st.integers(-5, 5) | st.sampled_from([1e19, -900]), max_size=40),
    st.sampled_from([0, 7]),
)
def test_unroll_equals_its_slow_twin(labels, season):
    history = blank_history(2, 64)
    for slot, label in labels.items():
        history[1, slot % 64] = slot, label
    series = unroll(history, np.array([1]), np.array([103.0]), 50, season)
    expected = np.array(slow_unroll(labels, range(54, 104), season))
    np.testing.assert_array_equal(series.values[0], expected)
    assert series.firsts[0] == np.isnan(expected).sum()


def seasons(values, step=0):
    return seasons_of(Series(values[None], np.zeros(1, np.intp), np.ones(1)), step)


@pytest.mark.parametrize(
    ("step", "expected"),
    [(HOUR, (24, 168)), (60, (1440, 0)), (DAY, (7, 364)), (WEEK, (52, 0)), (YEAR / 12, (12, 0))],
)
def test_a_calendar_gives_the_seasons(step, expected):
    assert seasons(np.zeros(10), step) == expected


def test_without_a_calendar_seasons_are_found_in_the_labels():
    random = np.random.default_rng(0)
    noise = random.normal(0, 0.3, 4000)
    assert seasons(np.resize(random.normal(size=37), 4000) + noise)[0] == 37
    assert seasons(noise) == seasons(noise.cumsum()) == (0, 0)
