"""The dashboard's page with its scripts and one backtest's results inside, so that it opens anywhere."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import msgspec
from plotly.offline import get_plotlyjs

from livegraft.intake.limits import MAX_STREAMS
from livegraft.learner.backtest import Backtest
from livegraft.learner.report.figures import LATEST_ROWS

_FOLDER = Path(__file__).parent
# The streams' own charts share this many rows, which keeps the file to some megabytes.
_ROWS_OF_STREAMS, _FEWEST_OF_A_STREAM = 20_000, 4


def render(file_name: str, result: Backtest, inferred: list[str]) -> str:
    model, report = result.model, result.report()
    whole = report.as_json(limit=MAX_STREAMS)
    size = min(max(_ROWS_OF_STREAMS // max(whole["streams"], 1), _FEWEST_OF_A_STREAM), LATEST_ROWS)
    results = {
        "file": file_name,
        "settings": model.settings.model_dump(include={"ordered", "time"}),
        "inferred": inferred,
        "report": whole,
        "streams": [report.of_stream(each["stream"], size) for each in whole["by_stream"]],
        "events": result.events,
        "losses": model.recent(1)["losses"],
        "network": model.network(),
        "population": model.population(),
    }
    page = _read("index.html")
    inlined = {
        '<link rel="stylesheet" href="static/style.css">': f"<style>{_read('static/style.css')}</style>",
        '<script defer src="static/plotly.min.js"></script>': f"<script>{get_plotlyjs()}</script>",
        # Last, so that nothing is looked for in the user's text.
        '<script type="module" src="static/live.js"></script>': (
            f'<script type="importmap">{_in_script({"imports": _modules()})}</script>'
            f'<script type="application/json" id="results">{_in_script(results)}</script>'
            '<script type="module">import "backtest.js"</script>'
        ),
    }
    for link, content in inlined.items():
        page = page.replace(link, content)
    return page


def _modules() -> dict[str, str]:
    """A module at a data address has no neighbours, so they import each other by bare name."""
    sources = {path.name: path.read_bytes() for path in sorted(_FOLDER.glob("static/*.js"))}
    return {
        name: "data:text/javascript;base64," + b64encode(source.replace(b'from "./', b'from "')).decode()
        for name, source in sources.items()
    }


def _in_script(value: Any) -> str:
    """JSON in which no text can close the element."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")
