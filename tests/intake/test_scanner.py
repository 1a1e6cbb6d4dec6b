import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.intake.json_rows import text_of_rows
from livegraft.intake.scanner import Scanner

NUMBERS, OTHERS = ["a", "a long name, in °C", "ab"], ["t", 'say "hi"']
SCANNER = Scanner(NUMBERS, OTHERS, most_cells=50)

DECIMALS = st.from_regex(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,18})?", fullmatch=True).map(json.loads)
NUMBER = st.none() | DECIMALS | st.floats(allow_nan=False, allow_infinity=False)
CELL = NUMBER | st.booleans() | st.text('{}[]",:\\ \0\né', max_size=6)
ROW = st.fixed_dictionaries({}, optional=dict.fromkeys(NUMBERS, NUMBER) | dict.fromkeys(OTHERS, CELL))
ROWS = st.lists(ROW.flatmap(lambda row: st.permutations(list(row.items())).map(dict)), min_size=1, max_size=4)
seeded = settings(max_examples=400, derandomize=True, deadline=None, database=None)


def scan(body):
    rows = text_of_rows(body)
    return None if rows is None else SCANNER.scan(rows)


def assert_as_decoded(scanned, body):
    rows = msgspec.json.decode(body)
    rows = rows if isinstance(rows, list) else rows.pop("rows")
    assert all(row.keys() <= {*NUMBERS, *OTHERS} for row in rows)
    np.testing.assert_array_equal(scanned[0], np.array([[row.get(name) for name in NUMBERS] for row in rows], float))
    assert repr(scanned[1]) == repr([[row.get(name) for row in rows] for name in OTHERS])


@seeded
@given(ROWS, st.booleans(), st.booleans(), st.sampled_from([None, 1]))
def test_flat_rows_are_read_exactly(rows, is_wrapped, is_escaped, indent):
    body = json.dumps({"rows": rows} if is_wrapped else rows, ensure_ascii=is_escaped, indent=indent).encode()
    assert_as_decoded(scan(body), body)


def test_whatever_it_takes_of_damaged_text_the_library_reads_alike():
    whole = b'{"rows":[{"a":-10.5,"ab":1e3,"t":"x\\"y"}, {},{"t":null,"ab":0,"a":null}]}'
    bodies = [
        whole[:at] + new + whole[at + dropped :]
        for at in range(len(whole) + 1)
        for dropped in (0, 1, len(whole))
        for new in (b"", *(bytes([byte]) for byte in b'01-+.eE"\\,:{}[] \n\x0c\0\xffn'))
    ]
    taken = [(scanned, body) for body in bodies if (scanned := scan(body)) is not None]
    assert 100 < len(taken) < len(bodies) / 4
    for scanned, body in taken:
        assert_as_decoded(scanned, body)


@pytest.mark.parametrize(
    "rows", ["", '{"a":1,"a":2}', '{"b":1}', '{"a":"1"}', '{"a":true}', '{"a":1e999}', '{"t":[1,"ab":2]}', '{"t":{}}']
)
def test_it_gives_up_at_anything_unusual(rows):
    assert SCANNER.scan(rows.encode()) is None


def test_empty_rows_cannot_take_memory_without_bound():
    assert SCANNER.scan(b",".join([b"{}"] * 10)) is not None
    assert SCANNER.scan(b",".join([b"{}"] * 11)) is None
