import itertools
import math

import numpy as np
import pytest

from livegraft.learner.explaining.reasons import explain_forecast, explain_predictions
from livegraft.learner.explaining.shapley import credited, herded, turns
from livegraft.learner.replies import predictions_json
from tests.learner.driving import HOUR, NEW_YEAR, batch_of, learn, linear, new_model, predict, saved, swap


def explained(model, rows):
    return predictions_json(*explain_predictions(model, batch_of(model, rows, "predict")))


def effects_of(prediction):
    return {reason["column"]: reason["effect"] for reason in prediction["reasons"]}


def total_of(prediction):
    return prediction["base"] + sum(effects_of(prediction).values())


def test_a_pair_of_walks_gives_the_shapley_values_of_a_game_of_pairs():
    weights = np.random.default_rng(0).normal(size=(4, 4))

    def worth(present):
        return weights[np.ix_(present, present)].sum()

    exact = np.zeros(4)
    for order in map(list, itertools.permutations(range(4))):
        exact[order] += np.diff([worth(order[:count]) for count in range(5)]) / 24
    order = turns(1, 4)
    worths = np.array([[[worth(own < count) for count in range(5)] for own in order[0]]])
    assert credited(worths, order)[1] == pytest.approx(exact)


def test_a_few_herded_rows_have_the_mean_of_all():
    traits = np.random.default_rng(0).exponential(size=(256, 3))
    chosen = herded(traits, 8)
    assert len(set(chosen)) == 8 and traits[chosen].mean(axis=0) == pytest.approx(traits.mean(axis=0), abs=0.1)


def test_the_reasons_are_the_true_effects_largest_first_and_nothing_changes():
    model, rows = new_model(ordered=False), linear(2000)
    learn(model, rows | {"y": 10 + rows["y"] + 3 * rows["a"] * rows["b"], "noise": linear(2000, seed=1)["a"]})
    swap(model, ['x["a"] x["b"] mul'])
    before, row = saved(model), {"a": 1, "b": 2, "noise": 2}
    [found] = explained(model, [row])
    assert found["value"] == predict(model, [row])[0]["value"] == pytest.approx(total_of(found), abs=1e-9)
    assert found["base"] == pytest.approx(10, abs=0.5)
    assert list(effects_of(found)) == ["a", "b", "noise"]
    assert effects_of(found) == pytest.approx({"a": 2 + 3, "b": -2 + 3, "noise": 0}, abs=0.4)
    assert saved(model) == before


def test_the_reasons_add_up_to_a_value_on_its_bound():
    model = new_model(ordered=False, bounds=(-1, 1))
    learn(model, linear(500))
    [found] = explained(model, [{"a": 3, "b": 0}])
    assert found["value"] == 1 == pytest.approx(total_of(found)) and abs(found["base"]) < 0.3


@pytest.mark.parametrize("classes", [2, 3])
def test_the_reasons_for_a_class_add_up_to_its_log_odds(classes):
    model, rows = new_model(), linear(1500, noise=1)
    learn(model, rows | {"y": np.array(["low", "high", "top"])[np.digitize(rows["y"], [0, 2][: classes - 1])]})
    low, high = explained(model, [{"a": -1, "b": 0}, {"a": 2, "b": 0}])
    assert (low["value"], high["value"]) == ("low", "high" if classes == 2 else "top")
    for found in low, high:
        chance = found["probabilities"][found["value"]]
        assert total_of(found) == pytest.approx(math.log(chance / (1 - chance)))
        assert found["reasons"][0]["column"] == "a" and found["reasons"][0]["effect"] > 1


def shop(count=24 * 40):
    hours, random = np.arange(count), np.random.default_rng(0)
    price = random.uniform(1, 3, count)
    sold = 50 + 10 * np.cos(hours * math.tau / 24) - 8 * price + random.normal(0, 0.3, count)
    model = new_model(time="at")
    learn(model, {"at": NEW_YEAR + HOUR * hours, "price": price, "y": sold})
    swap(model, ["wave[86400,0]"])
    return model, NEW_YEAR + HOUR * count


def test_the_time_column_stands_for_the_calendar():
    model, midnight = shop()
    [found] = explained(model, [{"at": midnight, "price": 3}])
    assert effects_of(found) == pytest.approx({"at": 10, "price": -8, "y": 0}, abs=1)


def test_every_step_of_a_forecast_and_a_far_row_are_explained():
    model, midnight = shop()
    rows = [{"at": midnight + HOUR * step, "price": 1 + 2 * (step % 2)} for step in range(13)]
    batch = batch_of(model, rows, "forecast")
    found = model.forecast(None, None, batch, False)
    steps = predictions_json(found.answers, explain_forecast(model, found, batch, False))
    for row, step in zip([*rows, rows[-1]], [*steps, *explained(model, rows[-1:])], strict=True):
        assert total_of(step) == pytest.approx(step["value"])
        assert effects_of(step)["price"] == pytest.approx(-8 * (row["price"] - 2), abs=1.5)
    assert effects_of(steps[12])["y"] == pytest.approx(-10, abs=1.5)


def test_an_input_that_a_forecast_has_to_guess_is_no_reason():
    model, _ = shop()
    found = model.forecast(3, None, None, True)
    steps = predictions_json(found.answers, explain_forecast(model, found, None, True))
    assert [effects_of(step)["price"] for step in steps[1:]] == [0, 0]
    assert list(map(total_of, steps)) == pytest.approx([step["value"] for step in steps])


@pytest.mark.parametrize("task", [None, "classification"])
def test_there_are_no_reasons_before_a_label(task):
    [found] = explained(new_model(task=task), [{"a": 1}])
    assert (found["value"], found["base"], found["reasons"]) == (None, None, [])


def test_a_model_without_inputs_has_only_its_base():
    model = new_model(ordered=False)
    learn(model, {"y": np.arange(50) % 3})
    [found] = explained(model, [{}])
    assert (found["base"], found["reasons"]) == (found["value"], [])
