import io
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from livegraft import Client, Learner, Refused
from livegraft.learner.track import Track

SETTINGS = {"target": "sold", "time": "day", "stream": "shop"}
ROW = {"shop": "north", "price": 2.5}


def sales(days=150):
    random, dates = np.random.default_rng(0), pd.date_range("2024-01-01", periods=days).repeat(2)
    price = random.uniform(1, 3, len(dates)).round(2)
    sold = 50 + 9 * (dates.day_of_week == 5) - 8 * price + random.normal(size=len(dates))
    return pd.DataFrame({"day": dates, "shop": ["north", "south"] * days, "price": price, "sold": sold})


@pytest.fixture
def learner():
    made = Learner(**SETTINGS)
    made.learn(sales())
    return made


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


def answers(model):
    asked = {"quantiles": [0.2, 0.5], "coverage": 0.8, "explain": True}
    return model.predict([ROW, ROW | {"shop": "new"}], **asked), model.forecast(3, fill="last", **asked)


def test_it_replies_as_a_server_does(client, name):
    rows = sales().to_dict("records")
    calls = [
        lambda model: model.learn(sales()[:280], scores=True),
        lambda model: model.learn([*rows[280:290], rows[290] | {"sold": "many"}], on_error="skip", scores=True),
        answers,
        lambda model: model.predict(ROW | {"_id": "a", "day": rows[290]["day"]}, explain=True),
        lambda model: model.learn({"_id": "a", "sold": 3}, scores=True),
        lambda model: model.swap(add=["y[7]"]),
        lambda model: model.forget(batches=[2]),
        answers,
        lambda model: model.configure(delay=1, effort=2)["version"],
        lambda model: [(each["batch"], each["rows"], each["to"]) for each in model.batches()],
        lambda model: model.status() | {"name": None},
        lambda model: model.streams(),
        lambda model: model.report(stream="north"),
        answers,
    ]
    learner, served = Learner(**SETTINGS), client.create(name, **SETTINGS)
    for call in calls:
        assert call(learner) == call(served)
    assert learner.learn(rows[5] | {"sold": 0}, on_conflict="replace")["replaced"] == 1
    served.learn(rows[5] | {"sold": 0}, on_conflict="replace")
    served.await_corrections()
    assert answers(learner) == answers(served)
    assert learner.rows().equals(pl.read_parquet(io.BytesIO(served.rows())))


def test_exports_move_both_ways(learner, client, name, tmp_path):
    learner.search(seconds=0.01)
    client.model(name).import_(learner.export())
    (tmp_path / "shop").write_bytes(client.model(name).export(history=True))
    for twin in client.model(name), Learner.load(tmp_path / "shop"), pickle.loads(pickle.dumps(learner)):
        assert answers(twin) == answers(learner)


def test_the_search_finds_the_week_and_comes_to_rest(learner):
    before = learner.status()
    assert before["evolver"]["state"] == "off" and learner.search(seconds=0) == before
    assert learner.search()["evolver"]["state"] == "idle"
    week = learner.forecast(rows=[ROW] * 7, frame="pandas").set_index("time")["value"]
    assert week.idxmax().day_name() == "Saturday" and week.max() - week.median() == pytest.approx(9, abs=2)
    assert learner.past_events()[-1]["cause"] == "evolved"


def test_a_frame_gets_a_frame_of_its_own_library(learner):
    rows = pd.DataFrame([ROW, ROW | {"price": 1.0}], index=[7, 3])
    listed = learner.predict(rows.to_dict("records"), quantiles=[0.5], explain=True)
    found = learner.predict(rows, quantiles=[0.5], explain=True)
    assert list(found.index) == [7, 3] and list(found["value"]) == [each["value"] for each in listed]
    assert list(found["q:0.5"]) == [each["quantiles"]["0.5"] for each in listed]
    assert list(found["base"] + found.filter(like="why:").sum(axis=1)) == pytest.approx(list(found["value"]))
    polars = pl.DataFrame(rows.to_dict("records"))
    for given in polars, polars.lazy():
        assert learner.predict(given).to_dict(as_series=False) == found[["value", "lower", "upper"]].to_dict("list")
    assert learner.forecast(rows=polars).select("stream", "horizon").rows() == [("north", 1), ("north", 2)]
    assert learner.rows(stream="south", end="2024-01-02", frame="pandas").shape == (2, 4)


