"""One request and its retries, written without I/O so that both clients can run it.

A plan is a generator. It yields a request, and is sent the response or thrown the transport's error;
or it yields seconds to wait. What it returns is the result of the call.
"""

import random
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import httpx

from livegraft.errors import ServerError, Unreachable
from livegraft.rows import encode

T = TypeVar("T")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Plan = Generator[httpx.Request | float, Any, T]

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK = "localhost", "127.0.0.1", "::1"
TIMEOUT = 300.0
# About 11 seconds in all, which outlasts a restart of the server.
RETRIES = 7
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
# After these the server has applied nothing.
NOT_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout
# These may pass. From a proxy, all but 429 can mean that it lost the server after the request took effect.
PASSING = 429, 502, 503, 504


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    # Bytes as they are; anything else as JSON.
    body: object = None
    query: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    # False if doing it twice differs from doing it once.
    repeatable: bool = True


@dataclass(frozen=True)
class Connection(Generic[Http]):
    http: Http
    retries: int

    def request(self, call: Call) -> httpx.Request:
        content = call.body if call.body is None or isinstance(call.body, bytes) else encode(call.body)
        headers = {} if content is None else {"Content-Type": "application/json"}
        query = {key: value for key, value in call.query.items() if value is not None}
        return self.http.build_request(
            call.method, call.path, content=content, params=query, headers=headers | call.headers
        )

    def send(self, call: Call) -> Plan[httpx.Response]:
        request = self.request(call)
        attempt = 0
        while True:
            may_retry = attempt < self.retries
            try:
                response: httpx.Response = yield request
            except httpx.TransportError as error:
                if not (may_retry and (call.repeatable or isinstance(error, NOT_SENT))):
                    raise Unreachable.of(error) from error
            else:
                if response.is_success:
                    return response
                is_harmless = call.repeatable or _was_not_applied(response)
                if not (may_retry and response.status_code in PASSING and is_harmless):
                    raise ServerError.of(response)
            yield pause(attempt)
            attempt += 1

    def ask(self, call: Call) -> Plan[dict[str, Any]]:
        response = yield from self.send(call)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise ServerError("the reply is not JSON: is that a livegraft server?", response.status_code) from None


def _was_not_applied(response: httpx.Response) -> bool:
    """Only the server's own 503 promises that: Envoy, for one, also answers so when it loses a reply."""
    is_own = "retry-after" in response.headers and response.content.startswith(b'{"error":')
    return response.status_code == 429 or (response.status_code == 503 and is_own)


def pause(attempt: int) -> float:
    """Doubles with each attempt. The jitter keeps many clients from coming back at once."""
    return min(FIRST_PAUSE * 2.0 ** min(attempt, 16), LONGEST_PAUSE) * random.uniform(0.75, 1.25)


def connect(kind: type[Http], url: str, token: str | None, timeout: float, retries: int) -> Connection[Http]:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"expected an address such as {DEFAULT_URL}, got {url!r}")
    if token and not (token.isascii() and token.isprintable()):
        raise ValueError("a token is one line of ASCII")
    headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise ValueError(f"{url!r} is no address: {error}") from None
    http = kind(
        base_url=address,
        headers=headers,
        timeout=httpx.Timeout(timeout, connect=10),
        # A proxy named in the environment cannot reach this machine, and should not see its rows.
        trust_env=address.host not in LOOPBACK,
        # Plain HTTP has no certificate to check, and loading the roots takes longer than a request.
        # A context made apart heeds SSL_CERT_FILE and SSL_CERT_DIR whatever `trust_env` says.
        verify=address.scheme == "https" and httpx.create_ssl_context(),
    )
    return Connection(http, retries)
