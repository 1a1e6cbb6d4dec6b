"""`livegraft report`: how a model on a server does."""

import json
from collections.abc import Iterator
from typing import Annotated

import typer

from livegraft.service.cli.connection import URL, AsJson, Name, Token, Url, connected
from livegraft.service.cli.terminal import say_all
from livegraft.service.plain_words import Json, against, count, number, quality

_SHOWN = 10
_DIRECTIONS = {"up": ", more raises it", "down": ", more lowers it"}


def report(
    name: Name,
    stream: Annotated[str | None, typer.Option(metavar="S", help="The figures of this stream alone.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="List the streams with this in their name.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="The most streams to list.")] = _SHOWN,
    as_json: AsJson = False,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Say how the live network does on rows that it had not learned from, and which columns drive it."""
    with connected(url, token) as client:
        found = client.model(name).report(stream=stream, search=search, limit=limit)
    if as_json:
        print(json.dumps(found))
    else:
        say_all(_lines(found))


def _lines(found: Json) -> Iterator[str]:
    rows, overall = found["rows"], found["overall"] or {}
    span = "" if rows["from"] is None else f" from {rows['from']} to {rows['to']}"
    yield from quality(overall, f"On {count(rows['count'], 'row')}{span}:")
    if not overall:
        return
    if "baseline_accuracy" in overall:
        yield f"Always answering the commonest class gets {overall['baseline_accuracy']:.1%}."
    yield f"{rows['origin']} {found['baseline']}"
    yield from _section("Classes", _class_lines(found))
    if forecast := found["forecast"]:
        steps = forecast["by_horizon"]
        shown = steps[:-1][:: len(steps) // _SHOWN + 1] + steps[-1:]
        yield from _section("Forecast MAE", [_step_line(step) for step in shown])
        yield f"{forecast['origin']} {forecast['baseline']}"
    yield from _section("Columns", [_column_line(each) for each in found["importance"][:_SHOWN]])
    streams = [f"{each['stream']}: {against(each['loss'], each['baseline_loss'])}" for each in found["by_stream"]]
    yield from _section(f"{count(found['streams_found'], 'stream')}, largest error first", streams)


def _class_lines(found: Json) -> list[str]:
    """The rarest first, as accuracy says least of them."""
    classes = sorted((each for each in found["by_class"] if each["rows"]), key=lambda each: each["rows"])
    return [
        f"{each['class']}: found {each['caught']:,} of {each['rows']:,},"
        f" with {count(each['flagged'] - each['caught'], 'false alarm')};"
        f" PR-AUC {number(each['pr_auc'])}, against {number(each['share'])} by chance"
        for each in classes[:_SHOWN]
    ]


def _step_line(step: Json) -> str:
    held = "" if step.get("coverage") is None else f"; coverage {step['coverage']:.0%}"
    return f"step {step['horizon']}: {against(step['mae'], step['baseline_mae'])}{held}"


def _column_line(column: Json) -> str:
    direction = _DIRECTIONS.get(column["direction"], "")
    towards = f" (the chance of {column['towards']})" if direction and column["towards"] is not None else ""
    return f"{column['importance']:>4.0%}  {column['column']}{direction}{towards}"


def _section(title: str, lines: list[str]) -> list[str]:
    return ["", f"{title}:", *(f"  {line}" for line in lines)] if lines else []
