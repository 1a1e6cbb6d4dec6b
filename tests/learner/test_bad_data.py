"""Spells of bad data, and the way back from them. The benchmark `recovery` runs more of them."""

import numpy as np
import pytest

from benchmarks import recovery
from livegraft.builder.repeats import Repeats, are_stuck, longest_believed, note_label
from livegraft.evolver.rounds import Findings, conclude
from livegraft.learner.backtest import backtest
from tests.learner.driving import batch_of, causes, learn, linear, new_model, part, predict, restarted, rmse, served

pytestmark = pytest.mark.filterwarnings("error")
WEEK = 604_800


def test_any_mix_of_faults_is_forgotten():
    mixes = np.random.default_rng(0).permutation(list(recovery.FAULTS)).reshape(-1, 4).tolist()
    for faults, (soon, later) in zip(mixes, recovery.measure(mixes, 0), strict=True):
        assert soon < 1.5 and later < 1.1, faults


@pytest.mark.parametrize("length", [3000, 4000])
def test_labels_stuck_at_zero_cost_the_search_no_subnet(length):
    model, rows = new_model(), linear(6000 + length)
    rows["y"] += rows["a"] * rows["b"]
    rows["y"][2000 : 2000 + length] = 0
    result = backtest(batch_of(model, rows), model.settings)
    misses = (result.answers.table[:, 0] - rows["y"])[2100 + length :]
    assert rmse(misses[:400], 0) < 0.11
    assert rmse(misses, 0) < 0.11


def test_a_row_repeated_for_long_leaves_no_trace():
    model, twin, rows = new_model(), new_model(), linear(4000)
    for each in model, twin:
        learn(each, part(rows, 0, 2000))
    learn(model, {name: np.full(30_000, column[1999]) for name, column in rows.items()})
    ours, theirs = (rmse(served(each, part(rows, 2000))[100:], rows["y"][2100:]) for each in (model, twin))
    assert ours < 1.02 * theirs


@pytest.mark.parametrize("level", [0, 50])
@pytest.mark.parametrize("column", ["a", "y"])
def test_a_scale_comes_back_promptly_from_a_wrong_unit(column, level):
    model, rows = new_model(), linear(3000)
    rows[column] += level
    learn(model, part(rows, 0, 2000))
    before = model.network()["scales"]
    rows[column][2000:2200] *= 1000
    learn(model, part(rows, 2000, 2100))
    assert model.network()["scales"] != before
    model = restarted(model)
    assert rmse(served(model, part(rows, 2100))[150:], rows["y"][2250:]) < 0.11
    assert model.network()["scales"] == before


def test_a_fleet_is_unmoved_by_a_week_in_the_wrong_unit():
    random, weeks, shops = np.random.default_rng(0), 72, 200
    clean = random.uniform(20, 200, shops) * (1 + 0.04 * random.normal(size=(weeks, shops)))
    spoiled = clean * np.where(np.arange(weeks) == 60, 1000, 1)[:, None]
    rows = {"t": np.repeat(np.arange(weeks) * WEEK + 1.6e9, shops), "s": np.tile(np.arange(shops), weeks)}
    ours, theirs = (
        np.abs(served(new_model(time="t", stream="s"), {**rows, "y": labels.ravel()}).reshape(clean.shape) - clean)
        for labels in (spoiled, clean)
    )
    assert (ours[61:].mean(axis=1) < 1.15 * theirs[61:].mean(axis=1)).all()


@pytest.mark.parametrize("spike", [1048, -1e9])
def test_one_absurd_label_does_not_move_the_next_prediction(spike):
    model, winds = new_model(), np.full(2000, 12.0)
    for row, gust in enumerate(np.random.default_rng(0).normal(size=1999)):
        winds[row + 1] = 12 + 0.9 * (winds[row] - 12) + gust
    learn(model, {"y": [*winds, spike]})
    (answer,) = predict(model, [{}])
    assert answer["value"] == pytest.approx(winds[-1], abs=1)
    assert 0 < answer["lower"] < winds[-1] < answer["upper"] < 24


@pytest.mark.parametrize("level", [0, 40])
def test_a_label_that_stops_for_good_is_followed(level):
    model, rows = new_model(), linear(3000)
    rows["y"][2000:] = level
    assert rmse(served(model, rows)[2300:], level) < 0.1
    assert "rollback" not in causes(model)


def stuck_by_row(labels, repeats):
    return np.array([note_label.py_func(repeats, label, 16.0) for label in labels.ravel()]).reshape(labels.shape)


def test_long_runs_that_recur_come_to_be_believed():
    days, repeats = np.random.default_rng(0).random((6, 288)), np.zeros(Repeats.WIDTH)
    days[:, 144:] = 0
    assert stuck_by_row(days, repeats).sum(axis=1).tolist() == [128, 83, 0, 0, 0, 0]
    assert not are_stuck(days.ravel(), longest_believed(repeats, 16)).any()
    assert are_stuck(days.ravel(), 100).sum() == 6 * 143


def test_the_quiet_between_rare_events_is_not_stuck():
    random = np.random.default_rng(0)
    labels = random.random(50_000) * (random.random(50_000) < 0.005)
    assert stuck_by_row(labels, np.zeros(Repeats.WIDTH)).mean() < 0.01


@pytest.mark.parametrize(("end", "is_back"), [(3100, True), (3600, False)])
def test_a_regime_comes_back_with_its_rows_if_the_drift_was_only_a_spell(end, is_back):
    model, rows, product = new_model(), linear(3600), 'x["a"] x["b"] mul'
    rows["y"] += rows["a"] * rows["b"]
    rows["y"][3000:end] = np.abs(rows["b"][3000:end])
    learn(model, rows)
    # As after a swap that confirmed the drift, and took the product out.
    model.search.regime, model.search.former, model.search.searched = 3000, [(product,)], 3400
    model.search.note_drift(3000, 3000)
    job = model.search_job()
    challenger = model.finish_search(conclude(job.window(), job.request, [Findings(())]))
    assert model.search.regime == (0 if is_back else 3000)
    assert (challenger and challenger.subnets[-1].spec) == (product if is_back else None)
