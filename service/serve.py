"""Starts the server, after checking its options."""

import re
import socket
from collections.abc import Callable
from ipaddress import ip_address

from livegraft.intake.errors import Refused
from livegraft.service.options import ServeOptions

_FITS_A_HEADER = re.compile(r"[!-~]*")


def serve(options: ServeOptions, on_ready: Callable[[str], None] | None = None) -> None:
    """Serve until SIGINT or SIGTERM. Raises Refused if the server cannot start.

    `on_ready` is given the server's address once it answers. It runs on the event loop, so it must not block.
    """
    _check_tokens(options.token.get_secret_value(), options.read_token.get_secret_value())
    with _listen(options) as listener:
        # Imported late, so that a wrong option is reported at once.
        from livegraft.service.http.server import run

        run(options, listener, on_ready)


def _check_tokens(token: str, read_token: str) -> None:
    if not _FITS_A_HEADER.fullmatch(token + read_token):
        raise Refused("a token may hold only ASCII letters, digits and punctuation")
    if read_token and not token:
        raise Refused("--read-token needs --token as well, or anyone could write")
    if read_token and read_token == token:
        raise Refused("--read-token must differ from --token")


def _listen(options: ServeOptions) -> socket.socket:
    try:
        found = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)
        # IPv4 first: every client tries it for "localhost".
        family, _, _, _, address = min(found, key=lambda each: each[0])
        if not options.token.get_secret_value() and not ip_address(address[0]).is_loopback:
            raise Refused(f"other machines can reach {options.host}: set --token or LIVEGRAFT_TOKEN")
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise Refused(f"cannot listen on {options.host}:{options.port}: {error}") from None
