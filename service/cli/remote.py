"""The commands that talk to a server, through the Python client."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from livegraft.intake.errors import NotFound, Refused
from livegraft.service import plain_words
from livegraft.service.cli.connection import URL, AsJson, Name, Token, Url, connected, write_whole
from livegraft.service.cli.history import relearning
from livegraft.service.cli.setting_options import takes_settings
from livegraft.service.cli.terminal import note, progress, say, say_all
from livegraft.service.csv_text import csv_line
from livegraft.service.predictions_csv import write_predictions

if TYPE_CHECKING:
    from livegraft import Client, File, Learner, Model, Prediction

_SHOWN_REJECTIONS = 10
_POLL_SECONDS = 0.25
_HOPELESS_FAILURES = 4

AnyName = Annotated[str | None, typer.Argument(metavar="[MODEL]", help="All models by default.")]
Table = Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")]
Coverage = Annotated[float | None, typer.Option(metavar="P", help="Of the intervals; 0.9 by default.")]
Quantiles = Annotated[str | None, typer.Option(metavar="P,P", help="Also give these, such as 0.1,0.5,0.9.")]
Explain = Annotated[bool, typer.Option("--explain", help="Also give each column's effect.")]
Offline = Annotated[bool, typer.Option("--offline", help="MODEL is an exported file. Needs no server.")]


@takes_settings
def learn(
    given: dict[str, Any],
    name: Name,
    file: Table,
    on_error: Annotated[
        Literal["skip"] | None, typer.Option(metavar="skip", help="Learn the good rows and list the others.")
    ] = None,
    on_conflict: Annotated[
        Literal["replace"] | None, typer.Option(metavar="replace", help="Let known rows correct the earlier ones.")
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Print how odd each row was, as CSV.")] = False,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Teach a model the rows of a file. Settings create the model."""
    table = _read(file)
    with connected(url, token) as client, _made_if_new(client, name, given) as model:
        with progress(f"Learning {file.name}"):
            reply = model.learn(table, on_error=on_error, on_conflict=on_conflict, scores=scores)
        if reply.get("replaced"):
            reply["version"] = relearning(model, model.await_corrections)
    tell = note if scores else say
    for line in reply.get("inferred", ()) if given else ():
        tell(line)
    for rejected in reply["rejected"][:_SHOWN_REJECTIONS]:
        note(f"skipped {rejected['error']}")
    tell(plain_words.learned(name, reply))
    if scores:
        if (found := reply["scores"]) is None:
            raise Refused("the rows were learned, but their scores were lost with the connection")
        sys.stdout.writelines(map(csv_line, [("expected", "p"), *((each["value"], each["p"]) for each in found)]))


