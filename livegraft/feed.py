"""Server-Sent Events across connections, without I/O: each event once, in order."""

import json
from collections.abc import Iterator
from typing import Any

import httpx

from livegraft.errors import ServerError, Unreachable
from livegraft.exchange import PASSING, Call, Connection, pause
from livegraft.replies import Event

# The server pings more often than this, so a longer silence is a dead connection.
SILENCE = httpx.Timeout(60, connect=10)


class Feed:
    def __init__(self, connection: Connection[Any], model: str | None, after: int) -> None:
        self._connection = connection
        self._model = model
        self._after = after
        self._unfinished_line = b""
        self._failures = 0
        self._has_connected = False

    def request(self) -> httpx.Request:
        self._unfinished_line = b""
        call = Call("GET", "/v1/events", query={"model": self._model, "after": self._after})
        request = self._connection.request(call)
        request.extensions["timeout"] = SILENCE.as_dict()
        return request

    def opened(self) -> None:
        self._has_connected, self._failures = True, 0

    def read(self, received: bytes) -> Iterator[Event]:
        # Not `iter_lines`, which also breaks at Unicode line separators inside a column's name.
        *lines, self._unfinished_line = (self._unfinished_line + received).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                event = json.loads(line.removeprefix(b"data:"))
                self._after = event["id"]
                yield event

    def refused(self, response: httpx.Response) -> None:
        if response.status_code not in PASSING or self._is_hopeless():
            raise ServerError.of(response)

    def lost(self, error: httpx.TransportError) -> None:
        if self._is_hopeless():
            raise Unreachable.of(error) from error

    def pause(self) -> float:
        self._failures += 1
        return pause(self._failures - 1)

    def _is_hopeless(self) -> bool:
        """A server that has answered once is awaited for ever; one that never has may be a wrong address."""
        return not self._has_connected and self._failures >= self._connection.retries
