import httpx
import pytest

TOKEN, READ_TOKEN = "full-secret", "read-secret"
PUBLIC = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
PREDICTING = {"/v1/models/{name}/predict", "/v1/models/{name}/forecast", "/v2/models/{name}/infer"}


@pytest.fixture(scope="module")
def guarded(start_module_server, remote, hourly):
    server = start_module_server(token=TOKEN, read_token=READ_TOKEN)
    remote(server, "m").create(time="t").learn(hourly(50))
    return server


def routes(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def status_of(server, method, path, headers):
    """The body is of no use to any route, but lets a request take the fast path."""
    request = server.http.build_request(method, path.format(name="m"), content=b"?")
    request.headers.pop("authorization", None)
    request.headers.update(headers)
    response = server.http.send(request, stream=True)
    response.close()
    return response.status_code


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("headers", [{}, bearer("wrong"), bearer(TOKEN[:-1]), {"Authorization": TOKEN}])
def test_every_route_but_the_probes_needs_the_token(guarded, headers):
    for method, path in routes(guarded):
        assert status_of(guarded, method, path, headers) == (200 if path in PUBLIC else 401), path


def test_the_pages_need_no_token_and_the_token_works_under_any_host_name(guarded):
    for path in ("/", "/docs", "/openapi.json", "/static/plotly.min.js"):
        assert status_of(guarded, "GET", path, {}) == 200
    assert status_of(guarded, "GET", "/v1/models", bearer(TOKEN) | {"Host": "predict.example"}) == 200


def test_the_read_token_is_barred_from_exactly_the_writes(guarded):
    for method, path in routes(guarded):
        is_write = (method != "GET" and path not in PREDICTING) or path.endswith("/rows")
        assert (status_of(guarded, method, path, bearer(READ_TOKEN)) == 403) == is_write, (method, path)
    assert status_of(guarded, "DELETE", "/v1/models/predict", bearer(READ_TOKEN)) == 403


@pytest.mark.parametrize("size", [1, 2000])
def test_the_read_token_predicts_only_without_ids(guarded, remote, size):
    model, reader = remote(guarded, "m"), bearer(READ_TOKEN)
    before = model.state()
    rows = [{"x": 0.5}] * size
    assert len(model.predict(*rows, headers=reader)) == size
    assert "_id" in model.predict(*rows, {"_id": "a"}, headers=reader, status=403)
    inputs = [{"name": "_id", "shape": [1], "datatype": "BYTES", "data": ["a"]}]
    assert guarded.http.post("/v2/models/m/infer", json={"inputs": inputs}, headers=reader).status_code == 403
    assert model.state() == before


def test_a_token_can_ask_what_it_may_do(guarded):
    assert guarded.http.get("/v1/access").json() == {"write": True}
    assert guarded.http.get("/v1/access", headers=bearer(READ_TOKEN)).json() == {"write": False}


def test_tokens_stay_out_of_logs_and_replies(guarded, connect):
    by_query = httpx.get(f"{guarded.url}/v1/models?token={TOKEN}", trust_env=False)
    assert (by_query.status_code, by_query.headers["www-authenticate"]) == (401, "Bearer")
    broken = connect(guarded, f"GET / HTTP/1.1\r\nAuthorization Bearer {TOKEN}\r\n\r\n".encode())
    shown = by_query.text + broken.recv(4096).decode() + guarded.http.get("/metrics").text + guarded.log()
    assert "secret" not in shown


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example"},
        {"Host": "localhost.other.example", "Origin": "http://localhost.other.example"},
    ],
)
def test_without_a_token_other_sites_can_neither_read_nor_write(server, headers):
    for method, path in routes(server):
        assert status_of(server, method, path, headers) == 403, path
    assert status_of(server, "OPTIONS", "/v1/models/m", headers) == 403


def test_without_a_token_the_servers_own_page_and_links_to_it_work(server):
    for host in (f"localhost:{server.port}", f"127.0.0.1:{server.port}", "[::1]:9000"):
        own = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert status_of(server, "GET", "/v1/models", own) == 200
    for path, use, status in (
        ("/", "document", 200),
        ("/docs", "iframe", 403),
        ("/metrics", "document", 403),
    ):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": use}
        assert status_of(server, "GET", path, headers) == status
