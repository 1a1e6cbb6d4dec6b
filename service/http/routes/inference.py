"""The Open Inference Protocol over REST: another spelling of predict."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request

from livegraft.intake.batch import Batch, Schema
from livegraft.intake.cells import shown
from livegraft.intake.convert import convert_columns
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.json_rows import decode_json
from livegraft.intake.limits import MAX_COMMAND_BYTES
from livegraft.intake.settings import Settings
from livegraft.service.host.incoming import INLINE_BYTES
from livegraft.service.http import tensors
from livegraft.service.http.call import Called, Hosted
from livegraft.service.http.openapi import takes
from livegraft.service.http.replies import JsonReply
from livegraft.service.http.routes.operations import health, readiness
from livegraft.service.http.shapes import replies, requests
from livegraft.service.http.validation import checked

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
router.get("/health/live", name="server_live", response_model=replies.Live)(health)
router.get("/health/ready", name="server_ready", response_model=replies.Ready)(readiness)

_JSON_LENGTH = b"inference-header-content-length"
_ANY_ROWS = -1


@router.get("", response_model=replies.ServerMetadata)
async def server_metadata(request: Request) -> JsonReply:
    """The server's name and version."""
    return JsonReply({"name": "livegraft", "version": request.app.version, "extensions": ["sequence"]})


@router.get("/models/{name}", response_model=replies.ModelMetadata)
async def model_metadata(hosted: Hosted) -> JsonReply:
    """The columns that the model knows so far, and its outputs. Any input may be left out."""
    settings, schema = hosted.settings, hosted.schema
    datatypes = dict.fromkeys(settings.time, "BYTES" if schema.has_calendar else "FP64")
    datatypes |= {settings.stream: "BYTES"} if settings.stream else {}
    datatypes |= {column.name: "BYTES" if column.is_category else "FP64" for column in schema.columns}
    inputs = [{"name": name, "datatype": each, "shape": [_ANY_ROWS]} for name, each in datatypes.items()]
    outputs = _outputs(settings, schema)
    return JsonReply({"name": hosted.name, "platform": "livegraft", "inputs": inputs, "outputs": outputs})


@router.get("/models/{name}/ready", response_model=replies.ModelReady)
async def model_ready(hosted: Hosted) -> JsonReply:
    """A model that exists is ready."""
    return JsonReply({"name": hosted.name, "ready": True})


@router.post("/models/{name}/infer", response_model=replies.Inferred, openapi_extra=takes(requests.Inference))
async def infer(call: Called, hosted: Hosted) -> JsonReply:
    """One input tensor a column, in JSON or binary, with one element a row. Outputs are in JSON."""
    request, columns = await call.read(lambda body: _read(body, call.headers.get(_JSON_LENGTH)))
    parameters = request.parameters or {}
    query = checked(requests.PredictQuery, {key: parameters[key] for key in parameters.keys() & {"coverage"}})
    wanted = {output.name for output in request.outputs or ()}

    def convert(settings: Settings, schema: Schema) -> Batch:
        known = [output["name"] for output in _outputs(settings, schema)]
        if unknown := wanted.difference(known):
            raise Refused(f"there is no output {shown(min(unknown))}; this model gives {', '.join(known)}")
        stream = _stream_column(parameters.get("sequence_id"), columns, settings)
        return convert_columns(columns | stream, settings, schema, "predict")

    version, answers = await hosted.predict(convert, len(call.body), query.asked, may_write=call.may_write)
    reply: dict[str, Any] = {"model_name": hosted.name, "model_version": str(version)}
    if request.id is not None:
        reply["id"] = request.id

    def finish() -> JsonReply:
        outputs = [each for each in tensors.outputs(answers) if each["name"] in wanted or not wanted]
        return JsonReply(reply | {"outputs": outputs})

    return finish() if len(call.body) <= INLINE_BYTES else await asyncio.to_thread(finish)


def _outputs(settings: Settings, schema: Schema) -> list[dict[str, Any]]:
    has_classes = (schema.task or settings.task) == "classification"
    return tensors.describe_outputs(schema.classes if has_classes else None, _ANY_ROWS)


def _read(body: bytes, json_length: bytes | None) -> tuple[requests.Inference, dict[str, tensors.Column]]:
    end = len(body)
    if json_length is not None:
        if not (json_length.isdigit() and len(json_length) < 16 and int(json_length) <= end):
            raise Refused("Inference-Header-Content-Length does not fit the body")
        end = int(json_length)
    if end > MAX_COMMAND_BYTES:
        raise TooLarge(f"the JSON may take {MAX_COMMAND_BYTES >> 20} MiB; send the tensors in binary")
    request = checked(requests.Inference, decode_json(body[:end]))
    return request, tensors.read_columns(request.inputs, memoryview(body)[end:])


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
