"""What moves a stream forward: a test for each row of that table in docs/api.md."""

import pytest

NEXT = "2024-01-09 08:00:00"


def steps(model):
    return sum(stream["rows"] for stream in model.get("/streams")["streams"])


def counts(model):
    status = model.get()
    return steps(model), status["rows_learned"], status["pending"]


def one_batch_later(state):
    """A repeat uses up a batch number, and changes nothing else."""
    status, *rest = state
    return status | {"last_batch": status["last_batch"] + 1}, *rest


def test_predict_without_id_has_no_effect_and_answers_each_row_alone(trained):
    before = trained.state()
    rows = [{"x": 0.1}, {"x": 0.9}, {"x": 0.1, "t": NEXT}, {"x": 0.1, "t": "2024-01-09 14:00"}]
    together = trained.predict(*rows)
    assert together == [trained.predict(row)[0] for row in rows]
    assert together[0] == together[2] != together[1]
    assert trained.state() == before


def test_predict_with_a_new_id_advances_and_awaits_its_label(trained):
    answer = trained.predict({"x": 0.3})
    assert trained.predict({"_id": "a", "x": 0.3}) == answer
    assert counts(trained) == (201, 200, 1)


def test_predict_with_an_awaited_id_repeats_its_answer(trained, hourly):
    row = {"_id": "a", "t": NEXT, "x": 0.3}
    first = trained.predict(row)
    trained.learn(hourly(201, 220))
    before, batches = trained.state(), trained.get("/batches")
    assert trained.predict(row) == first
    assert trained.state() == one_batch_later(before)
    assert trained.get("/batches") == batches


@pytest.mark.parametrize("id_", [{}, {"_id": "new"}])
def test_learn_advances_scores_and_learns(trained, hourly, id_):
    # With under 16 seasons, predict extrapolates, and learn scores the network.
    trained.learn(hourly(200, 500))
    [expected] = trained.predict({"x": 0.3})
    reply = trained.learn([hourly(500, 501)[0] | {"x": 0.3, "y": 30} | id_])
    assert reply == {"learned": 1, "duplicates": 0, "version": trained.get()["version"], "batch": 3}
    assert counts(trained) == (501, 501, 0)
    scored = trained.get("/recent")["rows"][-1]
    assert (scored["label"], scored["value"]) == (30, pytest.approx(expected["value"]))


@pytest.mark.parametrize("absent", [None, ""])
def test_learn_without_a_label_advances_and_awaits_only_with_an_id(trained, absent):
    assert trained.learn([{"t": NEXT, "x": 0.3, "y": absent}])["learned"] == 0
    assert counts(trained) == (201, 200, 0)
    trained.learn([{"_id": "a", "t": "2024-01-09 09:00", "x": 0.3, "y": absent}])
    assert counts(trained) == (202, 200, 1)


def test_a_late_label_scores_the_served_prediction_without_a_second_advance(trained, hourly):
    [served] = trained.predict({"_id": "a", "t": NEXT, "x": 0.3})
    trained.learn(hourly(201, 210))
    assert trained.learn([{"_id": "a", "y": 12.5}])["learned"] == 1
    assert counts(trained) == (210, 210, 0)
    [scored] = [row for row in trained.get("/recent")["rows"] if row["label"] == 12.5]
    assert scored["value"] == pytest.approx(served["value"])


def test_a_learned_id_with_the_same_values_is_a_duplicate(trained):
    row = {"_id": 7, "t": NEXT, "x": 0.3, "y": 12}
    trained.learn([row])
    before, batches = trained.state(), trained.get("/batches")
    reply = trained.learn([row, row | {"_id": "7"}, {"_id": 7, "y": 12}])
    assert (reply["learned"], reply["duplicates"]) == (0, 3)
    assert trained.state() == one_batch_later(before)
    assert trained.get("/batches") == batches


