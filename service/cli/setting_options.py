"""A model's settings as options, shared by `backtest` and `learn`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import typer

from livegraft.intake.cells import typed
from livegraft.intake.errors import Refused

T = TypeVar("T")
Names = list[str] | None


def _option(help_text: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=help_text, metavar=metavar, rich_help_panel="Settings of the model")


def _given_settings(
    target: Annotated[str | None, _option("The column to predict.", "COL")] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        _option("Inferred from the labels by default.", "TASK"),
    ] = None,
    time: Annotated[Names, _option("The timestamp; repeat it for a date and an hour.", "COL")] = None,
    timezone: Annotated[str | None, _option("The zone of the clock, such as Europe/Oslo.", "ZONE")] = None,
    day_first: Annotated[bool | None, _option("How to read 01/02/2024.", None, "--day-first/--month-first")] = None,
    decimal: Annotated[Literal[".", ","] | None, _option("How to read 1,234.", "MARK")] = None,
    stream: Annotated[str | None, _option("The column that names each row's entity.", "COL")] = None,
    weight: Annotated[str | None, _option("The column with each row's weight.", "COL")] = None,
    ordered: Annotated[
        bool | None, _option("Whether the order of the rows means something.", None, "--ordered/--unordered")
    ] = None,
    delay: Annotated[int | None, _option("Labels come this many rows of their stream late.", "N")] = None,
    horizon: Annotated[int | None, _option("How many steps ahead matter. A backtest scores them too.", "N")] = None,
    bounds: Annotated[str | None, _option("The lowest and highest answer; either may be empty.", "LOW,HIGH")] = None,
    country: Annotated[str | None, _option("Whose public holidays count, such as US or DE-BY.", "CODE")] = None,
    label_window: Annotated[int | None, _option("Rows that a prediction awaits its label.", "N")] = None,
    default_label: Annotated[str | None, _option("What is learned if no label comes.", "LABEL")] = None,
    number: Annotated[Names, _option("Read this column as numbers.", "COL")] = None,
    category: Annotated[Names, _option("Read this column as categories.", "COL")] = None,
    ignore: Annotated[Names, _option("Leave this column out.", "COL")] = None,
    past: Annotated[Names, _option("This column is known only afterwards.", "COL")] = None,
    missing: Annotated[Names, _option("One more value that means missing.", "V")] = None,
    grid: Annotated[Names, _option("One row of a grid of columns to find patterns on.", "A,B,C")] = None,
    keep_rows: Annotated[int | None, _option("How many of the newest rows are kept.", "N")] = None,
    effort: Annotated[float | None, _option("Scales the search; 1 by default.", "X")] = None,
    seed: Annotated[int | None, _option("Seeds the search.", "S")] = None,
) -> dict[str, Any]:
    """The settings that were given, under their names in the HTTP interface."""
    settings = {
        "target": target,
        "task": task,
        "time": time or None,
        "timezone": timezone,
        "day_first": day_first,
        "decimal": decimal,
        "stream": stream,
        "weight": weight,
        "ordered": ordered,
        "delay": delay,
        "horizon": horizon or None,
        "bounds": None if bounds is None else _low_and_high(bounds),
        "country": country,
        "label_window": label_window,
        "default_label": None if default_label is None else typed(default_label),
        "columns": _column_kinds(number=number, category=category, ignore=ignore, past=past) or None,
        "missing": missing or None,
        "grid": [row.split(",") for row in grid] if grid else None,
        "keep_rows": keep_rows,
        "effort": effort,
        "seed": seed,
    }
    return {key: value for key, value in settings.items() if value is not None}


def _low_and_high(text: str) -> list[float | None]:
    try:
        low, high = (float(side) if side.strip() not in ("", "null") else None for side in text.split(","))
    except ValueError:
        raise Refused("--bounds: give the low and the high one, such as 0,100; either may be empty") from None
    return [low, high]


def _column_kinds(**columns_of_kind: Names) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for kind, columns in columns_of_kind.items():
        for column in columns or ():
            if kinds.setdefault(column, kind) != kind:
                raise Refused(f"column {column!r} is given as both --{kinds[column]} and --{kind}")
    return kinds


def takes_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the options above in place of the command's `given` parameter, which gets their values."""
    options = inspect.signature(_given_settings).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "given"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *options.values())]

    @functools.wraps(command)
    def with_settings(**arguments: Any) -> None:
        given = _given_settings(**{name: arguments.pop(name) for name in options})
        command(given=given, **arguments)

    with_settings.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_settings.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_settings


def validated(shape: Callable[..., T], given: dict[str, Any]) -> T:
    """Builds a pydantic model, or names the first option that does not fit."""
    from pydantic import ValidationError

    try:
        return shape(**given)
    except ValidationError as error:
        first = error.errors()[0]
        option = "".join(f"--{name}: ".replace("_", "-") for name in first["loc"][:1])
        raise Refused(option + first["msg"].removeprefix("Value error, ")) from None
