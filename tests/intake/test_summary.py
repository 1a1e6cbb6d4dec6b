from livegraft.intake.batch import Schema
from livegraft.intake.convert import convert
from livegraft.intake.files import read_table
from livegraft.intake.settings import Settings
from livegraft.intake.summary import summarise


def summary(text, **given):
    table, settings = read_table(text.encode(), "csv"), Settings(target="y", **given)
    return summarise(table, convert(table, settings, Schema(), "learn"), settings)


def test_it_says_what_was_inferred():
    text = "Sales\nt;x;c;e;y\n15/01/2024;1,5;a;;2\n14/01/2024;;b;;\n13/01/2024;2;a;;4\n"
    assert summary(text, time="t") == [
        "3 rows; separated by semicolons; header on line 2; decimal commas; newest first, so read from the end",
        "Target 'y': regression, from 2 to 4; 1 row without a label",
        "Time 't': 2024-01-13T00:00:00 to 2024-01-15T00:00:00; usually 1 day apart; day first",
        "Numbers: 'x'",
        "Categories: 'c'",
        "With missing values: 'x'",
        "Empty: 'e'",
    ]


def test_it_points_out_dates_that_are_not_used_as_the_time():
    assert summary("day,y\n2024-01-01,up\n")[-1].endswith("(set time to use them): 'day'")


def test_a_file_without_rows():
    assert summary("x,y\n")[:2] == ["0 rows; separated by commas", "Target 'y': no labels"]


def test_late_labels_are_not_said_to_have_inputs(take):
    settings, table = Settings(target="y", stream="s"), read_table(b"_id,y\n1,2\n", "csv")
    batch = convert(table, settings, take("s,x,y\na,1,2\n", stream="s").schema, "learn")
    assert summarise(table, batch, settings)[1:] == ["Target 'y': regression, from 2 to 2"]
