"""docs/api.md and docs/limits.md name all that the server has, and nothing that it lacks."""

import re
from pathlib import Path

from livegraft.builder import network, spec, weights
from livegraft.intake import limits
from livegraft.intake.settings import Settings
from livegraft.learner.history import retracing
from livegraft.service.http.shapes import replies, requests

ROOT = Path(__file__).parents[3]
API = (ROOT / "docs/api.md").read_text()
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def keys_under(heading):
    section = API.split(f"# {heading}\n")[1].split("\n#")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(first_cells)))


def test_every_setting_and_key_is_listed():
    assert keys_under("Settings") == set(Settings.model_fields)
    assert keys_under("Forecasts") == set(requests.Forecast.model_fields)
    assert keys_under("The model") >= set(replies.Model.model_fields) - {"name", *Settings.model_fields}


def test_every_route_is_listed_with_its_query(server):
    routes = {"GET /"}
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            routes.add(route := f"{method.upper()} {path}")
            line = next((line for line in API.splitlines() if f"`{route}`" in line), "")
            for parameter in operation.get("parameters", ()):
                assert parameter["in"] != "query" or f"?{parameter['name']}=" in line, route
    assert set(re.findall(r"`((?:GET|PUT|POST|PATCH|DELETE) /\S*)`", API)) == routes


def test_every_type_of_event_is_listed():
    source = "".join(file.read_text() for part in ("service/host", "learner") for file in ROOT.glob(f"{part}/**/*.py"))
    assert keys_under("Events") == set(re.findall(r'"type": "(\w+)"', source))


def test_every_metric_is_listed(server):
    shown = re.findall(r"^# TYPE (livegraft_\w+)", server.http.get("/metrics").text, re.MULTILINE)
    assert keys_under("Metrics") == set(shown)


def test_every_limit_is_listed_with_its_value():
    page = (ROOT / "docs/limits.md").read_text()
    rows = re.findall(r"^\|[^|]+\| ([\d,]+) ?(\w*) \|.*`(MAX_\w+)` \|$", page, re.MULTILINE)
    stated = {name: int(number.replace(",", "")) * UNITS[unit] for number, unit, name in rows}
    constants = vars(limits) | vars(spec) | vars(network) | vars(weights) | vars(retracing)
    assert stated == {name: value for name, value in constants.items() if name.startswith("MAX_")}
