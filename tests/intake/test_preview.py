"""The settings that are suggested for a file."""

import pytest

from livegraft.intake.preview import preview


def table(header, line, rows=48):
    return "\n".join([header, *map(line, range(rows))]).encode()


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (table("When,Sold,Note", lambda at: f"{2000 + at}-01-31,{at},n{at}"), ("Sold", ["When"], None)),
        (table("Date,Hour,kWh", lambda at: f"2024-03-0{1 + at // 24},{at % 24},1.5"), ("kWh", ["Date", "Hour"], None)),
        (table("price,shop,day,n", lambda at: f"{at},{at % 2},2024-01-{1 + at // 2:02},3"), ("n", ["day"], "shop")),
        (table("year,week,n", lambda at: f"2024,{1 + at},7"), ("n", ["year", "week"], None)),
        (table("Year,Births", lambda at: f"{1970 + at},{at}"), ("Births", ["Year"], None)),
        (table("size,kind", lambda at: f"{at},{'ab'[at % 2]}"), ("kind", [], None)),
        (table("label,size", lambda at: f"{'ab'[at % 2]},{at}"), ("label", [], None)),
    ],
)
def test_the_suggested_settings_read_the_file(file, expected):
    found = preview(file, "csv", None)
    assert tuple(found["settings"][key] for key in ("target", "time", "stream")) == expected
    assert "error" not in found and found["rows"] == 48 and len(found["head"]) == 5
