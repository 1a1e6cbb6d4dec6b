import json
from contextlib import contextmanager
from itertools import islice

WATCH = b"GET /v1/events?after=0 HTTP/1.1\r\nHost: localhost\r\n\r\n"


def swap(model, lag):
    return model.post("/swap", {"add": [f'x["x"] y[{lag}] mul']})["version"]


def without_pings(lines):
    for line in lines:
        if line.startswith(":"):
            next(lines)
        else:
            yield line


@contextmanager
def watching(server, headers=None, **query):
    def events(lines):
        for id_line, type_line, data_line, blank in zip(*[without_pings(lines)] * 4, strict=True):
            event = json.loads(data_line.removeprefix("data: "))
            assert (id_line, type_line, blank) == (f"id: {event['id']}", f"event: {event['type']}", "")
            yield event

    with server.http.stream("GET", "/v1/events", params=query, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        lines = response.iter_lines()
        assert next(lines).startswith("id: ") and next(lines) == ""
        yield events(lines)


def test_a_feed_gives_its_models_events_from_now_on(server, trained, twin, hourly):
    twin.create().learn(hourly(50))
    swap(trained, 2)
    with watching(server, model=trained.name) as events:
        swap(twin, 3)
        version = swap(trained, 3)
        event = next(events)
    assert (event["model"], event["version"], event["cause"]) == (trained.name, version, "manual")
    assert event == trained.get("/events")["events"][-1]


def test_a_feed_resumes_and_last_event_id_wins_over_after(server, trained):
    for lag in (2, 3, 4):
        swap(trained, lag)
    listed = trained.get("/events")["events"]
    with watching(server, model=trained.name, after=0) as events:
        assert list(islice(events, len(listed))) == listed
    with watching(server, {"Last-Event-ID": str(listed[-3]["id"])}, model=trained.name, after=0) as events:
        assert list(islice(events, 2)) == listed[-2:]
        version = swap(trained, 5)
        assert next(events)["version"] == version
    assert server.http.get("/v1/events", headers={"Last-Event-ID": "soon"}).status_code == 400


def test_a_feed_that_is_lost_before_its_first_event_can_resume(server, trained):
    with server.http.stream("GET", "/v1/events") as response:
        first_id = next(response.iter_lines()).removeprefix("id: ")
    missed = swap(trained, 2)
    with watching(server, {"Last-Event-ID": first_id}, model=trained.name) as events:
        assert next(events)["version"] == missed


def test_events_come_in_pages(trained):
    for lag in (2, 3, 4):
        swap(trained, lag)
    listed = trained.get("/events")["events"]
    assert trained.get("/events", after=listed[-3]["id"], limit=1)["events"] == [listed[-2]]
    assert trained.get("/events", after=listed[-1]["id"])["events"] == []


def test_a_watcher_that_never_reads_holds_up_neither_others_nor_the_shutdown(start_server, remote, hourly, connect):
    server = start_server()
    model = remote(server, "m").create()
    model.learn(hourly(50))
    # The script fills the connection's buffers, so that the feed behind it cannot be written.
    script = b"GET /static/plotly.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
    connect(server, WATCH)
    connect(server, script + WATCH)
    with watching(server, model="m") as events:
        for lag in range(2, 12):
            assert swap(model, lag) == next(events)["version"]
        server.process.terminate()
        assert list(events) == []
    assert server.process.wait(30) == 0
    assert "ERROR" not in server.log(), server.log()
