import csv
import io

import pytest

SALES = "sales.csv", "--target", "Sold", "--time", "Date"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_saved_backtest_answers_offline_as_it_does_on_a_server(livegraft, server, name):
    livegraft("sample", "sales", "--size", 200)
    livegraft("backtest", *SALES, "--no-evolve", "--save", "kiosk.model")
    livegraft("import", name, "kiosk.model", "--url", server.url)
    for command, *options in ("predict", "sales-next.csv"), ("forecast", "--rows", "sales-next.csv"):
        offline = livegraft(command, "kiosk.model", *options, "--offline", "--explain").out
        assert offline == livegraft(command, name, *options, "--explain", "--url", server.url).out
        for row in rows_of(offline):
            parts = [row[key] for key in ("base", "why:Sold", "why:Temperature", "why:Promotion")]
            assert sum(map(float, parts)) == pytest.approx(float(row["prediction"]))
    assert "not a livegraft export" in livegraft("predict", "sales.csv", "sales.csv", "--offline", code=1).err


def test_learn_prints_the_scores_alone(livegraft, server, name):
    livegraft("sample", "sales", "--size", 200)
    done = livegraft("learn", name, *SALES, "--scores", "--url", server.url)
    first, *_, last = scores = rows_of(done.out)
    assert len(scores) == 200 and first == {"expected": "", "p": ""} and 0 < float(last["p"]) <= 1
    assert "learned 200 rows" in done.err
