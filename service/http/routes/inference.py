"""The Open Inference Protocol over REST: another spelling of predict."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request

from livegraft.service.host.incoming import INLINE_BYTES
from livegraft.service.http import tensors
from livegraft.service.http.call import Called, Hosted
from livegraft.service.http.envelopes import read_inference
from livegraft.service.http.openapi import takes
from livegraft.service.http.replies import JsonReply
from livegraft.service.http.routes.operations import health, readiness
from livegraft.service.http.shapes import replies, requests
from livegraft.service.http.uploads import read_envelope

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
router.get("/health/live", name="server_live", response_model=replies.Live)(health)
router.get("/health/ready", name="server_ready", response_model=replies.Ready)(readiness)

_JSON_LENGTH = b"inference-header-content-length"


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
    inputs = [{"name": name, "datatype": each, "shape": [tensors.ANY_ROWS]} for name, each in datatypes.items()]
    outputs = tensors.outputs_of_model(settings, schema)
    return JsonReply({"name": hosted.name, "platform": "livegraft", "inputs": inputs, "outputs": outputs})


@router.get("/models/{name}/ready", response_model=replies.ModelReady)
async def model_ready(hosted: Hosted) -> JsonReply:
    """A model that exists is ready."""
    return JsonReply({"name": hosted.name, "ready": True})


@router.post("/models/{name}/infer", response_model=replies.Inferred, openapi_extra=takes(requests.Inference))
async def infer(call: Called, hosted: Hosted) -> JsonReply:
    """One input tensor a column, in JSON or binary, with one element a row. Outputs are in JSON."""
    request, rows = await read_envelope(call, hosted, read_inference, call.headers.get(_JSON_LENGTH))
    assert rows is not None
    version, answers = await hosted.predict(rows, len(call.body), request.query.asked, may_write=call.may_write)
    wanted = request.outputs
    reply: dict[str, Any] = {"model_name": hosted.name, "model_version": str(version)}
    if request.id is not None:
        reply["id"] = request.id

    def finish() -> JsonReply:
        outputs = [each for each in tensors.outputs(answers) if each["name"] in wanted or not wanted]
        return JsonReply(reply | {"outputs": outputs})

    return finish() if len(call.body) <= INLINE_BYTES else await asyncio.to_thread(finish)
