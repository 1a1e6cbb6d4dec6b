import inspect
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from livegraft.intake.settings import Settings
from livegraft.service.cli import local
from livegraft.service.cli.app import app
from livegraft.service.cli.setting_options import _given_settings
from livegraft.service.options import ServeOptions


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("lern", 2, "learn"),
        ("backtest", 2, "Missing argument"),
        ("backtest absent.csv --target y", 1, "absent.csv: No such file"),
        ("backtest absent.csv", 1, "--target"),
        ("backtest absent.csv --target y --delay -1", 1, "--delay"),
        ("backtest absent.csv --target y --past a --ignore a", 1, "both"),
        ("backtest a.csv --target y --predictions a.csv", 1, "overwritten"),
        ("serve --port 70000", 1, "--port"),
        ("status", 1, "livegraft serve"),
        ("status --url nowhere", 1, "expected an address"),
    ],
)
def test_a_mistake_gets_one_line(livegraft, arguments, code, words):
    assert words in livegraft(*arguments.split(), code=code).err


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_a_port_that_is_taken(livegraft, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in livegraft(command, "--port", taken.getsockname()[1], code=1).err


def test_sample_overwrites_nothing(livegraft):
    Path("sales-next.csv").write_text("mine")
    livegraft("sample", "sales", code=1)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_every_setting_is_an_option():
    everything = {name: [name] for name in inspect.signature(_given_settings).parameters}
    assert set(_given_settings(**everything | {"default_label": "0", "bounds": "0,1"})) == set(Settings.model_fields)
    assert set(inspect.signature(local.serve).parameters) == set(ServeOptions.model_fields)


def test_every_command_and_option_is_in_the_manual():
    manual = (Path(__file__).parents[3] / "docs/cli.md").read_text()
    commands = typer.main.get_command(app).commands
    options = {flag for each in commands.values() for option in each.params for flag in option.opts}
    assert {flag for flag in options if flag.startswith("--")} <= set(re.findall(r"--[a-z-]+", manual))
    assert set(commands) <= set(re.findall(r"`(?:livegraft )?([a-z]+)", manual))


def test_starting_loads_no_heavy_library():
    heavy = "{'numpy', 'polars', 'pydantic', 'httpx', 'fastapi'}"
    code = f"import sys, service.cli.app; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
