"""Checks a body or query against its shape, with a one-line refusal that names the field."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from livegraft.intake.errors import Refused

Shape = TypeVar("Shape", bound=BaseModel)

_MOST_KEYS = 64


def checked(shape: type[Shape], value: Any) -> Shape:
    if not isinstance(value, dict):
        raise Refused("the body must be a JSON object")
    # pydantic would report on each of them.
    if len(value) > _MOST_KEYS:
        raise Refused(f"too many keys: the known ones are {', '.join(shape.model_fields)}")
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise invalid(error.errors(include_input=False, include_url=False)) from None


def invalid(problems: Sequence[Mapping[str, Any]]) -> Refused:
    # A misspelt key is also a missing one, and the misspelling is the cause.
    problem = min(problems, key=lambda each: each["type"] != "extra_forbidden")
    field = ".".join(str(part)[:80] for part in problem["loc"]).removeprefix("query.")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "there is no such key"
    return Refused(f"{field!r}: {message[:1].lower()}{message[1:]}" if field else message)
