import numpy as np
import pytest

from livegraft.intake.errors import Refused, TooLarge
from livegraft.learner.backtest import backtest
from tests.learner.driving import as_rows, batch_of, linear, new_model


def run(rows, settings=None, **options):
    model = new_model(**settings or {})
    return backtest(batch_of(model, rows), model.settings, **{"evolve": False, **options})


def random_walks(count, streams=1):
    labels = np.random.default_rng(0).normal(size=(count, streams)).cumsum(axis=0)
    return {"s": np.tile(np.arange(streams), count), "y": labels.ravel()}


def test_scoring_forecasts_changes_nothing_else():
    rows = linear(300)
    rows["y"] += 3 * rows["a"] * rows["b"]
    told = []
    plain, scored = run(rows, evolve=True), run(rows, evolve=True, horizon=3, progress=told.append)
    np.testing.assert_array_equal(plain.answers.table, scored.answers.table)
    assert plain.summary["swaps"] > 0 and sum(told) == 300
    assert scored.summary == plain.summary | {"forecast": scored.summary["forecast"]}


@pytest.mark.parametrize(("streams", "delay"), [(1, 0), (5, 0), (1, 8)])
def test_forecasts_of_a_random_walk_are_no_better_than_can_be(streams, delay):
    rows = random_walks(6000 // streams, streams)
    scores = run(rows, {"stream": "s", "delay": delay}, horizon=16).summary["forecast"]
    assert [step["horizon"] for step in scores["by_horizon"]] == list(range(1, 17))
    for step in scores["by_horizon"]:
        assert step["baseline_mae"] == pytest.approx(0.8 * (step["horizon"] + delay) ** 0.5, rel=0.2)
    assert 0.95 < scores["mae"] / scores["baseline_mae"] < 1.12
    assert 0.84 < scores["coverage"] < 0.95


def test_forecasts_get_the_true_inputs_but_not_past_columns():
    assert run(linear(600), horizon=5).summary["forecast"]["mae"] < 0.12
    assert run(linear(600), {"columns": {"a": "past"}}, horizon=5).summary["forecast"]["mae"] > 1.4


def test_classes_are_scored_by_the_probability_that_they_missed():
    inputs = np.random.default_rng(0).normal(size=600)
    scores = run({"a": inputs, "y": inputs > 0}, horizon=4).summary["forecast"]
    assert scores["mae"] < 0.2 and scores["accuracy"] > 0.9 and scores["baseline_mae"] > 0.4


def test_a_horizon_beyond_the_file_has_no_score():
    steps = run({"y": [1.5, 2, 4]}, horizon=5).summary["forecast"]["by_horizon"]
    assert [step["mae"] is None for step in steps] == [False, False, True, True, True]


def test_a_horizon_that_cannot_be_forecast_is_refused():
    with pytest.raises(TooLarge):
        run(linear(9), horizon=2001)
    with pytest.raises(Refused, match="unordered"):
        run(linear(9), {"ordered": False}, horizon=2)


def test_a_repeated_id_gets_its_first_answer_and_shifts_no_other():
    rows = as_rows({"_id": range(40), **linear(40)})
    once, twice = (run(each).answers.table for each in (rows, [*rows[:20], rows[5], *rows[20:]]))
    np.testing.assert_array_equal(twice, np.insert(once, 20, once[5], axis=0))


def test_no_rows_are_refused():
    with pytest.raises(Refused, match="no rows"):
        run([])
