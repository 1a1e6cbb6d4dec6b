"""Replies as strict JSON, errors among them."""

from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.responses import Response

from livegraft.intake.errors import Busy, Refused, Unauthorized, Unavailable

_JSON = (b"content-type", b"application/json")
_ERROR_HEADERS: dict[int, dict[str, str]] = {
    Unauthorized.status: {"www-authenticate": "Bearer"},
    Busy.status: {"retry-after": "1"},
    Unavailable.status: {"retry-after": "1"},
}

# It writes NaN and Infinity as null. The hook is for NumPy's scalars and arrays.
encode = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode


class JsonReply(Response):
    """Takes a value, or JSON as bytes. It skips Starlette's general constructor, which is slow."""

    media_type = "application/json"
    background = None
    body: bytes

    def __init__(self, content: Any, status_code: int = 200) -> None:
        self.status_code = status_code
        self.body = content if type(content) is bytes else encode(content)
        self.raw_headers = [_JSON, (b"content-length", b"%d" % len(self.body))]


def error_reply(status: int, message: str, headers: Mapping[str, str] | None = None) -> JsonReply:
    reply = JsonReply({"error": message}, status)
    reply.headers.update(headers or _ERROR_HEADERS.get(status, {}))
    return reply


def reply_to_error(error: Exception) -> JsonReply:
    if isinstance(error, Refused):
        return error_reply(error.status, str(error))
    return error_reply(500, "the server failed to answer; its log says why")
