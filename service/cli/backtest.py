"""`livegraft backtest`: what a model would have done on a file, with no server."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from livegraft.intake.errors import Refused
from livegraft.service import plain_words
from livegraft.service.cli.compiling import search_compiled_aside
from livegraft.service.cli.connection import write_whole
from livegraft.service.cli.setting_options import takes_settings, validated
from livegraft.service.cli.terminal import COMPILING, progress, say_all
from livegraft.service.predictions_csv import write_predictions

if TYPE_CHECKING:
    from livegraft.intake.batch import Batch
    from livegraft.intake.settings import Settings
    from livegraft.learner.backtest import Backtest

# The matrices are small: more threads would spin, and cost more CPU time than they save.
_THREAD_COUNTS = "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"


@takes_settings
def backtest(
    given: dict[str, Any],
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")],
    no_evolve: Annotated[bool, typer.Option("--no-evolve", help="Keep the search off.")] = False,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Learn the whole first file, then predict this one.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write a line for each predicted row.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Write a page of charts.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="OUT.model", help="Write the model, as `export` does.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Predict each row of a file, then learn its label. Needs no server."""
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    _check_outputs([predictions, report, save], inputs=[file, test])
    if "target" not in given:
        raise Refused("say which column to predict with --target")

    from livegraft.intake.settings import Settings

    settings = validated(Settings, given)
    history, unseen, inferred = _read(file, test, settings)
    if not as_json:
        say_all([*inferred, ""])
    with progress(f"Backtesting {file.name}", len(history), at_first=COMPILING) as advance, search_compiled_aside():
        from livegraft.learner.backtest import backtest as run

        horizon = settings.horizon or 0
        result = run(history, settings, evolve=not no_evolve, test=unseen, horizon=horizon, progress=advance)

    if predictions:
        _write_predictions(predictions, result, history if unseen is None else unseen)
    if save:
        from livegraft.learner.export import write_export

        write_whole(save, b"".join(write_export(result.model.exported())))
    if report:
        from livegraft.service.dashboard.report import render

        report.write_text(render(file.name, result, inferred), encoding="utf-8")
    if as_json:
        import msgspec

        print(msgspec.json.encode({**result.summary, "inferred": inferred}).decode())
    else:
        say_all(plain_words.backtest(result.summary, is_test=test is not None))


def _read(file: Path, test: Path | None, settings: "Settings") -> tuple["Batch", "Batch | None", list[str]]:
    """The rows to learn, the rows to test on, and what was inferred."""
    from livegraft.intake.batch import Schema
    from livegraft.intake.convert import convert
    from livegraft.intake.files import form_of_path, read_table
    from livegraft.intake.summary import summarise

    table = read_table(file.read_bytes(), form_of_path(file))
    history = convert(table, settings, Schema(), "learn")
    unseen = None
    if test:
        rows = read_table(test.read_bytes(), form_of_path(test))
        try:
            unseen = convert(rows, settings, history.schema, "test")
        except Refused:  # Its target may hold placeholders. Any other fault is refused again.
            unseen = convert(rows, settings, history.schema, "predict")
    return history, unseen, summarise(table, history, settings)


def _write_predictions(path: Path, result: "Backtest", predicted: "Batch") -> None:
    from livegraft.learner.answering.answers import as_json

    oldest_first = as_json(result.answers)
    with path.open("w", encoding="utf-8", newline="") as out:
        write_predictions(out, [oldest_first[row] for row in predicted.numbers.argsort(kind="stable")])


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before the work, not after it."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise Refused(f"{path} would be overwritten; name another file for the output")
        if path.is_dir() or not path.parent.is_dir():
            raise Refused(f"cannot write {path}: name a file in a folder that exists")
        taken.add(path.resolve())
