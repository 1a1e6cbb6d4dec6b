import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SALES = "--target", "Sold", "--time", "Date"


@pytest.fixture
def livegraft(livegraft, server, monkeypatch):
    monkeypatch.setenv("LIVEGRAFT_URL", server.url)
    livegraft("sample", "sales", "--size", 200)
    return livegraft


def test_learn_predict_forecast_and_status(livegraft, name):
    assert "learned 200 rows" in livegraft("learn", name, "sales.csv", *SALES).out
    header, *lines = livegraft("predict", name, "sales-next.csv").out.splitlines()
    assert (header, len(lines)) == ("prediction,lower,upper", 7)
    header, *lines = livegraft("forecast", name, "--rows", "sales-next.csv").out.splitlines()
    assert header == "time,horizon,prediction,lower,upper"
    assert [line.split(",")[1] for line in lines] == list("1234567")
    assert "Temperature" in livegraft("forecast", name, "--steps", 2, code=1).err
    assert "by share of the gain" in livegraft("status", name).out
    assert f"{name} predicts Sold" in livegraft("status").out


def test_quantiles_are_columns_and_stay_inside_the_bounds(livegraft, name):
    livegraft("learn", name, "sales.csv", *SALES, "--bounds", ",5", "--country", "NO", "--horizon", 7)
    for command in ("predict", name), ("forecast", name, "--rows"):
        header, *lines = livegraft(*command, "sales-next.csv", "--quantiles", "0.5,0.99").out.splitlines()
        assert header.endswith("prediction,lower,upper,q:0.5,q:0.99")
        assert {float(line.split(",")[-1]) for line in lines} == {5}
    assert "--quantiles" in livegraft("forecast", name, "--quantiles", "half", code=1).err


def test_a_misspelt_target_can_be_typed_again(livegraft, name):
    assert "--target" in livegraft("learn", name, "sales.csv", code=1).err
    assert "'Sold'" in livegraft("learn", name, "sales.csv", "--target", "Sould", code=1).err
    assert "learned 200 rows" in livegraft("learn", name, "sales.csv", *SALES).out


def test_a_bad_file_leaves_a_model_that_exists_alone(livegraft, name):
    livegraft("learn", name, "sales.csv", *SALES)
    Path("more.csv").write_text("Date,Temperature,Sold\n2021-07-23,warm,5\n2021-07-24,20,5\n")
    assert "column 'Temperature'" in livegraft("learn", name, "more.csv", code=1).err
    assert "'warm'" in livegraft("learn", name, "more.csv", "--on-error", "skip").err
    assert json.loads(livegraft("status", name, "--json").out)["rows_learned"] == 201


def test_export_and_import(livegraft, name, server):
    livegraft("learn", name, "sales.csv", *SALES)
    expected = livegraft("predict", name, "sales-next.csv").out
    livegraft("export", name, "saved")
    server.http.delete(f"/v1/models/{name}")
    livegraft("export", name, "saved", code=1)
    livegraft("import", name, "saved")
    assert livegraft("predict", name, "sales-next.csv").out == expected


def test_watch_waits_for_a_model_and_ends_quietly(livegraft, name, server):
    command = [sys.executable, "-m", "livegraft.service.cli", "watch", name]
    # A shell's background job inherits an ignored SIGINT.
    options = {"text": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as watch:
        try:
            assert "Waiting" in watch.stderr.readline()
            livegraft("learn", name, "sales.csv", *SALES)
            server.http.post(f"/v1/models/{name}/swap", json={"add": ["y[11]"]}).raise_for_status()
            assert f"{name}: swap to version" in next(line for line in watch.stdout if "(manual)" in line)
            assert watch.stdout.readline().startswith("    + ")
            watch.send_signal(signal.SIGINT)
            assert (watch.wait(30), watch.stderr.read()) == (130, "")
        finally:
            watch.kill()
