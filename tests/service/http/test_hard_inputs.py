"""Input that has broken other model servers, sent over HTTP."""

import math
import random
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

AWKWARD = ["<script>alert(1)<", 'a "quoted" \\ name', "=cmd|' C calc'!A0", "..\\..", "é ü 日本 %2F ?#"]


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999", "1" + "0" * 400])
def test_a_number_that_is_not_finite_is_missing(trained, number):
    reply = trained.post("/predict", f'{{"rows": [{{"x": {number}}}]}}')
    assert reply["predictions"] == trained.predict({"x": None})
    row = f'{{"t": "2024-01-09 08:00", "x": {number}, "y": {number}}}'
    assert trained.post("/learn", f'{{"rows": [{row}]}}')["learned"] == 0
    assert math.isfinite(trained.predict({"x": 0.5})[0]["value"])
    assert "'effort'" in trained.ask("PATCH", "", f'{{"effort": {number}}}', 400)


def test_a_misspelt_target_names_the_nearest_column(model):
    assert "'demand'" in model.create(target="demnad").learn([{"demand": 3, "x": 1}], status=400)


def test_probabilities_cover_all_known_classes_as_they_come(model):
    model.create()
    known = set()
    for labels in (["up"] * 20, ["down", "up"] * 20, ["flat"]):
        model.learn([{"x": index % 3, "y": label} for index, label in enumerate(labels)])
        known |= set(labels)
        [prediction] = model.predict({"x": 1})
        assert set(prediction["probabilities"]) == known
        assert sum(prediction["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize("labels", [(True, False), ("true", "false"), (1, 0), ("1", "0")])
def test_a_label_comes_back_as_it_was_first_sent_and_its_spellings_are_one(model, labels):
    model.create(task="classification").learn([{"x": index % 2, "y": labels[index % 2]} for index in range(60)])
    model.learn([{"x": 0, "y": spelling} for spelling in (True, "true", 1, "1")])
    model.upload("/learn", "x,y\n0,true\n1,0\n0,1\n1,FALSE\n")
    [prediction] = model.predict({"x": 0})
    assert (prediction["value"], type(prediction["value"])) == (labels[0], type(labels[0]))
    assert len(prediction["probabilities"]) == 2


def test_a_number_and_its_text_name_one_stream(model):
    model.create(stream="shop").learn([{"shop": 3, "y": 5}, {"shop": "3", "y": 6}])
    model.upload("/learn", "shop,y\n3,7\n")
    assert [(each["stream"], each["rows"]) for each in model.get("/streams")["streams"]] == [("3", 3)]
    assert model.post("/forecast", {"steps": 1, "streams": [3]})["predictions"][0]["stream"] == "3"


def test_text_in_a_number_column_is_missing_or_refused_by_row_and_column(trained):
    assert trained.predict(*({"x": word} for word in ("NA", "?", "n/a", ""))) == trained.predict({}) * 4
    assert trained.predict({}, {"x": "warm"}, status=400).startswith("row 2, column 'x'")


def test_a_column_can_appear_and_vanish(trained, twin, hourly):
    twin.create(time="t").learn(hourly(200))
    assert trained.predict({"x": 0.5, "new": 1e6}) == trained.predict({"x": 0.5})
    trained.learn([row | {"new": row["x"] * 100} for row in hourly(200, 210)])
    twin.learn(hourly(200, 210))
    assert trained.predict({"x": 0.5})[0]["value"] == pytest.approx(twin.predict({"x": 0.5})[0]["value"], 0.1)


def test_a_file_sorted_by_class_is_refused_unless_the_order_is_stated(model, twin):
    sorted_file = "x,y\n" + "".join(f"{index % 7},{'abc'[index // 50]}\n" for index in range(150))
    error = model.create().upload("/learn", sorted_file, status=400)
    assert "sorted" in error and "ordered" in error
    assert twin.create(ordered=False).upload("/learn", sorted_file)["learned"] == 150


def test_a_number_column_read_as_text_shows_a_value_that_did_not_parse(model):
    amounts = random.Random(0).sample(range(10_000), 400)
    assert " kg" in model.create().learn([{"x": 1, "y": f"{amount} kg"} for amount in amounts], status=400)


def test_a_wild_what_if_changes_nothing(trained, twin, hourly):
    twin.create(time="t").learn(hourly(200))
    assert trained.predict({"x": 1e30, "t": "2200-01-01", "other": "text"})[0]["value"] is not None
    for model in (trained, twin):
        model.learn(hourly(200, 220))
    assert trained.predict({"x": 0.5}) == twin.predict({"x": 0.5})


def test_labels_join_by_id_out_of_order_twice_and_after_a_swap(trained):
    trained.predict(*({"_id": id_, "x": 0.5} for id_ in "abc"))
    trained.post("/swap", {"add": ['x["x"] y[2] mul']})
    reply = trained.learn([{"_id": id_, "y": 12} for id_ in "cac"])
    assert (reply["learned"], reply["duplicates"], trained.get()["pending"]) == (2, 1, 1)


def test_an_awaited_id_expires(model, hourly):
    model.create(label_window=10).learn(hourly(50))
    model.predict({"_id": "old", "x": 0.5})
    model.learn(hourly(50, 70))
    assert model.get()["pending"] == 0
    assert "old" in model.learn([{"_id": "old", "y": 12}], status=400)


def test_one_batch_many_batches_and_a_restart_give_the_same_predictions(model, start_server, remote, hourly):
    model.create(time="t").learn(hourly(600))
    first = start_server()
    cut = remote(first, "cut").create(time="t")
    for start, stop in ((0, 1), (1, 3), (3, 290), (290, 300)):
        cut.learn(hourly(start, stop))
    first.kill()
    cut = remote(start_server(data=first.data), "cut")
    cut.learn(hourly(300, 600))
    assert cut.predict({"x": 0.5}) == model.predict({"x": 0.5})


def test_an_untidy_file_newest_first_gives_the_same_model(trained, twin, hourly):
    lines = [f"{row['t']};{row['x']};{row['y']};;".replace(".", ",") for row in reversed(hourly(200))]
    untidy = "\r\n".join(["Relevé de janvier", "t;x;y;;", *lines, ";;;;"]).encode("latin-1")
    assert twin.create(time="t").upload("/learn", untidy)["learned"] == 200
    assert twin.predict({"x": 0.5}) == trained.predict({"x": 0.5})


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_stays_text(server, remote, text):
    model = remote(server, quote(text, safe="")).create(target=text, stream="../s")
    try:
        model.learn([{text: [text, "b"][i % 2], f"x {text}": i % 2, "../s": text} for i in range(40)])
        assert model.predict({f"x {text}": 0, "../s": text})[0]["value"] == model.get()["name"] == text
        assert model.get("/streams")["streams"][0]["stream"] == text
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        assert text in {sample.labels.get("model") for family in families for sample in family.samples}
        disposition = server.http.get(f"{model.path}/export").headers["content-disposition"]
        assert disposition == f"attachment; filename*=UTF-8''{quote(text, safe='')}.livegraft"
    finally:
        server.http.delete(model.path)


@pytest.mark.parametrize("escaped", ["..%2F..%2Fmodel", "a%2Fimport", "%2E%2E", "a%0Ab", "a%00"])
def test_a_name_that_could_be_a_path_is_refused(server, remote, escaped):
    assert "name" in remote(server, escaped).ask("PUT", "", {"target": "y"}, 400)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"null",
        b'{"rows": 3}',
        b'{"rows": [3]}',
        b'{"rows": [{"x": [1]}]}',
        b'{"rows": [{"x": "\\ud800"}]}',
        b'{"rows": [{"x": "\xff"}]}',
        b'{"rows": [], "other": 1}',
        pytest.param(b"[" * 100_000, id="unclosed"),
        pytest.param(b'{"rows": [{"x": %b}]}' % (b"[" * 5000 + b"]" * 5000), id="deep"),
        pytest.param(b'{"rows": [{"x": %b}]}' % (b"9" * 100_000), id="digits"),
    ],
)
def test_a_malformed_body_is_refused_in_one_line_by_every_route(trained, body):
    before = trained.state()
    for route in ("/learn", "/predict", "/forecast", "/swap", "/rollback"):
        error = trained.post(route, body, status=400)
        assert "\n" not in error and len(error) < 300
    assert trained.state() == before
