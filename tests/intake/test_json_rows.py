import json

import pytest

from livegraft.intake import json_rows
from livegraft.intake.errors import Refused
from livegraft.intake.json_rows import pieces_of_json, pieces_of_json_lines
from livegraft.intake.table import table_of_pieces

ROWS = [{"x": n, "note": '},{"x": 0}, {' * (n % 3), "tags": [{}, {}] * (n % 2)} for n in range(200)]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(json_rows, "PIECE_BYTES", 100)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("body", [ROWS, {"rows": ROWS}])
def test_pieces_end_between_rows_whatever_looks_like_a_gap(body, indent):
    pieces = list(pieces_of_json(json.dumps(body, indent=indent).encode()))
    assert len(pieces) > 10
    assert [row for piece in pieces for row in piece] == ROWS


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (json.dumps({"rows": ROWS})[:-1], "not valid JSON"),
        (json.dumps(ROWS).replace('"x": 150', '"x": oops'), r"from row 1[345]\d on: not valid JSON"),
        (json.dumps({"rows": ROWS, "steps": 1}), "unknown key 'steps'"),
        (json.dumps({"data": ROWS}), "expected"),
    ],
    ids=["cut short", "bad value", "other key", "no rows"],
)
def test_a_large_body_is_checked_to_its_end(body, cause):
    with pytest.raises(Refused, match=cause):
        list(pieces_of_json(body.encode()))


def test_a_bad_line_is_named():
    with pytest.raises(Refused, match="row 31: expected one object a line"):
        list(pieces_of_json_lines(b'{"x": 1}\n\n' * 30 + b"{"))


def test_columns_come_and_go_between_pieces():
    table = table_of_pieces([[{"a": 1}], [{"b": 2}, 7], [{"a": 3, "b": None}]])
    assert table.columns == {"a": [1, None, None, 3], "b": [None, 2, None, None]}
    assert table.rows_with("b").tolist() == [False, True, False, True]
    assert list(table.broken) == [3]
