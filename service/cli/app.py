"""The table of commands, and the one place where a failure becomes a line of text."""

import sys

import typer

from service.cli import backtest, local, remote
from service.cli.terminal import note
from service.errors import Refused

app = typer.Typer(
    help="A prediction service that evolves its own recurrent network while it serves.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in local.demo, local.serve, backtest.backtest, local.sample, local.compile_:
    app.command(command.__name__.rstrip("_"), rich_help_panel="On this machine")(command)
for command in remote.COMMANDS:
    app.command(command.__name__.rstrip("_"), rich_help_panel="With a server")(command)


def run() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="livegraft", standalone_mode=False))
    except typer.TyperException as error:
        message, code = error.format_message(), error.exit_code
    except Refused as error:
        message, code = str(error), 1
    except OSError as error:
        message, code = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    note(f"error: {message}")
    sys.exit(code)
