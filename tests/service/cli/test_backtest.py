import csv
import json
from pathlib import Path

import pytest

SALES = "--target", "Sold", "--time", "Date"


def read(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_says_what_was_found_in_plain_words(livegraft):
    livegraft("sample", "sales", "--size", 400)
    out = livegraft("backtest", "sales.csv", *SALES, "--horizon", 3).out
    for words in (
        "Temperature",
        "below the naive baseline",
        "up to 3 steps",
        "evolved in version",
        "built from",
    ):
        assert words in out


def test_json_and_predictions_agree_and_follow_the_file(livegraft):
    livegraft("sample", "sales", "--size", 300)
    header, *lines = Path("sales.csv").read_text().splitlines()
    Path("reversed.csv").write_text("\n".join([header, *reversed(lines)]))
    options = *SALES, "--no-evolve", "--json", "--predictions"
    summary = json.loads(livegraft("backtest", "sales.csv", *options, "forward.csv").out)
    livegraft("backtest", "reversed.csv", *options, "backward.csv")
    predictions = read("forward.csv")
    assert read("backward.csv") == predictions[::-1]
    assert predictions[0] == {"prediction": "", "lower": "", "upper": ""}
    pairs = zip(predictions[30:], read("sales.csv")[30:], strict=True)
    squares = [(float(made["prediction"]) - float(row["Sold"])) ** 2 for made, row in pairs]
    assert summary["loss"] == pytest.approx((sum(squares) / len(squares)) ** 0.5, rel=0.01)
    assert (summary["rows"], summary["swaps"], summary["candidates"]) == (300, 0, 0)


def test_classes_of_a_test_file_stay_text_in_a_spreadsheet(livegraft):
    Path("train.csv").write_text("x,y\n" + "1,=cmd\n0,no\n" * 50)
    Path("test.csv").write_text("x\n1\n0\n")
    options = "--target y --unordered --no-evolve --test test.csv --predictions out.csv"
    livegraft("backtest", "train.csv", *options.split())
    first, second = read("out.csv")
    assert (first["prediction"], second["prediction"]) == ("'=cmd", "no")
    assert float(first["p:=cmd"]) + float(first["p:no"]) == pytest.approx(1)
