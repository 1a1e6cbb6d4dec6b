"""`livegraft backtest`: what a model would have done on a file, with no server."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from service.cli.predictions_csv import write_table
from service.cli.setting_options import checked, takes_settings
from service.cli.terminal import progress, say
from service.errors import Refused

if TYPE_CHECKING:
    from service.backtest import Backtest

# The matrices are small: more threads would spin, and cost more CPU time than they save.
_THREAD_COUNTS = "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"


@takes_settings
def backtest(
    given: dict[str, Any],
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")],
    no_evolve: Annotated[bool, typer.Option("--no-evolve", help="Keep the search off.")] = False,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Learn all of FILE, then predict this file's rows.")
    ] = None,
    horizon: Annotated[int, typer.Option(metavar="N", min=0, help="Also score forecasts up to N steps.")] = 0,
    predictions: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write a line for each predicted row.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Write a page of charts.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Predict each row of a file, then learn its label. Needs no server."""
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    _check_outputs([predictions, report], inputs=[file, test])
    settings = checked(given)

    from service.intake.batch import Schema
    from service.intake.convert import convert
    from service.intake.files import form_of_path, read_table
    from service.intake.summary import summarise

    table = read_table(file.read_bytes(), form_of_path(file))
    history = convert(table, settings, Schema(), "learn")
    inferred = summarise(table, history, settings)
    unseen = None
    if test:
        unseen = convert(read_table(test.read_bytes(), form_of_path(test)), settings, history.schema, "predict")
    if not as_json:
        for line in inferred:
            say(line)

    with progress(f"Backtesting {file.name}", len(history)) as advance:
        from service.backtest import backtest as run

        result = run(history, settings, evolve=not no_evolve, test=unseen, horizon=horizon, progress=advance)

    if predictions:
        file_order = (history if unseen is None else unseen).numbers.argsort(kind="stable")
        write_table(predictions, result.answers.table[file_order], result.answers.classes)
    if as_json:
        print(json.dumps({**result.summary, "inferred": inferred}))
    else:
        _describe(result)


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before the work, not after it."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise Refused(f"{path} would be overwritten; name another file for the output")
        if path.is_dir() or not path.parent.is_dir():
            raise Refused(f"cannot write {path}: name a file in a folder that exists")
        taken.add(path.resolve())


def _describe(result: "Backtest") -> None:
    say(str(result.summary))
