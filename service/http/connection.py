"""uvicorn's HTTP connection, with bounds on what a client can make it hold, and errors in our form."""

import asyncio
from functools import lru_cache
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from livegraft.intake.limits import MAX_HEADER_BYTES, MAX_PIPELINED_REQUESTS, MAX_SILENCE_SECONDS
from livegraft.service.http.replies import JsonReply

SHUTDOWN_GRACE_SECONDS = 2


@lru_cache(maxsize=256)
def _head(status: int, keep_alive: bool, *headers: tuple[bytes, bytes]) -> bytes:
    lines = b"".join(b"%b: %b\r\n" % header for header in headers)
    return STATUS_LINE[status] + lines + (b"\r\n" if keep_alive else b"connection: close\r\n\r\n")


class BoundedConnection(HttpToolsProtocol):
    """By itself, uvicorn buffers a header of any length, and waits for ever for a client to write or read.

    It also drops the body of a request that offers an upgrade, as Java's HttpClient and `curl --http2` do.
    """

    _header_bytes = 0
    # Grows whenever the client writes, or reads a backlog.
    _signs_of_life = 0
    _running: RequestResponseCycle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_watch.cancel()
        # uvicorn tells only the newest request, so one that runs ahead of pipelined ones would write on.
        if self.pipeline and self._running is not None:
            self.cycle = self._running
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._signs_of_life += 1
        self._header_bytes += len(data)
        self._unset_keepalive_if_required()
        while data and len(self.pipeline) <= MAX_PIPELINED_REQUESTS:
            data = self._parse(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self._refuse(431, f"the address and headers of a request may take {MAX_HEADER_BYTES >> 10} KiB")
        elif len(self.pipeline) > MAX_PIPELINED_REQUESTS:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        if not self._offers_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._offers_upgrade():
            self._header_bytes = 0
            super().on_message_complete()

    def resume_writing(self) -> None:
        self._signs_of_life += 1
        super().resume_writing()

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(SHUTDOWN_GRACE_SECONDS, self.transport.abort)

    def write_reply(self, reply: JsonReply, *, keep_alive: bool) -> None:
        head = _head(reply.status_code, keep_alive, *self.server_state.default_headers, *reply.raw_headers)
        self.transport.write(head + reply.body)
        if not keep_alive:
            self.transport.close()

    def _parse(self, data: bytes) -> bytes:
        """The parser stops at an offer to upgrade. This then gives the request without it, to be parsed anew."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self._refuse(400, "the request is not valid HTTP")
        except httptools.HttpParserUpgrade as stop:
            if self._offers_upgrade():
                method, version = self.parser.get_method(), self.parser.get_http_version().encode()
                lines = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
                return b"%b %b HTTP/%b\r\n%b\r\n%b" % (method, self.url, version, lines, data[stop.args[0] :])
        return b""

    def _offers_upgrade(self) -> bool:
        # The parser says the same of CONNECT, which has no such header to take out.
        return self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _watch(self, before: tuple[int, int] | None) -> None:
        """Drops a client whose turn it was at two looks in a row, and who did nothing in between."""
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        is_idle = cycle is None or cycle.response_complete
        is_its_turn = unsent or is_idle or (cycle.more_body and not self.flow.read_paused)
        progress = (self._signs_of_life, unsent) if is_its_turn else None
        if is_its_turn and progress == before:
            self.transport.abort()
        else:
            self._next_watch = self.loop.call_later(MAX_SILENCE_SECONDS, self._watch, progress)

    def _refuse(self, status: int, message: str) -> None:
        if not self.transport.is_closing():
            self.write_reply(JsonReply({"error": message}, status), keep_alive=False)
