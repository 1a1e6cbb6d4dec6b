"""Short predicts and learns go from the HTTP parser straight to their route, past ASGI and FastAPI.

Those two would take longer than the prediction. Anything unusual, and any request that access or its query
would refuse, goes the whole way to the same route.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from pydantic import BaseModel

from livegraft.intake.errors import Refused
from livegraft.service.http.bodies import SHORT_BYTES
from livegraft.service.http.call import Call
from livegraft.service.http.connection import BoundedConnection
from livegraft.service.http.gateway import Gateway
from livegraft.service.http.replies import JsonReply, reply_to_error
from livegraft.service.http.routes import rows
from livegraft.service.http.shapes import requests
from livegraft.service.http.validation import checked

_ADDRESS = re.compile(r"/v1/models/((?:(?!%2[fF])[^/?#])+)/(predict|learn)(?:\?([^#]*))?")

Answer = Callable[[Call, str, Any], Awaitable[JsonReply]]
_ROUTES: dict[str, tuple[Answer, type[BaseModel]]] = {
    "predict": (rows.predict, requests.PredictQuery),
    "learn": (rows.learn, requests.LearnQuery),
}


class _Target(NamedTuple):
    path: str
    route: str
    answer: Answer
    model: str
    query: BaseModel


@lru_cache(maxsize=256)
def _target(address: bytes) -> _Target | None:
    match = _ADDRESS.fullmatch(address.decode("latin-1")) if address.isascii() else None
    if match is None:
        return None
    model, route = unquote(match[1]), match[2]
    answer, shape = _ROUTES[route]
    query = checked(shape, dict(parse_qsl(match[3], keep_blank_values=True)))
    return _Target(f"/v1/models/{model}/{route}", route, answer, model, query)


class _Exchange:
    """Stands in for uvicorn's record of a request, so that it queues the next one and shuts down as usual."""

    disconnected = False
    message_event = asyncio.Event()

    def __init__(self, target: _Target, call: Call, keep_alive: bool) -> None:
        self.target, self.call, self.keep_alive = target, call, keep_alive
        self.more_body, self.response_complete = True, False
        self.began = perf_counter()
        self.pieces: list[bytes] = []


class FastConnection(BoundedConnection):
    # The fast request whose body is arriving.
    _arriving: _Exchange | None = None
    app: Gateway

    def on_headers_complete(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self._arriving = self._fast_exchange()
        if self._arriving is None:
            super().on_headers_complete()
        else:
            self.cycle = self._running = self._arriving  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        if self._arriving is None:
            super().on_body(body)
        else:
            self._header_bytes = 0
            self._arriving.pieces.append(body)

    def on_message_complete(self) -> None:
        exchange, self._arriving = self._arriving, None
        if exchange is None:
            super().on_message_complete()
        else:
            exchange.more_body, exchange.call.body = False, b"".join(exchange.pieces)
            self._answering = self.loop.create_task(self._answer(exchange))

    def _fast_exchange(self) -> _Exchange | None:
        gateway, parser, headers = self.app, self.parser, dict(self.headers)
        if (
            parser.get_method() != b"POST"
            or not 0 < int(headers.get(b"content-length", 0)) <= SHORT_BYTES
            or self.expect_100_continue
            or b"content-encoding" in headers
            or b"upgrade" in headers
            or not gateway.started.is_set()
        ):
            return None
        try:
            if (target := _target(self.url)) is None:
                return None
            may_write = gateway.access.admit("POST", target.path, headers)
        except Refused:
            return None
        keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        return _Exchange(target, Call(gateway.host, headers, b"", may_write), keep_alive)

    async def _answer(self, exchange: _Exchange) -> None:
        _, route, answer, model, query = exchange.target
        try:
            reply = await answer(exchange.call, model, query)
        except Exception as error:
            if not isinstance(error, Refused):
                self.logger.exception("A request failed")
            reply = reply_to_error(error)
        self.app.traffic.count(route, reply.status_code, perf_counter() - exchange.began)
        if self.flow.write_paused:
            await self.flow.drain()
        # A write empties the processor's caches, so the other requests that have arrived are answered first.
        self.loop.call_soon(self._reply, exchange, reply)

    def _reply(self, exchange: _Exchange, reply: JsonReply) -> None:
        exchange.response_complete = True
        if not self.transport.is_closing():
            self.write_reply(reply, keep_alive=exchange.keep_alive)
            if self.pipeline:
                self.on_response_complete()
