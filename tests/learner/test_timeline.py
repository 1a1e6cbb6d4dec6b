"""When labels become known, and where rows fall in time."""

import numpy as np
import pytest

from livegraft.builder.entries import Label
from livegraft.learner import track
from tests.learner.driving import (
    HOUR,
    NEW_YEAR,
    as_rows,
    learn,
    linear,
    new_model,
    part,
    predict,
    restarted,
    rmse,
    search,
    served,
    swap,
)

DAY_SHAPE = np.random.default_rng(0).normal(size=24) * 10


def hourly(hours):
    hours = np.asarray(hours)
    noise = np.random.default_rng(1).normal(size=len(hours)) * 0.1
    return {"t": NEW_YEAR + hours * HOUR, "y": DAY_SHAPE[hours % 24] + noise}


def seasonal_model():
    model = new_model(time="t")
    learn(model, hourly(range(480)))
    swap(model, ["y[24]"])
    return model


def test_a_delayed_label_first_matters_that_many_rows_of_its_stream_later():
    rows = {**linear(400), "s": ["even", "odd"] * 200}
    changed = {**rows, "y": rows["y"] + 3 * (np.arange(400) == 300)}
    first, second = (served(new_model(stream="s", delay=5), each) for each in (rows, changed))
    np.testing.assert_array_equal(first[:311], second[:311])
    assert first[311] != second[311]


def test_delayed_labels_are_pending():
    model = new_model(delay=7)
    learn(model, linear(100))
    assert (model.status()["rows_learned"], model.status()["pending"]) == (93, 7)


def test_a_stream_that_stops_gives_up_its_delayed_labels_and_holds_no_memory():
    model = new_model(stream="s", delay=3)
    learn(model, {**linear(40_000), "s": ["stopped"] * 10 + ["busy"] * 39_990})
    assert model.status()["pending"] == 3
    assert len(model.snapshot()["tickets"]) == 3


def test_a_past_column_is_read_only_from_earlier_rows():
    x = np.random.default_rng(0).normal(size=600)
    leak, lagged = ({"x": x, "y": y} for y in (x, np.roll(x, 1)))
    settings = {"columns": {"x": "past"}}
    assert rmse(served(new_model(**settings), leak)[300:], x[300:]) > 0.9
    assert rmse(served(new_model(**settings), lagged)[300:], lagged["y"][300:]) < 0.01


def test_a_past_column_may_come_with_the_label():
    x = np.random.default_rng(0).normal(size=300).tolist()
    model, misses = new_model(columns={"x": "past"}), []
    for row in range(1, 300):
        (answer,) = predict(model, [{"_id": row, "a": 1.0}])
        learn(model, [{"_id": row, "x": x[row], "y": x[row - 1]}])
        misses.append(abs((answer["value"] or 0) - x[row - 1]))
    assert max(misses[-50:]) < 0.02


def test_a_past_column_is_as_late_as_the_labels():
    x = np.random.default_rng(0).normal(size=600)
    settings = {"columns": {"x": "past"}, "delay": 3}
    for lag, is_learnable in (3, False), (4, True):
        y = np.roll(x, lag)
        assert (rmse(served(new_model(**settings), {"x": x, "y": y})[300:], y[300:]) < 0.1) == is_learnable


def test_labels_may_come_late_and_out_of_order():
    model, rows = new_model(), as_rows(linear(600))
    predict(model, [{**row, "_id": name} for name, row in enumerate(rows)])
    for name in np.random.default_rng(0).permutation(600).tolist():
        learn(model, [{"_id": name, "y": rows[name]["y"]}])
    assert predict(model, [{"a": 1.0, "b": 1.0}])[0]["value"] == pytest.approx(1, abs=0.05)
    assert model.streams(None, 1)["streams"][0]["last_label"] == rows[-1]["y"]


@pytest.mark.parametrize(("default", "learned"), [(None, 0), (2.5, 90)])
def test_a_label_that_never_comes_is_the_default_or_nothing(default, learned):
    model = new_model(task="regression", label_window=10, default_label=default)
    predict(model, [{"a": float(name), "_id": name} for name in range(100)])
    assert (model.status()["rows_learned"], model.status()["pending"]) == (learned, 10)
    assert predict(model, [{"a": 1.0}])[0]["value"] == default


