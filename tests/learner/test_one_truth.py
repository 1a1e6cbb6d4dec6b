"""Uploads, backtests, serving and status all score a row with only what a user would have had."""

import numpy as np
import pytest

from livegraft.builder.entries import Label, Step
from livegraft.intake.convert import convert_columns
from livegraft.learner.answering.answers import USUAL
from livegraft.learner.backtest import backtest
from tests.learner.driving import (
    HOUR,
    NEW_YEAR,
    as_rows,
    batch_of,
    learn,
    linear,
    new_model,
    part,
    predict,
    restarted,
    rmse,
    saved,
    served,
    swap,
)

STREAMS = 12
SETTINGS = {"time": "t", "stream": "s"}


def fleet(hours, missing=0.0):
    """Random walks that share most of each move, so one stream's label gives the others' away."""
    random = np.random.default_rng(0)
    walks = (random.normal(size=(hours, 1)) + 0.2 * random.normal(size=(hours, STREAMS))).cumsum(axis=0)
    times, streams = np.divmod(np.arange(hours * STREAMS), STREAMS)
    kept = (random.random(len(times)) >= missing) | (times < 2)
    return {"t": NEW_YEAR + HOUR * times[kept], "s": streams[kept], "y": walks.ravel()[kept]}


def backtested(rows, **options):
    model = new_model(**SETTINGS)
    return backtest(batch_of(model, rows), model.settings, **options)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_no_label_of_a_timestamp_changes_a_prediction_for_it(missing):
    rows = fleet(14, missing)
    first = backtested(rows, evolve=False).answers.table
    for time in np.unique(rows["t"])[1:-1]:
        changed = backtested({**rows, "y": rows["y"] + 50 * (rows["t"] == time)}, evolve=False).answers.table
        np.testing.assert_array_equal(changed[rows["t"] <= time], first[rows["t"] <= time])
        assert (changed != first)[rows["t"] == time + HOUR].any()


def test_nor_does_it_through_the_search_or_in_a_replay():
    rows = fleet(30)
    is_changed = rows["t"] == NEW_YEAR + 25 * HOUR
    first, second = (backtested({**rows, "y": rows["y"] + more * is_changed}) for more in (0, 50))
    np.testing.assert_array_equal(first.answers.table[: 26 * STREAMS], second.answers.table[: 26 * STREAMS])
    window = first.model.search_job().window()
    positions, arrivals = window.labels[STREAMS:, [Label.POSITION, Label.ARRIVAL]].astype(int).T
    times = np.append(window.steps[:, Step.TIME], np.inf)
    assert (times[arrivals] > times[positions]).all()


@pytest.mark.parametrize(("missing", "tolerance"), [(0, 1e-9), (0.2, 0.02)])
def test_a_backtest_scores_as_serving_a_timestamp_at_a_time_does(missing, tolerance):
    rows, live, answers = fleet(100, missing), new_model(**SETTINGS), []
    for time in np.unique(rows["t"]):
        now = {name: column[rows["t"] == time] for name, column in rows.items()}
        answers += [each["value"] for each in predict(live, now)]
        learn(live, now)
    result, start = backtested(rows, evolve=False), len(answers) // 5
    loss = rmse(result.answers.table[start:, 0], rows["y"][start:])
    assert rmse(answers[start:], rows["y"][start:]) == pytest.approx(loss, rel=tolerance)
    assert result.summary["loss"] == pytest.approx(loss, rel=0.1)


@pytest.mark.parametrize(("missing", "tolerance"), [(0, 1e-9), (0.2, 0.02)])
def test_an_upload_scores_the_network_as_serving_a_timestamp_at_a_time_does(missing, tolerance):
    rows, uploaded, live = fleet(150, missing), new_model(**SETTINGS), new_model(**SETTINGS)
    start, networks = int(np.searchsorted(rows["t"], NEW_YEAR + 50 * HOUR)), []
    for model in uploaded, live:
        learn(model, part(rows, 0, start))
        swap(model, ["y[1] moment changes[1,1000000]"])
    for time in np.unique(rows["t"][start:]):
        now = {name: column[rows["t"] == time] for name, column in rows.items()}
        networks += live.track.peek(live.track.steps_of(batch_of(live, now, "predict")), USUAL)[:, 0].tolist()
        learn(live := restarted(live) if time % 7 == 0 else live, now)
    loss = rmse(served(uploaded, part(rows, start)), rows["y"][start:])
    assert rmse(networks, rows["y"][start:]) == pytest.approx(loss, rel=tolerance)
    assert loss > 0.9
    assert live.status()["rows_learned"] == len(rows["y"])


