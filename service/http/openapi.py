"""Completes FastAPI's OpenAPI document. Routes read their own bodies, so it cannot see those."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from livegraft.intake.settings import Settings
from livegraft.service.http.access import is_public
from livegraft.service.http.shapes import replies, requests
from livegraft.service.http.shapes.examples import EXAMPLES

Json = dict[str, Any]

FILE = {"schema": {"type": "string", "format": "binary"}}
_TABLE_FILES = {
    "text/csv": {"schema": {"type": "string"}, "example": "datetime,temp,cnt\n2013-01-01 01:00,0.22,40\n"},
    "text/tab-separated-values": {"schema": {"type": "string"}},
    "application/x-ndjson": {"schema": {"type": "string"}},
    "application/vnd.apache.parquet": FILE,
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": FILE,
}
_SCHEMAS = "#/components/schemas/"
_UNSEEN_SHAPES: tuple[type[BaseModel], ...] = (
    Settings,
    requests.Change,
    requests.Rows,
    requests.Forecast,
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


def _complete(document: Json) -> Json:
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
            _add_errors(operation["responses"])
            for body in (operation.get("requestBody", {}), *operation["responses"].values()):
                if content := body.get("content", {}).get("application/json"):
                    content["example"] = EXAMPLES[content["schema"]["$ref"].removeprefix(_SCHEMAS)]
    return document


def _add_errors(responses: Json) -> None:
    responses.pop("422", None)
    responses["4XX"] = {"description": "Refused. Nothing has changed.", "content": _json(replies.Error)}
    responses["503"] = {"description": "Try again. Nothing has changed.", "content": _json(replies.Error)}


def _json(shape: type[BaseModel]) -> Json:
    return {"application/json": {"schema": {"$ref": _SCHEMAS + shape.__name__}}}
