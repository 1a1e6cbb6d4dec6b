"""What a call can raise."""

from typing import Self

import httpx


class LivegraftError(Exception):
    # Of a `learn` that was cut into chunks: how many leading rows are known to have been applied.
    applied = 0


class ServerError(LivegraftError):
    """The server turned the request down."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.message = message
        self.status = status

    def __str__(self) -> str:
        return self.message

    @classmethod
    def of(cls, response: httpx.Response) -> Self:
        try:
            message = str(response.json()["error"])
        except (ValueError, KeyError, TypeError):
            message = f"{response.url.copy_with(userinfo=b'')} answered with status {response.status_code}"
        return cls(message, response.status_code)


class Unreachable(LivegraftError):
    """No answer came, not even after retries."""

    @classmethod
    def of(cls, error: httpx.TransportError) -> Self:
        url = error.request.url
        return cls(f"no answer from {url.scheme}://{url.netloc.decode()}: {str(error) or type(error).__name__}")
