"""The way in for every request: access, the body, then the fast path or FastAPI, and the count."""

import asyncio
import logging
import re
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from service.errors import Refused
from service.host.host import Host
from service.http.access import Access, is_public
from service.http.app import build_app
from service.http.bodies import Bodies
from service.http.call import Call
from service.http.metrics import Traffic
from service.http.replies import error_reply, failure_reply
from service.http.routes.rows import fast_route
from service.limits import MAX_BODY_BYTES, MAX_COMMAND_BYTES, MAX_IMPORT_BYTES

logger = logging.getLogger(__name__)

_WITH_BODY = ("POST", "PUT", "PATCH")
_TAKES_ROWS = re.compile(r"/v1/models/[^/]+/forecast|/v2/models/[^/]+/infer")
_TAKES_A_MODEL = re.compile(r"/v1/models/[^/]+/import")
_NO_ROUTE = "none"


class Gateway:
    """An ASGI application. Until `started` is set, requests for all but the public routes wait."""

    def __init__(self, host: Host, access: Access) -> None:
        self.started = asyncio.Event()
        self._host = host
        self._access = access
        self._bodies = Bodies()
        self._traffic = Traffic()
        self._app = build_app(self._traffic, self.started)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = perf_counter()
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        route, body = _NO_ROUTE, b""
        try:
            may_write = self._access.admit(method, path, headers)
            if path.count("/") != scope["raw_path"].count(b"/"):
                raise Refused("a name cannot hold '/'")
            if not self.started.is_set() and not is_public(path):
                await self.started.wait()
            fast = fast_route(path, scope["query_string"]) if method == "POST" else None
            if fast is None:
                if method in _WITH_BODY:
                    body = await self._bodies.read(headers, receive, _body_limit(path))
                scope = {**scope, "call": Call(self._host, headers, body, may_write)}
                return await self._through_fastapi(scope, receive, send, began)
            route, answer, name, query = fast
            body = await self._bodies.read(headers, receive, MAX_BODY_BYTES)
            reply = await answer(Call(self._host, headers, body, may_write), name, query)
        except Refused as refusal:
            reply = error_reply(refusal.status, str(refusal))
        except (ClientDisconnect, asyncio.CancelledError):
            # The connection is gone: only a shutdown cancels, and it closes connections first.
            return None
        except Exception:
            logger.exception("A request failed")
            reply = failure_reply()
        finally:
            self._bodies.release(body)
        await send({"type": "http.response.start", "status": reply.status_code, "headers": reply.raw_headers})
        await send({"type": "http.response.body", "body": reply.body})
        return self._traffic.count(route, reply.status_code, perf_counter() - began)

    async def _through_fastapi(self, scope: Scope, receive: Receive, send: Send, began: float) -> None:
        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("endpoint"), "__name__", _NO_ROUTE)
                self._traffic.count(route, message["status"], perf_counter() - began)
            await send(message)

        if scope["method"] == "HEAD" and is_public(scope["path"]):
            # Some probes ask this way. uvicorn leaves the body out.
            scope["method"] = "GET"
        try:
            await self._app(scope, receive, counting)
        except Exception:
            # FastAPI has sent the failure reply.
            logger.exception("A request failed")


def _body_limit(path: str) -> int:
    if _TAKES_ROWS.fullmatch(path):
        return MAX_BODY_BYTES
    return MAX_IMPORT_BYTES if _TAKES_A_MODEL.fullmatch(path) else MAX_COMMAND_BYTES
