import io
import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from livegraft.service.http.bodies import SHORT_BYTES

WRITERS = {
    "text/csv; charset=utf-8": pl.DataFrame.write_csv,
    "application/x-ndjson": pl.DataFrame.write_ndjson,
    "application/vnd.apache.parquet": pl.DataFrame.write_parquet,
    "application/json": pl.DataFrame.write_json,
}


def written(rows, content_type):
    WRITERS[content_type](pl.DataFrame(rows), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("content_type", WRITERS)
def test_every_form_of_file_gives_what_json_rows_give(trained, twin, hourly, content_type):
    assert twin.create(time="t").upload("/learn", written(hourly(200), content_type), content_type)["learned"]
    rows = [{"x": 0.25}, {"x": 0.75}]
    for route in ("/predict", "/forecast"):
        assert twin.upload(route, written(rows, content_type), content_type) == trained.post(route, {"rows": rows})


def test_a_large_upload_gives_what_small_ones_give(model, twin, hourly):
    rows = hourly(12_000)
    assert len(json.dumps(rows)) > SHORT_BYTES
    model.create(time="t", task="regression").learn(rows)
    twin.create(time="t", task="regression")
    for start in range(0, len(rows), 1000):
        twin.learn(rows[start : start + 1000])
    assert model.predict(*rows)[:1000] == twin.predict(*rows[:1000])
    assert model.learn([*rows, {"x": "warm", "y": 1}], status=400).startswith("row 12001, column 'x'")


def test_the_reply_to_a_file_says_how_it_was_read(model, hourly):
    inferred = model.create(time="t").upload("/learn", written(hourly(30), "text/csv; charset=utf-8"))["inferred"]
    assert any("1 hour apart" in line for line in inferred)


def test_a_body_is_json_unless_it_says_otherwise(trained):
    body = json.dumps({"rows": [{"x": 0.5}]})
    for curl_or_fetch in ("application/x-www-form-urlencoded", "text/plain;charset=UTF-8"):
        assert trained.upload("/predict", body, curl_or_fetch) == trained.post("/predict", body)
    assert "text/csv" in trained.upload("/predict", body, "image/png", status=400)


def test_coverage_sets_the_width_of_intervals(trained):
    narrow, usual, wide = (trained.predict({"x": 0.5}, coverage=each)[0] for each in (0.5, 0.9, 0.99))
    assert wide["lower"] < usual["lower"] < narrow["lower"] < narrow["upper"] < usual["upper"] < wide["upper"]
    assert trained.predict({"x": 0.5}) == [usual]


def test_quantiles_come_in_order_and_agree_with_the_interval(trained):
    row, query = {"x": 0.5}, {"coverage": 0.5, "quantiles": "0.75,0.25,.5"}
    [alone], [awaited] = trained.predict(row, **query), trained.predict({**row, "_id": "q"}, **query)
    assert alone == awaited
    for each in (alone, *trained.post("/forecast", {"steps": 3, "fill": "last"}, **query)["predictions"]):
        assert list(each["quantiles"]) == ["0.25", "0.5", "0.75"]
        low, middle, high = each["quantiles"].values()
        assert each["lower"] == low < middle < high == each["upper"]


BAD_LEVELS = "0.5,1", "", "50%", "nan", ",".join(["0.5"] * 100)


@pytest.mark.parametrize(
    "query",
    [{"coverage": "90"}, {"coverage": "nan"}, {"coverage": ""}, {"covrage": 1}]
    + [{"quantiles": levels} for levels in BAD_LEVELS],
)
def test_a_bad_query_is_refused_by_name(trained, query):
    error = trained.predict({}, status=400, **query)
    assert f"'{next(iter(query))}'" in error
    assert trained.post("/forecast", {"steps": 1}, status=400, **query) == error


def test_a_long_reply_is_the_short_ones_joined(trained):
    rows = [{"x": index / 4500} for index in range(4500)]
    assert trained.predict(*rows) == [p for i in range(0, 4500, 1500) for p in trained.predict(*rows[i:][:1500])]
    assert trained.predict() == []


def test_a_fleet_forecast_labels_each_step(model):
    names = [f"s{index:03}" for index in range(100)]
    model.create(stream="s", time="t").learn([{"s": s, "t": t, "y": 2.5 + t} for t in range(5) for s in names])
    ahead = model.post("/forecast", {"steps": 24})["predictions"]
    places = sorted((step["stream"], step["horizon"], step["time"]) for step in ahead)
    assert places == [(name, horizon, 4 + horizon) for name in names for horizon in range(1, 25)]
    assert model.post("/forecast", {"steps": 24, "streams": ["s099"]})["predictions"] == ahead[-24:]


@pytest.mark.parametrize("size", [3, 600])
def test_an_idempotency_key_makes_a_repeat_harmless(trained, hourly, size):
    key = {"Idempotency-Key": "once"}
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: trained.learn(hourly(200, 200 + size), headers=key), range(3)))
    assert replies == [replies[0]] * 3
    assert trained.get()["rows_learned"] == 200 + size
    assert trained.learn(hourly(900, 901), headers=key)["learned"] == 1
    assert "128" in trained.learn([], headers={"Idempotency-Key": "k" * 129}, status=400)
