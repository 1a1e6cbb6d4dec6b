"""uvicorn's HTTP protocol, with bounds on what one connection can hold, and errors in our form."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from service.http.replies import JsonReply
from service.limits import MAX_HEADER_BYTES, MAX_READER_PAUSE_SECONDS

SHUTDOWN_GRACE_SECONDS = 2


class BoundedProtocol(HttpToolsProtocol):
    """By itself, uvicorn buffers a header of any length, and waits for ever for a client to write or read."""

    _header_bytes = 0
    _running: RequestResponseCycle | None = None
    _reader_check: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._trust_reader()
        # uvicorn tells only the newest request, and a pipelining client's running one would write on.
        if self._running is not None:
            self.cycle = self._running
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        cycle = self.cycle
        if cycle is not None and cycle.scope is self.scope and not cycle.more_body:
            self._header_bytes = 0
        elif self._header_bytes > MAX_HEADER_BYTES:
            self._refuse(431, f"the address and headers of a request may take {MAX_HEADER_BYTES >> 10} KiB")
        elif cycle is None or cycle.response_complete:
            self._close_if_idle()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_reader(None)

    def resume_writing(self) -> None:
        self._trust_reader()
        super().resume_writing()

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(SHUTDOWN_GRACE_SECONDS, self.transport.abort)

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP")

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _close_if_idle(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def _check_reader(self, unsent_before: int | None) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent == unsent_before:
            self.transport.abort()
        else:
            self._reader_check = self.loop.call_later(MAX_READER_PAUSE_SECONDS, self._check_reader, unsent)

    def _trust_reader(self) -> None:
        if self._reader_check is not None:
            self._reader_check.cancel()

    def _refuse(self, status: int, message: str) -> None:
        if self.transport.is_closing():
            return
        reply = JsonReply({"error": message}, status)
        head = b"".join(b"%b: %b\r\n" % header for header in [*reply.raw_headers, (b"connection", b"close")])
        self.transport.write(STATUS_LINE[status] + head + b"\r\n" + reply.body)
        self.transport.close()
