import numpy as np
import pytest
from pydantic import ValidationError

from livegraft.intake.errors import Refused
from livegraft.learner.answering.answers import Asked
from livegraft.learner.answering.support import Support
from tests.learner.driving import learn, new_model, predict, restarted

INF = np.inf


def support_of(labels, bounds=None):
    support = Support.blank(bounds)
    support.note(np.array(labels, float))
    return support


@pytest.mark.parametrize(
    ("labels", "setting", "bounds", "is_whole"),
    [
        ([0.2, 1], None, (0, 1), False),
        ([0, 7], None, (0, INF), True),
        ([0.5, -0.1], None, (-INF, INF), False),
        ([0.5], (None, None), (-INF, INF), False),
        ([-3, 500], (0, 100), (0, 100), True),
    ],
)
def test_the_labels_give_the_bounds_unless_the_setting_does(labels, setting, bounds, is_whole):
    support = support_of(labels, setting)
    assert (support.bounds, support.is_whole) == (bounds, is_whole)


def test_a_finished_table_of_counts_is_ordered_whole_and_drops_no_count_from_an_interval():
    asked, raw = Asked(0.8, (0.02, 0.5, 0.7)), np.random.default_rng(0).normal(3, 4, (500, 6))
    table, ordered = support_of([0, 9]).finish(raw.copy(), asked.chances), np.sort(raw[:, 1:], axis=1)
    assert table[:, 0].tolist() == raw[:, 0].clip(0).tolist()
    assert table[:, 3:].tolist() == ordered[:, [0, 2, 3]].round().clip(0).tolist()
    assert (table[:, 1] <= np.minimum(np.ceil(ordered[:, 1]).clip(0), table[:, 0])).all()
    assert (table[:, 2] >= np.maximum(np.floor(ordered[:, 4]), table[:, 0])).all()
    assert (table[:, 1:] % 1 == 0).all()


def test_no_answer_is_negative_until_a_label_is():
    x = np.random.default_rng(0).uniform(0, 1, 300)
    model = new_model()
    learn(model, {"x": x, "y": 5 * x})
    [answer] = predict(model := restarted(model), [{"x": -0.5}], levels=(0.1,))
    assert answer["value"] == answer["lower"] == answer["quantiles"]["0.1"] == 0
    learn(model, [{"x": -0.1, "y": -0.5}])
    assert predict(restarted(model), [{"x": -0.5}])[0]["value"] == pytest.approx(-2.5, abs=0.2)


def test_a_forecast_stays_inside_the_bounds_that_were_set():
    model = new_model(bounds=[None, 105])
    learn(model, {"y": np.arange(100) + 0.5})
    assert model.forecast(20, None, None, False, Asked(0.9, (0.99,))).answers.table.max() == 105


def test_classes_have_no_quantiles():
    model = new_model()
    learn(model, {"y": ["a", "b"]})
    with pytest.raises(Refused, match="for numbers"):
        predict(model, [{}], levels=(0.5,))


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"bounds": [3, 3]}, "below the high"),
        ({"bounds": [0, 1], "task": "classification"}, "for numbers"),
        ({"country": "Narnia", "time": "t"}, "unknown country"),
        ({"country": "DE-XX", "time": "t"}, "BY"),
        ({"country": "US"}, "needs a time"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, why):
    with pytest.raises(ValidationError, match=why):
        new_model(**settings)