def test_a_held_label_is_known_to_its_own_stream():
    model, rows = new_model(**SETTINGS), fleet(60)
    learn(model, rows)
    learn(model, [{"t": NEW_YEAR + 60 * HOUR, "s": 0, "y": rows["y"][-STREAMS] + 5}])
    (held,) = restarted(model).track.held_labels()[:, Label.VALUE]
    assert predict(model, [{"s": 0}])[0]["value"] == pytest.approx(held, abs=1)
    assert (model.status()["rows_learned"], model.status()["pending"]) == (60 * STREAMS + 1, 0)


def test_holding_labels_does_not_depend_on_the_cut_into_batches():
    rows, whole, single = fleet(30, 0.2), new_model(**SETTINGS), new_model(**SETTINGS)
    np.testing.assert_array_equal(served(whole, rows), [served(single, [row])[0] for row in as_rows(rows)])
    np.testing.assert_array_equal(whole.track.history, single.track.history)
    assert saved(restarted(single)) == saved(single)


def test_a_file_sorted_by_stream_is_learned_in_the_order_of_time():
    rows = fleet(40)
    by_stream = {name: column[np.argsort(rows["s"], kind="stable")] for name, column in rows.items()}
    assert backtested(by_stream, evolve=False).summary == backtested(rows, evolve=False).summary


def test_a_stream_that_starts_late_is_scored_on_the_baseline_s_rows():
    rows = fleet(100)
    rows["y"] += 1000 * (rows["s"] == 5)
    kept = (rows["s"] != 5) | (rows["t"] > NEW_YEAR + 60 * HOUR)
    summary = backtested({name: column[kept] for name, column in rows.items()}, evolve=False).summary
    # Its first row, which the baseline cannot answer, would alone make the loss 30.
    assert summary["loss"] < 5


def test_a_test_is_scored_by_its_own_labels():
    model, test = new_model(ordered=False), linear(200, seed=1, noise=3)
    history = batch_of(model, linear(300))
    result = backtest(
        history, model.settings, evolve=False, test=convert_columns(test, model.settings, history.schema, "test")
    )
    assert result.summary["loss"] == pytest.approx(rmse(result.answers.table[:, 0], test["y"]))
    assert result.summary["history"]["loss"] < 0.2 < 2.5 < result.summary["loss"] < result.summary["baseline_loss"]


@pytest.mark.parametrize("is_class", [False, True])
def test_status_scores_the_live_network_after_a_swap_and_a_rollback(is_class):
    model, rows = new_model(), linear(2000)
    product = rows["a"] * rows["b"] + 0.1 * rows["y"]
    learn(model, {**rows, "y": product > 0 if is_class else product})
    before, subnets = model.status()["metrics"], model.subnets
    swap(model, ['x["a"] x["b"] mul'])
    after = restarted(model).status()["metrics"]
    assert after["loss"] < before["loss"] / 3
    assert (after["rows"], after["baseline_loss"]) == (before["rows"], pytest.approx(before["baseline_loss"]))
    model.commit(model.graft(model.plan_rollback(subnets)()))
    assert model.status()["metrics"]["loss"] == pytest.approx(before["loss"], rel=0.05)


def test_the_metrics_weigh_rows():
    model, rows = new_model(weight="w"), linear(1000)
    is_noisy = np.arange(1000) % 2 == 0
    learn(model, {**rows, "y": rows["y"] + is_noisy * linear(1000, 1)["a"], "w": np.where(is_noisy, 0.001, 1)})
    assert model.status()["metrics"]["loss"] < 0.25
