import threading
import time
from concurrent.futures import ThreadPoolExecutor

SPEC = 'x["x"] y[2] mul'


def specs(network):
    return [subnet["spec"] for subnet in network["subnets"]]


def test_swap_and_rollback_each_make_a_version_and_an_event(trained):
    first = trained.get("/network")
    second = trained.post("/swap", {"add": [SPEC], "if_version": first["version"]})
    assert specs(second) == specs(trained.get("/network")) == [*specs(first), SPEC]
    third = trained.post("/rollback", {"version": first["version"]})
    assert specs(third) == specs(first)
    expected = [(first["version"] + 1, "manual"), (first["version"] + 2, "rollback")]
    for listed in (trained.get("/versions")["versions"], trained.get("/events")["events"]):
        assert [(each["version"], each["cause"]) for each in listed[-2:]] == expected


def test_one_swap_can_replace_the_whole_network(trained):
    everything = [subnet["id"] for subnet in trained.get("/network")["subnets"]]
    assert specs(trained.post("/swap", {"add": [SPEC], "remove": everything})) == [SPEC]
    assert trained.predict({"x": 0.9})[0]["value"] > trained.predict({"x": 0.1})[0]["value"]


def test_a_refused_swap_changes_nothing(trained):
    before = trained.state()
    trained.post("/swap", {"add": [SPEC], "if_version": trained.get()["version"] + 1}, status=409)
    assert "nonsense" in trained.post("/swap", {"add": [SPEC, "y[1] nonsense"]}, status=400)
    assert trained.http.post(f"{trained.path}/swap", json={"remove": ["absent"]}).is_client_error
    trained.post("/rollback", {"version": 10**6}, status=404)
    assert trained.state() == before


def test_under_swaps_every_answer_is_that_of_exactly_one_version(trained):
    def ask():
        reply = trained.post("/predict", {"rows": [{"x": 0.2}, {"x": 0.8}] * 20})
        return reply["version"], reply["predictions"]

    def keep_asking():
        answers = [ask()]
        started.wait()
        while not done.is_set():
            answers.append(ask())
        return [*answers, ask()]

    started, done, by_version = threading.Barrier(3, timeout=60), threading.Event(), dict([ask()])
    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(keep_asking) for _ in range(2)]
        try:
            started.wait()
            for lag in range(2, 12):
                trained.post("/swap", {"add": [f'x["x"] y[{lag}] mul']})
                by_version.update([ask()])
        finally:
            done.set()
    for answers in (client.result() for client in clients):
        versions = [version for version, _ in answers]
        assert versions == sorted(versions) and versions[0] < versions[-1]
        assert all(predictions == by_version[version] for version, predictions in answers)


def test_the_search_swaps_in_a_subnet_while_predictions_go_on(start_server, remote, hourly):
    model = remote(start_server(evolvers=1), "product").create()
    xs = [row["x"] - 0.5 for row in hourly(2001)]
    model.learn([{"a": a, "b": b, "y": 10 * a * b} for a, b in zip(xs, reversed(xs[1:]), strict=False)])
    deadline, versions = time.monotonic() + 120, []
    while not any(event.get("cause") == "evolved" for event in model.get("/events")["events"]):
        assert time.monotonic() < deadline
        versions.append(model.post("/predict", {"rows": [{"a": 0.4, "b": 0.4}]})["version"])
        time.sleep(0.05)
    assert versions == sorted(versions)
    assert model.predict({"a": 0.4, "b": -0.4})[0]["value"] < -1
    assert model.get("/population")["genomes"]
