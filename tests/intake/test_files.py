import io
import json
import re
import zipfile
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.intake import delimited, table
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.files import CONTENT_TYPES, form_of_content_type, form_of_path, read_table

CLEAN = """\
t,town,temp °C,y
2024-01-12 08:00,Zürich,1.5,10
2024-01-13 08:00,Genève,,20
2024-01-14 08:00,Zürich,-2.25,30
2024-01-15 08:00,Bern,4,40
"""
HEADER, BODY = CLEAN.split("\n", 1)
FRAME = pl.read_csv(CLEAN.encode(), try_parse_dates=True)

SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all in quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "Latin-1": CLEAN.encode("latin-1"),
    "UTF-8 with a mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "capital names": CLEAN.replace("t,", "T,").replace(",y", ",Y"),
    "day first": re.sub(r"2024-01-(\d\d)", r"\1/01/2024", CLEAN),
    "a title": "Weather, 2024\n\n" + CLEAN,
    "a title in a row of cells": "Weather,,,\n,,,\n" + CLEAN,
    "group names": "When,Where,,What\n" + CLEAN,
    "a separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("20\n", "20\n\n  \n,,,\n") + ",,,\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "a rule under the header": f"{HEADER}\n---,---,,-\n{BODY}",
    "comments with commas": f"# town, as the post spells it, in full, or not\n#\n{HEADER}\n# checked, twice\n{BODY}",
    "a header among comments": f"# Weather\n# \n# {HEADER}\n# \n{BODY}",
    "levels of names": HEADER.replace("t,", "Field,") + "\nStation,A,A,A\nt,,,\n" + BODY,
    "a second table": f"{CLEAN}\n# Rain\nday,mm\n1,2\n2,3\n",
    "a wider second table": f"{CLEAN}\na,b,c,d,e\n1,2,3,4,5\n",
    "a footnote": f"{CLEAN}\nSource: the weather office\n",
    "the header again": CLEAN.replace("20\n", f"20\n\n{HEADER}\n"),
    "a row of units": f"{HEADER}\nUTC,,°C,kWh\n{BODY}",
    "a short table about the long one": f"site,lat,lon,m\n0,47.4,8.5,408\n1,46.2,6.1,375\n\n{CLEAN}",
    "totals": CLEAN + "Total,,,100\n",
    "newest first": "\n".join([HEADER, *BODY.splitlines()[::-1]]),
}


def parquet(frame, **options):
    out = io.BytesIO()
    frame.write_parquet(out, **options)
    return out.getvalue()


def xlsx(cells, **options):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "yyyy-mm-dd hh:mm"} | options) as workbook:
        workbook.add_worksheet("Blank")
        workbook.add_worksheet("Cover").write("A1", "Exported on Monday")
        sheet = workbook.add_worksheet("Data")
        for place, row in cells.items():
            sheet.write_row(place, row)
    return out.getvalue()


PACKED = {
    "parquet": parquet(FRAME),
    "xlsx": xlsx({"B2": ["Weather"], "B4": FRAME.columns} | {f"B{5 + 2 * n}": FRAME.row(n) for n in range(4)}),
    "json": FRAME.write_json().encode(),
    "jsonl": FRAME.write_ndjson().encode() + b"\n",
}


@pytest.fixture(params=["small", "large"])
def either_reader(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(delimited, "_COMPACT_BYTES", 0)


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved_it_equals_the_clean_file(take, content, either_reader, name):
    saved, clean = (take(text, time="t") for text in (SAVED[name], CLEAN))
    assert content(saved, "numbers", "schema") == content(clean, "numbers", "schema")
    assert saved.schema.columns == clean.schema.columns


@pytest.mark.parametrize("form", PACKED)
def test_every_form_equals_the_csv(take, content, form):
    batch = take(PACKED[form], form=form, time="t")
    assert content(batch, "numbers") == content(take(CLEAN, time="t"), "numbers")
    np.testing.assert_equal(batch.values[:, 0], [1.5, np.nan, -2.25, 4])


def test_quoted_text_stays_whole(take, either_reader):
    batch = take('c,y\n"a, ""b""\nc",2\n5" nail,3\n=cmd|<script>,4\n')
    assert batch.schema.columns[0].values == ('a, "b"\nc', '5" nail', "=cmd|<script>")


def test_a_header_of_words_over_rows_of_words(take):
    assert take("a,y\n\nred,up\n\nblue,down\n\nred,up\n").schema.classes == ("up", "down")


@pytest.mark.parametrize("text", ['y\n1.5\n""\n2.5\n\n', "y\n1,5\nNA\n2,5\n", "Sales\n\ny\n1.5\n?\n2.5"])
def test_a_file_of_one_column(take, text):
    np.testing.assert_equal(take(text).labels, [1.5, np.nan, 2.5])


def test_a_row_called_total_that_is_none_is_kept(take):
    assert len(take("c,y\na,2\nb,3\nTotal,9\n")) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("x,y\n1,2\n1,5,2\n3,4\n5,6\n", "row 2: 3 values under 2 column names"),
        ("x,y\n1,5,2\n2,5,3\n", "row 1: 3 values under 2 column names"),
        ('x,y\n1,2\n"3,4\n5,6\n', "row 2: a quote"),
        ("x,y\n1,up\n2,down\n3,up\n\noops,up\n4,down\n5,up\n", "row 5, column 'x'"),
        ("x,y\n1,2\n2,3\n3,4\n\noops,\n4,5\n5,6\n", "row 5, column 'x'"),
        ("x,x,y\n1,2,3\n", "two columns are named 'x'"),
        (PACKED["xlsx"], "not text"),
    ],
)
def test_a_broken_file_names_the_cause(take, either_reader, text, cause):
    with pytest.raises(Refused, match=cause):
        take(text)