def test_a_frame_of_classes_has_a_column_for_each():
    learner, rows = Learner(target="is_dear", ordered=False), pl.DataFrame({"price": [1.1, 2.9]})
    assert learner.predict(rows)["value"].to_list() == [None, None]
    learner.learn(sales().assign(is_dear=lambda frame: frame["price"] > 2)[["price", "is_dear"]])
    found = learner.predict(rows)
    assert found["value"].to_list() == [False, True] and found["p:true"][1] > 0.9


def test_row_by_row_it_learns_what_it_would_at_once():
    one, many = Learner(target="y"), Learner(target="y")
    rows = [{"a": a, "y": "up" if a > 0 else "down"} for a in np.random.default_rng(0).normal(size=100)]
    assert (one.predict_one({"a": 1}), one.predict_proba_one({"a": 1})) == (None, {})
    for row in rows:
        one.learn_one({"a": row["a"]}, row["y"])
    many.learn(rows)
    assert one.predict_one({"a": 1}) == "up"
    assert one.predict_proba_one({"a": 1}) == many.predict({"a": 1})["probabilities"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda learner: Learner(target="y", tiem="day"), "'tiem': there is no such key"),
        (lambda learner: learner.learn([*sales(9000).to_dict("records"), {**ROW, "sold": "?!"}]), "row 18001"),
        (lambda learner: learner.predict(ROW, coverage=90), "coverage"),
        (lambda learner: learner.forecast(), "needs 'steps'"),
        (lambda learner: learner.forecast(3), "future values of 'price'"),
        (lambda learner: learner.predict_proba_one(ROW), "predicts numbers"),
        (lambda learner: learner.forget(), "say what to forget"),
        (lambda learner: learner.configure(time="shop"), "only one of"),
        (lambda learner: Learner.load(b"hello"), "not a livegraft export"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(learner, call, message):
    before = learner.status()
    with pytest.raises(Refused, match=message):
        call(learner)
    assert learner.status() == before


def test_a_notebook_shows_the_columns_as_text():
    learner = Learner(target="sold")
    assert "0 rows learned" in learner._repr_html_()
    learner.learn(sales()[["price", "sold"]].rename(columns={"price": "<i>price"}))
    assert "&lt;i&gt;price (higher lowers sold)" in learner._repr_html_() and "<i>" not in learner._repr_html_()


def test_the_bar_is_drawn_only_if_it_is_wanted_and_then_cleared(capsys, monkeypatch):
    monkeypatch.setattr("livegraft.progress._PAUSE_SECONDS", 0)
    Learner(**SETTINGS).learn(sales())
    assert capsys.readouterr() == ("", "")
    Learner(**SETTINGS, progress=True).learn(sales(5000))
    *_, last, blank, end = capsys.readouterr().err.split("\r")
    assert last.startswith("Learning 10,000 rows  [####################....] 82%") and not (blank + end).strip()


def test_the_client_still_imports_none_of_the_learner():
    code = "import sys; from livegraft import AsyncClient, Client, Refused; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "polars", "pydantic"} & set(imported)


@pytest.mark.parametrize(
    "write",
    [
        lambda learner: learner.learn(sales(600)[300:]),
        lambda learner: learner.learn_one(ROW | {"day": "2025-01-01"}, 30),
        lambda learner: learner.predict(ROW | {"_id": 1}),
    ],
    ids=["learn", "learn_one", "predict"],
)
def test_an_interrupt_leaves_the_learner_whole(learner, monkeypatch, write):
    advance, usual = Track.advance, signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupted(*arguments):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        return advance(*arguments)

    monkeypatch.setattr(Track, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(learner)
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert len(Learner.load(learner.export()).rows()) == learner.status()["rows_kept"] > 300


def test_it_takes_the_corrections_that_a_server_had_yet_to_take(learner, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "_take_corrections", lambda _: None)
        learner.learn(sales()[-2:].assign(sold=0.0), on_conflict="replace")
    twin = Learner(**SETTINGS)
    twin.learn(sales().assign(sold=[*sales()["sold"][:-2], 0.0, 0.0]))
    assert Learner.load(learner.export()).predict(ROW)["value"] == twin.predict(ROW)["value"]
