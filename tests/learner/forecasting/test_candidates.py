"""The kernel's smoothers, analogues and precedents, each against a slow twin."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from livegraft.learner.forecasting.candidates import Candidate, Questions, Table, candidates
from livegraft.learner.forecasting.smoothers import PLAIN_LEVELS, RATES, Bank

HORIZON = 6


def found_for(labels, distances, season=0):
    rows = np.arange(len(labels) + len(distances))
    rows[len(labels) :] = len(labels) - 1 + np.array(distances)
    keys, windows = (
        np.array([rows % season] if season else np.empty((0, len(rows))), np.int32),
        np.array([season] * bool(season), np.int32),
    )
    order = np.arange(len(windows), dtype=np.int32)
    table = Table(labels, keys, np.empty((0, len(rows))), windows, order, len(windows), np.empty(0))
    asked = [0], [len(labels)], [0, len(distances)], np.arange(len(labels), len(rows)), distances
    return candidates(Bank.of(HORIZON), table, Questions(*(np.array(part, np.int32) for part in asked)))[0]


def segments(labels):
    """For each label, the row at which the smoothers last started over."""
    starts, gaps = [0], []
    for t in range(1, len(labels)):
        leads = labels[t : t + 4] - labels[starts[-1] : t].mean()
        is_break = len(gaps) > 12 and len(leads) == 4 and (leads * np.sign(leads[0]) > 5 * np.mean(gaps)).all()
        starts.append(t if is_break else starts[-1])
        gaps.append(abs(leads[0]))
    return np.array(starts)


def slope_within(labels, starts):
    """Of a weighted line whose height is free in each segment."""
    rows = np.arange(len(labels))
    roots, design = 0.995 ** (rows[::-1] / 2), np.c_[rows, starts[:, None] == np.unique(starts)]
    return np.linalg.lstsq(design * roots[:, None], labels * roots)[0][0] if len(labels) > 1 else 0


def run_member(labels, starts, slopes, rate, trend_rate, damping, drift_share, staying, anchor_rate, limit):
    """After each label: its level, and its forecast as a function of the distance."""
    level = trend = anchor = drift = size = 0
    for seen, label, slope in zip(np.arange(len(labels)) - starts + 1, labels, slopes, strict=True):
        expected = level + damping * trend + drift
        miss = label - expected if seen <= 5 else np.clip(label - expected, -limit * size, limit * size)
        size += max(0.15, 1 / seen) * (abs(label - expected) - size)
        tilt = (drift_share * slope - drift) * min((seen - 1) / 2, 1 / rate - 1)
        level, drift = expected + max(rate, 1 / seen) * miss + tilt, drift_share * slope
        trend = damping * trend + trend_rate * miss if seen > 1 else 0
        anchor += max(anchor_rate, 1 / seen) * (label - anchor)

        def forecast(ahead, level=level, trend=trend, anchor=anchor, drift=drift):
            damped = sum(damping**step for step in range(1, ahead + 1))
            return anchor + staying**ahead * (level - anchor) + trend * damped + drift * ahead

        yield level, forecast


def slow_mixture(labels, distance):
    """At one of the bank's own distances: the mixture, and the members' levels."""
    unit, count, memory = np.abs(labels - labels[-1]).mean(), len(labels), 80 + 3 * HORIZON
    values, starts = (labels - labels[-1]) / unit, segments(labels)
    slopes = [slope_within(values[:end], starts[:end]) for end in range(1, count + 1)]
    runs = [list(run_member(values, starts, slopes, *rates)) for rates in RATES.T.astype(float)]
    errors, counts = {}, {}
    for ahead in (1, 2, 3, 6):
        rows = np.arange(1, count - ahead)
        weights = np.exp((rows + ahead - count) / memory) * np.minimum(rows / 4, 1)
        misses = [[run[t][1](ahead) - (labels[t + ahead] - labels[-1]) / unit for t in rows] for run in runs]
        errors[ahead], counts[ahead] = np.log(np.abs(misses) @ weights / weights.sum() + 1e-6), weights.sum()
    costs = 0.8 * sum(counts[ahead] / ahead**0.25 * errors[ahead] for ahead in errors) / len(errors)
    costs += 0.4 * counts[distance] / distance * errors[distance]
    mixture = np.average([run[-1][1](distance) for run in runs], weights=np.exp(costs.min() - costs))
    return labels[-1] + unit * mixture, [labels[-1] + unit * runs[member][-1][0] for member in PLAIN_LEVELS]


@settings(max_examples=5, derandomize=True, deadline=None)
@example(0, 30, 3, 50)
@given(st.integers(0, 1000), st.integers(12, 30), st.sampled_from([1, 3, 6]), st.just(0))
def test_the_mixture_equals_its_slow_twin(seed, count, distance, jump):
    random = np.random.default_rng(seed)
    labels = random.normal(0.3, 1, count).cumsum() + random.standard_t(2, count) + jump * (np.arange(count) >= 20)
    (found,), (mixture, levels) = found_for(labels, [distance]), slow_mixture(labels, distance)
    assert found[Candidate.MIXTURE] == pytest.approx(mixture, abs=1e-3)
    assert found[Candidate.LEVELS : Candidate.SEASONS] == pytest.approx(levels, abs=1e-3)


def middle(values, weights=None):
    """The mean of the middle half, by cutting the weight into fine slices."""
    order = np.argsort(values)
    shares = np.cumsum(np.ones(len(values)) if weights is None else weights[order])
    return np.array(values)[order][np.searchsorted(shares / shares[-1], np.linspace(0.25, 0.75, 40_001)[1::2])].mean()


def sequels(past, skip, stride, decay, leads):
    lags = np.arange(16) * max(stride // 16, 1)
    moments = np.array([at for at in range(len(past) - 1, lags[-1] - 1, -stride) if at < len(past) - skip])
    distances = (past[moments[:, None] - lags] - past[-1 - lags]) ** 2 @ decay ** np.arange(16)
    best = np.argsort(distances)[:8]
    return [middle(past[moments[best] + lead], 1 / distances[best]) for lead in leads]


def by_precedent(past, short, long, lead):
    """The intercept of a weighted ridge regression, with the newest season at the origin."""
    edges = np.maximum(np.rint(np.linspace(0, 1, 11) ** 2 * short), range(11)).astype(int)
    backs = np.array([back for back in range(1, 57) if back * short + edges[-1] <= len(past)])
    means = [[past[::-1][back * short :][a:b].mean() for a, b in pairwise(edges)] for back in (0, *backs)]
    terms = np.subtract(means[1:], means[0]) * np.sqrt(np.diff(edges) * np.exp(-3 * edges[:-1] / short))
    terms /= np.sqrt(np.square(terms).sum(axis=1).mean() / 2)
    weights = 1 / (1 + np.square(terms).sum(axis=1))
    terms = np.c_[terms, 0.7 * (backs * short % (long or 1) > 0), 0.45 * (1 - np.exp(-backs / 7)), backs**0]
    sequels = past[len(past) - 1 + lead - backs * short]
    ridge = np.diag([0.1] * 12 + [0])
    return np.linalg.solve(terms.T * weights @ terms + ridge, terms.T * weights @ sequels)[-1]


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(150, 900), st.integers(1, HORIZON), st.sampled_from([0, 7, 24]))
def test_what_is_recalled_equals_its_slow_twin(count, distance, season):
    labels = np.random.default_rng(count).normal(size=count).cumsum()
    (found,) = found_for(labels, [distance], season)
    kinds = (1, 0.9), (season or 1, 0.9 if season else 0.2)
    analogues = [sequels(labels, HORIZON, stride, decay, [distance])[0] for stride, decay in kinds]
    if count > 8 * season + 40:
        assert found[Candidate.ANALOGUES : Candidate.DRIFT] == pytest.approx(analogues, abs=1e-3)
    if season:
        earlier = labels[count - 1 + distance - season :: -season][:5]
        assert found[Candidate.SEASONS : Candidate.SEASONS + 2] == pytest.approx([earlier[0], np.median(earlier)])
        assert found[Candidate.PRECEDENTS] == pytest.approx(by_precedent(labels, season, 0, distance))
