"""Predictions as CSV."""

from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from livegraft.service.csv_text import csv_line


def write_predictions(out: TextIO, predictions: Sequence[Mapping[str, Any]]) -> None:
    """A line for each, in order. One made before any label has empty cells."""
    last = predictions[-1] if predictions else {}
    place = [key for key in ("stream", "time", "horizon") if last.get(key) not in (None, "")]
    classes = list(last.get("probabilities") or ())
    keys = [*place, "value"] if classes else [*place, "value", "lower", "upper"]
    part, prefix = ("probabilities", "p") if classes else ("quantiles", "q")
    names = list(last.get(part) or ())
    header = [*place, "prediction", *keys[len(place) + 1 :], *(f"{prefix}:{name}" for name in names)]
    reasons = sorted(reason["column"] for reason in last.get("reasons", ()))
    base = ["base"] if reasons else []
    out.write(csv_line([*header, *base, *(f"why:{column}" for column in reasons)]))
    for each in predictions:
        effects = {reason["column"]: reason["effect"] for reason in each.get("reasons", ())}
        cells = *map(each.get, keys), *map((each.get(part) or {}).get, names)
        out.write(csv_line([*cells, *map(each.get, base), *map(effects.get, reasons)]))
