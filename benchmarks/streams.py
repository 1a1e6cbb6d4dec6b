"""The protocol of the stream benchmarks: which rows are read, which are scored, and by what loss."""

import json
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

MAX_ROWS = 20_000
# The least probability that a loss counts.
FLOOR = 1e-3


@dataclass(frozen=True)
class Stream:
    name: str
    rows: pd.DataFrame
    target: str = "y"
    task: str = "regression"
    time_column: str | None = None
    stream_column: str | None = None
    is_headline: bool = True

    @property
    def truth(self):
        """The labels. Classes are numbered as they first appear."""
        labels = self.rows[self.target]
        return labels.to_numpy(float) if self.task == "regression" else pd.factorize(labels)[0]

    def losses(self, answers):
        """For each row: the squared error of a number, or the log loss of a probability for each class."""
        if self.task == "regression":
            return (answers - self.truth) ** 2
        return -np.log(np.maximum(answers[np.arange(len(answers)), self.truth], FLOOR))

    def loss(self, answers):
        """RMSE or log loss, over all rows but the first tenth."""
        mean = float(self.losses(answers)[len(answers) // 10 :].mean())
        return mean**0.5 if self.task == "regression" else mean


def suite(folder, names=()):
    """The streams of the folder's manifest.json, each cut to its first labelled rows."""
    entries = {entry["name"]: entry for entry in json.loads((folder / "manifest.json").read_text())}
    if unknown := set(names) - set(entries):
        sys.exit(f"{folder} has no stream named {min(unknown)}")
    for name in names or entries:
        entry = entries[name]
        rows = pd.read_csv(folder / entry["file"])
        yield Stream(
            name,
            rows[rows[entry["target"]].notna()].head(MAX_ROWS).reset_index(drop=True),
            entry["target"],
            "regression" if entry["task"] == "regression" else "classification",
            entry["time_column"],
            entry["stream_column"],
            entry.get("headline", True),
        )


def add_suite_arguments(parser):
    parser.add_argument("folder", type=Path, help="holds manifest.json, peers.jsonl and the streams' files")
    parser.add_argument("--streams", nargs="+", default=[], metavar="NAME", help="only these")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], metavar="SEED")
    parser.add_argument("--effort", type=float, default=1.0)


def recorded_peers(folder):
    """A row for each stream, peer and choice of features, with its loss."""
    return pd.read_json(folder / "peers.jsonl", lines=True, precise_float=True)


def geometric_mean(values):
    return np.exp(np.log(values).mean(skipna=False))


def livegraft(*arguments):
    """Runs the command. Returns what it printed, and its CPU-seconds from start to exit."""
    began = _children_seconds()
    command = [Path(sys.executable).with_name("livegraft"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"livegraft {arguments[0]} failed: {done.stderr.strip()[-300:]}")
    return done.stdout, _children_seconds() - began


def run_command(stream, *options):
    """`livegraft backtest` on the plain columns: its answers, its summary and its CPU-seconds."""
    options += ("--target", stream.target, "--task", stream.task)
    options += ("--time", stream.time_column) if stream.time_column else ()
    options += ("--stream", stream.stream_column) if stream.stream_column else ()
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows.csv"), Path(folder, "predictions.csv")
        stream.rows.to_csv(rows, index=False)
        printed, seconds = livegraft("backtest", rows, "--predictions", out, "--json", *options)
        table = pd.read_csv(out, skip_blank_lines=False)
    if stream.task == "regression":
        return table["prediction"].to_numpy(float), json.loads(printed), seconds
    columns = [f"p:{label}" for label in stream.rows[stream.target].unique()]
    return table[columns].fillna(0).to_numpy(), json.loads(printed), seconds


def as_history(stream, **settings):
    """The batch and the settings that the command would make of it, for a backtest in this process."""
    from livegraft.intake.batch import Schema
    from livegraft.intake.convert import convert
    from livegraft.intake.files import form_of_path, read_table
    from livegraft.intake.settings import Settings

    settings = Settings(
        target=stream.target,
        task=stream.task,
        time=stream.time_column or (),
        stream=stream.stream_column,
        **settings,
    )
    table = read_table(stream.rows.to_csv(index=False).encode(), form_of_path(Path("rows.csv")))
    return convert(table, settings, Schema(), "learn"), settings


def answers_of(stream, backtest):
    """Of a backtest in this process, in the form that `Stream.loss` takes."""
    table, classes = backtest.answers.table, backtest.answers.classes
    if classes is None:
        return table[:, 0]
    places = {str(label): place for place, label in enumerate(classes)}
    return np.nan_to_num(table[:, [places[str(label)] for label in stream.rows[stream.target].unique()]])


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
