"""The fast path is an HTTP server like the whole way, and answers alike."""

import http.client
import json
import re

import pytest

ROWS = b'{"rows": [{"x": 0.5}]}'


def request(path, body=ROWS, headers="", version="1.1"):
    head = f"POST {path} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
    return head.encode() + body


def replies_until_closed(connection):
    return [json.loads(body) for body in re.findall(rb"\r\n\r\n(.*?)(?=HTTP/1.1|$)", connection.makefile("rb").read())]


@pytest.mark.parametrize("route", ["/predict", "/predict?coverage=0.5", "/learn?on_error=skip", "x/predict"])
@pytest.mark.parametrize("body", [ROWS, b'[{"x": "warm"}]', b"{"])
def test_it_answers_as_the_whole_way_does(trained, route, body):
    # A body of unstated length goes the whole way.
    fast, whole = (trained.http.post(trained.path + route, content=each) for each in (body, iter([body])))
    assert (fast.status_code, fast.content) == (whole.status_code, whole.content)
    assert {**fast.headers, "date": ""} == {**whole.headers, "date": ""}


def test_pipelined_requests_are_answered_in_order(server, trained, connect):
    learn = request(f"{trained.path}/learn", b'[{"t": "2024-01-09 08:00", "x": 0.5, "y": 12}]')
    status = f"GET {trained.path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    last = request(f"{trained.path}/predict", headers="Connection: close\r\n")
    learned, model, predicted = replies_until_closed(connect(server, learn + status + last))
    assert (learned["learned"], model["rows_learned"]) == (1, 201)
    assert predicted["predictions"] == trained.predict({"x": 0.5})


def test_a_request_may_come_a_byte_at_a_time_and_share_its_connection(server, trained, connect):
    connection, expected = connect(server), trained.post("/predict", ROWS)
    for _ in range(2):
        for byte in request(f"{trained.path}/predict"):
            connection.send(bytes([byte]))
        (response := http.client.HTTPResponse(connection)).begin()
        assert json.loads(response.read()) == expected


def test_http_1_0_closes_after_the_reply(server, trained, connect):
    connection = connect(server, request(f"{trained.path}/predict", version="1.0"))
    assert replies_until_closed(connection) == [trained.post("/predict", ROWS)]


def test_a_client_that_asks_first_is_told_to_go_on(server, trained, connect):
    sent = request(f"{trained.path}/predict", headers="Expect: 100-continue\r\n")
    connection = connect(server, sent.removesuffix(ROWS))
    assert connection.recv(4096).startswith(b"HTTP/1.1 100")
    connection.send(ROWS)
    assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def test_a_learn_cut_off_in_its_body_applies_nothing(server, trained, connect):
    sent = request(f"{trained.path}/learn", b"t,x,y\n2024-01-09 08:00,0.5,1234\n", "Content-Type: text/csv\r\n")
    connect(server, sent[:-3]).close()
    assert trained.get()["rows_learned"] == 200
