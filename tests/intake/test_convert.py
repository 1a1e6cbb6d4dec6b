import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.intake.batch import Schema
from livegraft.intake.convert import convert, convert_body, convert_columns, convert_json
from livegraft.intake.errors import Refused
from livegraft.intake.familiar import Familiar
from livegraft.intake.settings import Settings
from livegraft.intake.table import table_of_rows


def test_a_misspelt_target_names_the_nearest_column(send):
    for skip in (False, True):
        with pytest.raises(Refused, match="no row has the target column 'slaes'; the nearest is 'sales'"):
            send([{"price": 1, "sales": 2}], target="slaes", skip=skip)


@pytest.mark.parametrize("job", ["time", "stream"])
def test_a_misspelt_time_or_stream_is_refused(send, job):
    with pytest.raises(Refused, match=f"{job} column 'plcae'; the nearest is 'place'"):
        send([{"place": 1, "y": 2}], **{job: "plcae"})


def test_a_misspelt_ignore_does_not_let_the_column_leak(take):
    with pytest.raises(Refused, match="the nearest is 'casual'"):
        take("casual,y\n1,2\n", columns={"casul": "ignore"})
    with pytest.raises(Refused, match="the nearest is 'casual'"):
        take([{"casual": 1, "y": 2}] * 30, columns={"casul": "past"})


@pytest.mark.parametrize("purpose", ["predict", "forecast"])
@pytest.mark.parametrize("typo", ["temperture", "temperature_c", "tempreature"])
def test_a_prediction_with_a_misspelt_input_names_both(send, purpose, typo):
    schema = send([{"temperature": 1, "wind": 2, "y": 2}]).schema
    with pytest.raises(Refused, match=f"lack the column 'temperature' but have '{typo}'"):
        send([{typo: 5, "wind": 2}], schema, purpose)
    assert send([{typo: 5, "temperature": 7, "wind": 2}], schema, purpose).values.tolist() == [[7, 2]]


def test_numbered_and_sparse_columns_are_no_misspellings(take):
    schema = take([{"sensor1": 1, "y": 2}]).schema
    assert np.isnan(take([{"sensor2": 1}], schema, "predict").values).all()
    schema = take([{f"word_{word}": 1, "y": 2} for word in ("cat", "dog", "hen", "owl", "pig")]).schema
    assert np.nansum(take([{"word_car": 1, "word_pig": 3}], schema, "predict").values) == 3


def test_weights_are_no_inputs_and_never_negative(send):
    rows = [{"x": 1, "w": weight, "y": 2} for weight in (0, 2.5, None)]
    first = send(rows, weight="w")
    for batch in (first, send(rows, first.schema, weight="w")):
        np.testing.assert_equal(batch.weights, [0, 2.5, np.nan])
        assert [column.name for column in batch.schema.columns] == ["x"]
    with pytest.raises(Refused, match="row 1, column 'w': expected a weight of 0 or more"):
        send([{"x": 1, "w": -1, "y": 2}], first.schema, weight="w")


def test_a_null_target_is_no_label_but_an_absent_one_is_an_error(take):
    assert np.isnan(take([{"y": 2}, {"y": None}]).labels[1])
    with pytest.raises(Refused, match="row 2, column 'y': the target is left out"):
        take([{"y": 2}, {"x": 1}])


def test_names_match_in_any_letter_case(send):
    schema = send([{"Temp": 1, "y": 2}]).schema
    batch = send([{"TEMP ": 5, "Y": 3}], schema)
    assert (batch.schema, batch.values.tolist(), batch.labels.tolist()) == (schema, [[5]], [3])


def test_streams_and_ids_are_text(send):
    cells = [3, "3", 3.0, "003", "NA", None]
    batch = send([{"s": cell, "_id": cell, "y": 2} for cell in cells], stream="s")
    assert batch.streams == ["3", "3", "3", "003", "NA", ""]
    assert batch.ids == ["3", "3", "3", "003", "NA", None]


def test_label_only_rows(take):
    rows = [{"_id": 1, "y": 2}, {"_id": 2, "y": 2, "p": 1, "t": 1}, {"_id": 3, "y": 2, "x": None}, {"y": 2}]
    assert take(rows, time="t", columns={"p": "past"}).label_only.tolist() == [True, True, False, False]
    assert take(rows[:1], time="t", stream="s").label_only.tolist() == [True]


def test_only_a_prediction_with_an_id_adds_to_the_schema(send):
    schema = send([{"c": "a", "y": 2}]).schema
    row = {"c": "b", "new": 1, "y": "junk"}
    assert send([row], schema, "predict").schema is schema
    assert send([row | {"_id": 1}], schema, "forecast").schema is schema
    stored = send([row | {"_id": 1}], schema, "predict")
    assert [each.name for each in stored.schema.columns] == ["c", "new"]
    assert np.isnan(stored.labels).all()


def test_skipped_rows_are_listed_and_leave_no_trace(take, content):
    good = [{"x": n, "y": "a"} for n in range(3)]
    bad = [
        {"x": "warm", "new": 1, "y": "b"},
        [1],
        {"x": [1], "y": "a"},
        {"x": 1},
        {"_id": "i" * 999, "y": "a"},
    ]
    batch = take([*good[:2], *bad, good[2]], skip=True)
    assert content(batch, "numbers", "rejected") == content(take(good), "numbers", "rejected")
    assert [each.row for each in batch.rejected] == [3, 4, 5, 6, 7]
    assert all(each.error.startswith(f"row {each.row}") for each in batch.rejected)


