"""A request that offers to upgrade its connection is answered in HTTP/1.1, as if it had not."""

import http.client
import json
import re

import pytest

ROWS = b'{"rows": [{"x": 0.5}]}'
OFFERS = {
    "h2c": "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAAAAIAAAAB\r\n",
    "websocket": "Connection: upgrade\r\nUpgrade: websocket\r\n",
}
BODIES = {
    "sized": b"Content-Length: %d\r\n\r\n%b" % (len(ROWS), ROWS),
    "chunked": b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(ROWS), ROWS),
}


def request(path, headers, body=BODIES["sized"]):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}".encode() + body


@pytest.mark.parametrize("offer", OFFERS)
@pytest.mark.parametrize("body", BODIES)
def test_its_body_is_read_however_it_is_cut(server, trained, connect, offer, body):
    sent = request(f"{trained.path}/predict", OFFERS[offer], BODIES[body])
    connection, expected = connect(server), trained.post("/predict", ROWS)
    for size in (len(sent), sent.index(b"\r\n\r\n") + 4, 1):
        for start in range(0, len(sent), size):
            connection.sendall(sent[start : start + size])
        (response := http.client.HTTPResponse(connection)).begin()
        assert (response.status, json.loads(response.read())) == (200, expected)


def test_pipelined_offers_are_each_applied_once(server, trained, connect):
    row = b'[{"t": "2024-01-09 %02d:00", "x": 0.5, "y": 12}]'
    bodies = [b"Content-Length: %d\r\n\r\n%b" % (len(row % hour), row % hour) for hour in (8, 9, 10)]
    headers = [OFFERS["h2c"], "", OFFERS["h2c"] + "Connection: close\r\n"]
    sent = b"".join(request(f"{trained.path}/learn", *each) for each in zip(headers, bodies, strict=True))
    assert re.findall(rb"HTTP/1.1 (\d+)", connect(server, sent).makefile("rb").read()) == [b"200"] * 3
    assert trained.get()["rows_learned"] == 203


def test_a_tunnel_is_refused(server, connect):
    sent = f"CONNECT 127.0.0.1:{server.port} HTTP/1.1\r\nHost: localhost\r\n{OFFERS['h2c']}\r\n"
    assert connect(server, sent.encode()).recv(4096).startswith(b"HTTP/1.1 400")
