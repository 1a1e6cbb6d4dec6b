"""Predictions as CSV that is safe to open in a spreadsheet."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np
    from numpy.typing import NDArray

    from service.intake.batch import Label

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def label_text(label: "Label") -> str:
    return label if isinstance(label, str) else json.dumps(label)


def cell(label: "Label") -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    text = label_text(label)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def write_table(path: "Path", table: "NDArray[np.float64]", classes: "Sequence[Label] | None") -> None:
    """A line for each row of a model's answers; a row made before any label is empty."""
    import polars as pl

    if classes is None:
        frame = pl.DataFrame(table, schema=["prediction", "lower", "upper"], orient="row")
    else:
        frame = pl.DataFrame(table, schema=[f"p:{label_text(label)}" for label in classes], orient="row")
        likeliest = pl.Series([cell(label) for label in classes]).gather(table.argmax(axis=1))
        frame = frame.select(pl.when(pl.first().is_not_nan()).then(likeliest).alias("prediction"), pl.all())
    with path.open("wb") as out:
        frame.fill_nan(None).write_csv(out)
