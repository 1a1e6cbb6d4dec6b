"""The manual's nginx set-up, as it is printed, in front of two real servers."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from livegraft import Client, Unreachable

MANUAL = Path(__file__).parents[2] / "docs" / "operations.md"
COMMAND = sys.executable, "-m", "livegraft.service.cli"
ROWS = [{"x": row % 7, "y": 2 * (row % 7)} for row in range(100)]
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
    ssl_certificate ca.pem; ssl_certificate_key key.pem;
    %s
}
"""
CERTIFY = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    " -subj /CN=localhost -addext subjectAltName=DNS:localhost"
)


def program(name):
    return shutil.which(name) or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def documented(prefix, replacements):
    [text] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    if not prefix:
        text = re.sub(r"rewrite .*", "", text).replace("location /livegraft/", "location /")
    for printed, ours in replacements.items():
        text = text.replace(printed, ours)
    assert set(re.findall(r"\d+(?:\.\d+){3}", text)) == {"127.0.0.1"} and "listen 127" in text
    return NGINX % text


@pytest.fixture(scope="module")
def nodes(start_module_server):
    return SimpleNamespace(payments=start_module_server(), others=start_module_server())


@pytest.fixture(scope="module", params=["/livegraft", ""], ids=["under a prefix", "at the root"])
def proxy(request, nodes, tmp_path_factory):
    folder, prefix = tmp_path_factory.mktemp("nginx"), request.param
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, tls_port = one.getsockname()[1], other.getsockname()[1]
    replacements = {
        "10.0.0.11:8000": f"127.0.0.1:{nodes.payments.port}",
        "10.0.0.12:8000": f"127.0.0.1:{nodes.others.port}",
        "listen 80;": f"listen 127.0.0.1:{port}; listen 127.0.0.1:{tls_port} ssl;",
    }
    (folder / "nginx.conf").write_text(documented(prefix, replacements))
    subprocess.run([program("openssl"), *CERTIFY.split()], cwd=folder, check=True, capture_output=True)
    url, tls_url = f"http://127.0.0.1:{port}{prefix}", f"https://localhost:{tls_port}{prefix}"
    with (
        subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx,
        httpx.Client(base_url=url, trust_env=False) as http,
    ):
        try:
            while nginx.poll() is None:
                with suppress(httpx.ConnectError):
                    http.get("/healthz").raise_for_status()
                    break
                time.sleep(0.02)
            yield SimpleNamespace(url=url, tls_url=tls_url, ca=folder / "ca.pem", http=http)
        finally:
            nginx.kill()
    for node in vars(nodes).values():
        for name in names_on(node):
            Client(node.url).model(name).delete()


def names_on(node):
    return [model["name"] for model in Client(node.url).models()]


def test_learn_and_watch_reach_the_models_node(proxy, nodes, tmp_path):
    (file := tmp_path / "rows.json").write_text(json.dumps(ROWS))
    for settings in (["--target", "y"], []):
        subprocess.run([*COMMAND, "learn", "payments", file, "--url", proxy.url, *settings], check=True)
    model = Client(proxy.url).model("payments")
    assert model.status()["rows_learned"] == 200
    assert "payments" in names_on(nodes.payments) and "payments" not in names_on(nodes.others)

    watch = [*COMMAND, "watch", "payments", "--json", "--url", proxy.url]
    with subprocess.Popen(watch, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watching:
        try:
            version = model.swap(add=["y[7]"])["version"]
            assert any(json.loads(line).get("version") == version for line in watching.stdout)
        finally:
            watching.kill()
        assert watching.stderr.read() == b""


@pytest.mark.parametrize("name", ["payments 2", "Payments", "größe 100% a+b?c#d"])
def test_any_other_name_arrives_whole_at_the_default_node(proxy, nodes, name):
    Client(proxy.url).create(name, target="y")
    assert name in names_on(nodes.others)


def test_a_server_without_a_token_still_refuses_a_foreign_host(proxy, nodes):
    Client(proxy.url).create("kept", target="y")
    assert proxy.http.delete("/v1/models/kept", headers={"Host": "elsewhere.example"}).status_code == 403
    assert "kept" in names_on(nodes.others)


def test_the_client_trusts_the_ca_that_the_environment_names(proxy, monkeypatch):
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        Client(proxy.tls_url, retries=0).models()
    monkeypatch.setenv("SSL_CERT_FILE", str(proxy.ca))
    assert Client(proxy.tls_url).create("secure", target="y").status()["name"] == "secure"


def test_the_dashboard_and_the_api_page_work(proxy):
    Client(proxy.url).create("a-shown-model", target="y").learn(ROWS)
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=program("chromium"), args=[offline]).new_page()
        replies = []
        page.on("response", lambda reply: reply.url.startswith("http") and replies.append((reply.url, reply.status)))

        page.goto(f"{proxy.url}/")
        expect(page.locator("body")).to_contain_text("a-shown-model", timeout=30_000)

        page.goto(f"{proxy.url}/docs#/Models/list_models")
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("a-shown-model", timeout=30_000)
    assert [(url, status) for url, status in replies if status >= 400 or not url.startswith(proxy.url)] == []
