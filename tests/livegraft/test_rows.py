import json
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft import rows
from livegraft.intake import files
from livegraft.rows import File, as_dicts, chunks

COLUMNS = {"x": [0.1 + 0.2, None, 1e-300], "shop": ["a", None, 'b"'], "open": [True, False, True]}
ROWS = [dict(zip(COLUMNS, values, strict=True)) for values in zip(*COLUMNS.values(), strict=True)]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, lambda c: pd.DataFrame(c).convert_dtypes()])
def test_a_frame_travels_as_its_dicts_would(make):
    assert as_dicts(make(COLUMNS)) == ROWS


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"y": [1]}, index=pd.DatetimeIndex(["2024-05-01 10:00"], name="time"))
    assert as_dicts(frame) == [{"time": "2024-05-01T10:00:00", "y": 1}]


def test_values_that_json_lacks():
    row = {
        "a": np.float32(0.5),
        "b": float("nan"),
        "c": Decimal("1.5"),
        "d": datetime(2024, 1, 2),
        "e": pd.NA,
    }
    assert as_dicts(row) == [{"a": 0.5, "b": None, "c": 1.5, "d": "2024-01-02T00:00:00", "e": None}]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 40), st.integers(1, 50), st.sampled_from([list, iter, pd.DataFrame, pl.DataFrame]))
def test_chunks_hold_every_row_once_and_in_order(count, size, make):
    table = [{"n": n} for n in range(count)]
    parts = list(chunks(make(table), size))
    assert [row for part in parts for row in json.loads(part.array)] == table
    assert all(part.size == len(json.loads(part.array)) <= size for part in parts)


def test_wide_rows_are_cut_by_bytes(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_BYTES", 1000)
    parts = list(chunks([{"text": "x" * 100}] * 100))
    assert sum(part.size for part in parts) == 100
    assert max(len(part.array) for part in parts) <= 1000


def test_a_path_is_not_taken_for_rows():
    with pytest.raises(TypeError, match=r"File\.read"):
        as_dicts("sales.csv")


@pytest.mark.parametrize("suffix", [*files._SUFFIXES, ".XLSX", ".tsv", ".txt", ""])
def test_the_server_reads_a_file_as_a_backtest_would(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    path.touch()
    assert files.form_of_content_type(File.read(path).content_type) == files.form_of_path(path)
