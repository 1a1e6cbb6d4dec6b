"""The servers that serving.py compares with, each with a trivial model and set up for speed.

Run in the peers' own environment: python serving_peers.py NAME PORT [FOLDER]
"""

import json
import sys
from pathlib import Path

import uvicorn
import uvloop

HOST = "127.0.0.1"


def bare_uvicorn(port):
    """It reads the body and answers a constant, so no server on uvicorn can be faster."""
    body = b'{"version":1,"predictions":[{"value":1.0}]}'
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]

    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    run_uvicorn(app, port)


def fastapi_river(port):
    from fastapi import FastAPI
    from pydantic import BaseModel
    from river import linear_model

    class Rows(BaseModel):
        rows: list[dict[str, float]]

    class Predictions(BaseModel):
        predictions: list[float]

    app, model = FastAPI(), linear_model.LinearRegression()

    @app.post("/predict")
    async def predict(body: Rows) -> Predictions:
        return Predictions(predictions=[model.predict_one(row) for row in body.rows])

    run_uvicorn(app, port)


def fastapi_lightgbm(port, folder):
    """The one with a real model, for tables.py. It builds its array by hand, which is quicker than a frame."""
    import lightgbm
    import numpy as np
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Rows(BaseModel):
        rows: list[dict[str, float | str | None]]

    class Predictions(BaseModel):
        predictions: list[float]

    app, model = FastAPI(), lightgbm.Booster(model_file=Path(folder, "model.txt"))
    columns = json.loads(Path(folder, "columns.json").read_text())
    codes = {name: values and {value: code for code, value in enumerate(values)} for name, values in columns.items()}

    @app.post("/predict")
    async def predict(body: Rows) -> Predictions:
        rows = [[own.get(row[name]) if own else row[name] for name, own in codes.items()] for row in body.rows]
        return Predictions(predictions=model.predict(np.array(rows, float), num_threads=1).tolist())

    run_uvicorn(app, port)


def mlserver(port):
    from mlserver import MLModel, MLServer, ModelSettings, Settings
    from mlserver.codecs import NumpyCodec
    from mlserver.types import InferenceResponse

    # MLServer finds the class by its import path.
    global Sum

    class Sum(MLModel):
        async def predict(self, payload):
            total = NumpyCodec.decode_input(payload.inputs[0]).sum(axis=1)
            return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("value", total)])

    async def serve():
        # Worker processes, access logs and metrics would each slow it down.
        settings = Settings(
            host=HOST, http_port=port, grpc_port=0, parallel_workers=0, debug=False, metrics_endpoint=None
        )
        await MLServer(settings).start([ModelSettings(name="sum", implementation=Sum)])

    uvloop.run(serve())


def run_uvicorn(app, port):
    options = {"access_log": False, "proxy_headers": False, "server_header": False, "lifespan": "off"}
    uvicorn.run(app, host=HOST, port=port, log_level="error", **options)


if __name__ == "__main__":
    servers = {"bare uvicorn": bare_uvicorn, "FastAPI + River": fastapi_river, "MLServer": mlserver}
    servers["FastAPI + LightGBM"] = fastapi_lightgbm
    servers[sys.argv[1]](int(sys.argv[2]), *sys.argv[3:])
