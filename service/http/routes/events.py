"""Events, as pages and as a live feed."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from sse_starlette.sse import AppStatus, EventSourceResponse

from livegraft.intake.errors import Busy
from livegraft.intake.limits import MAX_WATCHERS
from livegraft.service.host.events import Event
from livegraft.service.http.call import Called, Hosted
from livegraft.service.http.openapi import gives_text
from livegraft.service.http.replies import JsonReply
from livegraft.service.http.shapes import replies
from livegraft.service.http.shapes.requests import PageSize, Position

router = APIRouter(prefix="/v1", tags=["Events"])

_EXAMPLE = 'id: 41\nevent: swap\ndata: {"id":41,"type":"swap","model":"bike","version":7}\n\n'

# At shutdown the host ends each feed, so the reply is complete and not cut off.
AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]


@router.get("/models/{name}/events", response_model=replies.Events)
async def list_events(
    call: Called,
    hosted: Hosted,
    after: Annotated[Position, Query(description="The id of the last event already seen.")] = 0,
    limit: Annotated[PageSize, Query()] = 1000,
) -> JsonReply:
    """One page of a model's events, oldest first. The last page is empty."""
    events = await call.host.events.read(hosted.name, after, limit)
    return JsonReply(b'{"events":[%b]}' % b",".join(event.data for event in events))


async def _as_watcher(request: Request) -> AsyncIterator[None]:
    traffic = request.app.state.traffic
    if traffic.watchers >= MAX_WATCHERS:
        raise Busy(f"{MAX_WATCHERS} watchers are connected already")
    traffic.watchers += 1
    try:
        yield
    finally:
        traffic.watchers -= 1


@router.get(
    "/events",
    dependencies=[Depends(_as_watcher)],
    response_class=Response,
    responses=gives_text("text/event-stream", _EXAMPLE),
)
async def watch_events(
    call: Called,
    model: Annotated[str | None, Query(description="Only this model's. It need not exist yet.")] = None,
    after: Annotated[Position | None, Query(description="An event's id. By default, from now on.")] = None,
    last_event_id: Annotated[Position | None, Header(description="Takes the place of `after`.")] = None,
) -> Response:
    """Server-Sent Events: each event once, in order, with a comment every 15 seconds.

    The feed never ends, so "Try it out" waits for ever: use `curl -N`, or the pages of a model's events.
    """
    events, wanted = call.host.events, after if last_event_id is None else last_event_id
    start = events.last_id if wanted is None else min(wanted, events.last_id)
    return EventSourceResponse(_frames(start, events.follow(model or None, start)), sep="\n")


async def _frames(start: int, events: AsyncIterator[Event]) -> AsyncIterator[bytes]:
    # An id alone is no event, but a browser that loses the feed before its first event resumes from it.
    yield b"id: %d\n\n" % start
    async for event in events:
        yield b"id: %d\nevent: %b\ndata: %b\n\n" % (event.id, event.type.encode(), event.data)