def predict(
    name: Name,
    file: Table,
    coverage: Coverage = None,
    quantiles: Quantiles = None,
    explain: Explain = False,
    offline: Offline = False,
    as_json: AsJson = False,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Print a prediction for each row of a file, as CSV."""
    table = _read(file)
    with progress(f"Predicting {file.name}"), _answering(name, offline, url, token) as model:
        predictions = model.predict(table, coverage=coverage, quantiles=_levels(quantiles), explain=explain)
    _print(predictions, as_json)


def forecast(
    name: Name,
    steps: Annotated[int | None, typer.Option(metavar="N", help="How far; 1 by default.")] = None,
    rows: Annotated[Path | None, typer.Option(metavar="FILE", help="Future inputs, a row a step.")] = None,
    stream: Annotated[list[str] | None, typer.Option(metavar="S", help="All streams by default.")] = None,
    fill: Annotated[
        Literal["last"] | None, typer.Option(metavar="last", help="Hold inputs at their last values.")
    ] = None,
    coverage: Coverage = None,
    quantiles: Quantiles = None,
    explain: Explain = False,
    offline: Offline = False,
    as_json: AsJson = False,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Print the next steps of each stream, as CSV."""
    table = _read(rows) if rows else None
    steps = 1 if steps is None and not rows else steps
    levels = _levels(quantiles)
    with progress("Forecasting"), _answering(name, offline, url, token) as model:
        predictions = model.forecast(
            steps, streams=stream or None, rows=table, fill=fill, coverage=coverage, quantiles=levels, explain=explain
        )
    _print(predictions, as_json)


@contextmanager
def _answering(name: str, is_file: bool, url: str, token: str | None) -> Iterator["Model | Learner"]:
    if is_file:
        from livegraft import Learner

        yield Learner.load(name, progress=False)
    else:
        with connected(url, token) as client:
            yield client.model(name)


def _levels(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(level) for level in text.split(",")]
    except ValueError:
        raise Refused("--quantiles: give levels with commas between them, such as 0.1,0.5,0.9") from None


def watch(
    name: AnyName = None,
    after: Annotated[int, typer.Option(metavar="ID", min=0, help="Skip the events up to this one.")] = 0,
    as_json: AsJson = False,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Print swaps and other events: those so far, then each as it happens."""
    with connected(url, token) as client:
        if name is not None and not _exists(client.model(name)):
            note(f"There is no model {name!r} yet. Waiting for it.")
        for event in (client if name is None else client.model(name)).events(after):
            if as_json:
                print(json.dumps(event), flush=True)
            else:
                first, *details = plain_words.event(event)
                say_all([f"{plain_words.clock(event['time'])}  {event['model'] or 'server'}: {first}", *details])


def status(
    name: AnyName = None,
    wait: Annotated[bool, typer.Option("--wait", help="First let the evolver finish its search.")] = False,
    as_json: AsJson = False,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Say how well a model does and what each of its subnets asks."""
    with connected(url, token) as client:
        if wait:
            _await_search(client, name)
        if name is None:
            models = client.models()
            found: dict[str, Any] = {"models": models}
            lines = [plain_words.headline(model) for model in models] or ["No models yet."]
        else:
            found = client.model(name).status() | {"subnets": client.model(name).network()["subnets"]}
            lines = [*plain_words.status(found), "", *plain_words.subnets(found["subnets"])]
    if as_json:
        print(json.dumps(found))
    else:
        say_all(lines)


def export(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    history: Annotated[bool, typer.Option("--history", help="With every kept row.")] = False,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Save a whole model as one file."""
    with connected(url, token) as client, progress(f"Exporting {name}"):
        content = client.model(name).export(history=history)
    write_whole(file, content)
    say(f"Wrote {name} to {file} ({len(content):,} bytes).")


def import_(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What export wrote.")],
    url: Url = URL,
    token: Token = None,
) -> None:
    """Make a model from an exported file."""
    content = file.read_bytes()
    with connected(url, token) as client, progress(f"Importing {name}"):
        model = client.model(name).import_(content)
    say(plain_words.headline(model))


COMMANDS = learn, predict, forecast, watch, status, export, import_


@contextmanager
def _made_if_new(client: "Client", name: str, settings: dict[str, Any]) -> Iterator["Model"]:
    """A model made for a file that is then refused goes again, so that a misspelt setting can be retyped."""
    from livegraft import ServerError

    model = client.model(name)
    is_new = not _exists(model)
    if is_new and "target" not in settings:
        raise Refused(f"there is no model {name!r}: to create it, say which column to predict with --target")
    if settings:
        client.create(name, **settings)
    try:
        yield model
    except ServerError:
        if is_new and not any(model.status()[count] for count in ("rows_learned", "streams")):
            model.delete()
        raise


def _exists(model: "Model") -> bool:
    """Asks for the model itself: behind a proxy, the list of models may come from another node."""
    from livegraft import ServerError

    try:
        model.status()
    except ServerError as error:
        if error.status != NotFound.status:
            raise
        return False
    return True


def _await_search(client: "Client", name: str | None) -> None:
    with progress("Searching"):
        while True:
            evolvers = [
                model["evolver"] for model in (client.models() if name is None else [client.model(name).status()])
            ]
            failures = [evolver["failures"] for evolver in evolvers if evolver["state"] == "searching"]
            if not failures:
                return
            if min(failures) >= _HOPELESS_FAILURES:
                raise Refused("the search keeps failing; `livegraft watch` shows why")
            time.sleep(_POLL_SECONDS)


def _read(path: Path) -> "File":
    from livegraft import File

    return File.read(path)


def _print(predictions: list["Prediction"], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"predictions": predictions}))
    else:
        write_predictions(sys.stdout, predictions)
