import uuid

import numpy as np
import pytest

from livegraft.builder.columns import category_code
from livegraft.intake.batch import joined
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.limits import MAX_COLUMNS, MAX_NAMED_VALUES


def column(cells):
    return [{"x": cell, "y": 2.5} for cell in cells]


def test_words_for_missing_and_stated_values_are_missing(send):
    cells = [
        1,
        "NA",
        "?",
        "n/a",
        "",
        None,
        float("nan"),
        float("inf"),
        "1e999",
        10**400,
        -200,
        "-200.0",
        "off",
    ]
    np.testing.assert_equal(send(column(cells), missing=[-200, "off"]).values[:, 0], [1] + [np.nan] * 12)


@pytest.mark.parametrize("text", ["warm", "1_000", "1.2.3", "0x10", "-1-", "1-2"])
def test_other_text_among_numbers_is_refused_by_row_and_column(send, text):
    with pytest.raises(Refused, match=f"row 3, column 'x': expected a number, got '{text}'"):
        send(column([1, 2, text]))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000", "0,5"], [1234.5, 2000, 0.5]),
        (["1 234,5", "1,5E-3"], [1234.5, 0.0015]),
        (["$1,234.50", "-$2", "12.5%", "\N{MINUS SIGN}3", "4 €"], [1234.5, -2, 0.125, -3, 4]),
        (["(0.94)", "0.94-", "($1,234.50)", "$(2)", "(12%)", "3"], [-0.94, -0.94, -1234.5, -2, -0.12, 3]),
        (["1.234,5-", "(0,5)"], [-1234.5, -0.5]),
        ([True, "FALSE"], [1, 0]),
    ],
)
def test_numbers_as_people_write_them(send, cells, numbers):
    assert send(column(cells)).values[:, 0].tolist() == numbers


def test_a_comma_that_could_mean_two_things_is_not_guessed(send):
    rows = [{"x": "1,234", "y": 2}]
    with pytest.raises(Refused, match=r"row 1, column 'x'.*decimals or thousands; set decimal"):
        send(rows)
    assert (send(rows, decimal=",").values[0, 0], send(rows, decimal=".").values[0, 0]) == (1.234, 1234)


def test_one_column_shows_the_decimal_mark_of_another(take):
    assert take("a;b;y\n1.234;1,234;0,5\n").values.tolist() == [[1234, 1.234]]


def test_a_category_is_the_same_in_any_case_or_type(send):
    cells = [
        "São Paulo",
        "SÃO PAULO",
        "Sa\N{COMBINING TILDE}o\N{NO-BREAK SPACE}Paulo",
        3,
        "3",
        3.0,
        "none",
        "NA",
    ]
    batch = send(column(cells), columns={"x": "category"})
    assert batch.schema.columns[0].values == ("São Paulo", "3", "none")
    expected = [category_code(text) for text in ["São Paulo"] * 3 + ["3"] * 3 + ["none"]]
    np.testing.assert_equal(batch.values[:, 0], [*expected, np.nan])


def test_a_column_of_uuids_adds_a_bounded_number_of_names(send):
    ids = [str(uuid.UUID(int=n << 90)) for n in range(2000)]
    first = send(column(ids[:1000]))
    later = send(column(ids[1000:]), first.schema)
    assert len(first.schema.columns[0].values) == MAX_NAMED_VALUES
    assert later.schema is first.schema
    assert later.values[:, 0].tolist() == list(map(category_code, ids[1000:]))
    named = send(column(ids[:2]), first.schema)
    assert (named.texts, later.texts) == (None, {"x": ids[1000:]})
    assert joined([named, later.slice(1, 3)]).texts == {"x": [None, None, *ids[1001:1003]]}


@pytest.mark.parametrize("word", ["error", "ERR", "unavailable"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_failed_reading_is_missing_even_as_the_first_value(send, word, size):
    rows, schema = column([word, 1.5, word, 2.5]), None
    for start in range(0, len(rows), size):
        batch = send(rows[start : start + size], schema)
        schema = batch.schema
    assert (schema.columns[0].is_category, batch.values[-1, 0]) == (False, 2.5)


def test_the_same_words_are_values_among_categories_and_classes(send):
    assert send(column(["unknown", "phone"])).schema.columns[0].values == ("unknown", "phone")
    assert send([{"y": "error"}]).schema.classes == ("error",)
    np.testing.assert_equal(send([{"y": 2}, {"y": "unavailable"}, {"y": 3}]).labels, [2, np.nan, 3])


def test_a_second_timestamp_is_no_input_unless_it_repeats_or_is_stated(send):
    rows = [
        {"t": f"2024-01-01 {hour:02}:00", "end": f"2024-01-01 {hour:02}:30", "joined": "2020-05-01", "y": 2}
        for hour in range(6)
    ]
    schema = send(rows, time="t").schema
    assert ([each.name for each in schema.columns], schema.other_times) == (["joined"], ("end",))
    assert send(rows[:1], schema, time="t").schema == schema
    assert len(send(rows, time="t", columns={"end": "category"}).schema.columns) == 2


def test_columns_appear_and_vanish(send):
    first = send([{"b": 1, "a": None, "y": 2}])
    later = send([{"a": "red", "y": 2}], first.schema)
    assert [(each.name, each.is_category) for each in later.schema.columns] == [("b", False), ("a", True)]
    np.testing.assert_equal(later.values, [[np.nan, category_code("red")]])


def test_stated_kinds(send):
    row = {"a": 1, "b": 2, "c": "junk", "d": 4, "y": 2}
    batch = send([row], columns={"a": "category", "b": "past", "c": "ignore"})
    kinds = [(each.name, each.is_category, each.is_past) for each in batch.schema.columns]
    assert kinds == [("a", True, False), ("b", False, True), ("d", False, False)]
    with pytest.raises(Refused, match="column 'c': expected a number"):
        send([row], columns={"c": "number"})


def test_inputs_are_limited_but_ignored_columns_do_not_count(send):
    row = {f"x{n}": n for n in range(MAX_COLUMNS + 1)} | {"y": 2}
    with pytest.raises(TooLarge, match=f"limit of {MAX_COLUMNS}"):
        send([row])
    assert send([row], columns={"x0": "ignore"}).values.tolist() == [list(range(1, MAX_COLUMNS + 1))]
