import numpy as np
import pytest

from livegraft.intake.convert import convert_json
from livegraft.learner.oddness import Scorer
from tests.learner.driving import as_rows, learn, linear, new_model, predict, saved


def scored(model, rows, skip=False):
    scorer = Scorer()
    scorer.learn(model, convert_json(rows, model.settings, model.schema, "learn", skip=skip), skip)
    return scorer.scores()


@pytest.mark.parametrize("delay", [0, 5])
def test_one_clean_row_in_a_hundred_is_below_a_hundredth_and_a_spike_is_the_oddest(delay):
    model, twin, rows = new_model(delay=delay), new_model(delay=delay), linear(4000)
    rows["y"][-1] += 2
    chances = np.array([score["p"] for score in scored(model, as_rows(rows))[500:]])
    assert 0.005 < (chances < 0.01).mean() < 0.02 and np.median(chances) == pytest.approx(0.5, abs=0.06)
    assert chances.argmin() == len(chances) - 1 and chances[-1] < 0.001
    learn(twin, rows)
    assert saved(model) == saved(twin)


def test_a_late_label_is_judged_by_the_answer_that_was_served():
    model = new_model()
    learn(model, linear(1000))
    first, second = predict(model, [{"_id": "p", "a": 1, "b": 0}, {"_id": "q", "a": 0, "b": 1}])
    odd, new, usual = scored(model, [{"_id": "q", "y": 4}, {"a": 0, "b": 0, "y": 0}, {"_id": "p", "y": 2}])
    assert (odd["value"], usual["value"]) == (second["value"], first["value"])
    assert odd["p"] < 0.001 and usual["p"] > 0.3 and new["p"] > 0.3


def test_each_row_has_its_score_in_the_order_sent():
    model, days = new_model(time="day"), np.arange(300)
    learn(model, linear(300) | {"day": days})
    rows = [{"day": 303 - index, "a": index, "b": 0, "y": y} for index, y in enumerate([0, None, "much", 60])]
    usual, unlabelled, rejected, odd = scored(model, rows, skip=True)
    assert [each["value"] for each in (usual, unlabelled, odd)] == pytest.approx([0, 2, 6], abs=1)
    assert rejected == {"value": None, "p": None} and unlabelled["p"] is None and odd["p"] < 0.01


def test_a_class_is_as_odd_as_it_was_unlikely():
    model, rows = new_model(ordered=False), linear(1000, noise=1)
    assert scored(model, as_rows(rows | {"y": rows["y"] > 0}))[0] == {"value": None, "p": None}
    [expected] = predict(model, [{"a": 1, "b": 0}])
    odd, usual = scored(model, [{"a": 1, "b": 0, "y": False}, {"a": 1, "b": 0, "y": True}])
    assert odd == {"value": True, "p": pytest.approx(expected["probabilities"]["false"])}
    assert usual == {"value": True, "p": pytest.approx(1)}


def walk(count):
    return {"y": np.random.default_rng(0).normal(size=count).cumsum()}


def test_a_spike_is_odd_and_the_return_from_it_is_not():
    model, rows = new_model(), walk(2000)
    learn(model, rows)
    spike, back = scored(model, [{"y": rows["y"][-1] + 15}, {"y": rows["y"][-1] + 0.5}])
    assert spike["p"] < 0.001 and back["value"] > rows["y"][-1] + 3 and back["p"] > 0.1


@pytest.mark.parametrize("has_nights", [False, True])
def test_a_stuck_label_is_odd_unless_the_stream_often_stays_put(has_nights):
    model, labels = new_model(), walk(2000)["y"]
    is_night = (np.arange(2000) % 24 > 14) & has_nights
    learn(model, {"y": labels[np.maximum.accumulate(np.arange(2000) * ~is_night)]})
    chances = [score["p"] for score in scored(model, [{"y": labels[-1]}] * 6)]
    assert min(chances) > 0.1 if has_nights else max(chances) < 0.01


def test_a_duplicate_is_not_scored_again():
    model, row = new_model(), {"_id": "once", "a": 0, "b": 0, "y": 0}
    learn(model, linear(100))
    [first], [again] = scored(model, [row]), scored(model, [row])
    assert first["p"] > 0.3 and again == first | {"p": None}
