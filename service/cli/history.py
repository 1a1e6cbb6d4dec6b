"""The commands that read or change what a model on a server has learned from."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from livegraft.intake.errors import Refused
from livegraft.service import plain_words
from livegraft.service.cli.connection import URL, AsJson, Name, Token, Url, connected, write_whole
from livegraft.service.cli.setting_options import takes_settings
from livegraft.service.cli.terminal import progress, say

if TYPE_CHECKING:
    from livegraft import Model

T = TypeVar("T")

_POLL_SECONDS = 0.25
_STEPS = 1000
Start = Annotated[str | None, typer.Option("--from", metavar="TIME", help="From this time on.")]
End = Annotated[str | None, typer.Option("--to", metavar="TIME", help="Up to and including this time.")]


def batches(
    name: Name,
    after: Annotated[int | None, typer.Option(metavar="N", help="Skip the batches up to this one.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="The most to list; 1,000 by default.")] = None,
    as_json: AsJson = False,
    url: Url = URL,
    token: Token = None,
) -> None:
    """List the uploads that a model has kept."""
    with connected(url, token) as client:
        found = client.model(name).batches(after=after, limit=limit)
    if as_json:
        print(json.dumps({"batches": found}))
        return
    for each in found:
        span = "" if each["from"] is None else f", {each['from']} to {each['to']}"
        say(f"Batch {each['batch']}, sent {each['arrival'] or 'before the upgrade'}: {each['rows']:,} rows{span}")


def forget(
    name: Name,
    batch: Annotated[list[int] | None, typer.Option(metavar="N", help="A batch, as `batches` lists it.")] = None,
    ids: Annotated[list[str] | None, typer.Option("--id", metavar="ID", help="A row, by its _id.")] = None,
    stream: Annotated[list[str] | None, typer.Option(metavar="S", help="All rows of a stream.")] = None,
    start: Start = None,
    end: End = None,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Remove rows for good, and learn the model again without them."""
    with connected(url, token) as client:
        model = client.model(name)
        reply = relearning(
            model,
            lambda: model.forget(batches=batch or None, ids=ids or None, streams=stream or None, start=start, end=end),
        )
    say(f"Forgot {reply['forgotten']:,} rows; {name} is at version {reply['version']}.")


@takes_settings
def configure(
    given: dict[str, Any],
    name: Name,
    frozen: Annotated[bool | None, typer.Option("--freeze/--thaw", help="Stop the search, or let it go on.")] = None,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Change a model's settings. It is learned again from its rows if it has to be."""
    if not given and frozen is None:
        raise Refused("give a setting to change; `livegraft configure --help` lists them")
    with connected(url, token) as client:
        model = client.model(name)
        say(plain_words.headline(relearning(model, lambda: model.configure(frozen=frozen, **given))))


def rows(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write: .parquet, or else CSV.")],
    stream: Annotated[str | None, typer.Option(metavar="S", help="Only this stream's rows.")] = None,
    start: Start = None,
    end: End = None,
    url: Url = URL,
    token: Token = None,
) -> None:
    """Save the rows that a model has kept."""
    is_parquet = file.suffix.lower() == ".parquet"
    with connected(url, token) as client, progress(f"Reading the rows of {name}"):
        content = client.model(name).rows(stream=stream, start=start, end=end, form="parquet" if is_parquet else "csv")
    write_whole(file, content)
    say(f"Wrote the rows of {name} to {file} ({len(content):,} bytes).")


def relearning(model: "Model", call: Callable[[], T]) -> T:
    """Shows how far the server has come while a call waits for it."""
    pool, shown = ThreadPoolExecutor(1), 0
    outcome = pool.submit(call)
    pool.shutdown(wait=False)
    with progress(f"Relearning {model.name}", _STEPS) as advance:
        while not wait([outcome], _POLL_SECONDS).done:
            if state := model.status()["relearning"]:
                done = _STEPS * state["rows_done"] // max(state["rows"], 1)
                advance(done - shown)
                shown = done
    return outcome.result()


COMMANDS = batches, forget, configure, rows
