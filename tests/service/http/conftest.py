import json
import math
import random
import socket
from datetime import datetime, timedelta

import pytest


class Remote:
    """One model of a server. Its calls assert the status and give the reply, which must be strict JSON."""

    def __init__(self, server, name):
        self.http, self.name, self.path = server.http, name, f"/v1/models/{name}"

    def ask(self, method, route="", body=None, status=200, headers=None, **query):
        content = body if body is None or isinstance(body, bytes | str) else json.dumps(body)
        response = self.http.request(method, self.path + route, content=content, headers=headers, params=query)
        assert response.status_code == status, response.text
        reply = json.loads(response.content, parse_constant=pytest.fail)
        return reply["error"] if status >= 400 else reply

    def create(self, **settings):
        self.ask("PUT", "", {"target": "y"} | settings, 201)
        return self

    def get(self, route="", **query):
        return self.ask("GET", route, **query)

    def post(self, route, body, **options):
        return self.ask("POST", route, body, **options)

    def learn(self, rows, **options):
        return self.post("/learn", {"rows": rows}, **options)

    def upload(self, route, content, content_type="text/csv", **options):
        return self.post(route, content, headers={"Content-Type": content_type}, **options)

    def predict(self, *rows, status=200, **query):
        reply = self.post("/predict", {"rows": rows}, status=status, **query)
        return reply["predictions"] if status == 200 else reply

    def state(self):
        """All that a call without effect must leave alone."""
        return self.get(), self.get("/streams"), self.get("/recent"), self.predict({"x": 0.5})


@pytest.fixture(scope="session")
def remote():
    return Remote


@pytest.fixture
def model(server, name):
    """Not created yet."""
    return Remote(server, name)


@pytest.fixture
def twin(server, name):
    """A second one, to compare with."""
    yield Remote(server, f"{name}-twin")
    server.http.delete(f"/v1/models/{name}-twin")


@pytest.fixture(scope="session")
def hourly():
    """Makes rows whose target `y` follows the input `x` and the hour of the time `t`."""

    def row(hour):
        draw = random.Random(hour)
        x = round(draw.random(), 3)
        y = round(10 + 5 * x + math.sin(hour * math.tau / 24) + draw.gauss(0, 0.2), 3)
        return {"t": str(datetime(2024, 1, 1) + timedelta(hours=hour)), "x": x, "y": y}

    return lambda *hours: [row(hour) for hour in range(*hours)]


@pytest.fixture
def trained(model, hourly):
    """It has learned `hourly(200)`."""
    model.create(time="t").learn(hourly(200))
    return model


@pytest.fixture
def connect():
    """Opens a bare connection to a test's server, for what an HTTP client would not do."""
    opened = []

    def open_to(server, sent=b""):
        opened.append(connection := socket.socket())
        connection.settimeout(60)
        # Small, so that a client that does not read soon holds the server up.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(sent)
        return connection

    yield open_to
    for connection in opened:
        connection.close()
