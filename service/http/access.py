"""Who may make a request: the holder of a token or, where there is none, this machine's own programs."""

import re
from dataclasses import dataclass
from functools import lru_cache
from hmac import compare_digest

from livegraft.intake.errors import Forbidden, Unauthorized

# These say nothing about any model, and a browser or a probe cannot send a token for them.
_PUBLIC = re.compile(r"/|/(static|docs)(/.*)?|/openapi\.json|/healthz|/readyz|/v2/health/(live|ready)")
_PREDICTS = re.compile(r"/v1/models/[^/]+/(predict|forecast)|/v2/models/[^/]+/infer")
_READS = ("GET", "HEAD")
_LOOPBACK = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_is_loopback = lru_cache(maxsize=16)(_LOOPBACK.fullmatch)
_OWN_SITE = (None, b"same-origin", b"none")


def is_public(path: str) -> bool:
    return _PUBLIC.fullmatch(path) is not None


@dataclass(frozen=True)
class Access:
    token: bytes = b""
    read_token: bytes = b""

    def admit(self, method: str, path: str, headers: dict[bytes, bytes]) -> bool:
        """Raises Refused, or says whether the request may write: a prediction with an `_id` does."""
        if not self.token:
            _refuse_other_sites(method, path, headers)
            return True
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            if compare_digest(given, self.token):
                return True
            if self.read_token and compare_digest(given, self.read_token):
                if method in _READS or (method == "POST" and _PREDICTS.fullmatch(path)):
                    return False
                raise Forbidden("this token may only read, and predict rows without '_id'")
        if method in _READS and is_public(path):
            return False
        if given:
            raise Unauthorized("the token is not valid")
        raise Unauthorized("this server needs a token: send the header 'Authorization: Bearer TOKEN'")


def _refuse_other_sites(method: str, path: str, headers: dict[bytes, bytes]) -> None:
    """Any web page can make its visitor's browser call loopback, directly or by a name that leads there."""
    host = headers.get(b"host", b"localhost")
    if not _is_loopback(host[:64]):
        raise Forbidden("a server without a token answers only to localhost: start it with --token")
    origin = headers.get(b"origin")
    if origin in (None, b"http://" + host) and headers.get(b"sec-fetch-site") in _OWN_SITE:
        return
    # A link from another site may open the dashboard. A frame may not, as it could steal clicks.
    if not (method in _READS and is_public(path) and headers.get(b"sec-fetch-dest") == b"document"):
        raise Forbidden("a server without a token does not answer web pages of other origins")
