"""Takes in request bodies, within bounds on the size of each and of all."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from livegraft.intake.errors import Busy, Refused, TooLarge
from livegraft.intake.limits import MAX_BUFFERED_BYTES

# A body up to this size is always let in, so that uploads cannot crowd out predictions.
SHORT_BYTES = 512 << 10
# What trickles in is gathered into pieces of this size.
_PIECE_BYTES = 4096


class Bodies:
    """Whoever reads a body releases it once the request is answered."""

    def __init__(self) -> None:
        self._held = 0

    async def read(self, headers: dict[bytes, bytes], receive: Receive, limit: int) -> bytes:
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise Refused("compressed bodies are not accepted: leave out Content-Encoding, or send Parquet")
        _check_size(int(headers.get(b"content-length", 0)), limit)
        pieces, size, counted = [b""], 0, 0
        try:
            while (message := await receive())["type"] != "http.disconnect":
                _check_size(size := size + len(message["body"]), limit)
                pieces.append(pieces.pop() + message["body"] if len(pieces[-1]) < _PIECE_BYTES else message["body"])
                if size > SHORT_BYTES:
                    if self._held - counted > MAX_BUFFERED_BYTES:
                        raise Busy("too many large bodies are under way: try again shortly")
                    self._held, counted = self._held + size - counted, size
                if not message["more_body"]:
                    # A buffer that grew would be copied on the event loop. A long join lets other threads run.
                    return await asyncio.to_thread(b"".join, pieces) if counted else b"".join(pieces)
            raise ClientDisconnect
        except BaseException:
            self._held -= counted
            raise

    def release(self, body: bytes) -> None:
        if len(body) > SHORT_BYTES:
            self._held -= len(body)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body of this request may take {limit >> 20:,} MiB")
