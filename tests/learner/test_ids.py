"""What moves a stream forward: each effect that the interface promises."""

import pytest

from livegraft.intake.errors import Conflict, Refused
from tests.learner.driving import (
    HOUR,
    NEW_YEAR,
    as_rows,
    batch_of,
    learn,
    linear,
    new_model,
    predict,
    restarted,
    saved,
    swap,
)

ROW = {"a": 1.0, "b": 2.0}


def trained(**settings):
    model = new_model(**settings)
    learn(model, linear(300))
    return model


def counts(model):
    return model.rows, model.status()["rows_learned"], model.status()["pending"]


def test_before_any_label_the_value_is_null():
    model = new_model()
    assert predict(model, [ROW])[0]["value"] is None
    assert predict(model, [{**ROW, "_id": 1}])[0]["value"] is None
    learn(model, [{"_id": 1, "y": 7.5}])
    assert predict(model, [ROW])[0]["value"] == pytest.approx(7.5)


def test_a_prediction_without_an_id_changes_nothing_and_answers_each_row_alone():
    model = trained()
    swap(model, ['x["a"] ema[0.5]', "y[2]"])
    before, wild = saved(model), {"a": 1e19, "b": -1e19, "unheard": 3}
    assert predict(model, [ROW, wild, ROW])[::2] == predict(model, [ROW]) * 2
    assert saved(model) == before


def test_a_new_id_advances_and_the_same_again_does_not():
    model = trained()
    alone, first = predict(model, [ROW]), predict(model, [{**ROW, "_id": "p"}])
    assert first[0] == pytest.approx(alone[0])
    assert counts(model) == (301, 300, 1)
    learn(model, linear(700, seed=1))
    assert predict(model, [{**ROW, "_id": "p"}], coverage=0.5) == first
    assert counts(model) == (1001, 1000, 1)


@pytest.mark.parametrize("name", [{}, {"_id": "r"}])
def test_a_row_with_its_label_advances_and_is_learned(name):
    model = trained()
    assert learn(model, [{**ROW, "y": 0.0, **name}])[:2] == (1, 0)
    assert counts(model) == (301, 301, 0)


@pytest.mark.parametrize(("name", "pending"), [({}, 0), ({"_id": "r"}, 1)])
def test_a_null_label_advances_and_is_awaited_only_under_an_id(name, pending):
    model = trained()
    assert learn(model, [{**ROW, "y": None, **name}]).learned == 0
    assert counts(model) == (301, 300, pending)


@pytest.mark.parametrize("inputs", [{}, ROW])
def test_a_late_label_scores_what_was_served_and_does_not_advance(inputs):
    model = trained()
    (answer,) = predict(model, [{**ROW, "_id": 3}])
    learn(model, linear(20, seed=1))
    assert learn(model, [{"_id": "3", "y": 0.25, **inputs}]).learned == 1
    assert counts(model) == (321, 321, 0)
    (row,) = model.recent(1)["rows"]
    assert (row["row"], row["label"], row["value"]) == (301, 0.25, answer["value"])


def test_a_prediction_and_then_its_label_is_the_same_as_one_row():
    whole, halves = trained(), trained()
    for name, row in enumerate(as_rows(linear(50, seed=1))):
        learn(whole, [row])
        predict(halves, [{**row, "_id": name}])
        learn(halves, [{"_id": name, "y": row["y"]}])
    assert predict(halves, [ROW]) == predict(whole, [ROW])


def test_a_retry_is_counted_and_changes_nothing():
    model, rows = trained(), [{**ROW, "y": 1.0, "_id": "r"}]
    assert learn(model, rows * 2)[:2] == (1, 1)
    before = saved(model)
    assert learn(model, [*rows, {"_id": "r", "y": 1}])[:2] == (0, 2)
    assert saved(model) == before


def test_a_retry_is_known_after_a_new_column_and_a_restart():
    model, row = trained(), {"a": 0.0, "b": 2.0, "y": 1.0, "_id": "r"}
    learn(model, [row, {"c": 1.0, "y": 2.0}])
    assert learn(restarted(model), [{**row, "a": -0.0}]).duplicates == 1


@pytest.mark.parametrize(
    ("call", "row", "error", "cause"),
    [
        (learn, {**ROW, "y": 2.0, "_id": "r"}, Conflict, "another label"),
        (learn, {"a": 2.0, "b": 1.0, "y": 1.0, "_id": "r"}, Conflict, "other inputs"),
        (predict, {"a": 1.0, "_id": "r"}, Conflict, "other inputs"),
        (learn, {"y": 1.0, "_id": "unheard"}, Refused, "unknown or has expired"),
    ],
)
def test_a_bad_id_refuses_the_whole_batch(call, row, error, cause):
    model = trained()
    learn(model, [{**ROW, "y": 1.0, "_id": "r"}])
    before = saved(model)
    with pytest.raises(error, match=f"row 2, column '_id'.*{cause}"):
        call(model, [{**ROW, "new": 1, "y": 0.0, "_id": "good"}, row])
    assert saved(model) == before


def test_skipping_applies_the_good_rows_and_check_raises_what_learn_would():
    model, rows = trained(), [{"y": 1.0, "_id": "unheard"}, {**ROW, "y": 0.0, "_id": "good"}]
    with pytest.raises(Refused, match="row 1"):
        model.check(batch_of(model, rows))
    result = learn(model, rows, skip=True)
    assert (result.learned, [each.row for each in result.rejected]) == (1, [1])
    assert counts(model) == (301, 301, 0)


def test_an_id_of_another_stream_conflicts():
    model = new_model(stream="s")
    predict(model, [{**ROW, "s": "one", "_id": 1}])
    with pytest.raises(Conflict):
        predict(model, [{**ROW, "s": "two", "_id": 1}])


def test_a_series_without_inputs_can_be_learned_under_ids():
    model = new_model(time="t")
    rows = [{"_id": hour, "t": NEW_YEAR + hour * HOUR, "y": hour + 0.5} for hour in range(20)]
    assert learn(model, rows)[:2] == (20, 0)
    assert learn(model, rows)[:2] == (0, 20)
    with pytest.raises(Refused, match="unknown"):
        learn(model, [{"_id": "unheard", "y": 1.5}])


def test_an_id_is_awaited_for_exactly_the_label_window():
    model = trained(label_window=10)
    predict(model, [{**ROW, "_id": "old"}, {**ROW, "_id": "young"}])
    learn(model, linear(9))
    assert model.status()["pending"] == 1
    with pytest.raises(Refused, match="expired"):
        learn(model, [{"_id": "old", "y": 1.0}])
    assert learn(model, [{"_id": "young", "y": 1.0}]).learned == 1


def test_an_id_that_expires_and_returns_within_a_batch_is_answered_both_times():
    rows = [{"a": float(row), "b": 0.0, "_id": row % 700} for row in range(1500)]
    whole, cut = trained(label_window=600), trained(label_window=600)
    assert predict(whole, rows) == [answer for row in rows for answer in predict(cut, [row])]
    assert predict(restarted(whole), rows[-600:]) == predict(cut, rows[-600:])


def test_rows_without_ids_among_others_are_answered_in_their_turn():
    whole, cut = trained(), trained()
    for model in whole, cut:
        swap(model, ['x["a"] lag[1]'])
    rows = [{"a": float(row), "b": 0.0, "_id": row if row % 3 else None} for row in range(9)]
    assert predict(whole, rows) == [answer for row in rows for answer in predict(cut, [row])]
    assert counts(whole) == (306, 300, 6)
