from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.learner.forecasting.direct import WEIGHTS, Column, Questions, direct, fitted_weights, predictors
from livegraft.learner.forecasting.series import Series


def middle(values, weights=None):
    """The mean of the middle half, by cutting the weight into fine slices."""
    order = np.argsort(values)
    shares = np.cumsum(np.ones(len(values)) if weights is None else weights[order])
    return np.array(values)[order][np.searchsorted(shares / shares[-1], np.linspace(0.25, 0.75, 40_001)[1::2])].mean()


def usual(past, lead, season, count):
    slots = range(len(past) - 1 + lead - season, -1, -season)
    known = [past[slot] for slot in slots if slot < len(past)][:count]
    return middle(known) if known else past[-1]


def sequels(past, skip, stride, decay, leads):
    lags = np.arange(16) * max(stride // 16, 1)
    moments = np.array([at for at in range(len(past) - 1, lags[-1] - 1, -stride) if at < len(past) - skip])
    distances = (past[moments[:, None] - lags] - past[-1 - lags]) ** 2 @ decay ** np.arange(16)
    best = np.argsort(distances)[:8]
    return [middle(past[moments[best] + lead], 1 / distances[best]) - past[-1] for lead in leads]


def by_precedent(past, short, long, lead):
    """The intercept of a weighted ridge regression, with the newest season at the origin."""
    edges = np.maximum(np.rint(np.linspace(0, 1, 11) ** 2 * short), range(11)).astype(int)
    backs = np.array([back for back in range(1, 57) if back * short + edges[-1] <= len(past)])
    means = [[past[::-1][back * short :][a:b].mean() for a, b in pairwise(edges)] for back in (0, *backs)]
    terms = np.subtract(means[1:], means[0]) * np.sqrt(np.diff(edges) * np.exp(-3 * edges[:-1] / short))
    terms /= np.sqrt(np.square(terms).sum(axis=1).mean() / 2)
    weights = 1 / (1 + np.square(terms).sum(axis=1))
    terms = np.c_[terms, 0.7 * (backs * short % (long or 1) > 0), 0.45 * (1 - np.exp(-backs / 7)), backs**0]
    sequels = [usual(past, lead - (back - 1) * short, short, 1) for back in backs]
    ridge = np.diag([0.1] * 12 + [0])
    return np.linalg.solve(terms.T * weights @ terms + ridge, terms.T * weights @ sequels)[-1] - past[-1]


def slow_predictors(past, wait, ahead, seasons, furthest):
    newest, lead, recent, some = past[-1], wait + ahead, past[-256:], seasons[0] or 24
    unit = np.abs(recent - recent.mean()).mean()
    row = [past[-2] - newest, *(past[-count:].mean() - newest for count in (6, some, 256, 1024))]
    row.append((newest - past[-1 - some]) / some * lead)
    for season, count in zip(seasons, (7, 5), strict=True):
        if not season:
            row += [0] * 6
            continue
        row += [usual(past, at, season, each) - newest for at in (lead, 0) for each in (count, 1)]
        expected = np.mean([usual(past, -lag, season, count) for lag in range(some)])
        shift, lowest = past[-some:].mean() - expected, recent.min()
        row += [
            shift,
            shift * (usual(past, lead, season, count) - lowest) / (abs(expected - lowest) + unit / 2),
        ]
    latest = next(at for at in range(lead, -999, -(seasons[0] or 1)) if at <= 0)
    row.append(past[latest - 1] - usual(past, latest, seasons[1], 5) if seasons[1] else 0)
    row += sequels(past, wait + furthest, 1, 0.9, (0, lead))
    row += sequels(past, wait + furthest, seasons[0] or 1, 0.9 if seasons[0] else 0.2, (0, lead))
    row.append(by_precedent(past, *seasons, lead) if seasons[0] else 0)
    return [newest, unit, *np.array(row) / unit]


def one_series(values, first=0):
    return Series(values[None], np.array([first]), np.array([np.ptp(values)]))


def questions(newest, waits, aheads):
    return Questions(np.zeros(len(newest), np.intp), *map(np.array, (newest, waits, aheads)))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.integers(500, 1499),
    st.integers(0, 9),
    st.integers(1, 32),
    st.sampled_from([(0, 0), (12, 0), (7, 28), (40, 120)]),
)
def test_predictors_equal_their_slow_twin(newest, wait, ahead, seasons):
    values = np.random.default_rng(newest).normal(size=1500).cumsum()
    asked = questions([newest - 1, newest, newest], [wait] * 3, [1, 1, ahead])
    found = predictors(one_series(values, 9), asked, seasons, 32)[-1]
    assert found == pytest.approx(slow_predictors(values[9 : newest + 1], wait, ahead, seasons, 32), abs=1e-3)


def test_a_question_outside_the_series_gets_no_answer():
    asked = questions([-5, 3, 100, 50, 50, 50], [0, 0, 0, -1, 0, 0], [1, 1, 1, 5, -3, 10**9])
    table = predictors(one_series(np.arange(100.0)), asked, (12, 1000), 32)
    assert np.isnan(table[:-1]).all() and np.isfinite(table[-1]).all()


def test_weights_aim_at_the_median_and_skip_what_is_unknown():
    random = np.random.default_rng(0)
    table, weights = random.normal(size=(2000, Column.WIDTH)), random.normal(size=WEIGHTS)
    table[:, Column.UNIT] = random.uniform(1, 2, 2000)
    truths = direct(table, weights) + np.where(random.random(2000) < 0.1, 40, random.normal(0, 0.1, 2000))
    table[:20], truths[20:40], table[40:60, Column.UNIT] = np.nan, np.nan, 0
    assert fitted_weights(table[None], truths[None], np.ones((1, 2000)))[0] == pytest.approx(weights, abs=0.1)
