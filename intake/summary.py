"""What was inferred about a file, in a few lines for the person who gave it."""

from collections.abc import Sequence

import numpy as np

from livegraft.intake.batch import Batch
from livegraft.intake.cells import shown
from livegraft.intake.dates import is_date
from livegraft.intake.inputs import input_names
from livegraft.intake.names import with_known_names
from livegraft.intake.order import steps_in_time
from livegraft.intake.settings import Settings
from livegraft.intake.table import Table
from livegraft.intake.times import format_times

_LISTED = 8
_UNITS = ("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1)


def summarise(table: Table, batch: Batch, settings: Settings) -> list[str]:
    table = with_known_names(table, settings, batch.schema)
    notes = [*table.notes, *["decimal commas"] * ((settings.decimal or table.decimal) == ",")]
    if len(batch) and batch.numbers[0] > batch.numbers[-1]:
        notes.append("newest first, so read from the end")
    lines = ["; ".join([_count(len(batch), "row"), *notes]), _target(batch, settings)]
    if not np.isnan(batch.times).all():
        lines.append(_time(batch, settings))
    if batch.streams is not None and settings.stream in table.columns:
        lines.append(f"Stream {shown(settings.stream)}: {_count(len(set(batch.streams)), 'stream')}")
    return lines + _inputs(table, batch, settings)


def _target(batch: Batch, settings: Settings) -> str:
    labels, classes = batch.labels[~np.isnan(batch.labels)], batch.schema.classes
    if classes:
        about = f"classification of {_listed(classes)}"
    else:
        about = f"regression, from {labels.min():g} to {labels.max():g}" if len(labels) else "no labels"
    unlabelled = len(batch) - len(labels)
    return f"Target {shown(settings.target)}: {about}" + f"; {_count(unlabelled, 'row')} without a label" * (
        unlabelled > 0
    )


def _time(batch: Batch, settings: Settings) -> str:
    schema = batch.schema
    first, last = format_times([np.nanmin(batch.times), np.nanmax(batch.times)], settings, schema)
    facts = [f"{first} to {last}"]
    steps = steps_in_time(batch.times, batch.streams)
    if schema.period:
        facts.append(schema.period.unit.replace("us_week", "Sunday-first week") + "s")
    elif (steps > 0).any():
        step = float(np.quantile(steps[steps > 0], 0.5, method="lower"))
        unit, size = next((each for each in _UNITS if step % each[1] == 0), _UNITS[-1])
        facts.append(f"usually {_count(step / size, unit) if schema.has_calendar else f'{step:g}'} apart")
    for count, what in (((steps == 0).sum(), "repeat"), ((steps < 0).sum(), "backward step")):
        facts += [_count(count, what)] * bool(count)
    if schema.day_first is not None:
        facts.append("day first" if schema.day_first else "month first")
    if schema.time_form != "date":
        forms = {"number": "plain numbers, with no hour or weekday", "serial": "spreadsheet day numbers"}
        facts.append(forms.get(schema.time_form or "", "Unix time"))
    return f"Time {' + '.join(map(shown, settings.time))}: {'; '.join(facts)}"


def _inputs(table: Table, batch: Batch, settings: Settings) -> list[str]:
    places = [place for place, column in enumerate(batch.schema.columns) if column.name in table.columns]
    columns = [batch.schema.columns[place] for place in places]
    names, other_times = {column.name for column in columns}, batch.schema.other_times
    has_gaps = np.isnan(batch.values).sum(axis=0)[places]
    groups = {
        "Numbers": [column.name for column in columns if not column.is_category],
        "Categories": [column.name for column in columns if column.is_category],
        "Known only afterwards": [column.name for column in columns if column.is_past],
        "With missing values": [column.name for column, gaps in zip(columns, has_gaps, strict=True) if gaps],
        "Empty": [name for name in input_names(table, settings) if name not in (*names, *other_times)],
        "Left out as a second timestamp": [name for name in other_times if name in table.columns],
        "Ignored": [name for name in table.columns if settings.columns.get(name) == "ignore"],
        "Named in the settings but not in the file": [name for name in settings.columns if name not in table.columns],
        "Dates read as categories (set time to use them)": [
            column.name for column in columns if column.values and not settings.time and is_date(column.values[0])
        ],
    }
    return [f"{title}: {_listed(group)}" for title, group in groups.items() if group]


def _listed(values: Sequence[object]) -> str:
    more = f" and {len(values) - _LISTED} more" if len(values) > _LISTED else ""
    return ", ".join(map(shown, values[:_LISTED])) + more


def _count(amount: float, noun: str) -> str:
    return f"{amount:,.10g} {noun}{'' if amount == 1 else 's'}"
