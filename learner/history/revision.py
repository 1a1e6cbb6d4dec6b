"""What a relearning is to change, and which of a network's subnets can outlast that."""

import math
from dataclasses import dataclass, replace
from typing import Any

from livegraft.builder.subnet import Subnet
from livegraft.intake.batch import Schema
from livegraft.intake.cells import shown
from livegraft.intake.errors import Conflict
from livegraft.intake.labels import default_label
from livegraft.intake.names import check_stated_columns, known_names
from livegraft.intake.settings import Settings
from livegraft.intake.table import Table, counted
from livegraft.learner.history.forgetting import Selection

# These say nothing of rows that have been learned, so they can change without a relearning.
QUICK_SETTINGS = frozenset({"effort", "seed", "grid", "keep_rows", "decimal"})
# The history keeps the times that these gave, and not the text that they were read from.
_TIME_SETTINGS = "time", "timezone", "day_first"


@dataclass(frozen=True)
class Revision:
    """Pending corrections are part of every revision."""

    settings: Settings
    forget: Selection | None = None


def differences(old: Settings, new: Settings) -> dict[str, Any]:
    before = old.model_dump(mode="json")
    return {key: value for key, value in new.model_dump(mode="json").items() if value != before[key]}


def merged(settings: Settings, changes: dict[str, Any]) -> dict[str, Any]:
    """The keywords of the changed settings. `columns` merges, and null takes a column's entry out."""
    keywords = settings.model_dump(mode="json") | changes
    if isinstance(columns := changes.get("columns"), dict):
        keywords["columns"] = {name: kind for name, kind in (settings.columns | columns).items() if kind is not None}
    return keywords


def check_allowed(old: Settings, new: Settings, schema: Schema) -> None:
    """For a model that has rows: raises Refused unless the history holds what the new settings need."""
    changed = differences(old, new)
    for key in _TIME_SETTINGS if old.time else ():
        if key in changed:
            raise Conflict(f"{key} cannot change, as the rows' times have been read; forget the rows first")
    kept = {*old.reserved, *(column.name for column in schema.columns)}
    jobs = ("target", new.target), ("stream", new.stream), ("weight", new.weight)
    for job, name in (*jobs, *(("time", name) for name in new.time)):
        if name and name not in kept:
            raise Conflict(f"the history has no column {shown(name)} to be the {job}")
    # A misspelt column would seem to be ignored, while its values stay.
    check_stated_columns(Table({name: [] for name in known_names(old, schema)}, counted(0)), new)
    task = schema.task if is_same_label(old, new, schema) else None
    if task == "classification" and changed.get("bounds"):
        raise Conflict("bounds are for numbers, and this model predicts classes")
    if task == "regression" and changed.get("default_label") and math.isnan(default_label(new, schema)):
        raise Conflict("default_label must be a number, as this model predicts numbers")


def is_same_label(old: Settings, new: Settings, schema: Schema) -> bool:
    is_same_column = old.target == new.target and old.columns.get(old.target) == new.columns.get(new.target)
    return is_same_column and new.task in (None, schema.task)


def first_schema(old: Settings, new: Settings, schema: Schema) -> Schema:
    """Columns, categories and classes must show themselves again: some may have come only with a mistake."""
    return replace(schema, columns=(), classes=(), task=schema.task if is_same_label(old, new, schema) else None)


def changed_columns(old: Settings, new: Settings) -> set[str]:
    return {name for name in old.columns | new.columns if old.columns.get(name) != new.columns.get(name)}


def is_fit(subnet: Subnet) -> bool:
    """Whether the search fitted some of it to rows, of which it then holds a trace."""
    return subnet.origin == "evolved" and any(token.kind and token.kind.is_fitted for token in subnet.tokens)
