"""Completes FastAPI's OpenAPI document. Routes read their own bodies, so it cannot see those."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from livegraft.intake.errors import Busy, Conflict, Forbidden, NotFound, Refused, TooLarge, Unauthorized, Unavailable
from livegraft.intake.settings import Settings
from livegraft.service.http.access import is_public
from livegraft.service.http.shapes import replies, requests
from livegraft.service.http.shapes.examples import EXAMPLES, MORE_REQUESTS

Json = dict[str, Any]

FILE = {"schema": {"type": "string", "format": "binary"}}
_TABLE_FILES = {
    "text/csv": {"schema": {"type": "string"}, "example": "datetime,temp,cnt\n2013-01-01 01:00,0.22,40\n"},
    "text/tab-separated-values": {
        "schema": {"type": "string"},
        "example": "datetime\ttemp\tcnt\n2013-01-01 01:00\t0.22\t32\n",
    },
    "application/x-ndjson": {
        "schema": {"type": "string"},
        "example": '{"datetime": "2013-01-01 01:00", "temp": 0.24, "cnt": 13}\n',
    },
    "application/vnd.apache.parquet": FILE,
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": FILE,
}
_ERRORS = {
    Refused.status: "The request is wrong; the message says where.",
    Unauthorized.status: "The token is missing or wrong.",
    Forbidden.status: "The token may only read, or a server without a token was called from elsewhere.",
    NotFound.status: "There is no such model, or no such part of it.",
    Conflict.status: "The model exists already, or is not in the state that the request needs.",
    TooLarge.status: "The request is past a limit, which the message names.",
    Busy.status: "Too many requests are waiting: try again shortly.",
    Unavailable.status: "The store or the model cannot serve this now.",
}
_SCHEMAS = "#/components/schemas/"
_UNSEEN_SHAPES: tuple[type[BaseModel], ...] = (
    Settings,
    requests.Change,
    requests.Rows,
    requests.Forecast,
    requests.Forget,
    requests.Swap,
    requests.Rollback,
    requests.Inference,
    replies.Error,
)


def takes(shape: type[BaseModel], *, or_file: bool = False) -> Json:
    """A route's `openapi_extra`, for a JSON body."""
    return takes_content(_json(shape) | (_TABLE_FILES if or_file else {}))


def takes_content(content: Json) -> Json:
    return {"requestBody": {"required": True, "content": content}}


def gives_text(media_type: str, example: str) -> dict[int | str, Json]:
    """A route's `responses`, for a reply that is not JSON."""
    return {200: {"content": {media_type: {"schema": {"type": "string"}, "example": example}}}}


def install(app: FastAPI) -> None:
    generate = app.openapi
    app.openapi = cache(lambda: _complete(generate()))  # type: ignore[method-assign]

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        """Every address is relative, so that the page also works behind a proxy's path prefix."""
        return get_swagger_ui_html(
            title="livegraft API",
            openapi_url="openapi.json",
            swagger_js_url="docs/static/swagger-ui-bundle.js",
            swagger_css_url="docs/static/swagger-ui.css",
            swagger_favicon_url="docs/static/favicon.png",
            # It would otherwise send the document's address to a validator on the internet.
            swagger_ui_parameters={"validatorUrl": None},
        )


def _complete(document: Json) -> Json:
    # Relative to the document's own address, which may have a prefix.
    document["servers"] = [{"url": "./"}]
    components = document["components"]
    shapes = [(shape, "validation") for shape in _UNSEEN_SHAPES]
    components["schemas"] |= models_json_schema(shapes, ref_template=_SCHEMAS + "{model}")[1]["$defs"]  # type: ignore[arg-type]
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            # A server needs the token only if it was started with one.
            operation["security"] = [] if is_public(path) else [{"token": []}, {}]
            _add_errors(operation, path)
            _add_examples(operation, path)
    return document


def _add_errors(operation: Json, path: str) -> None:
    responses = operation["responses"]
    responses.pop("422", None)
    # Swagger UI calls a status "Undocumented" unless it is listed by itself.
    statuses = (Forbidden.status, Unavailable.status) if is_public(path) else _ERRORS
    for status in statuses:
        responses[str(status)] = {
            "description": f"{_ERRORS[status]} Nothing has changed.",
            "content": _json(replies.Error),
        }


def _add_examples(operation: Json, path: str) -> None:
    request = operation.get("requestBody", {})
    for body in (request, *operation["responses"].values()):
        if content := body.get("content", {}).get("application/json"):
            example = EXAMPLES[content["schema"]["$ref"].removeprefix(_SCHEMAS)]
            if body is request and (others := MORE_REQUESTS.get(path.rpartition("/")[2])):
                content["examples"] = {name: {"value": value} for name, value in ({"Usual": example} | others).items()}
            else:
                content["example"] = example


def _json(shape: type[BaseModel]) -> Json:
    return {"application/json": {"schema": {"$ref": _SCHEMAS + shape.__name__}}}
