"""The commands that run a server, or prepare for one."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from livegraft.intake.errors import Refused
from livegraft.service.cli.compiling import search_compiled_aside
from livegraft.service.cli.setting_options import validated
from livegraft.service.cli.terminal import COMPILING, progress, say

Port = Annotated[int | None, typer.Option(metavar="P", help="8000 by default; 0 picks a free one.")]


def _option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def serve(
    host: Annotated[str | None, _option("ADDRESS", "127.0.0.1 by default. Others need a token.")] = None,
    port: Port = None,
    data: Annotated[Path | None, _option("DIR", "The store; ./livegraft-data by default.")] = None,
    evolvers: Annotated[
        int | None, _option("N", "Search processes; the cores less one by default. 0 turns the search off.")
    ] = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Search on this Dask cluster.")] = None,
    token: Annotated[str | None, _option("T", "Every request must carry it.")] = None,
    read_token: Annotated[str | None, _option("T", "A second token, which may only read.")] = None,
) -> None:
    """Serve models over HTTP. Each option is also a variable, such as LIVEGRAFT_PORT."""
    given = {name: value for name, value in locals().items() if value is not None}

    from livegraft.service import serve as server
    from livegraft.service.options import ServeOptions

    server.serve(validated(ServeOptions, given))


def demo(
    port: Port = None,
    seconds: Annotated[float | None, _option("S", "Stop after this long, not at Ctrl-C.")] = None,
) -> None:
    """Watch a model adapt to a simulated stream."""
    from livegraft.service.cli.demo import run_demo
    from livegraft.service.options import ServeOptions

    run_demo(validated(ServeOptions, {} if port is None else {"port": port}).port, seconds)


def sample(
    name: Annotated[Literal["sales", "load", "payments"], typer.Argument(help="Which job's files.")],
    size: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1_000_000, help="Days, meters or payments.")
    ] = None,
) -> None:
    """Write simulated files to try things on, into this folder."""
    from livegraft.service.samples import SAMPLES

    tables = SAMPLES[name](size) if size else SAMPLES[name]()
    for file in tables:
        if Path(file).exists():
            raise Refused(f"{file} exists already")
    for file, table in tables.items():
        table.write_csv(file, float_precision=2, datetime_format="%Y-%m-%d %H:%M:%S")
        say(f"{file}: {len(table):,} rows of {', '.join(table.columns)}")


def compile_() -> None:
    """Compile the kernels now, so that the first start is as quick as later ones."""
    with progress(COMPILING), search_compiled_aside():
        from livegraft.evolver import rounds
        from livegraft.learner import warmup

        warmup.compile_kernels()
        rounds.compile_kernels()
