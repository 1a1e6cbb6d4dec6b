"""What the commands that talk to a server share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from livegraft.intake.errors import Refused

if TYPE_CHECKING:
    from livegraft import Client

URL = "http://127.0.0.1:8000"
# A person at a terminal should hear of a wrong address within two seconds.
_RETRIES = 4

Name = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")]
Url = Annotated[str, typer.Option("--url", metavar="URL", envvar="LIVEGRAFT_URL", help="The server.")]
Token = Annotated[str | None, typer.Option(metavar="T", envvar="LIVEGRAFT_TOKEN", help="Its token.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def connected(url: str, token: str | None) -> Iterator["Client"]:
    from livegraft import Client, LivegraftError, Unreachable

    try:
        with Client(url, token=token, retries=_RETRIES) as client:
            yield client
    except Unreachable as error:
        raise Refused(f"{error}. Start one with `livegraft serve`, or name yours with --url") from None
    except (LivegraftError, ValueError) as error:
        raise Refused(str(error)) from None


def write_whole(file: Path, content: bytes) -> None:
    """A full disk must not cost the file that was there."""
    unfinished = file.parent / f"{file.name}.part"
    try:
        unfinished.write_bytes(content)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
