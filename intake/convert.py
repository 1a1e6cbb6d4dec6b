"""A table becomes a batch. Pure: what the rows add to the schema comes back in the batch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.batch import Batch, Rejected, Schema
from livegraft.intake.cells import ID, name_of
from livegraft.intake.errors import Refused
from livegraft.intake.familiar import Familiar
from livegraft.intake.faults import Faults
from livegraft.intake.inputs import input_names, read_inputs, read_weights
from livegraft.intake.json_rows import PIECE_BYTES, pieces_of_json, rows_of_json
from livegraft.intake.labels import default_label, read_labels, with_stated_task
from livegraft.intake.limits import MAX_MODELS
from livegraft.intake.names import check_not_misspelt, check_stated_columns, no_such_column, with_known_names
from livegraft.intake.order import check_order, is_newest_first, is_sorted_by_stream, needs_order_check
from livegraft.intake.settings import Settings
from livegraft.intake.table import Table, table_of_columns, table_of_pieces, table_of_rows
from livegraft.intake.times import read_times
from livegraft.values import plain_array

# A test is rows to predict, with labels to score the predictions by.
Purpose = Literal["learn", "predict", "forecast", "test"]

# For fewer bytes than this, setting up the columns takes longer than the dicts would.
_SCANNED_BYTES = 4096
# So much is scanned in about a millisecond. A category's values can each cost as much as the rest of their row.
_MOMENT_BYTES = 384 << 10
# Fewer rows of JSON may just have left a column out.
_ROWS_THAT_SHOW_COLUMNS = 30


def convert(table: Table, settings: Settings, schema: Schema, purpose: Purpose, *, skip: bool = False) -> Batch:
    """With `skip`, bad rows are listed in the batch and leave no other trace. Without, they are refused."""
    table = with_known_names(table, settings, schema)
    if purpose == "learn" and len(table) > len(table.broken):
        _check_columns(table, settings)
        if schema.is_new and (table.is_sheet or len(table) >= _ROWS_THAT_SHOW_COLUMNS):
            check_stated_columns(table, settings)
            if settings.weight and settings.weight not in table.columns:
                raise no_such_column("weight", settings.weight, table)
    elif purpose != "learn":
        check_not_misspelt(table, settings, schema)
    rejected: list[Rejected] = []
    while True:
        faults = Faults(table, skip=skip)
        batch = _read(table, settings, with_stated_task(settings, schema), purpose, faults)
        if not faults.found:
            break
        if not skip:
            raise Refused(faults.found[min(faults.found)])
        rejected += (Rejected(number, error) for number, error in faults.found.items())
        table = table.take(np.flatnonzero(~np.isin(table.numbers, list(faults.found))))
    if purpose == "learn" and needs_order_check(settings, schema, len(batch)):
        check_order(batch, settings)
    return replace(batch, rejected=tuple(sorted(rejected, key=lambda each: each.row)))


def convert_json(rows: list[Any], settings: Settings, schema: Schema, purpose: Purpose, *, skip: bool = False) -> Batch:
    batch = _familiar(settings, schema).convert(rows, purpose)
    return convert(table_of_rows(rows), settings, schema, purpose, skip=skip) if batch is None else batch


def convert_body(data: bytes, settings: Settings, schema: Schema, purpose: Purpose, *, skip: bool = False) -> Batch:
    """From the JSON of a request: `{"rows": [...]}` or a bare array."""
    if len(data) > PIECE_BYTES:
        return convert(table_of_pieces(pieces_of_json(data)), settings, schema, purpose, skip=skip)
    if len(data) > _SCANNED_BYTES and (batch := _familiar(settings, schema).scan(data, purpose)) is not None:
        return batch
    return convert_json(rows_of_json(data), settings, schema, purpose, skip=skip)


def convert_at_once(data: bytes, settings: Settings, schema: Schema, purpose: Purpose) -> Batch | None:
    """As `convert_body`, but None unless that is sure to take only a moment."""
    categories = sum(column.is_category for column in schema.columns)
    return _familiar(settings, schema).scan(data, purpose) if len(data) * (1 + categories) <= _MOMENT_BYTES else None


def convert_columns(
    columns: Mapping[str, NDArray[Any] | list[Any]], settings: Settings, schema: Schema, purpose: Purpose
) -> Batch:
    """From the tensors of the Open Inference Protocol."""
    # Finding the decimal that a Float32 stands for takes a microsecond, and matters only to match a missing value.
    lists = {
        name: cells if isinstance(cells, list) else plain_array(cells) if settings.missing else cells.tolist()
        for name, cells in columns.items()
    }
    return convert(table_of_columns(lists), settings, schema, purpose)


# One a model, by the identity of its settings: to hash them would take longer than to convert a row.
_by_model: dict[int, Familiar] = {}


def _familiar(settings: Settings, schema: Schema) -> Familiar:
    familiar = _by_model.get(id(settings))
    if familiar is None or familiar.given_schema is not schema:
        if len(_by_model) > 2 * MAX_MODELS:
            _by_model.clear()
        familiar = _by_model[id(settings)] = Familiar(settings, schema)
    return familiar


def _check_columns(table: Table, settings: Settings) -> None:
    if settings.target not in table.columns:
        raise no_such_column("target", settings.target, table)
    if ID in table.columns and not _has_inputs(table, settings).any():
        return  # Late labels need only their ids.
    for job, name in (*(("time", name) for name in settings.time), ("stream", settings.stream)):
        if name and name not in table.columns:
            raise no_such_column(job, name, table)


def _read(table: Table, settings: Settings, schema: Schema, purpose: Purpose, faults: Faults) -> Batch:
    times, schema = read_times(table, settings, schema, faults)
    streams = _names(table, settings.stream, faults) if settings.stream else None
    has_ids = ID in table.columns and purpose in ("learn", "predict")
    ids = [name or None for name in _names(table, ID, faults)] if has_ids else []
    label_only = None
    if any(ids):
        label_only = np.array([name is not None for name in ids]) & ~_has_inputs(table, settings)
        label_only &= purpose == "learn"
    labels = np.full(len(table), np.nan)
    is_write, has_labels = (
        purpose == "learn" or any(ids),
        purpose in ("learn", "test") and settings.target in table.columns,
    )
    if has_labels:
        for row in np.flatnonzero(~table.rows_with(settings.target))[: None if faults.skip else 1]:
            faults.add(table.numbers[row], settings.target, "the target is left out; send null for no label")
    if is_write and settings.is_ordered and is_newest_first(times, streams, label_only):
        table = table.take(np.arange(len(table))[::-1])
        times, streams, ids = times[::-1].copy(), streams and streams[::-1], ids[::-1]
        label_only = None if label_only is None else label_only[::-1].copy()
    if purpose == "learn" and settings.is_ordered and streams and is_sorted_by_stream(times, streams, label_only):
        order = times.argsort(kind="stable")
        table, times, streams = table.take(order), times[order], [streams[row] for row in order.tolist()]
        ids = ids and [ids[row] for row in order.tolist()]
        label_only = None if label_only is None else label_only[order]
    if has_labels:
        labels, schema = read_labels(table, settings, schema, faults)
    values, texts, schema = read_inputs(table, settings, schema, faults, grow=is_write)
    weights, default = read_weights(table, settings, faults), default_label(settings, schema)
    named = ids if any(ids) else None
    return Batch(schema, values, labels, times, table.numbers, streams, named, label_only, default, (), weights, texts)


def _names(table: Table, column: str, faults: Faults) -> list[str]:
    if column not in table.columns:
        return [""] * len(table)
    names: list[str] = faults.read(table, column, table.columns[column], name_of, "").tolist()
    return names


def _has_inputs(table: Table, settings: Settings) -> NDArray[np.bool_]:
    has_inputs = np.zeros(len(table), np.bool_)
    for name in input_names(table, settings):
        if settings.columns.get(name) != "past":
            has_inputs |= table.rows_with(name)
    return has_inputs
