"""The report's figures against independent ones, and against what the model goes on to do."""

import numpy as np
import pytest
from sklearn import metrics

from livegraft.intake.errors import NotFound
from livegraft.learner.backtest import backtest
from livegraft.learner.report.classes import average_precision
from livegraft.learner.report.figures import Report
from tests.learner.driving import HOUR, NEW_YEAR, batch_of, learn, new_model, saved, served, swap


def report(model, **query):
    return Report.of_live(model).as_json(**query)


def products(count, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count))
    return {"a": a, "b": b, "y": 5 * a * b + random.normal(size=count)}


def test_it_is_of_the_live_network_and_not_of_the_one_that_served_the_rows():
    model = new_model()
    learn(model, products(3000))
    assert report(model)["overall"]["loss"] == pytest.approx(5.1, rel=0.1)
    swap(model, ['x["a"] x["b"] mul'])
    before, found = saved(model), report(model)
    assert saved(model) == before and "replay" in found["rows"]["origin"]
    later = products(2000, seed=1)
    errors = served(model, later) - later["y"]
    assert found["overall"]["loss"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.1)
    assert found["overall"]["coverage"] == pytest.approx(0.9, abs=0.03)
    assert "served 2,000 of them" in report(model)["rows"]["origin"]


def test_rows_that_the_live_network_served_count_as_they_were_served():
    model, rows = new_model(time="t", weight="w"), products(20_000)
    rows |= {"t": NEW_YEAR + HOUR * np.arange(20_000), "w": np.arange(20_000) % 3 + 1.0}
    values = served(model, rows)
    found = report(model)
    count, overall = found["rows"]["count"], found["overall"]
    assert found["rows"]["origin"].startswith("The live network served them")
    truths, weights = rows["y"][-count:], rows["w"][-count:]
    for key, guesses in ("", values[-count:]), ("baseline_", rows["y"][-count - 1 : -1]):
        assert overall[f"{key}mae"] == pytest.approx(
            metrics.mean_absolute_error(truths, guesses, sample_weight=weights)
        )
    assert sum(point["rows"] for point in found["by_time"]) == count
    assert found["by_time"][-1]["time"] == found["rows"]["to"] == found["latest"][-1]["time"]
    assert found["rows"]["to"].startswith("2026-04-13T07:00")


@pytest.mark.parametrize("classes", [2, 3])
def test_the_figures_of_classes_are_scikit_learns(classes):
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    labels = np.array(["usual", "rare", "odd"])[np.digitize(x + random.normal(size=2000), [1, 2][: classes - 1])]
    model, rows = new_model(ordered=False), {"x": x, "y": labels.tolist()}
    result = backtest(batch_of(model, rows), model.settings, evolve=False)
    found, chances, truths = result.report().as_json(), result.answers.table[200:], labels[200:]
    names = [each["class"] for each in found["by_class"]]
    likeliest = np.array(names)[chances.argmax(axis=1)]
    assert found["confusion"] == metrics.confusion_matrix(truths, likeliest, labels=names).tolist()
    assert found["overall"]["baseline_accuracy"] == pytest.approx(np.mean(truths == "usual"))
    for each, own in zip(found["by_class"], chances.T, strict=True):
        is_true = truths == each["class"]
        assert each["pr_auc"] == pytest.approx(metrics.average_precision_score(is_true, own))
        assert each["recall"] == pytest.approx(metrics.recall_score(is_true, likeliest == each["class"]))
        [tenth] = (row for row in each["thresholds"] if row["threshold"] == 0.1)
        assert tenth["precision"] == pytest.approx(metrics.precision_score(is_true, own >= 0.1))
        assert sum(row["share"] * row["rows"] for row in each["calibration"]) == pytest.approx(is_true.sum())

    swap(result.model)
    replayed = report(result.model)
    assert replayed["overall"]["loss"] == pytest.approx(found["overall"]["loss"], rel=0.1)
    areas = [[each["pr_auc"] for each in one["by_class"]] for one in (replayed, found)]
    assert areas[0] == pytest.approx(areas[1], abs=0.05)


def test_average_precision_with_ties_and_weights():
    random = np.random.default_rng(0)
    chances, weights = random.integers(0, 6, 300) / 5, random.random(300) + 0.1
    is_true = random.random(300) < chances
    expected = metrics.average_precision_score(is_true, chances, sample_weight=weights)
    assert average_precision(is_true, chances, weights) == pytest.approx(expected)


@pytest.mark.parametrize("order", ["C", "F"], ids=["by stream", "by time"])
def test_every_stream_of_a_fleet_wider_than_a_window_is_ranked(order):
    streams, hours = np.indices((150, 300))
    noise = np.where(streams == 77, 30, 1) * np.random.default_rng(0).normal(size=streams.shape)
    model = new_model(time="t", stream="s")
    learn(model, {"s": streams.ravel(order), "t": NEW_YEAR + HOUR * hours.ravel(order), "y": 200 + noise.ravel(order)})
    swap(model)
    found = report(model, search="7", limit=3)
    assert (found["streams"], found["streams_found"], len(found["by_stream"])) == (150, 24, 3)
    assert found["by_stream"][0] == {"rank": 1, "stream": "77", **report(model, stream="77")["overall"]}
    assert found["by_stream"][0]["loss"] == pytest.approx(30, rel=0.2)
    with pytest.raises(NotFound):
        report(model, stream="150")


@pytest.mark.parametrize("settings", [{}, {"task": "classification"}, {"delay": 2}, {"ordered": False}])
def test_a_young_model_has_a_report_after_every_row(settings):
    model = new_model(**settings)
    for row in range(12):
        found = report(model)
        assert found["rows"]["count"] <= row and (found["overall"] is None) == (found["rows"]["count"] == 0)
        learn(model, [{"x": row, "y": row % (2 + row // 6) + 2}])
    assert found["overall"]
