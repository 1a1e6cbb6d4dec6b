"""Predictions as CSV that is safe to open in a spreadsheet."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def write_predictions(out: TextIO, predictions: Sequence[Mapping[str, Any]]) -> None:
    """A line for each, in order. One made before any label has empty cells."""
    last = predictions[-1] if predictions else {}
    place = [key for key in ("stream", "time", "horizon") if last.get(key) not in (None, "")]
    classes = list(last.get("probabilities") or ())
    keys = [*place, "value"] if classes else [*place, "value", "lower", "upper"]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*place, "prediction", *keys[len(place) + 1 :], *(f"p:{label}" for label in classes)])
    for each in predictions:
        chances = map((each.get("probabilities") or {}).get, classes)
        writer.writerow([*(_cell(each.get(key)) for key in keys), *chances])


def _cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return json.dumps(value) if isinstance(value, bool) else value
