"""Bodies that hold rows among other fields. Each is read in one call, which may happen in another process."""

from typing import Any, NamedTuple

from livegraft.intake.batch import Batch, Schema
from livegraft.intake.cells import shown
from livegraft.intake.convert import convert_columns, convert_json
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.json_rows import decode_json
from livegraft.intake.limits import MAX_COMMAND_BYTES
from livegraft.intake.settings import Settings
from livegraft.service.http import tensors
from livegraft.service.http.shapes import requests
from livegraft.service.http.validation import checked


class InferenceFields(NamedTuple):
    id: str | None
    query: requests.PredictQuery
    # The names of those that are wanted. Empty for all.
    outputs: set[str]


def read_forecast(body: bytes, settings: Settings, schema: Schema) -> tuple[requests.Forecast, Batch | None]:
    sent = decode_json(body)
    wanted = checked(requests.Forecast, {"rows": sent} if isinstance(sent, list) else sent)
    if wanted.rows is not None:
        return wanted.model_copy(update={"rows": None}), convert_json(wanted.rows, settings, schema, "forecast")
    if wanted.steps is None:
        raise Refused("a forecast needs 'steps', or 'rows' with the future inputs")
    return wanted, None


def read_inference(
    body: bytes, settings: Settings, schema: Schema, json_length: bytes | None
) -> tuple[InferenceFields, Batch]:
    end = _end_of_json(body, json_length)
    request = checked(requests.Inference, decode_json(body[:end]))
    columns, parameters = tensors.read_columns(request.inputs, memoryview(body)[end:]), request.parameters or {}
    query = checked(requests.PredictQuery, {key: parameters[key] for key in parameters.keys() & {"coverage"}})
    wanted = {output.name for output in request.outputs or ()}
    known = [output["name"] for output in tensors.outputs_of_model(settings, schema)]
    if unknown := wanted.difference(known):
        raise Refused(f"there is no output {shown(min(unknown))}; this model gives {', '.join(known)}")
    columns |= _stream_column(parameters.get("sequence_id"), columns, settings)
    return InferenceFields(request.id, query, wanted), convert_columns(columns, settings, schema, "predict")


def _end_of_json(body: bytes, json_length: bytes | None) -> int:
    end = len(body)
    if json_length is not None:
        if not (json_length.isdigit() and len(json_length) < 16 and int(json_length) <= end):
            raise Refused("Inference-Header-Content-Length does not fit the body")
        end = int(json_length)
    if end > MAX_COMMAND_BYTES:
        raise TooLarge(f"the JSON may take {MAX_COMMAND_BYTES >> 20} MiB; send the tensors in binary")
    return end


def _stream_column(
    sequence_id: Any, columns: dict[str, tensors.Column], settings: Settings
) -> dict[str, tensors.Column]:
    # To the protocol's clients, 0 and "" say that there is none.
    if not sequence_id:
        return {}
    if settings.stream is None:
        raise Refused("sequence_id names a stream, and this model has no 'stream' setting")
    if settings.stream in columns:
        raise Refused(f"the stream is named twice, by sequence_id and by the input {shown(settings.stream)}")
    return {settings.stream: [sequence_id] * max(map(len, columns.values()))}
