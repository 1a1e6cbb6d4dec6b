import io
import time

import polars as pl

PARQUET = {"Accept": "application/vnd.apache.parquet"}


def answers(model):
    return model.predict({"x": 0.5}), model.get()["metrics"]


def test_a_batch_is_listed_and_can_be_forgotten(trained, twin, hourly):
    twin.create(time="t").learn(hourly(230))
    batch = trained.learn([row | {"y": 1e4} for row in hourly(200, 220)])["batch"]
    trained.learn(hourly(200, 230))
    (listed,) = trained.get("/batches", after=batch - 1, limit=1)["batches"]
    assert listed | {"arrival": listed["arrival"][-1]} == {
        "batch": batch,
        "arrival": "Z",
        "rows": 20,
        "from": "2024-01-09T08:00:00",
        "to": "2024-01-10T03:00:00",
    }
    version = trained.get()["version"] + 1
    assert trained.post("/forget", {"batches": [batch]}) == {"forgotten": 20, "version": version}
    assert trained.post("/forget", {"batches": [batch]}) == {"forgotten": 0, "version": version}
    assert trained.get("/versions")["versions"][-1]["cause"] == "relearned"
    assert answers(trained) == answers(twin)
    trained.post("/rollback", {"version": version - 1})
    assert trained.get()["rows_kept"] == 230
    assert trained.learn(hourly(230, 231))["batch"] == batch + 2


def test_what_cannot_be_forgotten_or_changed_is_refused_without_effect(trained):
    before = trained.state()
    for body, cause in [
        ({}, "one of"),
        ({"ids": ["a"], "batches": [1]}, "one of"),
        ({"streams": ["a"]}, "no stream column"),
        ({"from": "soon"}, "timestamps"),
    ]:
        assert cause in trained.post("/forget", body, status=400)
    assert "'delay'" in trained.ask("PATCH", "", {"delay": -1, "frozen": True}, 400)
    assert "no column 'z'" in trained.ask("PATCH", "", {"stream": "z", "frozen": True}, 409)
    assert trained.state() == before


def test_corrections_sent_one_by_one_share_a_relearning(model, twin, hourly):
    twin.create(time="t").learn(hourly(200))
    version = model.create(time="t").learn(
        [row | {"y": 0} if n % 10 == 5 else row for n, row in enumerate(hourly(200))]
    )["version"]
    for row in hourly(200)[5::10]:
        assert model.learn([row], on_conflict="replace")["replaced"] == 1
    deadline = time.monotonic() + 60
    while model.get()["relearning"] and time.monotonic() < deadline:
        time.sleep(0.05)
    assert version < model.get()["version"] <= version + 3
    assert answers(model) == answers(twin)
    reply = model.learn([*hourly(198), hourly(199)[-1] | {"y": 3}, *hourly(199, 205)], on_conflict="replace", wait=True)
    assert [reply[key] for key in ("learned", "replaced", "duplicates", "version")] == [
        5,
        1,
        199,
        model.get()["version"],
    ]
    assert model.get()["relearning"] is None


def test_columns_merge_and_quick_settings_need_no_relearning(model, hourly):
    version = model.create(time="t", columns={"z": "past", "w": "ignore"}).learn(hourly(100))["version"]
    assert model.ask("PATCH", "", {"keep_rows": 50, "seed": 4})["version"] == version
    changed = model.ask("PATCH", "", {"columns": {"x": "ignore", "w": None}})
    assert (changed["columns"], changed["version"]) == ({"z": "past", "x": "ignore"}, version + 1)
    assert (changed["rows_learned"], changed["rows_kept"], changed["seed"]) == (100, 50, 4)
    assert model.http.get(f"{model.path}/rows").text.startswith("t,y\n2024-01-03T02:00:00,")


def test_the_rows_teach_a_twin_the_same(model, twin, hourly):
    rows = [row | {"s": f"s{n % 2}", "note": f"=Note {n}"} for n, row in enumerate(hourly(400))]
    model.create(time="t", stream="s").learn(rows)
    parquet = model.http.get(f"{model.path}/rows", headers=PARQUET).content
    assert pl.read_parquet(io.BytesIO(parquet)).drop("t").to_dicts() == pl.DataFrame(rows).drop("t").to_dicts()
    twin.create(time="t", stream="s").upload("/learn", parquet, PARQUET["Accept"])
    assert answers(twin) == answers(model)
    query = {"stream": "s1", "from": rows[397]["t"], "to": rows[398]["t"]}
    assert model.http.get(f"{model.path}/rows", params=query).text == (
        f"t,s,note,x,y\n2024-01-17T13:00:00,s1,'=Note 397,{rows[397]['x']},{rows[397]['y']}\n"
    )


def test_the_history_needs_the_write_token_and_forgotten_rows_leave_every_file(start_server, remote, hourly):
    server, secret = start_server(token="writing-token-1234", read_token="reading-token-1234"), "Zebedee Quux"
    model = remote(server, "m").create(time="t", stream="s")
    for first in range(0, 300, 100):
        model.learn([row | {"s": [secret, "other"][n % 2]} for n, row in enumerate(hourly(first, first + 100))])
        model.ask("PATCH", "", {"keep_rows": 1000 + first})
    model.predict({"_id": f"{secret} 1", "s": secret, "x": 1})
    reader = {"Authorization": "Bearer reading-token-1234"}
    assert "write token" in model.get("/rows", headers=reader, status=403)
    assert "write token" in model.get("/export", headers=reader, status=403, history=True)

    def is_stored():
        return any(secret.encode() in file.read_bytes() for file in server.data.iterdir())

    assert is_stored()
    assert model.post("/forget", {"streams": [secret]})["forgotten"] == 151
    assert not is_stored()
    before = model.state()
    server.kill()
    assert remote(start_server(data=server.data), "m").state() == before
