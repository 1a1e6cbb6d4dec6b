"""The OpenAPI document is complete, and the server keeps to it whatever schemathesis sends."""

import os
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.fixture(scope="module")
def document(server):
    return server.http.get("/openapi.json").json()


def operations(document):
    return [(method, path, each) for path, methods in document["paths"].items() for method, each in methods.items()]


def examples(content):
    named = [each["value"] for each in content.get("examples", {}).values()]
    return [content["example"]] if "example" in content else named


def test_every_route_has_a_description_schemas_and_examples_that_fit_them(document):
    assert {"/v1/models/{name}/learn", "/v1/models/{name}/predict"} <= set(document["paths"])
    for method, path, operation in operations(document):
        assert operation["description"], path
        assert ("requestBody" in operation) == (method in ("post", "put", "patch")), path
        bodies = [reply for status, reply in operation["responses"].items() if status != "204"]
        for body in filter(None, [*bodies, operation.get("requestBody")]):
            content = next(iter(body["content"].values()))
            if content["schema"].get("format") != "binary":
                assert examples(content), path
                for example in examples(content):
                    jsonschema_rs.validate(content["schema"] | {"components": document["components"]}, example)


def test_refusals_are_listed_by_status_and_the_feed_warns_that_it_has_no_end(document):
    assert {"400", "401", "404", "413"} <= set(document["paths"]["/v1/models/{name}/learn"]["post"]["responses"])
    assert "never ends" in document["paths"]["/v1/events"]["get"]["description"]


@pytest.fixture(scope="module")
def fuzzed(start_module_server):
    """A server of its own, as the requests make and delete models."""
    server = start_module_server()
    yield server
    assert "Traceback" not in server.log(), server.log()


@pytest.fixture
def bike(fuzzed, remote, hourly):
    """The model that the document's examples speak of."""
    fuzzed.http.delete("/v1/models/bike")
    model = remote(fuzzed, "bike")
    model.ask("PUT", "", {"target": "cnt", "time": "datetime"}, 201)
    rows = [{"datetime": row["t"].replace("2024", "2012"), "temp": row["x"], "cnt": row["y"]} for row in hourly(100)]
    model.learn(rows)
    return model


def test_the_example_requests_work(document, bike):
    requests = [
        (method, path, content_type, example)
        for method, path, operation in operations(document)
        for content_type, content in operation.get("requestBody", {"content": {}})["content"].items()
        for example in examples(content)
    ]
    assert {"text/csv", "text/tab-separated-values", "application/x-ndjson"} < {each[2] for each in requests}
    [late_label] = (each for each in requests if each[1].endswith("/learn") and "_id" in str(each[3]))
    for method, path, content_type, example in sorted(requests, key=lambda each: each is late_label):
        body = {"json" if content_type == "application/json" else "content": example}
        headers = {"Content-Type": content_type}
        response = bike.http.request(method, path.format(name="bike"), headers=headers, **body)
        assert response.is_success, (path, response.text)
    assert response.json()["learned"] == 1 and bike.get()["pending"] == 0


def test_no_request_gets_a_failure_or_an_undocumented_reply(fuzzed, bike, tmp_path):
    # Nearly every name would otherwise be a 404.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "bike"\n')
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{fuzzed.url}/openapi.json"]
    command += ["--checks", CHECKS, "--phases", "fuzzing", "--generation-deterministic", "--no-shrink"]
    command += ["--max-examples", os.environ.get("FUZZ_EXAMPLES", "15"), "--request-timeout", "30"]
    # The feed has no end, and the other routes need the model.
    command += ["--exclude-path", "/v1/events", "--exclude-method", "DELETE"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'route="get_population"' in fuzzed.http.get("/metrics").text, "the requests went astray"
