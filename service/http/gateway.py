"""What stands before FastAPI: access, a bounded body, and the count of requests."""

import asyncio
import re
from contextlib import suppress
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from livegraft.intake.errors import Refused
from livegraft.intake.limits import MAX_BODY_BYTES, MAX_COMMAND_BYTES, MAX_IMPORT_BYTES
from livegraft.service.host.host import Host
from livegraft.service.http.access import Access, is_public
from livegraft.service.http.app import build_app
from livegraft.service.http.bodies import Bodies
from livegraft.service.http.call import Call
from livegraft.service.http.metrics import Traffic
from livegraft.service.http.replies import reply_to_error

_WITH_BODY = ("POST", "PUT", "PATCH")
_TAKES_ROWS = re.compile(r"/v1/models/[^/]+/(learn|predict|forecast)|/v2/models/[^/]+/infer")
_TAKES_A_MODEL = re.compile(r"/v1/models/[^/]+/import")


class Gateway:
    """An ASGI application. Until `started` is set, requests for all but the public routes wait."""

    def __init__(self, host: Host, access: Access) -> None:
        self.host, self.access = host, access
        self.started = asyncio.Event()
        self.traffic = Traffic()
        self._bodies = Bodies()
        self._app = build_app(self.traffic, self.started)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = perf_counter()
        # uvicorn goes on reading its own.
        scope = dict(scope)

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("endpoint"), "__name__", "none")
                self.traffic.count(route, message["status"], perf_counter() - began)
            await send(message)

        # Only a shutdown cancels, and it has closed the connection by then.
        with suppress(ClientDisconnect, asyncio.CancelledError):
            try:
                call = scope["call"] = await self._take_in(scope, receive)
            except Refused as refusal:
                await reply_to_error(refusal)(scope, receive, counting)
                return
            try:
                await self._app(scope, receive, counting)
            finally:
                self._bodies.release(call.body)

    async def _take_in(self, scope: Scope, receive: Receive) -> Call:
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        may_write = self.access.admit(method, path, headers)
        if path.count("/") != scope["raw_path"].count(b"/"):
            raise Refused("a name cannot hold '/'")
        if not is_public(path):
            await self.started.wait()
        elif method == "HEAD":
            # Some probes ask this way. uvicorn leaves the body out.
            scope["method"] = "GET"
        body = await self._bodies.read(headers, receive, _body_limit(path)) if method in _WITH_BODY else b""
        return Call(self.host, headers, body, may_write)


def _body_limit(path: str) -> int:
    if _TAKES_ROWS.fullmatch(path):
        return MAX_BODY_BYTES
    return MAX_IMPORT_BYTES if _TAKES_A_MODEL.fullmatch(path) else MAX_COMMAND_BYTES
