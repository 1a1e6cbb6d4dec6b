import json
import os
import struct
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def shops(model, hourly):
    rows = [row | {"shop": shop, "y": row["y"] * size} for row in hourly(80) for shop, size in SIZES.items()]
    model.create(time="t", stream="shop").learn(rows)
    return model


SIZES = {"north": 1, "süd": 3}


@pytest.fixture
def call_with(server, shops, twin, hourly, pytestconfig):
    python = pytestconfig.rootpath / ".venv-protocol/bin/python"
    if not python.exists() and "CI" not in os.environ:
        pytest.skip("`make test` installs the protocol's clients")
    twin.create().learn([{"x": row["x"], "y": "up" if row["x"] > 0.5 else "down"} for row in hourly(100)])

    def call(client):
        command = [python, Path(__file__).with_name("protocol_clients.py"), client, server.url]
        done = subprocess.run([*command, shops.name, twin.name], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return call


def column(predictions, key):
    return [prediction[key] for prediction in predictions]


@pytest.mark.parametrize("client", ["triton", "kserve"])
def test_real_clients_get_what_predict_gives(call_with, shops, twin, client):
    got = call_with(client)
    assert got["ready"] == [True] * 3
    assert got["absent"][0] is False and "there is no model 'absent'" in got["absent"][1]
    numbers = shops.predict({"x": 0.25, "shop": "north"}, {"x": 0.75, "shop": "süd"})
    assert got["numbers"] == {key: column(numbers, key) for key in ("value", "lower", "upper")}
    assert got["north"] == column(shops.predict(*({"x": x, "shop": "north"} for x in (0.25, 0.75))), "value")
    probabilities = column(twin.predict({"x": 0.25}, {"x": 0.75}), "probabilities")
    in_order = [[each[label] for label in twin.get()["classes"]] for each in probabilities]
    assert got["classes"] == {"value": ["down", "up"], "probabilities": in_order}
    if client == "triton":
        assert (got["upper"]["id"], column(got["upper"]["outputs"], "data")) == (
            "r1",
            [got["numbers"]["upper"]],
        )
        assert (got["server"], column(got["inputs"], "name")) == ("livegraft", ["t", "shop", "x"])


def infer(model, *inputs, binary=None, **request):
    body = json.dumps({"inputs": inputs} | request).encode()
    headers = {} if binary is None else {"Inference-Header-Content-Length": str(len(body))}
    return model.http.post(f"/v2/models/{model.name}/infer", content=body + (binary or b""), headers=headers)


def tensor(name="x", shape=(1,), datatype="FP64", size=None, **rest):
    parameters = {} if size is None else {"parameters": {"binary_data_size": size}}
    return {"name": name, "shape": shape, "datatype": datatype} | parameters | rest


@pytest.mark.parametrize(("labels", "datatype"), [((False, True), "BOOL"), ((3, 7), "INT64"), ((3, "x"), "BYTES")])
def test_classes_come_back_in_their_datatype(model, labels, datatype):
    model.create(task="classification", ordered=False).learn([{"x": i % 2, "y": labels[i % 2]} for i in range(60)])
    value, probabilities = infer(model, tensor(data=[1])).json()["outputs"]
    assert (value["datatype"], value["data"]) == (datatype, [labels[1]])
    assert json.loads(probabilities["parameters"]["classes"]) == list(labels)


def test_an_id_input_awaits_its_label_and_coverage_is_a_parameter(trained):
    [expected] = trained.predict({"x": 0.5}, coverage=0.5)
    inputs = tensor(data=[[0.5]], shape=[1, 1]), tensor("_id", datatype="INT32", size=4)
    reply = infer(trained, *inputs, binary=struct.pack("<i", 17), parameters={"coverage": 0.5}).json()
    assert {output["name"]: output["data"][0] for output in reply["outputs"]} == expected
    assert trained.learn([{"_id": 17, "y": 12}])["learned"] == 1


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ([tensor(shape=[2, 3], data=[1] * 6)], {}, "an input a column"),
        ([tensor(shape=[2], data=[1])], {}, "do not fit its shape"),
        ([tensor(datatype="FP128", data=[1])], {}, "datatype"),
        ([tensor(data=[1]), tensor(data=[2])], {}, "two columns"),
        ([tensor(data=[1]), tensor("z", shape=[2], data=[1, 2])], {}, "has 1 values"),
        ([tensor(datatype="BYTES", data=["warm"])], {}, "row 1, column 'x'"),
        ([tensor(size=8)], {"binary": b"1234"}, "binary_data_size"),
        ([tensor(size=-8)], {"binary": b"12345678"}, "binary_data_size"),
        ([tensor(size=4)], {"binary": b"1234"}, "input 'x'"),
        ([tensor(size=8)], {"binary": b"123456789"}, "belong to no input"),
        ([tensor(datatype="BYTES", size=5)], {"binary": b"\xff\xff\xff\xffa"}, "runs past"),
        ([tensor(datatype="BYTES", size=5)], {"binary": b"\x01\0\0\0\xff"}, "utf-8"),
        ([tensor(data=[1])], {"outputs": [{"name": "score"}]}, "gives value, lower, upper"),
        ([tensor(data=[1])], {"parameters": {"sequence_id": 4}}, "no 'stream' setting"),
    ],
)
def test_a_bad_request_names_its_cause(trained, inputs, options, cause):
    response = infer(trained, *inputs, **options)
    assert response.status_code == 400
    assert cause in response.json()["error"]
