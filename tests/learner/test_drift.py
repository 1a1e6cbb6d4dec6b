"""One real change gives one event, and nothing else gives any."""

import numpy as np
import pytest

from tests.learner.driving import learn, linear, new_model, served

ROWS, CHANGE = 6000, 3000


def drifts(columns, **settings):
    model = new_model(**settings)
    learn(model, columns)
    return [event for event in model.take_events() if event["type"] == "drift"]


def labelled(rule, classes):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, ROWS))
    values = rule(a, b, np.arange(ROWS) >= CHANGE) + 0.3 * random.normal(size=ROWS)
    cuts = np.linspace(-2, 2, classes + 1)[1:-1]
    return {"a": a, "b": b, "y": np.array(list("pqr"))[np.digitize(values, cuts)] if classes else values}


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("new_rule", [lambda a, b: b - a, lambda a, b: 2 * a * b], ids=["line", "product"])
def test_a_change_gives_one_event(classes, new_rule):
    (event,) = drifts(labelled(lambda a, b, is_late: np.where(is_late, new_rule(a, b), 2 * a), classes))
    assert CHANGE < event["row"] < CHANGE + 100
    assert event["loss_after"] > 1.5 * event["loss_before"]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_steady_rule_gives_none(classes):
    assert drifts(labelled(lambda a, b, is_late: 2 * a + a * b, classes)) == []


def test_heavy_tails_and_daily_bursts_give_none():
    random = np.random.default_rng(0)
    assert drifts({"y": random.standard_cauchy(ROWS)}) == []
    assert drifts({"y": random.normal(size=ROWS) * np.where(np.arange(ROWS) % 96 < 24, 5, 1)}) == []


def test_the_readout_follows_new_slopes_without_a_search():
    columns = linear(ROWS)
    columns["y"][CHANGE:] *= -1
    misses = served(new_model(), columns) - columns["y"]
    assert np.abs(misses[CHANGE + 30 :]).max() < 0.6


def test_a_rise_that_leaves_the_rule_intact_gives_none():
    columns = linear(ROWS, noise=0.001)
    columns["y"][CHANGE:] += 0.01 * np.random.default_rng(1).normal(size=ROWS - CHANGE)
    assert drifts(columns) == []
