"""A value means the same in a dict, a frame, an array and a file, in this process and through the client."""

import io
import math
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.builder.columns import category_code
from livegraft.intake.batch import Schema
from livegraft.intake.convert import convert, convert_columns
from livegraft.intake.errors import Refused
from livegraft.intake.files import read_table
from livegraft.intake.settings import Settings
from livegraft.intake.sources import table_of
from livegraft.rows import File, as_dicts, chunks

OSLO = ZoneInfo("Europe/Oslo")
MOMENTS = st.datetimes(datetime(1990, 1, 1), datetime(2035, 1, 1))
DECIMALS = st.decimals(-999, 999, places=2)


def seconds(moment):
    return (moment.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()


# The job of the column, its values, their types in Polars and pandas, and what each must be read as.
TYPES = {
    "float": ("input", st.floats(allow_nan=False, allow_infinity=False), pl.Float64, float, float),
    "float32": ("input", DECIMALS.map(np.float32), pl.Float32, "float32", lambda value: round(float(value), 2)),
    "nullable float32": ("input", DECIMALS.map(np.float32), pl.Float32, "Float32", lambda x: round(float(x), 2)),
    "decimal": ("input", DECIMALS, pl.Decimal(10, 2), object, float),
    "boolean": ("input", st.booleans(), pl.Boolean, "boolean", float),
    "duration": (
        "input",
        st.timedeltas(timedelta(-999), timedelta(999)),
        pl.Duration,
        "timedelta64[us]",
        timedelta.total_seconds,
    ),
    "category": ("input", st.sampled_from(["red", "blå"]), pl.Categorical, "category", category_code),
    "integer": ("stream", st.integers(-(2**63) + 1, 2**63 - 1), pl.Int64, "Int64", str),
    "decimal id": ("stream", st.integers(10**17, 10**25).map(Decimal), pl.Decimal(38, 2), object, str),
    "uuid": ("stream", st.uuids(version=4).map(lambda key: key.bytes), pl.Binary, object, lambda x: str(UUID(bytes=x))),
    "date": ("time", MOMENTS.map(datetime.date), pl.Date, object, lambda day: seconds(datetime(*day.timetuple()[:3]))),
    "datetime": ("time", MOMENTS, pl.Datetime("ns"), "datetime64[ns]", seconds),
    "zoned": (
        "time",
        MOMENTS.map(lambda moment: moment.replace(hour=8, tzinfo=OSLO)),
        pl.Datetime("us", "Europe/Oslo"),
        "datetime64[us, Europe/Oslo]",
        seconds,
    ),
}


def tables(values, polars_type, pandas_type):
    polars = pl.DataFrame({"x": pl.Series(values, dtype=polars_type), "y": [2.5] * len(values)})
    pandas = pd.DataFrame({"x": pd.Series(values, dtype=pandas_type), "y": 2.5})
    for rows in (polars, polars.lazy(), pandas, [{"x": value, "y": 2.5} for value in values]):
        yield table_of(rows)
        yield read_table(next(chunks(rows)).array, "json")
    polars.write_parquet(file := io.BytesIO())
    yield read_table(file.getvalue(), "parquet")


@pytest.mark.parametrize("name", TYPES)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_every_source_gives_the_right_value(name, data):
    job, value, polars_type, pandas_type, meaning = TYPES[name]
    values = [data.draw(value), *data.draw(st.lists(st.none() | value, max_size=3))]
    expected = [meaning(each) if each is not None else "" if job == "stream" else math.nan for each in values]
    model = Settings(target="y", ordered=False, **{} if job == "input" else {job: "x"})
    for table in tables(values, polars_type, pandas_type):
        batch = convert(table, model, Schema(), "learn")
        read = batch.streams if job == "stream" else batch.times if job == "time" else batch.values[:, 0]
        np.testing.assert_equal(list(read), expected)


def test_a_float32_matches_a_missing_value():
    model, column = Settings(target="y", missing=[-999.9]), np.array([1.5, -999.9], np.float32)
    batches = [convert(each, model, Schema(), "learn") for each in tables(list(column), pl.Float32, "float32")]
    for batch in (*batches, convert_columns({"x": column}, model, batches[0].schema, "predict")):
        np.testing.assert_equal(batch.values[:, 0], [1.5, np.nan])


@pytest.mark.parametrize("frequency", ["M", "2M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "h", "15min"])
def test_a_period_index_is_read_as_its_first_instants(frequency):
    index = pd.period_range("1969-11-20", periods=5, freq=frequency, name="t")
    batch = convert(
        table_of(as_dicts(pd.DataFrame({"y": 2.5}, index))), Settings(target="y", time="t"), Schema(), "learn"
    )
    assert batch.times.tolist() == [seconds(period.start_time) for period in index]


def test_bins_are_categories():
    frame = pd.DataFrame({"age": pd.cut([5, 50, 500], [0, 18, 99])})
    assert as_dicts(frame) == [{"age": "(0, 18]"}, {"age": "(18, 99]"}, {"age": None}]


def test_one_row_a_path_and_arrays(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x0,x1\n1.5,2.5\n")
    records = np.array([(1.5, 2.5)], [("x0", "f4"), ("x1", "f8")])
    for rows in ({"x0": np.float32(1.5), "x1": 2.5}, path, str(path), File.read(path), np.array([[1.5, 2.5]]), records):
        batch = convert(table_of(rows), Settings(target="x1"), Schema(), "learn")
        assert (batch.values.tolist(), batch.labels.tolist()) == ([[1.5]], [2.5])
    assert table_of(np.eye(2), ["a", "b"]).columns == {"a": [1, 0], "b": [0, 1]}
    for array, names in ((np.ones(2), None), (np.eye(2), ["a"])):
        with pytest.raises(Refused, match="array"):
            table_of(array, names)
