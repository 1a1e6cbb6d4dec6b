"""The FastAPI application: all routes, and every error in one form."""

import asyncio
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from livegraft.intake.errors import Refused
from livegraft.service.http import openapi
from livegraft.service.http.metrics import Traffic
from livegraft.service.http.replies import JsonReply, error_reply, reply_to_error
from livegraft.service.http.routes import (
    dashboard,
    events,
    history,
    inference,
    models,
    networks,
    operations,
    reports,
    rows,
)
from livegraft.service.http.validation import invalid


def build_app(traffic: Traffic, started: asyncio.Event) -> FastAPI:
    app = FastAPIOffline(
        title="livegraft",
        version=version("livegraft"),
        summary="A prediction service that evolves its own recurrent network while it serves.",
        docs_url=None,
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((Refused, RequestValidationError, HTTPException, Exception), _handle),
    )
    app.state.traffic, app.state.started = traffic, started
    for routes in (models, rows, reports, history, networks, events, inference, operations):
        app.include_router(routes.router)
    dashboard.mount(app)
    openapi.install(app)
    return app


async def _handle(request: Request, error: Exception) -> JsonReply:
    if isinstance(error, RequestValidationError):
        error = invalid(error.errors())
    if isinstance(error, HTTPException):
        route = f"{request.method} {request.scope['path'][:200]!r}"
        message = f"there is no route {route}; see /docs" if error.status_code in (404, 405) else error.detail
        return error_reply(error.status_code, message, error.headers)
    return reply_to_error(error)