def test_the_earliest_bad_row_is_named_on_one_short_line(take):
    rows = [{"a": 1, "b": 1, "y": 2} for _ in range(5)]
    rows[3]["a"], rows[1]["b"] = "bad", "line\n" * 999
    with pytest.raises(Refused, match=r"^row 2, column 'b': [^\n]{1,200}$"):
        take(rows)


def test_tensors_give_the_batch_of_rows(take, content):
    rows = [{"x": 1.5, "c": "a", "y": 2}, {"x": 2.5, "c": "b", "y": 3}]
    schema, model = take(rows).schema, Settings(target="y")
    batch = convert_columns({"x": np.array([1.5, 2.5], np.float32), "c": ["a", "b"]}, model, schema, "predict")
    assert content(batch) == content(take(rows, schema, "predict"))
    with pytest.raises(Refused, match="'c' has 1 values where another has 2"):
        convert_columns({"x": [1, 2], "c": ["a"]}, model, schema, "predict")


NUMBERS = st.sampled_from([0, 1, -200, 2.5, 1e300, float("inf"), float("nan"), None])
WORDS = st.sampled_from(["red", "RED", "blue", "none", "NA", "", None])
STAMPS = ["2024-01-01 00:00", "2024-01-02T00:00Z", "2024-01-03T00:00+01:00", "13/01/2024", "01/02/2024", None]
ANYTHING = st.one_of(
    NUMBERS,
    WORDS,
    st.sampled_from([*STAMPS, True, False, "1", "1,5", 10**400, 1706724300, [1], {"a": 1}]),
    st.text("01-/:.,eTZ %", max_size=12),
)
MODELS = st.builds(
    Settings,
    target=st.just("y"),
    time=st.sampled_from([(), "t", ("t", "a")]),
    stream=st.sampled_from([None, "s"]),
    weight=st.sampled_from([None, None, "w"]),
    missing=st.sampled_from([(), (-200,)]),
    default_label=st.sampled_from([None, 0, "red"]),
    columns=st.sampled_from([{}, {"b": "category"}, {"b": "past"}, {"c": "ignore"}]),
)


def outcome(call, content):
    try:
        batch = call()
    except Refused as error:
        return str(error)
    return content(batch)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(
    MODELS,
    st.sampled_from([2.5, "red", None]),
    st.sampled_from([*STAMPS[:4], 5, 1706724300]),
    st.lists(
        st.tuples(
            st.dictionaries(st.sampled_from([*"abcstwyBn", "_id"]), ANYTHING, max_size=2),
            st.sets(st.sampled_from("abcsty"), max_size=1) | st.just({*"abcst"}),
        ),
        max_size=3,
    ),
    st.sampled_from(["learn", "predict", "forecast"]),
    st.booleans(),
)
def test_the_quick_way_equals_the_whole_way(content, model, label, stamp, changes, purpose, skip):
    usual = {"a": 1, "b": 2.5, "c": "red", "s": "one", "t": stamp, "y": label}
    schema = convert(table_of_rows([usual]), model, Schema(), "learn", skip=True).schema
    rows = [{key: usual[key] for key in usual if key not in dropped} | new for new, dropped in changes]
    quick = outcome(lambda: convert_json(rows, model, schema, purpose, skip=skip), content)
    assert quick == outcome(lambda: convert(table_of_rows(rows), model, schema, purpose, skip=skip), content)
    scanned = Familiar(model, schema).scan(json.dumps({"rows": rows}).encode(), purpose)
    assert scanned is None or content(scanned) == quick


@pytest.mark.parametrize("name", ["x", "temp (°C)", 'say "hi"'])
@pytest.mark.parametrize("count", [1, 300, 12_000])
@pytest.mark.parametrize("purpose", ["learn", "predict"])
def test_a_body_of_any_size_gives_the_batch_of_its_rows(take, content, name, count, purpose):
    rows = [{"t": "2024-01-01", "s": n % 3, name: n, "c": "ab"[n % 2], "y": 2} for n in range(count)]
    model = Settings(target="y", time="t", stream="s", missing=[5])
    schema = convert(table_of_rows(rows), model, Schema(), "learn").schema
    body = json.dumps({"rows": rows}).encode()
    expected = convert(table_of_rows(rows), model, schema, purpose)
    assert content(convert_body(body, model, schema, purpose)) == content(expected)
    assert Familiar(model, schema).scan(body, purpose) is not None


@pytest.mark.parametrize("change", [{}, {"x": None}, {"_id": 7}, {"c": "RED"}, {"y": None}, {"empty": None}])
@pytest.mark.parametrize("purpose", ["learn", "predict"])
def test_everyday_rows_take_the_quick_way(take, change, purpose):
    row = {"t": "2024-01-01 00:00", "x": 1, "c": "red", "y": "up"}
    familiar = Familiar(Settings(target="y", time="t"), take([row], time="t").schema)
    assert familiar.convert([row | change], purpose) is not None


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.fixed_dictionaries({"y": WORDS}, optional={"b": NUMBERS, "a": NUMBERS, "d": WORDS, "c": WORDS}),
        min_size=1,
        max_size=12,
    ),
    st.integers(1, 4),
)
def test_the_cut_into_batches_changes_nothing(take, rows, size):
    whole = take(rows, task="classification", missing=[-200])
    schema = Schema()
    for start in range(0, len(rows), size):
        part = take(rows[start : start + size], schema, task="classification", missing=[-200])
        schema, expected = part.schema, whole.slice(start, start + size)
        np.testing.assert_equal(part.labels, expected.labels)
        np.testing.assert_equal(part.values, expected.values[:, : len(schema.columns)])
        assert np.isnan(expected.values[:, len(schema.columns) :]).all()
    assert schema == whole.schema
