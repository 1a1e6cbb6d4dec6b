"""Calls a server with tritonclient or kserve's client, and prints what they got as JSON.

It runs in .venv-protocol, as both pin libraries that livegraft uses too.
"""

import asyncio
import json
import sys

import numpy as np

X = np.array([0.25, 0.75], np.float32)
SHOPS = np.array(["north", "süd"], object)


def listed(array):
    return [each.decode() if isinstance(each, bytes) else each for each in array.tolist()]


def with_triton(url, numbers, classes):
    import tritonclient.http as triton
    from tritonclient.utils import InferenceServerException

    def tensor(name, array, datatype, **options):
        made = triton.InferInput(name, list(array.shape), datatype)
        return made.set_data_from_numpy(array, **options)

    client = triton.InferenceServerClient(url.removeprefix("http://"))
    inputs = [tensor("x", X, "FP32"), tensor("shop", SHOPS, "BYTES")]
    result = client.infer(numbers, inputs)
    mixed = [tensor("x", X.reshape(2, 1), "FP32", binary_data=False), inputs[1]]
    upper = client.infer(numbers, mixed, outputs=[triton.InferRequestedOutput("upper")], request_id="r1")
    classified = client.infer(classes, inputs[:1])
    try:
        client.infer("absent", inputs)
    except InferenceServerException as refusal:
        error = refusal.message()
    return {
        "ready": [client.is_server_live(), client.is_server_ready(), client.is_model_ready(numbers)],
        "absent": [client.is_model_ready("absent"), error],
        "numbers": {name: listed(result.as_numpy(name)) for name in ("value", "lower", "upper")},
        "classes": {name: listed(classified.as_numpy(name)) for name in ("value", "probabilities")},
        "north": listed(client.infer(numbers, inputs[:1], sequence_id="north").as_numpy("value")),
        "upper": upper.get_response(),
        "server": client.get_server_metadata()["name"],
        "inputs": client.get_model_metadata(numbers)["inputs"],
    }


async def with_kserve(url, numbers, classes):
    import httpx
    from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

    def tensor(name, array, datatype):
        made = InferInput(name, list(array.shape), datatype)
        made.set_data_from_numpy(array)
        return made

    async def infer(model, inputs, **options):
        response = await client.infer(url, InferRequest(model, inputs, **options), model_name=model)
        return {output.name: listed(output.as_numpy()) for output in response.outputs}

    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    inputs = [tensor("x", X, "FP32"), tensor("shop", SHOPS, "BYTES")]
    try:
        await infer("absent", inputs)
    except httpx.HTTPStatusError as refusal:
        error = str(refusal)
    live, ready = await client.is_server_live(url), await client.is_server_ready(url)
    return {
        "ready": [live, ready, await client.is_model_ready(url, numbers)],
        "absent": [await client.is_model_ready(url, "absent"), error],
        "numbers": await infer(numbers, inputs),
        "classes": await infer(classes, inputs[:1]),
        "north": (await infer(numbers, inputs[:1], parameters={"sequence_id": "north"}))["value"],
    }


if __name__ == "__main__":
    client, *arguments = sys.argv[1:]
    print(json.dumps(with_triton(*arguments) if client == "triton" else asyncio.run(with_kserve(*arguments))))
