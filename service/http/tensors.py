"""The tensors of the Open Inference Protocol: inputs as columns, and answers as outputs."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from livegraft.intake.batch import Label, Schema
from livegraft.intake.cells import shown, text_of
from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings
from livegraft.intake.table import check_names, check_size
from livegraft.learner.answering.answers import Answers
from livegraft.service.http.replies import encode
from livegraft.service.http.shapes.requests import InputTensor

Column = NDArray[Any] | list[Any]

ANY_ROWS = -1
_LENGTH_BYTES = 4
# Encoding holds the interpreter, so a long tensor is encoded this many values at a time.
_ENCODED_AT_ONCE = 8192
_DTYPES = {
    "BOOL": "?",
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}


def read_columns(tensors: list[InputTensor], binary: memoryview) -> dict[str, Column]:
    """`binary` is what follows the JSON: the data of the tensors that have no `data`, in their order."""
    check_names(tensor.name for tensor in tensors)
    check_size(max(math.prod(tensor.shape) for tensor in tensors), len(tensors))
    columns = {}
    for tensor in tensors:
        try:
            columns[tensor.name], binary = _column(tensor, binary)
        except ValueError as error:
            raise Refused(f"input {shown(tensor.name)}: {error}") from None
    if binary:
        raise Refused(f"{len(binary):,} bytes of the body belong to no input")
    return columns


def _column(tensor: InputTensor, binary: memoryview) -> tuple[Column, memoryview]:
    rows = math.prod(tensor.shape)
    if any(size != 1 for size in tensor.shape[1:]):
        raise ValueError(f"the shape must be [rows] or [rows, 1], not {tensor.shape}; send an input a column")
    dtype = _DTYPES.get(tensor.datatype)
    if dtype is None and tensor.datatype != "BYTES":
        raise ValueError(f"the datatype must be one of BYTES, {', '.join(_DTYPES)}")
    size = (tensor.parameters or {}).get("binary_data_size")
    column: Column
    if size is None:
        column = [cell[0] if type(cell) is list and len(cell) == 1 else cell for cell in tensor.data or ()]
    elif type(size) is not int or not 0 <= size <= len(binary):
        raise ValueError("binary_data_size does not fit the body")
    else:
        data, binary = binary[:size], binary[size:]
        column = _texts(data, rows) if dtype is None else np.frombuffer(data, dtype)
    if len(column) != rows:
        raise ValueError(f"its data do not fit its shape {tensor.shape}")
    return column, binary


def _texts(data: memoryview, rows: int) -> list[str]:
    """Each is a length, then UTF-8. One too many is enough to show that the shape is wrong."""
    texts: list[str] = []
    end = 0
    while end < len(data) and len(texts) <= rows:
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            raise ValueError("a text runs past the end of its data")
        texts.append(str(data[start:end], "utf-8"))
    return texts


def outputs_of_model(settings: Settings, schema: Schema) -> list[dict[str, Any]]:
    has_classes = (schema.task or settings.task) == "classification"
    return _describe_outputs(schema.classes if has_classes else None, ANY_ROWS)


def _describe_outputs(classes: tuple[Label, ...] | None, rows: int) -> list[dict[str, Any]]:
    if classes is None:
        return [{"name": name, "datatype": "FP64", "shape": [rows]} for name in ("value", "lower", "upper")]
    # A parameter must be a single value.
    named = {"classes": encode(classes).decode()}
    return [
        {"name": "value", "datatype": _datatype(classes), "shape": [rows]},
        {"name": "probabilities", "datatype": "FP64", "shape": [rows, len(classes)], "parameters": named},
    ]


def outputs(answers: Answers) -> list[dict[str, Any]]:
    table, classes = answers.table, answers.classes
    data: list[Column] = [*table.T] if classes is None else [_likeliest(table, classes), table.ravel()]
    described = _describe_outputs(classes, len(table))
    return [tensor | {"data": _encoded(values)} for tensor, values in zip(described, data, strict=True)]


def _encoded(values: Column) -> msgspec.Raw:
    starts = range(0, len(values), _ENCODED_AT_ONCE)
    listed = b",".join(encode(values[start : start + _ENCODED_AT_ONCE])[1:-1] for start in starts)
    return msgspec.Raw(b"".join((b"[", listed, b"]")))


def _likeliest(table: NDArray[np.float64], classes: tuple[Label, ...]) -> list[Any]:
    if not classes:
        return [""] * len(table)
    labels = [text_of(label) for label in classes] if _datatype(classes) == "BYTES" else classes
    return [labels[index] for index in table.argmax(axis=1).tolist()]


def _datatype(classes: tuple[Label, ...]) -> str:
    types = {type(label) for label in classes}
    if types == {bool}:
        return "BOOL"
    if types == {int}:
        return "INT64"
    return "FP64" if types in ({float}, {int, float}) else "BYTES"
