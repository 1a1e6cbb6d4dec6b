import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.service.csv_text import csv_line


def cells(line, separator):
    return [cell for row in csv.reader(io.StringIO(line, newline=""), delimiter=separator) for cell in row]


@pytest.mark.parametrize("separator", ",;\t")
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('a=+-@;,"\t\r\n ', max_size=6) | st.sampled_from(["a\r=1+1", "a;=1+1;"]), max_size=3))
def test_no_separator_finds_a_formula(separator, texts):
    line = csv_line([*texts, 1])
    assert not any(re.match(r"\s*[=+\-@]", cell) for cell in cells(line, separator))
    assert [cell.replace("'", "") for cell in cells(line, ",")] == [*texts, "1"]


def test_numbers_and_harmless_text_are_unchanged():
    assert csv_line([-1.5, "-2", "a-b", None, True, "x, y"]) == '-1.5,-2,a-b,,true,"x, y"\n'
