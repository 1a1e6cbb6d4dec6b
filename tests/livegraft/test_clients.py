import asyncio
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pandas as pd
import polars as pl
import pytest

from livegraft import AsyncClient, AsyncModel, Client, File, LivegraftError, Model, ServerError, Unreachable
from livegraft.exchange import Connection
from livegraft.intake.errors import Unavailable
from livegraft.service.http.replies import JsonReply, reply_to_error

ROWS = [{"t": t, "x": t * 7 % 11, "y": 2.0 * (t * 7 % 11) + 1} for t in range(300)]


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def model(client, name):
    return client.create(name, target="y", time="t")


@pytest.fixture
def lossy(server, request):
    """A client behind a proxy that passes every request on, and loses every other reply to a POST.

    It then hangs up, or answers with the status that is the fixture's parameter.
    """
    posts, status = [], getattr(request, "param", None)

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = server.http.request(self.command, self.path, content=body, headers=dict(self.headers))
            if self.command == "POST":
                posts.append(self.path)
                if len(posts) % 2:
                    if status:
                        self.send_error(status)
                    return
            self.send_response_only(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield Client(f"http://127.0.0.1:{proxy.server_port}"), posts
        proxy.shutdown()


@pytest.mark.parametrize("make", [list, iter, pd.DataFrame, pl.DataFrame])
def test_learns_in_chunks_and_predicts(model, make):
    told = []
    assert model.learn(make(ROWS), chunk_rows=128, progress=told.append)["learned"] == 300
    assert told == [128, 256, 300]
    assert model.predict({"x": 4})["value"] == pytest.approx(9, abs=0.2)
    values = [each["value"] for each in model.predict(make([{"x": 1}, {"x": 8}]))]
    assert values == pytest.approx([3, 17], abs=0.2)


@pytest.mark.parametrize("lossy", [None, 503], indirect=True)
def test_a_lost_reply_is_retried_and_no_row_is_learned_twice(model, lossy):
    client, posts = lossy
    assert client.model(model.name).learn(ROWS, chunk_rows=100)["learned"] == 300
    assert len(posts) == 6
    assert model.status()["rows_learned"] == 300


@pytest.mark.parametrize("lossy", [None, 502, 503], indirect=True)
def test_a_swap_whose_reply_is_lost_is_not_repeated(model, lossy):
    client, posts = lossy
    model.learn(ROWS)
    with pytest.raises(LivegraftError):
        client.model(model.name).swap(add=["y[7]"])
    assert len(posts) == 1


def test_a_swap_that_the_server_itself_puts_off_is_repeated():
    replies = [JsonReply({"version": 2}), reply_to_error(Unavailable("the disk is full"))]

    def answer(request):
        reply = replies.pop()
        return httpx.Response(reply.status_code, headers=reply.raw_headers, content=reply.body)

    http = httpx.Client(base_url="http://localhost", transport=httpx.MockTransport(answer))
    assert Model(Connection(http, retries=1), "m").swap(add=["y[7]"]) == {"version": 2}


def test_a_bad_row_is_numbered_across_chunks(model):
    rows = [*ROWS[:250], {"t": 250, "x": "warm", "y": 1}, *ROWS[251:]]
    with pytest.raises(ServerError, match=r"row 251, column 'x'.*first 200 rows") as caught:
        model.learn(rows, chunk_rows=100)
    assert caught.value.applied == model.status()["rows_learned"] == 200
    reply = model.learn(rows[200:], chunk_rows=20, on_error="skip")
    assert (reply["learned"], [each["row"] for each in reply["rejected"]]) == (99, [51])


def test_chunks_are_not_learned_backwards(model):
    with pytest.raises(ValueError, match="newest first"):
        model.learn(ROWS[::-1], chunk_rows=100)
    assert model.status()["rows_learned"] == 0


def test_chunks_with_ids_are_not_predicted_backwards(model, monkeypatch):
    monkeypatch.setattr("livegraft.calls.CHUNK_ROWS", 100)
    assert len(model.predict(ROWS[::-1])) == len(ROWS)
    with pytest.raises(ValueError, match="newest first"):
        model.predict([row | {"_id": row["t"]} for row in ROWS[::-1]])


def test_forecasts_from_steps_rows_or_a_file(model):
    model.learn(ROWS)
    assert [each["horizon"] for each in model.forecast(3, fill="last")] == [1, 2, 3]
    future = [{"t": 300, "x": 1}, {"t": 301, "x": 2}]
    assert model.forecast(rows=future) == model.forecast(rows=File(b"t,x\n300,1\n301,2\n", "text/csv"))


def test_swap_rollback_export_and_import(client, model):
    model.learn(ROWS)
    before = model.network()
    assert "y[7]" in [subnet["spec"] for subnet in model.swap(add=["y[7]"])["subnets"]]
    assert len(model.rollback(before["version"])["subnets"]) == len(before["subnets"])
    assert [each["cause"] for each in model.versions()[-2:]] == ["manual", "rollback"]
    exported, expected = model.export(), model.predict({"x": 3})
    model.delete()
    model.import_(exported)
    assert model.predict({"x": 3})["value"] == expected["value"]


def test_events_resume_after_a_restart(start_server):
    first = start_server(token="secret")
    model = Client(first.url, token="secret").create("m", target="y")
    model.learn(ROWS)
    versions = [model.swap(add=["y[7]"])["version"]]
    manual = (event["version"] for event in model.events() if event.get("cause") == "manual")
    seen = [next(manual)]
    first.kill()
    start_server(token="secret", data=first.data, port=first.port)
    versions.append(model.swap(add=["y[9]"])["version"])
    assert [*seen, next(manual)] == versions
    with pytest.raises(ServerError) as caught:
        next(Client(first.url).events())
    assert caught.value.status == 401


def test_the_async_client_gives_the_same_answers(server, model):
    async def use():
        async with AsyncClient(server.url) as client:
            same = await client.create(model.name, target="y", time="t")
            await same.learn(ROWS, chunk_rows=100)
            await same.swap(add=["y[7]"])
            async for event in same.events():
                if event.get("cause") == "manual":
                    return await same.predict({"x": 4})
        return None

    assert asyncio.run(use()) == model.predict({"x": 4})
    assert dir(AsyncModel) == dir(Model)


def test_a_server_that_is_not_there():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(Unreachable, match=url):
            Client(url, retries=1).models()


def test_importing_loads_no_heavy_library():
    code = "import sys, livegraft; print({'numpy', 'pandas', 'polars', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
