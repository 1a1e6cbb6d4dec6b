import re

import pytest
from prometheus_client.parser import text_string_to_metric_families


def scrape(server):
    response = server.http.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    samples = [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]
    found = {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}
    assert len(found) == len(samples)
    return found


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_answer_get_and_head(server, path):
    assert all(server.http.get(path).json().values())
    assert server.http.head(path).status_code == 200


def test_metrics_show_each_model_as_its_status_does(server, trained, twin):
    twin.create()
    found, status = scrape(server), trained.get()
    assert found["livegraft_rows_learned_total", trained.name] == 200
    assert found["livegraft_model_version", trained.name] == status["version"]
    assert found["livegraft_loss", trained.name] == pytest.approx(status["metrics"]["loss"])
    assert found["livegraft_evolver_state", trained.name, "off"] == found["livegraft_store_writable",] == 1
    assert found["livegraft_rows_learned_total", twin.name] == 0
    assert ("livegraft_loss", twin.name) not in found


def test_metrics_count_requests_by_route_and_status(server, trained):
    before = scrape(server)
    trained.predict({})
    trained.predict({})
    trained.predict({"x": "warm"}, status=400)
    trained.get("/network")
    trained.get("/any/path/at/all", status=404)
    grown = {key: value - before.get(key, 0) for key, value in scrape(server).items()}
    requests = {key[1:]: value for key, value in grown.items() if key[0] == "livegraft_requests_total" and value}
    assert requests == {
        ("200", "predict"): 2,
        ("400", "predict"): 1,
        ("200", "get_network"): 1,
        ("404", "none"): 1,
        ("200", "metrics"): 1,
    }
    assert grown["livegraft_request_seconds_bucket", "+Inf", "predict"] == 3
    assert 0 < grown["livegraft_request_seconds_sum", "predict"] < 10


@pytest.mark.parametrize("page", ["/", "/docs"])
def test_pages_load_everything_from_the_server_itself(server, page):
    links = re.findall(r'(?:src|href)="(?!data:|#)([^"]+)"', server.http.get(page).text)
    assert len(links) >= 2
    for link in links:
        assert "//" not in link
        assert server.http.get(link).status_code == 200


def test_scripts_are_revalidated_and_not_sent_twice(server):
    script = server.http.get("/static/plotly.min.js")
    assert script.headers["content-type"].startswith("text/javascript")
    again = server.http.get("/static/plotly.min.js", headers={"If-None-Match": script.headers["etag"]})
    assert again.status_code == 304
    assert server.http.get("/static/%2E%2E/report.py").status_code == 404