def test_json_may_hold_nan_and_infinity(take):
    body = '{"rows": [{"x": 1, "y": 2}, {"x": NaN, "y": -Infinity}, {"x": 1e999, "y": 3}]}'
    batch = take(body, form="json")
    np.testing.assert_equal([batch.values[:, 0], batch.labels], [[1, np.nan, np.nan], [2, np.nan, 3]])


@pytest.mark.parametrize("body", ["[" * 100_000, '[{"y": "\\ud800"}]', "3", '{"y": 1}', ""])
def test_json_that_is_not_rows_is_refused(take, body):
    with pytest.raises(Refused, match=r"not valid JSON|expected .*rows"):
        take(body, form="json")


def test_the_types_of_parquet(take):
    frame = pl.DataFrame(
        {
            "d": [date(2024, 7, 1)] * 2,
            "h": [time(8), time(9)],
            "z": pl.Series([datetime(2024, 7, 1, 8), datetime(2024, 7, 1, 9)]).dt.replace_time_zone("Europe/Oslo"),
            "cost": [Decimal("1.50"), None],
            "kind": pl.Series([None, "a"], dtype=pl.Categorical),
            "nothing": [None, None],
            "tags": [[1], [2]],
            "y": [True, False],
        }
    )
    with pytest.raises(Refused, match=r"row 1, column 'tags'.*nested"):
        take(parquet(frame), form="parquet")
    parts, zoned = (
        take(parquet(frame), form="parquet", time=each, columns={"tags": "ignore"}) for each in (["d", "h"], "z")
    )
    assert parts.times.tolist() == zoned.times.tolist() == [1719820800, 1719824400]
    assert (parts.values[0, 0], parts.schema.classes, parts.schema.columns[-1].values) == (
        1.5,
        (True, False),
        ("a",),
    )


@pytest.mark.parametrize("name", ["*", "^a.*$", "<script>", 'say "hi"'])
def test_a_column_name_is_only_text(take, name):
    frame = pl.DataFrame({name: ["red"], "y": [2]})
    files = {"parquet": parquet(frame), "xlsx": xlsx({"A1": frame.columns, "A2": frame.row(0)})}
    for form, data in files.items():
        assert [(each.name, each.values) for each in take(data, form=form).schema.columns] == [(name, ("red",))]


@pytest.mark.parametrize("date_1904", [False, True])
def test_date_and_time_cells_of_a_spreadsheet(take, date_1904):
    book = xlsx(
        {
            "A1": ["d", "h", "y"],
            "A2": [date(2024, 7, 1), time(8), 1e-12],
            "A3": [date(2024, 7, 1), time(9), 2],
        },
        date_1904=date_1904,
    )
    batch = take(book, form="xlsx", time=["d", "h"])
    assert (batch.times.tolist(), batch.labels.tolist()) == ([1719820800, 1719824400], [1e-12, 2])


def test_text_in_a_column_of_a_spreadsheet_leaves_its_numbers_and_codes_whole(take):
    book = xlsx({"A1": ["s", "y"], "A2": ["007", 4.2e-11], "A3": [7, "-"], "A4": ["a", 1 / 3]})
    batch = take(book, form="xlsx", stream="s")
    np.testing.assert_equal(batch.labels, [4.2e-11, np.nan, 1 / 3])
    assert batch.streams == ["007", "7", "a"]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#DIV/0!"])
