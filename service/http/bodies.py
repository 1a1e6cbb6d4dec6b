"""Takes in request bodies, within bounds on their size, their total size and their pauses."""

import asyncio
from io import BytesIO

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from service.errors import Busy, Refused, TooLarge
from service.limits import MAX_BODY_PAUSE_SECONDS, MAX_BUFFERED_BYTES

# Shorter bodies are always let in, so that uploads cannot crowd out predictions.
_UNCOUNTED_BYTES = 64 << 10


class Stalled(Refused):
    status = 408


class Bodies:
    """Whoever reads a body releases it once the request is answered."""

    def __init__(self) -> None:
        self._held = 0

    async def read(self, headers: dict[bytes, bytes], receive: Receive, limit: int) -> bytes:
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise Refused("compressed bodies are not accepted: leave out Content-Encoding, or send Parquet")
        length = headers.get(b"content-length")
        if length is None or int(length) > _UNCOUNTED_BYTES:
            _check_size(int(length or 0), limit)
            return await self._read_in_pieces(receive, limit)
        # The usual request has arrived whole, and needs no timer.
        first = await receive()
        if first.get("more_body", True):
            return await self._read_in_pieces(receive, limit, first)
        body: bytes = first["body"]
        return body

    def release(self, body: bytes) -> None:
        if len(body) > _UNCOUNTED_BYTES:
            self._held -= len(body)

    async def _read_in_pieces(self, receive: Receive, limit: int, first: Message | None = None) -> bytes:
        # It hands over its buffer without a copy, which would stall the event loop.
        body = BytesIO()
        counted = 0
        try:
            while True:
                message, first = first or await _next_piece(receive), None
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body.write(message["body"])
                size = body.tell()
                _check_size(size, limit)
                if size > _UNCOUNTED_BYTES:
                    if self._held - counted > MAX_BUFFERED_BYTES:
                        raise Busy("too many large bodies are under way: try again shortly")
                    self._held, counted = self._held + size - counted, size
                if not message["more_body"]:
                    return body.getvalue()
        except BaseException:
            self._held -= counted
            raise


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body of this request may take {limit >> 20:,} MiB")


async def _next_piece(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(MAX_BODY_PAUSE_SECONDS):
            return await receive()
    except TimeoutError:
        raise Stalled(f"nothing of the body came for {MAX_BODY_PAUSE_SECONDS} seconds") from None