def test_a_known_id_with_other_values_is_a_conflict(trained):
    trained.learn([{"_id": "learned", "t": NEXT, "x": 0.3, "y": 12}])
    trained.predict({"_id": "awaited", "t": "2024-01-09 09:00", "x": 0.3})
    before = trained.state()
    assert "learned" in trained.learn([{"_id": "learned", "t": NEXT, "x": 0.3, "y": 13}], status=409)
    assert "learned" in trained.learn([{"_id": "learned", "t": NEXT, "x": 0.4, "y": 12}], status=409)
    other = {"_id": "awaited", "t": "2024-01-09 09:00", "x": 0.4}
    assert "awaited" in trained.predict(other, status=409)
    assert "awaited" in trained.learn([other | {"y": 12}], status=409)
    assert trained.state() == before


def test_learn_without_the_target_or_for_an_unknown_id_is_refused(trained):
    before = trained.state()
    assert "'y'" in trained.learn([{"t": NEXT, "x": 0.3}], status=400)
    assert "stranger" in trained.learn([{"_id": "stranger", "y": 12}], status=400)
    assert trained.state() == before


def test_a_forecast_has_no_effect_and_starts_after_the_last_row(trained):
    before = trained.state()
    ahead = trained.post("/forecast", {"rows": [{"x": 0.3}, {"x": 0.9}]})["predictions"]
    assert [step["horizon"] for step in ahead] == [1, 2]
    assert [step["time"][:13].replace("T", " ") for step in ahead] == ["2024-01-09 08", "2024-01-09 09"]
    assert ahead[0]["value"] == pytest.approx(trained.predict({"x": 0.3})[0]["value"], rel=0.05)
    assert ahead[1]["value"] > ahead[0]["value"] + 2
    assert trained.state() == before


def test_a_forecast_without_future_inputs_names_them_unless_it_may_fill(trained):
    assert "'x'" in trained.post("/forecast", {"steps": 3}, status=400)
    assert len(trained.post("/forecast", {"steps": 3, "fill": "last"})["predictions"]) == 3


def test_ids_are_per_model(trained, twin):
    trained.predict({"_id": "a", "x": 0.3})
    assert twin.create(task="regression").learn([{"_id": "a", "x": 0.9, "y": 1}])["learned"] == 1
    assert trained.get()["pending"] == 1


def test_predict_ignores_the_target_and_takes_an_absent_input_as_missing(trained):
    assert trained.predict({"x": 0.3, "y": 1e6}, {"x": 0.3, "y": "warm"}) == trained.predict({"x": 0.3}) * 2
    assert trained.predict({}) == trained.predict({"x": None})


@pytest.mark.parametrize("size", [5, 2000])
def test_a_batch_is_applied_whole_or_not_at_all(trained, hourly, size):
    before = trained.state()
    rows = hourly(200, 200 + size)
    bad_value = [*rows[:-1], rows[-1] | {"x": "warm"}]
    assert trained.learn(bad_value, status=400) == (
        f"row {size}, column 'x': expected a number, got 'warm'; if it means no value, add it to --missing"
    )
    assert f"row {size + 1}" in trained.learn([*rows, {"_id": "stranger", "y": 1}], status=400)
    assert trained.state() == before


def test_skip_applies_the_good_rows_and_lists_the_others(trained, twin, hourly):
    rows = hourly(200, 204)
    sent = [rows[0], rows[1] | {"x": "warm"}, rows[2], {"_id": "stranger", "y": 1}, rows[3]]
    reply = trained.learn(sent, on_error="skip")
    assert (reply["learned"], [each["row"] for each in reply["rejected"]]) == (3, [2, 4])
    twin.create(time="t").learn([*hourly(201), *rows[2:]])
    assert trained.predict({"x": 0.5}) == twin.predict({"x": 0.5})


def test_the_value_is_null_before_any_label(model):
    assert model.create().predict({"x": 1})[0]["value"] is None


def test_rows_with_ids_that_come_newest_first_advance_oldest_first(trained, twin, hourly):
    twin.create(time="t").learn(hourly(200))
    rows = [row | {"_id": row["t"]} for row in hourly(200, 205)]
    assert trained.predict(*rows[::-1]) == twin.predict(*rows)[::-1]
    assert trained.get("/streams") == twin.get("/streams")
