"""Rows that a Python program holds become a table, with the meaning that they would have through the client."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from livegraft.frames import eager, is_frame, plain_columns
from livegraft.intake.errors import Refused
from livegraft.intake.files import form_of_content_type, form_of_path, read_table
from livegraft.intake.table import Table, table_of_columns, table_of_rows
from livegraft.rows import File
from livegraft.values import plain, plain_array

_TEXT, _PLAIN_TYPES = frozenset([str]), frozenset([str, int, float, bool, type(None)])


def table_of(rows: Any, names: Sequence[str] | None = None) -> Table:
    """From a data frame, one dict, any iterable of dicts, a path, a `File` or a NumPy array.

    `names` are those of an array's columns. Without them they are x0, x1 and so on, as in scikit-learn.
    """
    if isinstance(rows, str | os.PathLike):
        return read_table(Path(rows).read_bytes(), form_of_path(Path(rows)))
    if isinstance(rows, File):
        return read_table(rows.content, form_of_content_type(rows.content_type))
    if isinstance(rows, np.ndarray):
        return table_of_columns(_columns_of_array(rows, names))
    if is_frame(rows):
        return table_of_columns(plain_columns(eager(rows)))
    return table_of_rows(plain_rows(rows))


def plain_rows(rows: Any) -> list[Any]:
    """One dict or many, as they would be decoded from the client's JSON."""
    return list(map(plain_row, [rows] if isinstance(rows, Mapping) else rows))


def plain_row(row: Any) -> Any:
    """Most rows are plain already, and are not copied. Their NaN is missing, as it is in a request."""
    if type(row) is dict and _PLAIN_TYPES.issuperset(map(type, row.values())) and _TEXT.issuperset(map(type, row)):
        return row
    return {str(name): plain(value) for name, value in row.items()} if isinstance(row, Mapping) else row


def _columns_of_array(array: Any, names: Sequence[str] | None) -> dict[str, list[Any]]:
    if array.dtype.names:
        return {name: plain_array(array[name].ravel()) for name in array.dtype.names}
    if array.ndim != 2:
        raise Refused(f"expected an array of rows and columns, got one of the shape {array.shape}")
    names = [f"x{index}" for index in range(array.shape[1])] if names is None else names
    if len(set(names)) != len(names) or len(names) != array.shape[1]:
        raise Refused(f"expected a different name for each of the array's {array.shape[1]} columns")
    return {name: plain_array(column) for name, column in zip(names, np.asarray(array).T, strict=True)}