def test_an_error_in_a_spreadsheet_is_missing(take, error):
    out = io.BytesIO()
    plain = zipfile.ZipFile(io.BytesIO(xlsx({"A1": ["x", "y"], "A2": [1, 2], "A3": [777, 3]})))
    with zipfile.ZipFile(out, "w") as archive:
        for name in plain.namelist():
            archive.writestr(name, plain.read(name).replace(b"><v>777<", b' t="e"><v>%b<' % error.encode()))
    np.testing.assert_equal(take(out.getvalue(), form="xlsx").values[:, 0], [1, np.nan])


def test_bytes_in_parquet_are_text_or_spelt_out(take):
    key = UUID(int=2**127 + 5)
    data = parquet(pl.DataFrame({"s": [key.bytes, "é".encode(), b"\xff"], "blob": [b"\xfe"] * 3, "y": [2, 3, 4]}))
    assert take(data, form="parquet", stream="s", columns={"blob": "ignore"}).streams == [str(key), "é", "ff"]


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("periods", ["2024-11", "2024-12", "2025-01"]),
        ("offset", [f"2024-01-01T0{hour}:00:00+05:30" for hour in range(3)]),
    ],
)
def test_times_that_pandas_wrote_to_parquet(name, times):
    data = (Path(__file__).parent / "written_by_pandas" / f"{name}.parquet").read_bytes()
    assert list(next(iter(read_table(data, "parquet").columns.values()))) == times


def test_levels_of_names_are_joined_where_they_differ(take):
    text = "Price,Close,Close,Open\nTicker,A,B,A\nDate,,,\n2024-01-01,1,2,3\n2024-01-02,4,5,6\n"
    assert take(text, target="Close B", time="Date").labels.tolist() == [2, 5]


@pytest.mark.parametrize(
    "text",
    [
        "c,y\n# 1,2\n#fff,3\n#N/A,\nred,5\n",
        "c,y\na,2\nb,3\n\nshut,\nd,5\n",
        "c,y\n1,2\n2,3\n\nerror,error\n4,5\n",
        "# of items,y\nfew,up\nmany,up\nfew,down\n1,up\n",
        "# sold,y\n1,2\n2,3\n3,4\n4,5\n",
    ],
)
def test_rows_that_only_resemble_comments_or_another_table_are_kept(take, text):
    batch = take(text)
    assert (len(batch), batch.schema.columns[0].name) == (4, text.partition(",")[0])


def zipped(size):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * size)
    return out.getvalue()


@pytest.mark.parametrize(
    ("form", "make"),
    [
        ("csv", lambda: b"y\n" + b"1\n" * 5_000_001),
        ("csv", lambda: b"a," * 5000),
        ("csv", lambda: b"a," * 4000 + b"\n1" * 20_000),
        ("json", lambda: b"[" + b"{}," * 5_000_010 + b"{}]"),
        ("json", lambda: b'[{"y": [' + b"1," * 3_000_000 + b"1]}]"),
        ("jsonl", lambda: b'{"y": [' + b"1," * 3_000_000 + b"1]}"),
        ("json", lambda: json.dumps([{f"c{n % 4000}": 1} for n in range(20_000)]).encode()),
        ("parquet", lambda: parquet(pl.select(y=pl.repeat(None, 6_000_000, dtype=pl.Boolean)))),
        ("parquet", lambda: parquet(pl.DataFrame({"y": ["a" * 2_000_000]}))),
        ("parquet", lambda: parquet(pl.select(y=pl.repeat("a" * 1000, 5000)))),
        ("xlsx", lambda: zipped(2_000_000)),
        ("xlsx", lambda: xlsx({"A1": ["y"], "XFD1048576": [1]})),
        ("xlsx", lambda: xlsx({f"A{n}": ["a" * 30_000] for n in range(1, 100)})),
    ],
)
def test_what_is_or_would_unpack_too_large_is_refused(monkeypatch, form, make):
    monkeypatch.setattr(table, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(TooLarge):
        read_table(make(), form)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([*PACKED, "csv"]), st.floats(0, 1), st.binary(max_size=3), st.integers(0, 3))
def test_a_damaged_file_is_read_or_refused_on_one_line(take, form, place, inserted, removed):
    data = PACKED.get(form, CLEAN.encode())
    start = int(place * len(data))
    try:
        assert len(take(data[:start] + inserted + data[start + removed :], form=form, time="t")) < 10
    except Refused as error:
        assert "\n" not in str(error)


def test_forms_by_name():
    assert [form_of_path(name) for name in ("a.TSV", "a.txt", "a.ndjson", "b/a.XLSX")] == [
        "csv",
        "csv",
        "jsonl",
        "xlsx",
    ]
    assert all(form_of_content_type(f"{types[0]}; charset=utf-8") == form for form, types in CONTENT_TYPES.items())
    with pytest.raises(Refused, match="text/csv"):
        form_of_content_type("image/png")
