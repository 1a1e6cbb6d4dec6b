import pytest


def test_create_is_repeatable_and_other_settings_conflict(model):
    created = model.ask("PUT", "", {"target": "y", "time": "t", "delay": 2}, 201)
    assert (created["name"], created["target"], created["delay"]) == (model.name, "y", 2)
    assert (created["rows_learned"], created["evolver"]["state"]) == (0, "off")
    assert model.ask("PUT", "", {"delay": 2, "target": "y", "time": ["t"]}) == created == model.get()
    assert "delay" in model.ask("PUT", "", {"target": "y", "time": "t"}, 409)
    assert created in model.http.get("/v1/models").json()["models"]


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({}, "'target': field required"),
        ({"targte": "y"}, "'targte': there is no such key"),
        ({"target": "y", "delay": -1}, "'delay': input should be greater than or equal to 0"),
        ({"target": "y", "timezone": "UTC"}, "timezone needs a time column"),
        ([], "the body must be a JSON object"),
    ],
)
def test_bad_settings_name_the_key(model, settings, error):
    assert model.ask("PUT", "", settings, 400) == error
    model.get(status=404)


def test_patch_freezes_and_sets_the_effort(trained):
    assert trained.ask("PATCH", "", {"frozen": True})["evolver"]["state"] == "frozen"
    changed = trained.ask("PATCH", "", {"effort": 2})
    assert (changed["effort"], changed["frozen"]) == (2, True)
    assert "'targt'" in trained.ask("PATCH", "", {"targt": "x"}, 400)


def test_a_deleted_model_is_gone_and_its_name_free(trained):
    assert trained.http.delete(trained.path).status_code == 204
    assert trained.name in trained.predict({}, status=404)
    trained.ask("DELETE", status=404)
    assert trained.create().get()["rows_learned"] == 0


def test_an_import_carries_on_as_the_exported_model_does(trained, twin, hourly):
    trained.predict({"_id": "a", "x": 0.5})
    exported = trained.http.get(f"{trained.path}/export").content
    twin.ask("PUT", "/import", exported[:-20], 400)
    assert twin.ask("PUT", "/import", exported, 201)["pending"] == 1
    twin.ask("PUT", "/import", exported, 409)
    for model in (trained, twin):
        model.learn([{"_id": "a", "y": 12}, *hourly(201, 220)])
    assert twin.predict({"x": 0.5}) == trained.predict({"x": 0.5})


def test_streams_come_in_pages(model):
    model.create(stream="s").learn([{"s": name, "y": 2.5} for name in "cab"])
    first = model.get("/streams", limit=2)
    second = model.get("/streams", limit=2, after=first["next"])
    assert [each["stream"] for each in first["streams"] + second["streams"]] == ["a", "b", "c"]
    assert second["next"] is None
    assert "'limit'" in model.get("/streams", limit=0, status=400)


def test_recent_gives_the_latest_labels_oldest_first(trained, hourly):
    labels = [row["label"] for row in trained.get("/recent", limit=3)["rows"]]
    assert labels == pytest.approx([row["y"] for row in hourly(197, 200)])


def test_an_unknown_route_or_method_is_an_error_in_json(model):
    assert "/docs" in model.get("/nothing", status=404)
    assert "GET" in model.get("/predict", status=405)
