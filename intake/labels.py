"""The target column: which task it sets, and its labels as numbers or class indices."""

import math
import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.batch import Schema
from livegraft.intake.cells import Missing, Unreadable, class_key, name_of, number_of, shown, typed
from livegraft.intake.errors import Refused
from livegraft.intake.faults import Faults
from livegraft.intake.limits import MAX_CLASSES
from livegraft.intake.numerals import NumberReader, looks_numeric
from livegraft.intake.settings import Settings
from livegraft.intake.table import Table, distinct

# So many labels of only 0 and 1 are classes. Fewer may be the quiet start of a count.
_BINARY_ROWS = 50
# Past so many classes that start like numbers, as "12 kg" does, they are numbers with something attached.
_NUMBER_LIKE_CLASSES = 20
_NUMBER_LIKE = re.compile(r"\W{0,3}\d")


def with_stated_task(settings: Settings, schema: Schema) -> Schema:
    """What the settings alone say. A default label is the first class."""
    default = settings.default_label
    task = schema.task or settings.task
    if task is None and settings.target in settings.columns:
        task = "regression" if settings.columns[settings.target] == "number" else "classification"
    if task is None and default is not None and (number_of(default) is None or _is_truth(default)):
        task = "classification"
    if task == "classification" and default is not None and not schema.classes:
        return replace(schema, task=task, classes=(default,))
    return schema if task == schema.task else replace(schema, task=task)


def default_label(settings: Settings, schema: Schema) -> float:
    if settings.default_label is None or schema.task is None:
        return math.nan
    number = 0.0 if schema.task == "classification" else number_of(settings.default_label)
    return math.nan if number is None else number


def read_labels(table: Table, settings: Settings, schema: Schema, faults: Faults) -> tuple[NDArray[np.float64], Schema]:
    reader = NumberReader(table, settings, faults)
    if schema.task is None and (task := _task_shown(table, settings.target, reader)):
        schema = with_stated_task(settings, replace(schema, task=task))
    if schema.task is None:
        return np.full(len(table), np.nan), schema
    if schema.task == "regression":
        return reader.read(settings.target), schema
    return _read_classes(table, settings, schema, reader.missing, faults)


def _is_truth(cell: Any) -> bool:
    return str(cell).strip().lower() in ("true", "false")


def _task_shown(table: Table, target: str, reader: NumberReader) -> str | None:
    unique, places = distinct(table.columns[target])
    labels = (cell for cell in unique if not reader.is_blank(cell))
    first = next(labels, None)
    if first is None:
        return None
    if _is_truth(first) or (reader.plain(target) is None and not reader.is_mostly_numbers(target)):
        return "classification"
    if any(number_of(cell) not in (0, 1) for cell in chain([first], labels)):
        return "regression"
    count = np.array([not reader.is_blank(cell) for cell in unique])[places].sum()
    if count < _BINARY_ROWS:
        raise Refused(
            f"column {shown(target)}: {count} labels of only 0 and 1 may be classes or numbers; "
            "set task to 'classification' or 'regression'"
        )
    return "classification"


def _read_classes(
    table: Table, settings: Settings, schema: Schema, missing: Missing, faults: Faults
) -> tuple[NDArray[np.float64], Schema]:
    classes = list(schema.classes)
    indices = {class_key(label): index for index, label in enumerate(classes)}

    def index_of(cell: Any) -> float:
        if missing.is_absent(name_of(cell)):
            return math.nan
        if (key := class_key(cell)) not in indices:
            if len(classes) == MAX_CLASSES:
                raise Unreadable(_one_class_too_many(cell))
            indices[key] = len(classes)
            if isinstance(cell, str):
                cell = typed(cell.strip()) if table.is_sheet else cell.strip()
            classes.append(key if type(cell) is int and abs(cell) >= 2**63 else cell)
        return indices[key]

    labels = faults.read(table, settings.target, table.columns[settings.target], index_of, math.nan)
    if len(classes) == len(schema.classes):
        return labels, schema
    unparsed = [label for label in classes if not looks_numeric(label) and _NUMBER_LIKE.match(str(label))]
    is_stated = settings.task or settings.target in settings.columns
    if not is_stated and len(unparsed) > max(_NUMBER_LIKE_CLASSES, len(classes) / 2):
        raise Refused(
            f"column {shown(settings.target)}: {shown(unparsed[0])} is not a number, and {len(unparsed) - 1} "
            "more labels are like it; write plain numbers, or set task to 'classification'"
        )
    return labels, replace(schema, classes=tuple(classes))


def _one_class_too_many(cell: Any) -> str:
    cause = "to predict a number, set task to 'regression'" if looks_numeric(cell) else "it is not a number"
    return f"{shown(cell)} would be one class more than the limit of {MAX_CLASSES}; {cause}"
