"""The table of commands, and the one place where a failure becomes a line of text."""

import sys
from collections.abc import Callable, Sequence

import typer

from livegraft.intake.errors import Refused
from livegraft.service.cli import backtest, history, local, remote, report
from livegraft.service.cli.terminal import note

app = typer.Typer(
    help="A prediction service that evolves its own recurrent network while it serves.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
_NOT_ON_WINDOWS = "fcntl", "resource", "uvloop"
_PANELS: dict[str, Sequence[Callable[..., None]]] = {
    "On this machine": (local.demo, local.serve, backtest.backtest, local.sample, local.compile_),
    "With a server": (*remote.COMMANDS, report.report),
    "With a model's history": history.COMMANDS,
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


def run() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="livegraft", standalone_mode=False))
    except typer.TyperException as error:
        message, code = error.format_message(), error.exit_code
    except Refused as error:
        message, code = str(error), 1
    except ModuleNotFoundError as error:
        if error.name not in _NOT_ON_WINDOWS:
            raise
        message, code = "this command needs Linux or macOS: on Windows, run it in WSL or Docker", 1
    except OSError as error:
        message, code = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    note(f"error: {message}")
    sys.exit(code)
