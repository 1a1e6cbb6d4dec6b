"""When rounds run, and what they come to. The benchmarks of the same names run these at full size."""

import pytest

from benchmarks import adaptation, invention, memory
from benchmarks.streams import answers_of, as_history
from livegraft.learner.backtest import backtest
from livegraft.learner.search import Search
from livegraft.service.samples import load
from tests.learner.driving import learn, linear, new_model, predict, rmse, search


def rounds_until_idle(model):
    before = model.search.rounds
    while model.search_due:
        search(model)
        assert model.search.rounds < before + 20
    return model.search.rounds - before


def test_it_rests_until_enough_new_labels_come():
    model = new_model()
    learn(model, linear(1000))
    assert rounds_until_idle(model) > 0
    learn(model, linear(20, seed=1))
    assert rounds_until_idle(model) == 0
    learn(model, linear(300, seed=2))
    assert rounds_until_idle(model) > 0


def test_a_drift_wakes_it_for_the_rows_since():
    resting = Search(fresh_at=5000, searched=4000)
    assert not resting.is_due(4100)
    resting.note_drift(4050, 4050)
    assert not resting.is_due(4055)
    assert resting.is_due(4100)
    assert resting.orders(4100, 1.0) == (0, (), 4050)


@pytest.mark.parametrize("noise", ["student-2", "mostly-zero", "rare", "ten"])
def test_invention(noise):
    events, rounds = invention.left_running(*as_history(invention.generated(noise, 0, rows=1500)), part=300)
    assert rounds >= 8
    assert invention.evolved_swaps(events) == 0


@pytest.mark.parametrize("change", ["products", "thresholds"])
def test_adaptation(change):
    stream, least = adaptation.changing_stream(change, 0, regime=2000)
    measured = adaptation.measure(stream, least, 0, regime=2000)
    # The first rule, left in place, would lose over 5.
    assert measured["excess"] < 0.6
    assert measured["evolved"] > measured["stale"] == 0
    assert measured["back"] < measured["found"]
    assert len(measured["drifts"]) == 2


@pytest.mark.parametrize("seed", [0, 1])
def test_a_fleet_with_late_labels_beats_the_same_hour_last_week(seed):
    tables, model = load(), new_model(time="time", stream="meter", delay=24, seed=seed)
    history, tomorrow = (tables[f"load-{name}.csv"].cast({"time": str}) for name in ("history", "tomorrow"))
    learn(model, history.rename({"kwh": "y"}).to_dicts())
    rounds_until_idle(model)
    truths = tables["load-readings.csv"]["kwh"].to_numpy()
    last_week = history["kwh"][-7 * len(truths) : -6 * len(truths)]
    values = [answer["value"] for answer in predict(model, tomorrow.to_dicts())]
    assert rmse(values, truths) < 0.9 * rmse(last_week, truths)


@pytest.mark.parametrize("name", ["narma-10", "recall"])
def test_memory(name):
    stream, _ = memory.task(name, 4000, 0)
    losses = stream.losses(answers_of(stream, backtest(*as_history(stream))))
    assert losses[-1000:].mean() ** 0.5 < 0.05 * stream.truth.std()
