import pytest

from livegraft.intake.limits import MAX_EXPLAINED_ROWS


def total_of(prediction):
    return prediction["base"] + sum(reason["effect"] for reason in prediction["reasons"])


def test_reasons_come_beside_the_same_answers_and_change_nothing(trained):
    before, rows = trained.state(), [{"x": 0.05 * step} for step in range(20)]
    for route in "/predict", "/forecast":
        plain, explained = (trained.post(route, rows, explain=flag)["predictions"] for flag in (False, True))
        assert [{key: each[key] for key in plain[0]} for each in explained] == plain
        assert list(map(total_of, explained)) == pytest.approx([each["value"] for each in plain])
        assert explained[0]["reasons"][0] == {"column": "x", "effect": pytest.approx(-2.5, abs=0.5)}
    assert trained.state() == before


def test_rows_with_ids_are_explained_in_the_order_sent_and_await_their_labels(trained, hourly):
    rows = [{"_id": row["t"], "t": row["t"], "x": x} for x, row in zip((0, 0.5, 1), hourly(200, 203), strict=True)]
    high, _, low = found = trained.predict(*rows[::-1], explain=True)
    assert [each["reasons"][0]["effect"] for each in (high, low)] == pytest.approx([2.5, -2.5], abs=0.5)
    assert list(map(total_of, found)) == pytest.approx([each["value"] for each in trained.predict(*rows[::-1])])
    assert trained.get()["pending"] == 3


def test_too_many_rows_to_explain_are_refused(trained):
    too_many = MAX_EXPLAINED_ROWS + 1
    assert "at most 1,000 rows" in trained.predict(*[{"x": 1}] * too_many, explain=True, status=413)
    assert "at most 1,000" in trained.post("/forecast", {"steps": too_many}, fill="last", explain=True, status=413)


@pytest.mark.parametrize("count", [1, 3000])
def test_a_learn_scores_each_row_once(trained, hourly, count):
    rows, key = hourly(200, 200 + count), {"Idempotency-Key": "once"}
    rows[-1]["y"] += 5
    *usual, odd = trained.learn(rows, scores=True, headers=key)["scores"]
    assert len(usual) == count - 1 and all(score["p"] >= odd["p"] for score in usual)
    assert odd["p"] < 0.002 and odd["value"] == pytest.approx(rows[-1]["y"] - 5, abs=2)
    assert trained.learn(rows, scores=True, headers=key)["scores"] is None
    assert "no score" in trained.learn(rows, scores=True, on_conflict="replace", status=400)
