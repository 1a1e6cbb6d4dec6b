"""Creating, listing, changing, moving and deleting models."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from livegraft.intake.settings import Settings
from livegraft.learner.history.revision import merged
from livegraft.service.http.call import Called, Hosted, Name
from livegraft.service.http.openapi import FILE, takes, takes_content
from livegraft.service.http.replies import JsonReply
from livegraft.service.http.shapes import replies, requests
from livegraft.service.http.validation import checked

router = APIRouter(prefix="/v1/models", tags=["Models"])

_EXPORT_TYPE = "application/octet-stream"


@router.get("", response_model=replies.Models)
async def list_models(call: Called) -> JsonReply:
    """Every model, by name."""
    damaged = [{"name": name, "error": error} for name, error in call.host.damaged().items()]
    return JsonReply({"models": await call.statuses(), **({"damaged": damaged} if damaged else {})})


@router.put(
    "/{name}",
    response_model=replies.Model,
    status_code=201,
    responses={200: {"model": replies.Model, "description": "It exists, with the same settings."}},
    openapi_extra=takes(Settings),
)
async def create_model(call: Called, name: Name) -> JsonReply:
    """Only `target` is required. 409 if the model exists with other settings."""
    hosted, is_new = await call.host.create(name, await call.parse(Settings))
    return JsonReply(await hosted.status(), 201 if is_new else 200)


@router.get("/{name}", response_model=replies.Model)
async def get_model(hosted: Hosted) -> JsonReply:
    """Its settings, counts, metrics and the state of its search."""
    return JsonReply(await hosted.status())


@router.patch("/{name}", response_model=replies.Model, openapi_extra=takes(requests.Change))
async def change_model(call: Called, hosted: Hosted) -> JsonReply:
    """Changes settings, or freezes or thaws the network. It answers once the model has relearned, if it has to."""
    change = await call.parse(requests.Change)
    return JsonReply(await hosted.configure(change.frozen, lambda old: checked(Settings, merged(old, change.settings))))


@router.delete("/{name}", status_code=204, response_class=Response)
async def delete_model(call: Called, name: Name) -> Response:
    """Removes the model with its rows, versions and events."""
    await call.host.delete(name)
    return Response(status_code=204)


@router.get("/{name}/recent", response_model=replies.Recent)
async def recent_rows(
    hosted: Hosted,
    limit: Annotated[requests.PageSize, Query()] = 200,
    stream: Annotated[str | None, Query(description="Only this stream's rows.")] = None,
) -> JsonReply:
    """The latest labels beside what was predicted for them, and the loss over the model's life."""
    return JsonReply(await hosted.recent(limit, stream))


@router.get("/{name}/streams", response_model=replies.Streams)
async def list_streams(
    hosted: Hosted,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    limit: Annotated[requests.PageSize, Query()] = 1000,
) -> JsonReply:
    """One page of its streams, by name."""
    return JsonReply(await hosted.streams(after, limit))


@router.get("/{name}/export", response_class=Response, responses={200: {"content": {_EXPORT_TYPE: FILE}}})
async def export_model(
    call: Called,
    hosted: Hosted,
    history: Annotated[bool, Query(description="With every kept row. It needs the write token.")] = False,
) -> Response:
    """The whole model as one file. It holds each stream's recent rows."""
    if history:
        call.require_write_token("an export with the history")
    pieces = await hosted.export(history)
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(hosted.name, safe='')}.livegraft",
        "content-length": str(sum(map(len, pieces))),
    }
    return StreamingResponse(pieces, 200, headers, _EXPORT_TYPE)


@router.put(
    "/{name}/import",
    response_model=replies.Model,
    status_code=201,
    openapi_extra=takes_content({_EXPORT_TYPE: FILE}),
)
async def import_model(call: Called, name: Name) -> JsonReply:
    """Makes a model from an exported file. 409 if the name is taken."""
    hosted = await call.host.import_model(name, call.body)
    return JsonReply(await hosted.status(), 201)
