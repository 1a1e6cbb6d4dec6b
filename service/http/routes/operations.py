"""Probes and metrics."""

import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from livegraft.intake.errors import Unavailable
from livegraft.service.http.call import Called
from livegraft.service.http.metrics import Scrape
from livegraft.service.http.openapi import gives_text
from livegraft.service.http.replies import JsonReply
from livegraft.service.http.shapes import replies

router = APIRouter(tags=["Operations"])

_EXAMPLE = 'livegraft_loss{model="bike"} 38.2\n'


@router.get("/healthz", response_model=replies.Live)
async def health() -> JsonReply:
    """Answers as soon as the server listens."""
    return JsonReply({"live": True})


@router.get("/readyz", response_model=replies.Ready)
async def readiness(request: Request, call: Called) -> JsonReply:
    """503 until the models are loaded. A full disk leaves the server ready, as predictions go on."""
    if not request.app.state.started.is_set():
        raise Unavailable("the server is starting")
    return JsonReply({"ready": True, "writable": call.host.writable})


@router.get("/v1/access", response_model=replies.Rights)
async def access(call: Called) -> JsonReply:
    """What the request's token may do."""
    return JsonReply({"write": call.may_write})


@router.get("/metrics", response_class=Response, responses=gives_text("text/plain", _EXAMPLE))
async def metrics(request: Request, call: Called) -> Response:
    """Metrics in Prometheus's text format."""
    statuses = await call.statuses()
    scrape = Scrape(request.app.state.traffic.collect(), statuses, call.host.writable)
    return Response(await asyncio.to_thread(scrape.text), media_type=CONTENT_TYPE_PLAIN_0_0_4)
