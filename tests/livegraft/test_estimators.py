import numpy as np
import pandas as pd
import pytest
from river import checks, compose, evaluate, metrics, utils
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from livegraft import river, sklearn


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [sklearn.LivegraftRegressor, sklearn.LivegraftClassifier])
def test_the_checks_of_scikit_learn_pass(kind):
    check_estimator(kind(search=False))


@pytest.mark.parametrize("kind", [river.LivegraftRegressor, river.LivegraftClassifier])
def test_the_checks_of_river_pass(kind):
    checks.check_estimator(kind(search=False))


def mixed(count=400):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(count, 3)), columns=["a", "b", "noise"])
    return rows.assign(shop=random.choice(["north", "south"], count)).set_axis(random.permutation(count))


def test_a_fit_searches_and_takes_frames_with_text():
    rows = mixed()
    labels = rows["a"] * rows["b"] + (rows["shop"] == "north")
    fitted = sklearn.LivegraftRegressor(effort=0.3).fit(rows[:300], labels[:300])
    assert fitted.score(rows[300:], labels[300:]) > 0.9
    assert list(fitted.feature_names_in_) == list(rows) and fitted.feature_importances_.argmin() == 2


def test_classes_come_back_as_they_were_given():
    rows = mixed()
    labels = np.where(rows["a"] > 0, "NA", "")
    assert cross_val_score(sklearn.LivegraftClassifier(search=False), rows, labels, cv=2).min() > 0.9


def test_a_river_pipeline_searches_as_it_goes():
    rows = mixed(300).to_dict("records")
    pipeline = compose.Select("a", "b") | river.LivegraftRegressor(effort=0.1)
    stream = [(row, row["a"] * row["b"]) for row in rows]
    assert evaluate.progressive_val_score(stream, pipeline, utils.Rolling(metrics.MAE, window_size=100)).get() < 0.1
