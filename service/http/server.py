"""The server's life: listen, recover the models, serve, and shut down in bounded time."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn
import uvloop

from livegraft.intake.limits import MAX_SILENCE_SECONDS
from livegraft.service.host.host import Host
from livegraft.service.http.access import Access
from livegraft.service.http.connection import SHUTDOWN_GRACE_SECONDS
from livegraft.service.http.fast_path import FastConnection
from livegraft.service.http.gateway import Gateway
from livegraft.service.options import ServeOptions

logger = logging.getLogger(__name__)


def run(options: ServeOptions, listener: socket.socket, on_ready: Callable[[str], None] | None) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("livegraft").setLevel(logging.INFO)
    uvloop.run(_serve(options, listener, on_ready))


async def _serve(options: ServeOptions, listener: socket.socket, on_ready: Callable[[str], None] | None) -> None:
    host = Host(options.data, options.evolvers, options.scheduler)
    tokens = (token.get_secret_value().encode() for token in (options.token, options.read_token))
    gateway = Gateway(host, Access(*tokens))

    async def start() -> None:
        await host.start()
        gateway.started.set()
        url = _url(listener)
        logger.info("livegraft is serving on %s", url)
        if on_ready is not None:
            on_ready(url)

    server = _Server(gateway, host)
    # The probes answer meanwhile: a first start compiles for longer than they wait.
    starting = asyncio.create_task(start())
    starting.add_done_callback(server.exit_on_failure)
    try:
        await server.serve([listener])
    finally:
        starting.cancel()
        await asyncio.wait([starting])
        await host.close()
    if not starting.cancelled():
        starting.result()


def _url(listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


class _Server(uvicorn.Server):
    def __init__(self, gateway: Gateway, host: Host) -> None:
        config = uvicorn.Config(
            gateway,
            http=FastConnection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            proxy_headers=False,
            server_header=False,
            log_config=None,
            # Its warnings are about what clients sent, so anyone could fill the log with them.
            log_level=logging.ERROR,
            access_log=False,
            timeout_keep_alive=MAX_SILENCE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_GRACE_SECONDS + 1,
        )
        super().__init__(config)
        self._host = host

    def exit_on_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception() is not None:
            self.should_exit = True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again when it is done, before the store is closed."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._host.events.close()
        await super().shutdown(sockets)