@pytest.mark.parametrize("label_window", [500, 70_000])
def test_a_swap_stays_calibrated_when_only_frauds_are_reported(label_window):
    model = new_model(task="classification", label_window=label_window, default_label=False)
    random, chunk = np.random.default_rng(0), max(label_window // 20, 100)
    for start in range(0, label_window + 12_000, chunk):
        risk = random.normal(size=chunk)
        names = np.arange(start, start + chunk)
        learn(model, {"_id": names, "risk": risk, "y": [None] * chunk})
        frauds = names[random.random(chunk) < 1 / (1 + np.exp(3 - risk))]
        learn(model, [{"_id": name, "y": True} for name in frauds.tolist()])
    swap(model, ['x["risk"] hinge[1]'])
    assert predict(model, [{"risk": 0.0}])[0]["probabilities"]["true"] == pytest.approx(0.047, abs=0.02)


def test_the_search_sees_labels_that_come_later_than_a_window_is_long():
    model, rows = new_model(task="regression"), linear(70_000)
    rows["y"] = rows["a"] * rows["b"]
    learn(model, {**rows, "_id": np.arange(70_000), "y": [None] * 70_000})
    learn(model, {"_id": np.arange(4000), "y": rows["y"][:4000]})
    window = model.search_job().window()
    assert len(window.labels) == 4000
    assert (window.labels[:, Label.ARRIVAL] > window.labels[:, Label.POSITION]).all()
    search(model)
    assert predict(model, [{"a": 1.5, "b": -1.0}])[0]["value"] == pytest.approx(-1.5, abs=0.2)


@pytest.mark.parametrize(
    "hours",
    [
        [*range(480, 490), *range(497, 560)],
        [*range(480, 490), *range(1001, 1080)],
        [*range(480, 490), 489, 489, *range(490, 560)],
        [*range(480, 490), *range(484, 560)],
        [*range(480, 490), 400_000, *range(490, 560)],
    ],
    ids=["a gap", "a long gap", "repeats", "a step back", "a wild time"],
)
def test_seasonal_lags_stay_aligned(hours):
    rows = hourly(hours)
    assert rmse(served(seasonal_model(), rows)[-55:], rows["y"][-55:]) < 0.3


def test_a_late_row_does_not_become_the_newest_label():
    model, rows = seasonal_model(), hourly([480, 481, 470])
    learn(model, rows)
    assert (model.labels, model.streams(None, 1)["streams"][0]["last_label"]) == (483, rows["y"][1])


@pytest.mark.parametrize(("streams", "delay"), [(20_000, 3), (1500, 24)])
def test_a_sparse_fleet_answers_once_a_delay_is_over(streams, delay):
    model = new_model(stream="s", delay=delay)
    answers = served(model, {**linear(30_000), "s": np.random.default_rng(0).integers(streams, size=30_000)})
    first = int(model.track.log.labels.tail(model.labels)[0, Label.ARRIVAL])
    assert np.isnan(answers).tolist() == [row < first for row in range(30_000)]


def test_a_prediction_is_for_its_timestamp_or_else_for_the_next_step():
    model = seasonal_model()
    later, following = predict(model, [{"t": NEW_YEAR + 485 * HOUR}, {}])
    assert (later["value"], following["value"]) == pytest.approx(DAY_SHAPE[[5, 0]], abs=0.5)


def test_irregular_events_have_no_step():
    model, gaps = new_model(time="t"), np.random.default_rng(0).exponential(600, 1000)
    learn(model, {**linear(1000), "t": NEW_YEAR + gaps.cumsum().astype(int)})
    assert model.status()["step_seconds"] is None
    assert seasonal_model().status()["step_seconds"] == HOUR


def test_a_new_stream_of_another_size_is_predicted_from_its_first_rows():
    random, levels = np.random.default_rng(0), 10.0 ** np.linspace(0, 4, 20)
    model = new_model(stream="s")
    learn(model, {"s": list(range(20)) * 100, "y": np.tile(levels, 100) * random.normal(1, 0.05, 2000)})
    predictions = served(model, {"s": ["new"] * 5, "y": 1e6 * random.normal(1, 0.05, 5)})
    assert predictions[1:] == pytest.approx(1e6, rel=0.2)


def test_the_stream_seen_longest_ago_is_evicted_and_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(track, "MAX_STREAMS", 5)
    model = new_model(stream="s")
    learn(model, {**linear(500), "s": list("abcde") * 100})
    swap(model, ['x["a"] ema[0.1]', "y[3]"])
    predict(model, [{"s": "a", "a": 9.0, "_id": "awaited"}])
    learn(model, {**linear(4), "s": list("bcde")})
    stranger = predict(model, [{"s": "f", "a": 1.0}])
    assert predict(model, [{"s": "f", "a": 1.0, "_id": "first"}]) == stranger
    assert learn(model, [{"_id": "awaited", "y": 18.0}]).learned == 1
    listed = {each["stream"]: each for each in restarted(model).streams(None, 10)["streams"]}
    assert list(listed) == list("bcdef")
    assert (listed["f"]["rows"], listed["f"]["last_label"]) == (1, None)
    assert model.recent(10, "f")["rows"] == []


def test_streams_are_listed_in_pages():
    model = new_model(stream="s")
    learn(model, part({**linear(5), "s": list("edcba")}, 0))
    first = model.streams(None, 3)
    second = model.streams(first["next"], 3)
    assert [each["stream"] for each in first["streams"] + second["streams"]] == list("abcde")
    assert second["next"] is None


def test_rare_labels_stay_in_the_window_however_many_rows_lie_between():
    model, rows = new_model(task="regression"), linear(200_000)
    learn(model, {**rows, "y": np.where(np.arange(200_000) % 500 == 0, rows["y"], np.nan)})
    assert len(model.search_job().window().labels) == 400


def test_a_long_time_without_labels_loses_nothing_to_a_swap():
    model = new_model()
    learn(model, linear(300))
    learn(model, {**linear(100_000), "late": np.arange(100_000) // 90_000, "y": [None] * 100_000})
    swap(model, ['x["b"] abs'])
    assert predict(model, [{"a": 1.0, "b": 1.0}])[0]["value"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("times", "clock"),
    [([250], 299), ([250, 251, 298], 299), ([10**6, 300], 300), (range(100, 200), 199)],
    ids=["a late row", "several", "a wild time", "a clock that was set back"],
)
def test_only_a_wrong_clock_goes_back(times, clock):
    model = new_model(time="t")
    learn(model, {"t": np.arange(300), "y": np.arange(300.0)})
    for time in times:
        learn(model, [{"t": time, "y": 1.0}])
    assert model.forecast(2, None, None, False).times.tolist() == [clock + 1, clock + 2]
